"""The views `health` and `rejections`."""

import random

import pytest

from support.cluster import Cluster
from support.database import raises, wait_until
from support.deliveries import add_stripe, call, deliver, event
from support.jobs import claim, complete, fail, send, subscribe

COUNTS = "SELECT accepted_24h, duplicates_24h, rejected_24h FROM webhook.health WHERE source = %s"
REJECTIONS = "SELECT source, reason, sum(count) FROM webhook.rejections GROUP BY 1, 2 ORDER BY 1, 2"


def counts(db, source="stripe"):
    return db.row(COUNTS, source)


def test_committed_calls_are_counted_and_no_others(db):
    app = db.role("ingest")
    assert counts(db) == (0, 0, 0)
    call(app, event("a"))
    deliver(app, event("a"))
    deliver(app, event("b"), secret="whsec_wrong")
    deliver(app, b"{}")
    deliver(app, event("b"), "typo")
    with raises("WH200"):
        call(app, event("a"))
    app.sql("BEGIN")
    send(app, "rolled back")
    app.sql("ROLLBACK; BEGIN; SAVEPOINT outer_one")
    send(app, "kept")
    app.sql("SAVEPOINT inner_one")
    send(app, "undone")
    app.sql("RELEASE inner_one")
    app.sql("SAVEPOINT third; RELEASE third; ROLLBACK TO outer_one")
    send(app, "kept")
    app.sql("COMMIT")

    reader = db.role("read")
    assert counts(reader) == (2, 1, 2)
    assert reader.sql(REJECTIONS) == [
        ("stripe", "bad_signature", 1),
        ("stripe", "no_event_id", 1),
        (None, "unknown_source", 1),
    ]
    last_accepted = reader.one("SELECT last_accepted_at FROM webhook.health")
    assert last_accepted >= reader.one("SELECT max(received_at) FROM webhook.events")


def test_jobs_are_counted_by_state(db):
    subscribe(db, max_attempts=1)
    send(db, "done", "dead", "running", "oldest", "newest")
    done, dead, _ = claim(db, 3)
    complete(db, done)
    fail(db, dead)
    health = db.row("SELECT * FROM webhook.health")
    assert (health.pending_jobs, health.running_jobs, health.dead_jobs) == (2, 1, 1)
    oldest = "SELECT created_at FROM webhook.jobs WHERE event_id = 'oldest'"
    assert health.oldest_pending_at == db.one(oldest)


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])
def test_counting_is_exact_and_causes_no_conflict(db, isolation):
    add_stripe(db, "second")
    if isolation == "SERIALIZABLE":
        # There keeping a rejection, unlike counting it, can rarely conflict.
        db.sql(
            """SELECT webhook.alter_source(source, '{"keep_rejected": 0}') FROM webhook.sources"""
        )

    def receiver(db, number):
        rng = random.Random(number)
        for n in range(40):
            db.sql(f"BEGIN ISOLATION LEVEL {isolation}")
            for source in rng.sample(["stripe", "second"], 2):
                deliver(db, event(f"{number} {n}"), source)
                deliver(db, event("forged"), source, "whsec_wrong")
            db.sql("COMMIT")

    db.race(8, receiver)
    assert counts(db) == counts(db, "second") == (320, 0, 320)


@pytest.mark.one_server
class TestOneServer:
    def test_a_transaction_that_cannot_commit_gets_a_plain_40001(self, db):
        db.sql("CREATE TABLE skew (n int)")
        first, second = db.another(), db.another()
        for n, racer in enumerate((first, second)):
            racer.sql("BEGIN ISOLATION LEVEL SERIALIZABLE")
            deliver(racer, event(f"evt_{n}"))
            racer.sql("INSERT INTO skew SELECT count(*) FROM skew")
        first.sql("COMMIT")
        with raises("40001", "read/write dependencies"):
            second.sql("COMMIT")

    def test_a_transaction_stuck_in_its_commit_holds_up_no_count(self, db):
        stuck = db.another()
        stuck.sql("BEGIN")
        deliver(stuck, b"{}")
        stuck.sql("PREPARE TRANSACTION 'stuck'")
        deliver(db, b"{}")
        assert counts(db) == (0, 0, 1)
        db.sql("COMMIT PREPARED 'stuck'")
        assert counts(db) == (0, 0, 2)

    def test_a_count_that_is_newer_than_the_snapshot_fails_no_payment(self, db):
        db.sql("BEGIN ISOLATION LEVEL REPEATABLE READ")
        deliver(db, b"{}")
        db.sql("PREPARE TRANSACTION 'earlier'")
        db.sql("BEGIN ISOLATION LEVEL REPEATABLE READ")
        send(db, "a")
        deliver(db, b"{}")
        db.another().sql("COMMIT PREPARED 'earlier'")
        db.sql("COMMIT")
        assert counts(db) == (1, 0, 2)

    def test_a_count_that_cannot_be_written_fails_no_payment(self, db):
        with db.another().transaction() as blocker, db.transaction():
            blocker.connection.execute("LOCK webhook._tallies")
            db.sql("SET LOCAL lock_timeout = '10ms'")
            send(db, "a")
            deliver(db, b"{}")
        assert counts(db) == (1, 0, 0)

    def test_an_accepted_event_needs_no_counter(self, db):
        send(db, "a")
        db.sql("SELECT webhook.recover_event('stripe', %s)", event("b"))
        db.sql(
            """INSERT INTO webhook.events (source, event_id, received_at, origin, secret_id)
               SELECT 'stripe', id, date_trunc('hour', now()) - age::interval, origin, 1
               FROM (VALUES ('c', '22 h', 'webhook'), ('d', '24 h', 'webhook'),
                            ('e', '0', 'legacy')) v (id, age, origin)"""
        )
        assert (counts(db), db.sql("SELECT FROM webhook._tallies")) == ((3, 0, 0), [])
        matched = db.one("SELECT last_matched_at FROM webhook.secrets")
        assert matched == db.one("SELECT received_at FROM webhook.events WHERE event_id = 'a'")

    def test_old_counts_drop_out_and_their_rows_are_reused(self, db):
        def traffic():
            deliver(db, event("a"))
            deliver(db, b"{}")

        send(db, "a")
        traffic()
        db.sql("UPDATE webhook._tallies SET hour = hour - interval '168 hours'")
        assert (counts(db), db.sql(REJECTIONS)) == ((1, 0, 0), [])
        traffic()
        assert counts(db) == (1, 1, 1)

    def test_made_up_sources_share_one_row(self, db):
        db.sql(
            """SELECT count(*) FROM generate_series(1, 10000) n,
               webhook.try_ingest_event(md5(n::text), '{}', 'sig')"""
        )
        assert db.sql(REJECTIONS) == [(None, "unknown_source", 10_000)]
        assert db.one("SELECT count(DISTINCT (source, kind, slot)) FROM webhook._tallies") == 1

    def test_a_standby_shows_the_same(self):
        with Cluster({"fsync": "off"}) as primary, primary.ledger() as db:
            add_stripe(db)
            with Cluster(standby_of=primary) as standby, standby.database() as reader:
                send(db, "a")
                deliver(db, b"{}")
                wait_until(lambda: counts(reader) == (1, 0, 1))
                for view in ("health", "rejections", "secrets", "doctor()"):
                    query = f"SELECT * FROM webhook.{view}"
                    assert reader.sql(query) == db.sql(query) != []
                with raises("25006"):
                    call(reader, event("a"))


def test_traffic_has_each_hours_counts(db):
    for event_id in "aab":
        deliver(db, event(event_id))
    for source in ("stripe", "unknown"):
        deliver(db, event("c"), source, "whsec_wrong")
    query = """SELECT source, sum(accepted), sum(duplicates), sum(rejected) FROM webhook.traffic
               WHERE hour > now() - interval '2 hours' GROUP BY 1"""
    assert db.role("read").row(query) == ("stripe", 2, 1, 1)
