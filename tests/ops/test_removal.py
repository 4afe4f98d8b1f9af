"""`remove_source` and `reset`: the only ways in which a key is deleted."""

import threading

import psycopg
import pytest

from support.database import raises, wait_until
from support.deliveries import SECRET, add_stripe, call, deliver, event, take_key
from support.filled import contents, fill
from support.guards import guard
from support.jobs import claim, complete, fail, send, subscribe

REMOVE = "CALL webhook.remove_source('stripe')"
ADD = "SELECT webhook.add_source(%s, 'stripe', %s)"
WITH_SOURCE = """SELECT attrelid::regclass::text FROM pg_attribute
                 JOIN pg_class c ON c.oid = attrelid
                 WHERE relnamespace = 'webhook'::regnamespace AND relkind = 'r'
                   AND attname = 'source' AND relname <> '_removed_sources'"""


def pause(db):
    db.sql("""SELECT webhook.alter_source('stripe', '{"paused": true}')""")


def remains(db, source="stripe"):
    tables = db.column(WITH_SOURCE)
    return {t for t in tables if db.sql(f"SELECT FROM {t} WHERE source = %s LIMIT 1", source)}


def test_a_source_goes_with_all_that_it_has_and_its_name_stays_reserved(db):
    add_stripe(db, "other")
    for source in ("stripe", "other"):
        subscribe(db, source=source)
        for attempt in (1, 2):
            deliver(db, event("a", attempt=attempt), source)
    for job in claim(db):
        with db.transaction():
            complete(db, job)
            db.sql("SELECT webhook.once('credit', %s)", job.source)
    had = remains(db)
    pause(db)

    admin = db.role("admin")
    for _ in "12":
        admin.sql(REMOVE)
    assert (remains(db), remains(db, "other")) == (set(), had)
    assert deliver(db, event("a")).reason == "unknown_source"
    assert db.one("SELECT webhook.once('credit', 'stripe')") is False
    with raises("42710", "reserved"):
        admin.sql(ADD, "stripe", SECRET)
    with raises("42501"):
        db.sql("DELETE FROM webhook.events")
    assert "stripe" not in str(db.sql("SELECT * FROM webhook.doctor()"))


def test_it_is_refused_until_the_source_is_paused_and_its_jobs_are_over(db):
    def refused(text):
        with raises("55000", text) as caught:
            db.sql(REMOVE)
        return caught.value.diag.message_hint

    subscribe(db, max_attempts=1)
    send(db, "a")
    refused("not paused")
    pause(db)
    refused("jobs")
    [job] = claim(db)
    refused("jobs")
    fail(db, job)
    db.sql(refused("jobs").partition("with: ")[2])
    with raises("42704"):
        db.sql("CALL webhook.remove_source('typo')")
    db.sql(REMOVE)


@pytest.mark.one_server
def test_it_is_refused_for_a_guarded_source(db):
    db.sql("CREATE TABLE orders (id text)")
    guard(db)
    pause(db)
    with raises("55000", "unguard_table"):
        db.sql(REMOVE)


@pytest.mark.one_server
def test_one_that_is_killed_half_way_is_reported_and_resumed(db):
    db.sql(
        """INSERT INTO webhook.events (source, event_id, received_at, origin)
           SELECT 'stripe', lpad(n::text, 5, '0'), now(), 'legacy'
           FROM generate_series(1, 12000) n"""
    )
    pause(db)
    blocker, admin = db.another(), db.another()
    blocker.sql("BEGIN; SELECT FROM webhook.events WHERE event_id = '11000' FOR SHARE")
    removal = admin.blocked(lambda: admin.sql(REMOVE))
    db.sql("SELECT pg_terminate_backend(%s)", admin.pid)
    assert isinstance(removal.exception(), psycopg.OperationalError)
    blocker.sql("ROLLBACK")

    assert 0 < db.one("SELECT count(*) FROM webhook.events") < 12000
    assert deliver(db, event("00001")).reason == "unknown_source"
    with raises("42501"):
        db.sql("DELETE FROM webhook.events")
    hint = db.one("SELECT hint FROM webhook.doctor() WHERE problem LIKE 'the removal%'")
    db.sql(hint.partition("run ")[2].rstrip("."))
    assert remains(db) == set()


def test_it_waits_for_a_delivery_in_flight_and_sees_its_job(db):
    subscribe(db)
    receiver = db.another()
    receiver.sql("BEGIN")
    call(receiver, event("a"))
    pause(db)
    removal = db.blocked(lambda: db.sql(REMOVE))
    receiver.sql("COMMIT")
    with raises("55000", "jobs"):
        removal.result()


def test_no_retry_acts_again_while_it_races_with_ingest(db):
    accepted, removed = [], threading.Event()

    def act(db, number):
        if number == 0:
            wait_until(lambda: len(accepted) > 20)
            pause(db)
            db.sql(REMOVE)
            return removed.set()
        for n in range(10**6):
            was_removed = removed.is_set()
            verdict = deliver(db, event(str(n % 40)))
            accepted.extend([verdict.event_id] * (verdict.outcome == "accepted"))
            if was_removed:
                return verdict.reason

    assert db.race(4, act) == [None] + ["unknown_source"] * 3
    assert len(accepted) == len(set(accepted)) and remains(db) == set()


@pytest.mark.one_server
def test_an_old_snapshot_cannot_bring_the_name_back_or_use_it(db):
    old = [db.another() for _ in "12"]
    for connection in old:
        connection.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    pause(db)
    db.sql(REMOVE)
    with raises("40001"):
        old[0].sql(ADD, "stripe", SECRET)
    try:
        assert deliver(old[1], event("a")).reason == "unknown_source"
    except psycopg.errors.SerializationFailure:
        assert db.one("SELECT edition FROM webhook.version()") == "sql"


def test_reset_lets_a_suite_send_the_same_event_again(db):
    subscribe(db)
    for in_transaction in (False, True, False):
        db.sql("BEGIN" * in_transaction)
        send(db, "a")
        assert take_key(db, "a", "k") and len(claim(db)) == 1
        db.sql("SELECT webhook.reset(%s)", db.name)
        db.sql("COMMIT" * in_transaction)
    for name in ("postgres", None):
        with raises("22023", "current database"):
            db.sql("SELECT webhook.reset(%s)", name)
    with raises("42501"):
        db.role("admin").sql("SELECT webhook.reset(%s)", db.name)
    with raises("42501"):
        db.sql("DELETE FROM webhook.once_keys")


@pytest.mark.one_server
def test_reset_keeps_the_settings_and_nothing_else(bare):
    fill(bare)
    tables = [name for name in contents(bare) if name.startswith("webhook.")]
    bare.sql("SELECT webhook.reset(%s)", bare.name)
    assert {name.removeprefix("webhook._") for name in tables if bare.sql(f"TABLE {name}")} == {
        *("sources", "secrets", "secret_ids", "subscriptions", "providers", "removed_sources"),
        *("guards", "guard_partitions", "keeping_paid_at"),
    }
