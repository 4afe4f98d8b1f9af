"""Which events get a job, and what an administrator can do with one."""

import pytest

from support.database import raises
from support.deliveries import NO_WORK, SECRET, add_stripe, call, deliver, event
from support.editions import past_an_old_snapshot
from support.jobs import alter, claim, complete, fail, ids, send, states, subscribe

ENQUEUE = "SELECT webhook.enqueue_jobs('c', 'stripe', %s)"
UNSUBSCRIBE = "SELECT webhook.unsubscribe('c', 'stripe')"


def test_a_job_commits_with_its_event_and_only_then(db):
    subscribe(db)
    subscribe(db, "other")
    db.sql("BEGIN")
    call(db, event("undone"))
    db.sql("ROLLBACK")
    for _ in range(2):
        deliver(db, event("kept"))
    deliver(db, event("forged"), secret="whsec_wrong")
    assert states(db) == states(db, "other") == {"kept": "pending"}


def test_types_match_exactly_or_by_a_final_star(db):
    subscribe(db, event_types=["invoice.*", "a_b", "100%"])
    for kind in ("invoice.paid", "invoice", "invoices.x", "a_b", "axb", "100%", "1000", "A_B"):
        deliver(db, event(kind, kind))
    deliver(db, b'{"id": "untyped"}')
    assert set(states(db)) == {"invoice.paid", "a_b", "100%"}

    assert subscribe(db, event_types=["*"]) is False
    deliver(db, b'{"id": "untyped too"}')
    assert "untyped too" in states(db)


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ({"event_types": []}, "1 to 1000"),
        ({"event_types": ["a.*.b"]}, "only at the end"),
        ({"event_types": ["a, b"]}, "one to an element"),
        ({"event_types": ["a", None]}, "event_types"),
        ({"max_attempts": 0}, "whole number"),
        ({"max_attempts": "3"}, "whole number"),
        ({"ordered": "true"}, "without quotes"),
        ({"orderd": True}, "max_attempts, ordered, paused"),
        ({"consumer": "c\n"}, "whitespace"),
    ],
    ids=str,
)
def test_a_bad_subscription_is_refused(db, arguments, text):
    with raises("22023", text):
        subscribe(db, **arguments)


def test_a_paused_subscription_collects_jobs_and_hands_out_none(db):
    subscribe(db, paused=True)
    send(db, "a")
    assert claim(db) == []
    subscribe(db, paused=False)
    assert ids(claim(db)) == ["a"]


def test_no_event_falls_between_subscribing_and_enqueueing(db):
    receiver, admin = db.another(), db.role("admin")
    receiver.sql("BEGIN")
    call(receiver, event("in flight"))
    subscribing = admin.blocked(lambda: subscribe(admin))
    receiver.sql("COMMIT")
    subscribing.result()
    send(receiver, "later")
    assert admin.one(ENQUEUE, None) == 1
    assert set(states(db)) == {"in flight", "later"}


def test_a_snapshot_older_than_the_subscription_still_makes_the_job(db):
    receiver = db.another()
    send(receiver, "warm")
    receiver.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    subscribe(db)
    past_an_old_snapshot(receiver, lambda: send(receiver, "a"))
    receiver.sql("COMMIT")
    assert states(db) == {"a": "pending"}


def test_enqueue_makes_only_the_jobs_that_are_missing(db):
    send(db, "early", "erased")
    since = db.one("SELECT clock_timestamp()")
    send(db, "late")
    deliver(db, event("other type", "x"))
    db.sql("SELECT webhook.erase_body('stripe', 'erased')")
    subscribe(db, event_types=["payment_intent.*"])
    assert db.one(ENQUEUE, since) == 1
    complete(db, *claim(db))
    assert [db.one(ENQUEUE, None) for _ in "12"] == [1, 0]
    assert states(db) == {"late": "done", "early": "pending"}


def test_no_call_makes_a_consumer_do_an_event_twice(db):
    subscribe(db)
    send(db, "done", "cancelled")
    assert db.one("SELECT webhook.cancel_jobs('c', 'stripe', 'cancelled')") == 1
    complete(db, *claim(db))
    assert [db.one(UNSUBSCRIBE) for _ in "12"] == [True, False]
    subscribe(db)
    assert db.one(ENQUEUE, None) == 0
    for event_id in (None, "done", "cancelled"):
        assert db.one("SELECT webhook.requeue_jobs('c', 'stripe', %s)", event_id) == 0
    assert claim(db) == []


def test_unsubscribing_is_refused_while_a_job_is_unfinished(db):
    def assert_refused():
        with raises("55000", "pending, running or dead"):
            db.sql(UNSUBSCRIBE)

    subscribe(db, max_attempts=1)
    send(db, "a")
    assert_refused()
    [job] = claim(db)
    assert_refused()
    assert fail(db, job) == "dead"
    assert_refused()
    db.sql("SELECT webhook.cancel_jobs('c')")
    assert db.one(UNSUBSCRIBE)
    send(db, "b")
    assert states(db) == {"a": "cancelled"}


def test_requeue_and_cancel_touch_only_what_they_name(db):
    add_stripe(db, "second")
    for source in ("stripe", "second"):
        subscribe(db, source=source, max_attempts=1)
        for n in "12":
            deliver(db, event(f"{source} {n}"), source)
    assert {fail(db, job) for job in claim(db)} == {"dead"}
    send(db, "running")
    claim(db)
    send(db, "pending")

    assert db.one("SELECT webhook.requeue_jobs('c', 'second', 'second 1')") == 1
    assert db.one("SELECT webhook.cancel_jobs('c', 'second')") == 1
    assert db.one("SELECT webhook.cancel_jobs('c', event_id => 'running')") == 0
    assert db.one("SELECT webhook.requeue_jobs('c')") == 2
    assert {job.event_id: job.attempts for job in claim(db)} == dict.fromkeys(
        ["second 1", "stripe 1", "stripe 2", "pending"], 1
    )
    with raises("42704", "not subscribed"):
        db.sql("SELECT webhook.requeue_jobs('typo')")


def test_a_recovered_event_makes_its_jobs_and_the_late_webhook_is_a_duplicate(db):
    subscribe(db)
    recover = "SELECT outcome, event_id FROM webhook.recover_event('stripe', %s)"
    assert db.role("admin").row(recover, event("missed")) == ("accepted", "missed")
    assert db.row(recover, event("missed")) == ("duplicate", "missed")
    with raises("WH200"):
        call(db, event("missed", attempt=9))
    assert db.row("SELECT origin, secret_id FROM webhook.events") == ("recovered", None)
    assert [job.raw for job in claim(db)] == [event("missed")]


def test_recovery_takes_the_id_that_a_header_would_have_carried(db):
    db.sql("SELECT webhook.add_source('hub', 'github', %s, %s)", SECRET, NO_WORK)
    recover = "SELECT outcome, reason, event_type FROM webhook.recover_event('hub', '{}', %s, %s)"
    assert db.row(recover, None, None) == ("rejected", "no_event_id", None)
    assert db.row(recover, "guid", "push") == ("accepted", None, "push")


def test_enqueueing_from_a_snapshot_that_could_miss_events_is_refused(db):
    db.sql("BEGIN ISOLATION LEVEL REPEATABLE READ")
    subscribe(db)
    with raises("25000", "READ COMMITTED"):
        db.sql("SELECT webhook.enqueue_jobs('c', 'stripe')")


def test_pausing_keeps_the_types_and_the_other_options(db):
    subscribe(db, event_types=["paid"], match={"created": 1}, ordered=True)
    before = db.row("SELECT * FROM webhook.subscriptions")
    assert alter(db.role("admin"), paused=True)["match"] == {"created": 1}
    assert db.row("SELECT * FROM webhook.subscriptions") == before._replace(paused=True)
    deliver(db, event("excluded", "paid", created=2))
    deliver(db, event("taken", "paid", created=1))
    assert claim(db) == []
    alter(db, paused=None)
    assert ids(claim(db)) == ["taken"]


def test_a_deploy_that_subscribes_again_does_not_end_a_pause(db):
    subscribe(db, source=None)
    alter(db, source=None, paused=True)
    subscribe(db, source=None, max_attempts=3)
    assert db.row("SELECT paused, max_attempts FROM webhook.subscriptions") == (True, 3)


def test_only_a_subscription_that_exists_can_be_altered(db):
    subscribe(db, source=None)
    with raises("42704", "no subscription that names"):
        alter(db, paused=True)
    for options in ({"pasued": True}, {"retry_for_seconds": -1}):
        with raises("22023"):
            alter(db, source=None, **options)
