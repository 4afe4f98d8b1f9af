"""A call that walks many rows reads each a few times, whatever the statistics say. Never timed."""

import pytest

from support.database import wait_until
from support.deliveries import add_stripe
from support.jobs import load, subscribe

pytestmark = pytest.mark.one_server

EVENTS = 5500
TABLES = "SELECT 'webhook.' || tablename FROM pg_tables WHERE schemaname = 'webhook'"
ROWS_READ = """SELECT sum(pg_stat_get_tuples_returned(oid))::bigint FROM pg_class
               WHERE relnamespace = 'webhook'::regnamespace"""
CALLS_ENDED = "SELECT pg_stat_get_tuples_inserted('ended'::regclass)"
DRAIN = """DO $$ BEGIN LOOP
               PERFORM webhook.{} FROM webhook.claim_jobs('late', 1000);
               EXIT WHEN NOT FOUND;
               COMMIT;
           END LOOP; END $$"""
FAIL_ALL = DRAIN.format("fail_job(receipt, 'boom')")
COMPLETE_ALL = DRAIN.format("complete_job(receipt)")
RESUBSCRIBE = """SELECT webhook.subscribe('late', 'new', NULL, '{{"max_attempts": 1, {}}}')"""
# Each statement, and what it must give.
STORY = [
    ("SELECT webhook.enqueue_jobs('late', 'new')", EVENTS),
    ("SELECT webhook.enqueue_jobs('late', 'new')", 0),
    (RESUBSCRIBE.format('"paused": true'), False),
    ("SELECT count(*) FROM webhook.claim_jobs('late')", 0),
    (RESUBSCRIBE.format('"paused": false'), False),
    (FAIL_ALL, None),
    ("SELECT webhook.requeue_jobs('late', 'new')", EVENTS),
    (COMPLETE_ALL, None),
    ("SELECT webhook.replay_jobs('late', 'new', '-infinity')", EVENTS),
    (FAIL_ALL, None),
    ("SELECT webhook.cancel_jobs('late')", EVENTS),
    ("SELECT webhook.unsubscribe('late', 'new')", True),
    ("SELECT count(*) > 0 FROM webhook.doctor(), webhook.metrics(), webhook.trace('7')", True),
    ("CALL webhook.purge_bodies('0', 'new')", None),
    ("SELECT count(raw) FROM webhook.events WHERE source = 'new'", 0),
    ("""SELECT webhook.alter_source('new', '{"paused": true}') IS NOT NULL""", True),
    ("CALL webhook.remove_source('new')", None),
    ("SELECT count(*) FROM webhook.events WHERE source = 'new'", 0),
]


@pytest.mark.parametrize("seen", [0, 300], ids=["empty", "another source"])
def test_a_source_and_consumer_that_the_statistics_have_not_seen(db, seen):
    for table in db.column(TABLES):
        db.sql(f"ALTER TABLE {table} SET (autovacuum_enabled = off)")
    db.sql("CREATE TABLE ended ()")
    subscribe(db)
    load(db, seen, objects=1000)
    db.sql("ANALYZE")
    add_stripe(db, "new")
    load(db, EVENTS, objects=1000, source="new")
    subscribe(db, "late", "new", max_attempts=1)

    for number, (statement, expected) in enumerate(STORY, 1):
        before = db.one(ROWS_READ)
        # A backend reports what it has read as it exits.
        with db.another() as admin:
            assert (admin.column(statement) or [None]) == [expected], statement
            admin.sql("INSERT INTO ended DEFAULT VALUES")
        wait_until(lambda number=number: db.one(CALLS_ENDED) == number)
        assert db.one(ROWS_READ) - before < 25 * EVENTS, statement
