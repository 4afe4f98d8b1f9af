"""Claims and completions at their edges: turns, rivals, odd bodies and a changed table."""

import random

import pytest

from editions import oddities
from support.database import raises
from support.deliveries import add_stripe, deliver, event
from support.jobs import claim, complete, ids, send, states, subscribe

pytestmark = pytest.mark.one_server


@pytest.fixture(autouse=True)
def subscribed(db):
    add_stripe(db, "a:b")
    subscribe(db, source=None)


def work(db, *event_ids):
    send(db, *event_ids)
    return [complete(db, job) for job in claim(db)]


def test_odd_bodies_are_all_handed_out_and_the_budgets_are_exact(db):
    rng = random.Random(1)
    bodies = [oddities.body(rng, {"id": "e", "a": [1, "b"]}) for _ in range(300)]
    bodies += [b"a=1&b=%00", b"payload=%7B%7D", b"no JSON", b"[1e200000]", b"\xff", b"[1e131000]"]
    bodies += [b"[" * depth + b"]" * depth for depth in (500, 501)]
    bodies += [b"[" + b"0," * items + b"0]" for items in (248_062, 248_063, 200_000, 200_000, 1)]
    for number, body in enumerate(bodies):
        db.sql("SELECT webhook.recover_event('stripe', %s, %s)", body, f"e{number}")
    query = "SELECT raw, payload IS NOT NULL FROM webhook.claim_jobs('c', 1000)"
    batches = list(iter(lambda: db.sql(query), []))
    assert [raw for batch in batches for raw, _ in batch] == bodies
    has_payload = dict(job for batch in batches for job in batch)
    assert [has_payload[body] for body in bodies[-7:-3]] == [True, False, True, False]
    assert len(batches) == 2


def queue_up(db, **options):
    """Gives a running job, behind which `second` and `third` are parked."""
    subscribe(db, ordered=True, **options)
    for name, created in {"third": 3, "first": 1, "second": 2}.items():
        send(db, name, created=created)
    [job] = claim(db)
    return job


@pytest.mark.parametrize("notify", [False, True])
def test_a_completion_passes_the_turn_to_the_first_parked_job(db, notify):
    job, listener = queue_up(db, notify=notify), db.another()
    listener.sql("LISTEN webhook_jobs")
    with db.transaction():
        complete(db, job)
    due = "SELECT event_id, followed FROM webhook._jobs WHERE next_attempt_at = created_at"
    assert db.sql(due) == [("second", True)]
    db.sql("NOTIFY webhook_jobs, 'end'")
    heard = [note.payload for note in listener.conn.notifies(timeout=60, stop_after=1 + notify)]
    assert heard == ["c"] * notify + ["end"]


@pytest.mark.parametrize(("ending", "heir"), [("ROLLBACK", "second"), ("COMMIT", "third")])
def test_the_turn_waits_for_a_parked_job_that_is_being_cancelled(db, ending, heir):
    job, other = queue_up(db), db.another()
    other.sql("BEGIN")
    assert other.one("SELECT webhook.cancel_jobs('c', 'stripe', 'second')") == 1
    finished = db.blocked(lambda: complete(db, job))
    other.sql(ending)
    finished.result()
    assert ids(claim(db)) == [heir]


def test_an_old_snapshot_cannot_pass_the_turn_to_a_cancelled_job(db):
    job = queue_up(db)
    db.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.another().sql("SELECT webhook.cancel_jobs('c', 'stripe', 'second')")
    with raises("40001"):
        complete(db, job)


def test_a_batch_goes_on_past_a_paused_job_and_past_work_mem(db):
    subscribe(db, source="a:b", paused=True)
    send(db, "a", "b", pad="x" * 100_000)
    deliver(db, event("paused"), "a:b")
    send(db, "c", "d", "e", pad="x" * 100_000)
    db.sql("SET work_mem = '64kB'")
    assert ids(claim(db, 4)) == ["a", "b", "c", "d"]


@pytest.mark.parametrize("max_attempts", [1, 20])
def test_a_claim_that_outlasts_its_lease_leaves_its_own_jobs_alone(db, max_attempts):
    subscribe(db, max_attempts=max_attempts)
    subscribe(db, source="a:b", paused=True)
    send(db, "a", "b")
    deliver(db, event("paused"), "a:b")
    assert ids(claim(db, 9, "1 microsecond")) == ["a", "b"]
    assert states(db) == {"a": "running", "b": "running", "paused": "pending"}


def test_a_claim_does_not_wait_for_an_uncommitted_job_of_its_object(db):
    subscribe(db, ordered=True)
    with (other := db.another()).transaction():
        send(other, "a")
        [first] = claim(other)
        send(db, "b")
        db.sql("SET statement_timeout = '20s'")
        assert claim(db, 1) == []
    complete(db, first)
    assert ids(claim(db, 1)) == ["b"]


def test_a_job_waits_while_a_rival_claim_relies_on_its_not_starting(db):
    subscribe(db, ordered=True)
    send(db, "a")
    with (rival := db.another()).transaction():
        rival.sql("SELECT FROM webhook._jobs FOR KEY SHARE")  # As _take_object does.
        db.sql("SET statement_timeout = '20s'")
        assert claim(db, 1) == []
    assert ids(claim(db, 1)) == ["a"]


def test_a_job_left_parked_goes_before_a_later_one_of_its_object(db):
    subscribe(db, ordered=True)
    send(db, "older", created=1)
    db.sql("UPDATE webhook._jobs SET next_attempt_at = 'infinity'")
    send(db, "newer", created=2)
    assert ids(claim(db, 9)) == ["older"]


def test_objects_whose_names_hash_alike_are_told_apart(db):
    add_stripe(db, "a")
    subscribe(db, "b", "a", ordered=True)
    subscribe(db, source="a:b", ordered=True)
    deliver(db, event("newer", created=2, id="c:x"), "a")
    assert [complete(db, job) for job in claim(db, consumer="b")] == [True]
    deliver(db, event("older", created=1, id="x"), "a:b")
    assert {job.event_id: job.ordering for job in claim(db, 9)}["older"] == "current"


def test_a_holder_that_only_the_unique_index_knows_gives_40001(db):
    subscribe(db, ordered=True)
    assert work(db, "a")
    db.sql("ALTER TABLE webhook._jobs DROP CONSTRAINT _jobs_state")
    db.sql("UPDATE webhook._jobs SET holds_object = true")
    send(db, "b")
    with raises("40001", "concurrent claim"):
        claim(db, 1)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT (webhook.claim_jobs('c', 9)).event_id LIMIT 1",
        "SELECT event_id FROM webhook.claim_jobs('c', 9) LIMIT 1",
    ],
)
def test_a_callers_limit_does_not_stop_a_claim_half_way(db, query):
    send(db, "a", "b")
    assert db.column(query) == ["a"]
    assert states(db) == {"a": "running", "b": "running"}


def test_one_statement_can_claim_and_complete_but_not_complete_twice(db):
    send(db, "a", "b")
    twice = "SELECT webhook.complete_job(receipt), webhook.complete_job(receipt)"
    with raises("WH409"):
        db.sql(f"{twice} FROM webhook.claim_jobs('c', 9)")
    db.sql("SELECT webhook.complete_job(receipt) FROM webhook.claim_jobs('c', 9)")
    assert states(db) == {"a": "done", "b": "done"}


def test_a_transaction_that_cannot_write_is_refused(db):
    send(db, "a", "b")
    [job] = claim(db, 1)
    db.sql("SET default_transaction_read_only = on")
    for work in (lambda: claim(db), lambda: complete(db, job)):
        with raises("25006"):
            work()


@pytest.mark.parametrize("ordered", [False, True])
def test_workers_never_share_a_job_or_an_ordered_object(db, ordered):
    subscribe(db, ordered=ordered)
    db.sql("CREATE TABLE busy (object_id text PRIMARY KEY)")
    for number in range(600):
        send(db, f"{number:03}", created=number, id=f"pi_{number % (3 if number % 2 else 200)}")
    done = []

    def worker(connection, number):
        rng = random.Random(number)
        while connection.one("SELECT count(*) FROM webhook.jobs WHERE state <> 'done'"):
            for job in claim(connection, rng.choice([1, 1, 4])):
                key = job.object_id if ordered else job.event_id
                connection.sql("INSERT INTO busy VALUES (%s)", key)
                done.append(job)
                with connection.transaction():
                    complete(connection, job)
                    connection.sql("DELETE FROM busy WHERE object_id = %s", key)

    db.race(12, worker)
    assert sorted(ids(done)) == sorted(states(db))
    if ordered:
        by_object = sorted(done, key=lambda job: job.object_id)
        assert by_object == sorted(done, key=lambda job: (job.object_id, job.event_id))
