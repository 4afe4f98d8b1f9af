"""Not yet: a job that is given back untouched."""

import random
from contextlib import suppress

import pytest
from psycopg.errors import DeadlockDetected, SerializationFailure

from support.database import raises
from support.jobs import claim, complete, fail, ids, send, states, subscribe

JOB = "SELECT * FROM webhook.jobs WHERE event_id = %s"


def postpone(db, job, wait="1 hour"):
    return db.one("SELECT webhook.postpone_job(%s, %s)", job.receipt, wait)


def test_it_spends_no_attempt_and_starts_no_clock(db):
    subscribe(db, max_attempts=1, retry_for_seconds=1)
    send(db, "a")
    worker = db.role("work")
    for _ in range(3):
        [job] = claim(worker)
        assert job.attempts == 1
        due = postpone(worker, job, "2 days")
        row = db.row(JOB, "a")
        assert (row.state, row.attempts, row.postponed) == ("pending", 0, True)
        assert row.next_attempt_at == due and claim(worker) == []
        with raises("WH409"):
            complete(worker, job)
        db.sql("UPDATE webhook._jobs SET created_at = now() - interval '1 day'")
        assert db.one("SELECT webhook.requeue_jobs('c')") == 1
    complete(worker, *claim(worker))
    assert db.row(JOB, "a").postponed is False


@pytest.mark.parametrize("wait", [None, "-1 second", "31 days"])
def test_a_bad_wait_changes_nothing(db, wait):
    subscribe(db)
    send(db, "a")
    [job] = claim(db)
    with raises("22023", "30 days"):
        postpone(db, job, wait)
    assert complete(db, job)


@pytest.mark.parametrize("wait", ["0", "1 hour"])
@pytest.mark.parametrize("payment_is_parked", [False, True])
def test_a_refund_does_not_hold_up_the_payment_that_it_waits_for(db, wait, payment_is_parked):
    subscribe(db, ordered=True)
    send(db, "refund", created=1)
    [refund] = claim(db)
    send(db, "payment", created=2)
    if payment_is_parked:
        assert claim(db) == []
    postpone(db, refund, wait)
    [payment] = claim(db)
    assert payment.event_id == "payment"
    db.sql("SELECT webhook.requeue_jobs('c')")
    assert claim(db) == []
    complete(db, payment)
    assert ids(claim(db)) == ["refund"]


@pytest.mark.parametrize("seed", range(3))
def test_jobs_that_wait_for_each_other_all_finish_and_never_overlap(db, seed):
    """Each job can finish only after the one before it in a shuffled order."""
    subscribe(db, ordered=True)
    order = random.Random(seed).sample([str(n) for n in range(8)], 8)
    for event_id in sorted(order):
        send(db, event_id, created=int(event_id))
    done, running = [], []

    def work(worker, _):
        while len(done) < len(order):
            jobs = []
            # After either of these the docs say to claim again. Only Citus gives the first.
            with suppress(DeadlockDetected, SerializationFailure):
                jobs = claim(worker)
            for job in jobs:
                running.append(job)
                assert running == [job]
                worker.sql("SELECT pg_sleep(0.002)")
                running.clear()
                if job.event_id == order[len(done)]:
                    done.append(job.event_id)
                    complete(worker, job)
                else:
                    postpone(worker, job, "50 ms")

    db.race(3, work)
    assert set(states(db).values()) == {"done"}


def test_retry_now_keeps_the_attempts(db):
    subscribe(db)
    send(db, "failing", "other", "running", "due")
    for job in claim(db, 3)[:2]:
        fail(db, job, retry_in="1 hour")
    assert db.one("SELECT webhook.requeue_jobs('c', 'stripe', 'failing')") == 1
    assert [(job.event_id, job.attempts) for job in claim(db)] == [("due", 1), ("failing", 2)]
    assert db.one("SELECT webhook.requeue_jobs('c')") == 1
