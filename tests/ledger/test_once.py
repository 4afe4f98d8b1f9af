"""Business keys."""

import hashlib
import threading
import uuid

import psycopg
import pytest

from support.database import raises, wait_until
from support.deliveries import call, event, take_key

ONCE = "SELECT webhook.once(%s, %s, %s)"
KEY = "SELECT webhook.idempotency_key(%s, %s)"
MOVE = "UPDATE wallet SET balance = balance + %s WHERE (SELECT webhook.once(%s, %s))"


def until_answered(db, isolation, work):
    while True:
        try:
            with db.transaction():
                db.sql(f"SET TRANSACTION ISOLATION LEVEL {isolation}")
                return work()
        except psycopg.Error as error:
            if error.sqlstate == "WH200":
                return None
            assert error.sqlstate == "40001"


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])
def test_two_events_and_a_redirect_race_for_one_payment(db, isolation):
    db.sql("CREATE TABLE wallet AS SELECT 0 AS balance")
    ways = ["checkout.session.completed", "payment_intent.succeeded", None]

    # All three have recorded their event, and none has the key, when they ask for it.
    gate, firsts = threading.Barrier(3, timeout=60), []

    def announce(db, number):
        pids.append(db.pid)
        for payment in range(25):
            waits = [gate.wait]

            def work(payment=payment, waits=waits):
                if ways[number]:
                    call(db, event(f"evt_{payment}_{number}", ways[number]))
                while waits:
                    waits.pop()()
                if db.one(ONCE, "credit", f"pi_{payment}", None):
                    # Holds the key until a rival is seen to wait for it.
                    if payment == 0 and not firsts:
                        firsts.append(
                            wait_until(lambda: any(watcher.one(db.IS_BLOCKED, pid) for pid in pids))
                        )
                    db.sql("UPDATE wallet SET balance = balance + 100")

            until_answered(db, isolation, work)

    watcher = db.another()
    pids = []
    db.race(3, announce)
    assert firsts == [True]
    assert db.one("SELECT count(*) FROM webhook.events") == 50
    assert db.one("SELECT balance FROM wallet") == 2500


def test_two_partial_refunds_of_one_charge_are_each_debited_once(db):
    db.sql("CREATE TABLE wallet AS SELECT 1000 AS balance")

    def refund(db, number):
        name, amount = [("re_1", 100), ("re_2", 30)][number % 2]

        def work():
            call(db, event(f"evt_{name}", "refund.created", id=name, charge="ch_1"))
            db.sql(MOVE, -amount, "refund", name)

        until_answered(db, "READ COMMITTED", work)

    db.race(4, refund)
    assert db.one("SELECT balance FROM wallet") == 870


def test_a_key_is_taken_only_by_a_commit(db):
    app, other = db.role("ingest"), db.role("work")
    app.sql("BEGIN")
    assert [app.one(ONCE, "a", "k", None) for _ in "12"] == [True, False]
    waiting = other.blocked(lambda: take_key(other, "a", "k"))
    app.sql("ROLLBACK")
    assert waiting.result() is True
    assert app.one(ONCE, "a", "k", None) is False


def test_keys_are_compared_byte_for_byte(db):
    pairs = [("a", "k"), ("a", "K"), ("a", "k "), ("A", "k"), ("a:b", "c"), ("a", "b:c")]
    assert all(take_key(db, action, key) for action, key in pairs)
    assert len({db.one(KEY, action, key) for action, key in pairs}) == len(pairs)
    assert set(db.sql("SELECT action, key FROM webhook.once_keys")) == set(pairs)


def test_another_fingerprint_is_a_conflict(db):
    assert take_key(db, "pay", "k", "100 EUR") is True
    assert db.one(ONCE, "pay", "k", "100 EUR") is False
    assert db.one(ONCE, "pay", "k", None) is False
    with raises("WH409", "another fingerprint"):
        db.one(ONCE, "pay", "k", "200 EUR")


@pytest.mark.parametrize("pair", [(None, "k"), ("", "k"), ("a", None), ("a", "")], ids=str)
def test_a_missing_action_or_key_is_refused(db, pair):
    with raises("22023", "NULL or empty"):
        db.one(ONCE, *pair, None)
    with raises("22023", "NULL or empty"):
        db.one(KEY, *pair)


def test_the_longest_key_fits_and_a_longer_one_is_refused(db):
    noise = "".join(hashlib.sha256(bytes([n])).hexdigest() for n in range(40))
    assert take_key(db, noise[-256:], noise[:2048], noise[:2048]) is True
    for too_long in ((noise[:257], "k", None), ("a", noise[:2049], None), ("a", "k", noise)):
        with raises("22023", "too long"):
            db.one(ONCE, *too_long)


def test_once_cannot_stand_bare_in_a_where_clause(db):
    db.sql("CREATE TABLE wallet AS SELECT 0 AS balance FROM generate_series(1, 2)")
    with raises("0A000", "set-returning functions are not allowed in WHERE"):
        db.sql("UPDATE wallet SET balance = 1 WHERE webhook.once('a', 'k')")
    for _ in range(2):
        db.sql(MOVE, 5, "a", "k")
    assert db.column("SELECT balance FROM wallet") == [5, 5]


def test_an_idempotency_key_is_the_documented_uuid(db):
    namespace = uuid.UUID("5d1c6f0e-8a3b-4c57-9e21-77656268f00c")
    assert db.one(KEY, "charge", "é1") == uuid.uuid5(uuid.uuid5(namespace, "charge"), "é1")


@pytest.mark.parametrize("level", ["ingest", "work"])
def test_a_key_is_not_spent_on_nothing(db, level):
    app = db.role(level)
    lone = [
        "SELECT webhook.once('a', 'k')",
        "SELECT * FROM webhook.once('a', 'k'), pg_class LIMIT 1",
        "DO $$ BEGIN PERFORM webhook.once('a', 'k'); END $$",
        "/* COMMIT */ SELECT webhook.once('a', 'k')",
    ]
    for statement in lone:
        with raises("WH500", "BEGIN and COMMIT"):
            app.sql(statement)
    with raises("WH500"):
        app.sql(ONCE, "a", "k", None)
    assert db.sql("SELECT FROM webhook.once_keys") == []

    assert take_key(app, "a", "k") is True
    assert app.one(ONCE, "a", "k", None) is False
    app.sql("SELECT webhook.once('a', 'before'), webhook.confirm()")
    app.sql("SELECT webhook.confirm(); SELECT webhook.once('a', 'after')")
    assert db.one("SELECT count(*) FROM webhook.once_keys") == 3
    with raises("WH500"):
        app.sql(ONCE, "a", "in the next transaction", None)


def test_one_statement_that_takes_a_key_and_works_needs_no_begin(db):
    db.sql("CREATE TABLE wallet AS SELECT 0 AS balance")
    db.sql(MOVE, 5, "a", "k")
    db.sql("INSERT INTO wallet SELECT 7 WHERE (SELECT webhook.once('a', 'other'))")
    assert sorted(db.column("SELECT balance FROM wallet")) == [5, 7]
