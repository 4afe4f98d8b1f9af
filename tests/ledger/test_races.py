"""One credit for each event, with a caller that checks nothing."""

import random

import psycopg
import pytest

from support.cluster import Cluster
from support.database import raises, wait_until
from support.deliveries import add_stripe, call, deliver, event

LEVELS = ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"]
NO_COMMIT = pytest.mark.native("a duplicate that is rolled back waits for the standby")


@pytest.mark.parametrize("isolation", LEVELS)
def test_eight_connections_deliver_the_same_hundred_events(db, isolation):
    db.sql("CREATE TABLE wallet AS SELECT 0 AS balance")

    def receiver(db, number):
        rng = random.Random(number)
        unanswered = list(range(100))
        while unanswered:
            n = unanswered.pop(rng.randrange(min(3, len(unanswered))))
            try:
                db.sql(f"BEGIN ISOLATION LEVEL {isolation}")
                call(db, event(f"evt_{n}"))
                db.sql("UPDATE wallet SET balance = balance + 1")
                if rng.random() < 0.3:
                    db.sql("ROLLBACK")
                    unanswered.insert(0, n)
                else:
                    db.sql("COMMIT")
            except psycopg.Error as error:
                db.conn.rollback()
                assert error.sqlstate in ("WH200", "40001")
                if error.sqlstate == "40001":
                    unanswered.insert(0, n)

    db.race(8, receiver)
    assert db.one("SELECT count(*) FROM webhook.events") == 100
    assert db.one("SELECT balance FROM wallet") == 100


@pytest.mark.parametrize(("ending", "outcome"), [("COMMIT", "duplicate"), ("ROLLBACK", "accepted")])
def test_a_retry_waits_for_the_first_delivery_to_end(db, ending, outcome):
    second = db.another()
    db.sql("BEGIN")
    call(db, event("evt_1"))
    retry = second.blocked(lambda: deliver(second, event("evt_1")))
    db.sql(ending)
    assert retry.result().outcome == outcome


@pytest.mark.one_server
def test_a_loser_that_cannot_see_the_winner_must_retry(db):
    late = db.another()
    late.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    call(db, event("evt_1"))
    with raises("40001"):
        call(late, event("evt_1"))


@pytest.mark.one_server
def test_an_acknowledged_event_survives_a_crash_with_synchronous_commit_off():
    settings = {"synchronous_commit": "off", "wal_writer_delay": "10s", "autovacuum": "off"}
    with Cluster(settings) as cluster:
        with cluster.ledger() as db:
            add_stripe(db)
            db.sql("CREATE TABLE control (n int)")
            db.sql("CHECKPOINT")
            with db.transaction():
                call(db, event("evt_1"))
                db.sql("SET LOCAL synchronous_commit = off")
            assert db.one("SHOW synchronous_commit") == "off"
            db.sql("INSERT INTO control VALUES (1)")
            cluster.crash()
        with cluster.database() as db:
            assert db.column("SELECT event_id FROM webhook.events") == ["evt_1"]
            assert db.column("SELECT n FROM control") == [], "the crash would not have lost it"


def deliver_and_undo(db, body):
    db.sql("BEGIN; SAVEPOINT s")
    verdict = deliver(db, body)
    db.sql("ROLLBACK TO s; COMMIT")
    return verdict


@pytest.mark.one_server
@pytest.mark.parametrize(
    "ingest",
    [deliver] + [pytest.param(way, marks=NO_COMMIT) for way in (call, deliver_and_undo)],
)
def test_a_duplicate_is_not_acknowledged_before_the_standby_has_the_event(ingest):
    with Cluster({"fsync": "off"}) as primary, primary.ledger() as db:
        add_stripe(db)
        standby = Cluster(standby_of=primary)
        call(db, event("evt_1"))
        db.sql("ALTER SYSTEM SET synchronous_standby_names = standby")
        primary.stop()
        primary.start()
        with primary.database() as watcher, primary.database() as app:

            def retry():
                try:
                    return ingest(app, event("evt_1")).http_status
                except psycopg.Error as error:
                    return int(error.sqlstate[2:])

            if ingest is call:
                with raises("57014", "standby"), app.transaction():
                    app.sql("SET LOCAL statement_timeout = '500ms'")
                    call(app, event("evt_1"))

            answer = app.start(retry)
            waits = "SELECT wait_event = 'SyncRep' FROM pg_stat_activity WHERE pid = %s"
            wait_until(lambda: answer.done() or watcher.one(waits, app.pid))
            answered_early = answer.done()
            with standby:
                assert (answered_early, answer.result()) == (False, 200)
