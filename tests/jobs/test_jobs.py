"""Claims, receipts, leases and failures."""

import random
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from support.database import raises
from support.deliveries import add_stripe, deliver, event
from support.jobs import abandon, claim, complete, fail, ids, send, states, subscribe

EXTEND = "SELECT webhook.extend_lease(%s, %s)"
JOB = "SELECT state, attempts, last_error FROM webhook.jobs WHERE event_id = %s"


def test_a_job_carries_its_event_and_a_key_that_never_changes(db):
    subscribe(db)
    subscribe(db, "other")
    send(db, "a", amount=5)
    worker = db.role("work")
    [first] = claim(worker)
    assert first[1:7] == (
        *("stripe", "a", "payment_intent.succeeded", "pi_1"),
        *(datetime.fromtimestamp(1_700_000_000, UTC), event("a", amount=5)),
    )
    assert (first.payload["data"]["object"]["amount"], first.ordering) == (5, None)
    assert claim(worker) == []

    assert fail(worker, first) == "pending"
    [second] = claim(worker)
    assert (first.attempts, second.attempts) == (1, 2)
    assert first.receipt != second.receipt
    assert first.idempotency_key == second.idempotency_key
    assert first.idempotency_key != claim(worker, consumer="other")[0].idempotency_key
    assert complete(worker, second) is True
    assert db.one("SELECT state FROM webhook.jobs WHERE finished_at IS NOT NULL") == "done"


def test_every_stale_receipt_gets_wh409(db):
    subscribe(db)
    send(db, "a")
    [expired] = abandon(db)
    [failed] = claim(db)
    fail(db, failed)
    [finished] = claim(db)
    guessed = finished._replace(receipt=finished.receipt[:-12] + "0" * 12)

    def assert_stale(*jobs):
        for job in jobs:
            for use in (complete, fail, lambda db, job: db.one(EXTEND, job.receipt, "1 hour")):
                with raises("WH409"):
                    use(db, job)

    assert_stale(expired, failed, guessed)
    complete(db, finished)
    assert_stale(expired, failed, guessed)
    with raises("WH409"):
        complete(db, finished)
    with raises("WH409"):
        db.one(EXTEND, finished.receipt, "1 hour")


@pytest.mark.parametrize("receipt", [None, "", "junk", "a:b:c:d", "s:63:ff:" + "0" * 32])
def test_text_that_is_no_receipt_is_refused(db, receipt):
    with raises("22023", "not a receipt"):
        db.sql("SELECT webhook.complete_job(%s)", receipt)


def test_names_and_ids_may_hold_any_character(db):
    source, consumer, event_id = "a:b'é", 'x:"y\\', "1:2\n%🙂"
    add_stripe(db, source)
    subscribe(db, consumer, source)
    deliver(db, event(event_id), source)
    complete(db, *claim(db, consumer=consumer))
    assert states(db, consumer) == {event_id: "done"}


def test_a_job_being_completed_is_not_claimed_though_its_lease_is_over(db):
    subscribe(db)
    send(db, "a")
    [job] = abandon(db)
    db.sql("BEGIN")
    complete(db, job)
    other = db.another()
    assert claim(other) == []
    db.sql("ROLLBACK")
    assert ids(claim(other)) == ["a"]


def test_a_lease_can_be_extended_but_not_cut_short(db):
    subscribe(db)
    send(db, "a")
    [job] = abandon(db)
    end = db.one(EXTEND, job.receipt, "1 hour")
    assert db.one(EXTEND, job.receipt, "1 microsecond") == end
    assert claim(db) == []


@pytest.mark.parametrize(
    "arguments",
    [(0, "1s"), (1001, "1s"), (None, "1s"), (1, "0"), (1, None), (1, "1 year")],
    ids=str,
)
def test_a_claim_past_the_limits_is_refused(db, arguments):
    subscribe(db)
    with raises("22023"):
        claim(db, *arguments)


def test_a_consumer_with_no_subscription_gets_a_notice(db):
    assert claim(db, consumer="typo") == []
    assert db.notices == ['consumer "typo" is not subscribed to any source']


def test_a_failing_job_backs_off_as_documented_and_then_dies(db):
    subscribe(db)
    send(db, "a")
    for attempt in range(1, 20):
        [job] = claim(db)
        before = db.one("SELECT clock_timestamp()")
        assert fail(db, job, retry_in=None) == "pending"
        after, due = db.row("SELECT clock_timestamp(), next_attempt_at FROM webhook.jobs")
        wait = timedelta(seconds=min(2**attempt, 3600))
        assert before + wait <= due <= after + wait * 1.25
        db.sql("UPDATE webhook._jobs SET next_attempt_at = created_at")
    assert fail(db, *claim(db), error="x" * 5000) == "dead"
    assert db.row(JOB, "a") == ("dead", 20, "x" * 2000)
    assert claim(db) == []


def test_a_job_that_kills_its_workers_dies_alone(db):
    subscribe(db, max_attempts=3)
    send(db, "before", "killer", "after")
    while {"pending", "running"} & set(states(db).values()):
        jobs = claim(db, lease="1 microsecond")
        if "killer" not in ids(jobs):
            for job in jobs:
                complete(db, job)
    assert states(db) == {"before": "done", "killer": "dead", "after": "done"}
    assert db.row(JOB, "killer") == ("dead", 3, "lease expired")


def test_a_payload_that_jsonb_cannot_hold_blocks_nothing(db):
    subscribe(db)
    bodies = [
        b'{"id": "huge", "n": 1e200000}',
        b'{"id": "deep", "x": %s}' % (b"[" * 10**5 + b"]" * 10**5),
    ]
    for body in (*bodies, b'{"id": "odd", "x": "\\u0000\xff"}'):
        deliver(db, body)
    jobs = claim(db)
    assert [job.payload for job in jobs] == [None, None, {"id": "odd", "x": "\ufffd\ufffd"}]
    assert [job.raw for job in jobs[:2]] == bodies


def test_a_busy_source_starves_no_other(db):
    add_stripe(db, "quiet")
    subscribe(db)
    subscribe(db, source="quiet")
    send(db, "1")
    deliver(db, event("2"), "quiet")
    send(db, "3")
    assert [ids(claim(db, 1)) for _ in range(4)] == [["1"], ["2"], ["3"], []]


@pytest.mark.parametrize("ordered", [False, True], ids=["unordered", "ordered"])
def test_eight_unreliable_workers_commit_each_job_once(db, ordered):
    count = 200
    db.sql("CREATE TABLE effects (event_id text, attempt int)")
    subscribe(db, max_attempts=1000, ordered=ordered)
    for n in range(count):
        send(db, f"evt_{n}", id=f"pi_{n % 40}")
    unfinished = "SELECT count(*) FROM webhook.jobs WHERE state <> 'done'"

    def attempt(worker, job, fate):
        if fate == "stall":
            time.sleep(0.15)
        if fate == "fail":
            return fail(worker, job)
        worker.sql("BEGIN")
        complete(worker, job)
        worker.sql("INSERT INTO effects VALUES (%s, %s)", job.event_id, job.attempts)
        endings = {"roll back": "ROLLBACK", "die": "SELECT pg_terminate_backend(pg_backend_pid())"}
        return worker.sql(endings.get(fate, "COMMIT"))

    def work(worker, number):
        rng, seen = random.Random(number), Counter()
        while worker.one(unfinished):
            for job in claim(worker, 3, "100 ms") or time.sleep(0.02) or []:
                fate = rng.choice(["stall", "fail", "roll back", "die", *["finish"] * 5])
                seen[fate] += 1
                try:
                    attempt(worker, job, fate)
                except psycopg.Error as error:
                    assert error.sqlstate in ("WH409", "57P01")
                    seen[error.sqlstate] += 1
                    if worker.conn.broken:
                        worker = db.another()
                    worker.conn.rollback()
        return seen

    seen = sum(db.race(8, work), Counter())
    assert len(seen) == 7, "each fault and each error must have happened"
    last_attempts = db.sql("SELECT event_id, attempts FROM webhook.jobs")
    assert len(last_attempts) == count
    assert sorted(db.sql("SELECT * FROM effects")) == sorted(last_attempts)


@pytest.mark.one_server
@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("statistics", ["none", "stale", "fresh"])
def test_a_claim_reads_no_finished_job_and_no_other_consumers(db, ordered, statistics):
    def work():
        with db.transaction():
            before = db.one(rows_read)
            [job] = claim(db, 1)
            complete(db, job)
            return db.one(rows_read) - before

    rows_read = """SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
                   WHERE relname ~ '^(_jobs|events)'"""
    subscribe(db, ordered=ordered)
    send(db, "first")
    if statistics == "stale":
        db.sql("ANALYZE")
    work()
    db.sql(
        """INSERT INTO webhook._jobs
               (source, event_id, consumer, state, object_id, event_at, created_at, next_attempt_at)
           SELECT 'stripe', n, consumer, state, 'pi_1', now(), now(), due
           FROM generate_series(1, 5000) n,
                (VALUES ('c', 'done', NULL), ('other', 'pending', now())) v(consumer, state, due)"""
    )
    if statistics == "fresh":
        db.sql("ANALYZE")
    send(db, *"abcdefghij")
    assert max(work() for _ in range(10)) < 100
