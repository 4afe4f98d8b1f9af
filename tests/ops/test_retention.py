"""Bodies can go. Keys stay."""

import pytest

from providers.source import ACCEPTED, Source
from support.database import raises
from support.deliveries import add_stripe, deliver, event
from support.jobs import claim, complete, fail, send, states, subscribe

ERASE = "SELECT webhook.erase_body('stripe', %s)"
WITH_BODIES = "SELECT event_id FROM webhook.events WHERE raw IS NOT NULL ORDER BY 1"


def make_a_job_in_each_state(db):
    subscribe(db, max_attempts=1)
    send(db, "done", "dead", "running", "pending", "cancelled")
    done, dead, _ = claim(db, 3)
    complete(db, done)
    fail(db, dead)
    db.sql("SELECT webhook.cancel_jobs('c', 'stripe', 'cancelled')")


def test_a_purge_clears_old_bodies_of_the_named_source(db):
    add_stripe(db, "second")
    deliver(db, event("other"), "second")
    send(db, "old")
    deliver(db, event("old", attempt=2))
    admin = db.role("admin")
    admin.sql("CALL webhook.purge_bodies('1 day')")
    assert db.column(WITH_BODIES) == ["old", "other"]

    admin.sql("CALL webhook.purge_bodies('0', 'stripe')")
    assert admin.notices == ["purged 0 bodies", "purged 1 bodies"]
    for body in (event("old"), event("old", attempt=3)):
        assert deliver(db, body).outcome == "duplicate"
    assert (db.column(WITH_BODIES), db.sql("SELECT * FROM webhook.variants")) == (["other"], [])


def test_a_purge_commits_in_batches_and_misses_nothing(db):
    db.sql(
        """SELECT count(*) FROM generate_series(1, 2500) n,
           webhook.recover_event('stripe', convert_to(format('{"id": %s}', n), 'UTF8'))"""
    )
    db.sql("CALL webhook.purge_bodies('0')")
    assert db.column(WITH_BODIES) == []
    assert db.row("SELECT count(*), count(DISTINCT xmin::text) FROM webhook.events") == (2500, 3)


def test_bodies_that_a_job_still_needs_are_skipped_or_refused(db):
    make_a_job_in_each_state(db)
    db.sql("CALL webhook.purge_bodies('0')")
    assert db.column(WITH_BODIES) == ["dead", "pending", "running"]
    for event_id in db.column(WITH_BODIES):
        with raises("55000", "pending, running or dead job"):
            db.sql(ERASE, event_id)


def test_an_erased_body_is_in_no_table_and_does_not_come_back(db):
    private = "ada@example.com"
    subscribe(db, max_attempts=1)
    for attempt in range(2):
        deliver(db, event("a", email=private, attempt=attempt))
    fail(db, *claim(db), error=f"cannot write to {private}")
    db.sql("SELECT webhook.cancel_jobs('c')")
    db.sql("ANALYZE")

    def traces():
        tables = db.column("SELECT tablename FROM pg_tables WHERE schemaname = 'webhook'")
        text = str([db.sql(f"SELECT t::text FROM webhook.{table} t") for table in tables])
        text += str(db.sql("SELECT s::text FROM pg_stats s WHERE schemaname = 'webhook'"))
        text += db.cluster.tool("pg_dump", db.dsn).stdout
        return [form for form in (private, private.encode().hex()) if form in text]

    assert len(traces()) == 2
    assert [db.role("admin").one(ERASE, "a") for _ in "12"] == [True, False]
    for attempt in range(3):
        assert deliver(db, event("a", email=private, attempt=attempt)).outcome == "duplicate"
    assert traces() == []


def test_a_variant_in_flight_is_erased_too(db):
    send(db, "a")
    receiver = db.another()
    receiver.sql("BEGIN")
    deliver(receiver, event("a", attempt=2))
    erasing = db.blocked(lambda: db.one(ERASE, "a"))
    receiver.sql("COMMIT")
    assert erasing.result() is True
    assert db.sql("SELECT * FROM webhook.variants") == []


def test_a_variant_that_arrives_during_an_erasure_is_not_kept(db):
    send(db, "a")
    admin = db.another()
    admin.sql("BEGIN")
    admin.sql(ERASE, "a")
    delivery = db.blocked(lambda: deliver(db, event("a", attempt=2)))
    admin.sql("COMMIT")
    assert delivery.result().outcome == "duplicate"
    assert db.sql("SELECT * FROM webhook.variants") == []


def test_an_erased_body_does_not_come_back_under_a_new_unsigned_id(db):
    hub = Source(db, "github")
    first = hub.row.deliver()
    replay = first._replace(headers=first.headers | {"X-GitHub-Delivery": "gh-2"})
    assert hub.answer(first) == ACCEPTED
    db.sql("SELECT webhook.erase_body(%s, 'gh-1')", hub.name)
    assert hub.answer(replay) == ("duplicate", "replayed_body")
    assert (db.column(WITH_BODIES), db.sql("SELECT * FROM webhook.variants")) == ([], [])


def test_a_job_being_enqueued_keeps_its_body(db):
    send(db, "a")
    subscribe(db)
    admin = db.another()
    admin.sql("BEGIN")
    admin.sql("SELECT webhook.enqueue_jobs('c', 'stripe')")
    db.sql("CALL webhook.purge_bodies('0')")
    admin.sql("COMMIT")
    assert (states(db), db.column(WITH_BODIES)) == ({"a": "pending"}, ["a"])


@pytest.mark.parametrize(
    ("statement", "sqlstate"),
    [
        ("CALL webhook.purge_bodies(NULL)", "22023"),
        ("CALL webhook.purge_bodies('-1 day')", "22023"),
        ("CALL webhook.purge_bodies('0', 'typo')", "42704"),
        ("SELECT webhook.erase_body('stripe', 'typo')", "42704"),
        (
            "SET transaction_isolation = serializable; SELECT webhook.erase_body('stripe', 'a')",
            "25000",
        ),
    ],
)
def test_a_mistaken_call_clears_nothing(db, statement, sqlstate):
    send(db, "a")
    with raises(sqlstate):
        db.sql(statement)
    assert db.column(WITH_BODIES) == ["a"]
