"""`claim_raw_jobs` gives what `claim_jobs` does, but leaves a plain body unparsed."""

import json
import random

import pytest

from support.database import raises
from support.deliveries import event, signature
from support.jobs import claim, complete, record, subscribe

PIECES = [
    *rb"a \n \\ \" u0000 \u0000 \u0041 \u00e9 \ud800 \uDC00 \ud83d\ude00 \uD7FF =".split(),
    *["é".encode(), b"\xff", b"\xed\xa0\x80", b"\xf0\x9f", b"\t"],
]


def claim_raw(db):
    return db.sql("SELECT * FROM webhook.claim_raw_jobs('c', 1000)")


def body_of(job):
    if job.payload is not None:
        return job.payload
    try:
        return json.loads(job.raw.decode("utf-8-sig", "replace"))
    except ValueError:
        return None


@pytest.fixture
def shop(db):
    """Gives a way to deliver an event with a header that is kept."""
    db.sql("""SELECT webhook.alter_source('stripe', '{"keep_headers": ["X-Shop"]}')""")
    subscribe(db)
    raw = event("evt")
    headers = json.dumps({"Stripe-Signature": signature(raw), "X-Shop": "north"})
    return lambda: db.sql("SELECT webhook.receive('stripe', %s, %s)", raw, headers)


def test_a_job_comes_with_its_headers_and_without_its_payload(db, shop):
    shop()
    db.sql("BEGIN")
    [usual] = claim(db)
    db.sql("ROLLBACK")
    [job] = claim_raw(db)
    differences = {"receipt": job.receipt, "payload": None, "headers": {"x-shop": "north"}}
    assert job._asdict() == usual._asdict() | differences
    assert complete(db, job)


@pytest.mark.one_server
@pytest.mark.parametrize(
    "query",
    [
        "SELECT headers FROM webhook.claim_raw_jobs('c')",
        "SELECT webhook.event_headers(source, event_id) FROM webhook.claim_jobs('c')",
    ],
)
def test_an_event_that_commits_during_a_claim_has_its_headers(db, shop, query):
    worker = db.another()
    with db.transaction():
        shop()
        db.sql("LOCK webhook._jobs")
        claiming = worker.blocked(lambda: worker.column(query))
    # On a slow machine the first claim has given up by now.
    assert (claiming.result() or worker.column(query)) == [{"x-shop": "north"}]


def test_parsing_gives_what_the_payload_would_have(db):
    rng = random.Random(1)
    texts = [b"".join(rng.choices(PIECES, k=rng.randrange(4))) for _ in range(200)]
    shapes = [b'{"a": "%s"}', b'["%s"]', b'{"%s": 1}', b'\xef\xbb\xbf["%s"]', b"a=%s", b"{a=%s"]
    subscribe(db)
    subscribe(db, "usual")
    record(db, [rng.choice(shapes) % text for text in texts])
    expected = {job.event_id: job.payload for job in claim(db, 1000, consumer="usual")}
    jobs = claim_raw(db)
    assert {job.event_id: body_of(job) for job in jobs} == expected
    assert 40 < sum(job.payload is None for job in jobs) < 160


def test_a_claim_ends_with_the_body_that_takes_it_to_16_mb(db):
    subscribe(db)
    record(db, [b'["%s"]' % (b"a" * 3_000_000)] * 7)
    assert [len(claim_raw(db)) for _ in range(3)] == [6, 1, 0]


@pytest.mark.parametrize("arguments", ["'c', 0", "'c', 1, '0'", "NULL"])
def test_bad_arguments_are_refused(db, arguments):
    with raises("22023"):
        db.sql(f"SELECT webhook.claim_raw_jobs({arguments})")
