"""Subscriptions with option `ordered`."""

import random
import threading

import pytest

from support.database import raises
from support.deliveries import deliver
from support.jobs import abandon, claim, complete, fail, ids, send, states, subscribe


@pytest.fixture(autouse=True)
def ordered(db):
    subscribe(db, ordered=True, max_attempts=3)


def test_one_claim_holds_the_oldest_event_of_each_object(db):
    send(db, "a2", id="a", created=2)
    send(db, "a1", id="a", created=1)
    send(db, "b1", id="b", created=9)
    for name in (b"x", b"y"):
        deliver(db, b'{"id": "%s"}' % name)
    jobs = claim(db)
    assert ids(jobs) == ["a1", "b1", "x", "y"]
    assert claim(db) == []
    complete(db, jobs[0])
    assert ids(claim(db)) == ["a2"]


def test_late_and_same_second_events_are_delivered_and_marked(db):
    marks = []
    for event_id, created in (("first", 10), ("late", 5), ("tie", 10), ("next", 11)):
        send(db, event_id, created=created)
        [job] = claim(db)
        complete(db, job)
        marks.append(job.ordering)
    assert marks == ["current", "stale", "tied", "current"]


def test_an_older_event_waits_for_the_one_that_is_running(db):
    send(db, "newer", created=2)
    abandon(db)
    send(db, "older", created=1)
    [again] = claim(db)
    assert again.event_id == "newer"
    assert claim(db) == []
    complete(db, again)
    assert [(job.event_id, job.ordering) for job in claim(db)] == [("older", "stale")]


def test_a_job_that_backs_off_holds_its_object_and_a_dead_one_does_not(db):
    send(db, "a1", id="a", created=1)
    send(db, "a2", id="a", created=2)
    send(db, "b1", id="b", created=1)
    send(db, "b2", id="b", created=2)
    a1, b1 = claim(db)
    fail(db, a1, retry_in="1 hour")
    while fail(db, b1) != "dead":
        [b1] = claim(db)
    assert ids(claim(db)) == ["b2"]


def test_a_claim_that_has_not_committed_holds_its_object(db):
    send(db, "newer", created=2)
    first, second = db.another(), db.another()
    first.sql("BEGIN")
    assert ids(claim(first)) == ["newer"]
    send(db, "older", created=1)
    assert claim(second) == []
    first.sql("COMMIT")
    assert claim(second) == []


def test_a_claimer_with_an_old_snapshot_cannot_start_a_second_job(db):
    send(db, "older", created=1)
    late = db.another()
    late.sql("BEGIN ISOLATION LEVEL REPEATABLE READ")
    late.sql("SELECT FROM webhook.jobs WHERE source = 'stripe'")
    send(db, "oldest", created=0)
    assert ids(claim(db)) == ["oldest"]
    with raises("40001"):
        claim(late)


def test_eight_workers_never_hold_two_events_of_one_object(db):
    held, lock, sent = set(), threading.Lock(), threading.Event()

    def work(db, number):
        rng = random.Random(number)
        if number == 0:
            for n in range(300):
                send(db, f"evt_{n}", id=f"pi_{n % 5}", created=rng.randrange(100))
            sent.set()
        while not sent.is_set() or "pending" in states(db).values():
            jobs = claim(db, 4)
            for job in jobs:
                with lock:
                    assert job.object_id not in held
                    held.add(job.object_id)
            db.sql("SELECT pg_sleep(0.005)")
            for job in jobs:
                held.remove(job.object_id)
                complete(db, job)

    db.race(8, work)
    assert list(states(db).values()) == ["done"] * 300


@pytest.mark.parametrize(
    ("first", "second"),
    [({"created": None}, {"created": 5}), ({"created": 5}, {"created": None}), ({}, {"id": None})],
)
def test_ordering_does_not_guess(db, first, second):
    subscribe(db, ordered=True)
    send(db, "first", **first)
    complete(db, *claim(db))
    send(db, "second", **second)
    assert [job.ordering for job in claim(db)] == ["unknown"]
