"""One consumer of many sources: subscriptions to all, options match and notify, and replays."""

import pytest

from support.database import raises
from support.deliveries import NO_WORK, SECRET, add_stripe, call, deliver, event, take_key
from support.jobs import claim, complete, fail, ids, send, states, subscribe

UNSUBSCRIBE = "SELECT webhook.unsubscribe('c', %s)"
REPLAY = "SELECT webhook.replay_jobs('c', 'stripe', %s, %s, %s)"


def add(db, source):
    add_stripe(db, source)


def test_a_subscription_to_all_covers_later_sources_and_yields_to_a_named_one(db):
    assert [subscribe(db, source=None, max_attempts=1) for _ in "12"] == [True, False]
    add(db, "later")
    add(db, "special")
    assert subscribe(db, source="special", event_types=["wanted"]) is True
    for source in ("stripe", "later", "special"):
        for kind in ("wanted", "other"):
            deliver(db, event(f"{source} {kind}", kind), source)
    assert {job.event_id: fail(db, job) for job in claim(db)} == {
        **{f"{s} {kind}": "dead" for s in ("stripe", "later") for kind in ("wanted", "other")},
        "special wanted": "pending",
    }
    assert db.column("SELECT source FROM webhook.subscriptions ORDER BY 1") == ["special", None]
    assert db.one("SELECT webhook.requeue_jobs('c', 'later')") == 2


def test_no_event_falls_between_subscribing_to_all_and_enqueueing(db):
    receiver = db.another()
    receiver.sql("BEGIN")
    call(receiver, event("in flight"))
    subscribing = db.blocked(lambda: subscribe(db, source=None))
    receiver.sql("COMMIT")
    subscribing.result()
    send(receiver, "later")
    assert db.one("SELECT webhook.enqueue_jobs('c', 'stripe')") == 1
    assert set(states(db)) == {"in flight", "later"}


def test_a_named_subscription_frees_the_jobs_that_a_pause_of_all_held(db):
    subscribe(db, source=None, paused=True)
    send(db, "a")
    assert claim(db) == []
    subscribe(db)
    assert ids(claim(db)) == ["a"]


@pytest.mark.parametrize("source", ["stripe", None])
def test_the_hint_of_a_refused_unsubscribe_is_the_statement_that_clears_the_way(db, source):
    add(db, "its own")
    subscribe(db, source=source)
    subscribe(db, source="its own")
    send(db, "a", "b")
    deliver(db, event("kept"), "its own")
    admin = db.role("admin")
    with raises("55000") as caught:
        admin.sql(UNSUBSCRIBE, source)
    admin.sql(caught.value.diag.message_hint.partition("with: ")[2])
    assert admin.one(UNSUBSCRIBE, source) is True
    assert states(db) == {"a": "cancelled", "b": "cancelled", "kept": "pending"}


@pytest.mark.one_server
def test_an_open_subscribe_holds_up_no_other_source(db):
    add = "SELECT webhook.add_source(n::text, 'stripe', %s, %s) FROM generate_series(1, 700) n"
    db.sql(add, SECRET, NO_WORK)
    admin = db.another()
    admin.sql("BEGIN")
    subscribe(admin)
    db.sql("SET lock_timeout = '5s'")
    assert {deliver(db, event("a"), str(n)).outcome for n in range(1, 701)} == {"accepted"}
    waiting = db.blocked(lambda: send(db, "a"))
    admin.sql("COMMIT")
    waiting.result()
    assert states(db) == {"a": "pending"}


@pytest.mark.one_server
def test_one_transaction_can_touch_more_sources_than_there_are_locks(bare):
    bare.sql(
        """SELECT webhook.add_source(n::text, 'hmac', 's'), webhook.subscribe('c', n::text),
                  webhook.recover_event(n::text, '{"id": 1}')
           FROM generate_series(1, 600) n;
           SELECT webhook.confirm();
           CREATE TABLE held AS SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid()"""
    )
    assert bare.one("SELECT * FROM held") < 700
    assert len(claim(bare, 1000)) == 600


def test_match_takes_what_the_body_contains_and_never_stays_silent(db):
    wanted = {"data": {"object": {"live": True, "note": None}}}
    send(db, "earlier", live=True, note=None)
    subscribe(db, match=wanted)
    send(db, "live", live=True, note=None, more=1)
    send(db, "test", live=False, note=None)
    send(db, "no note", live=True)
    deliver(db, b'{"id": "deep", "x": %s}' % (b"[" * 600 + b"]" * 600))
    assert db.one("SELECT webhook.enqueue_jobs('c', 'stripe')") == 1
    assert states(db) == {"earlier": "pending", "live": "pending", "deep": "dead"}
    assert "match" in db.one("SELECT last_error FROM webhook.jobs WHERE state = 'dead'")
    assert db.one("SELECT match FROM webhook.subscriptions") == wanted
    with raises("22023", "JSON object"):
        subscribe(db, match=[1])


@pytest.mark.one_server
def test_a_listener_hears_of_each_job_that_is_made_or_made_due_again(db):
    listener = db.role("work")
    listener.sql("LISTEN webhook_jobs; LISTEN marks")

    def heard():
        db.sql("NOTIFY marks")
        said = []
        for note in listener.conn.notifies(timeout=60):
            if note.channel == "marks":
                return said
            said.append(note.payload)

    options = {"notify": True, "ordered": True, "max_attempts": 2}
    subscribe(db, "quiet")
    subscribe(db, **options)
    with db.conn.transaction(force_rollback=True):
        send(db, "undone")
    assert heard() == []
    steps = [
        lambda: send(db, "a"),
        lambda: fail(db, *claim(db), retry_in="0"),
        lambda: fail(db, *claim(db)) and db.sql("SELECT webhook.requeue_jobs('c')"),
        lambda: send(db, "b"),
        lambda: complete(db, *claim(db)),
        lambda: db.sql(REPLAY, None, None, "a"),
        lambda: (subscribe(db, **options, paused=True), subscribe(db, **options, paused=False)),
    ]
    for number, step in enumerate(steps):
        step()
        assert heard() == ["c"], number


def test_a_replay_runs_done_jobs_again_and_keeps_their_keys(db):
    subscribe(db)
    subscribe(db, "other")
    send(db, "before", "wrong", "erased", "cancelled", "wrong too", "after")
    db.sql("SELECT webhook.cancel_jobs('c', 'stripe', 'cancelled')")
    first = {job.event_id: job for job in claim(db)}
    for job in [*first.values(), *claim(db, consumer="other")]:
        complete(db, job)
    db.sql("SELECT webhook.erase_body('stripe', 'erased')")
    take_key(db, "credit", "pi_1")
    at = dict(db.sql("SELECT event_id, received_at FROM webhook.events"))

    admin = db.role("admin")
    assert [admin.one(REPLAY, at["wrong"], at["after"], None) for _ in "12"] == [2, 0]
    assert admin.one(REPLAY, None, None, "before") == 1
    again = claim(db)
    assert ids(again) == ["wrong", "wrong too", "before"]
    for job in again:
        assert (job.attempts, job.idempotency_key) == (1, first[job.event_id].idempotency_key)
    with raises("WH409"):
        complete(db, first["wrong"])
    assert db.one("SELECT webhook.once('credit', 'pi_1')") is False
    assert set(states(db, "other").values()) == {"done"}
    with raises("22023", "since or event_id"):
        admin.sql(REPLAY, None, at["after"], None)
    with raises("42704", "not subscribed"):
        admin.sql("SELECT webhook.replay_jobs('typo', 'stripe', now())")


def test_a_job_being_replayed_keeps_its_body(db):
    subscribe(db)
    send(db, "a")
    complete(db, *claim(db))
    admin = db.another()
    admin.sql("BEGIN")
    admin.sql(REPLAY, None, None, "a")
    db.sql("CALL webhook.purge_bodies('0')")
    admin.sql("COMMIT")
    assert [job.raw for job in claim(db)] == [event("a")]


def test_a_procedure_that_commits_says_what_to_do_inside_a_transaction(db):
    db.sql("CREATE FUNCTION your_handler(webhook.job) RETURNS int RETURN 1")
    subscribe(db)
    for statement in (
        "purge_bodies('0')",
        "remove_source('stripe')",
        "run_jobs('c', 'your_handler')",
    ):
        with raises("2D000", "autocommit") as caught, db.transaction():
            db.sql(f"CALL webhook.{statement}")
    instead = caught.value.diag.message_hint.partition("it does: ")[2].rstrip(".")
    with db.transaction():
        send(db, "a")
        db.sql(instead.replace("consumer", "'c'"))
    assert states(db) == {"a": "done"}
