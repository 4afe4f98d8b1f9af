"""Logical replication: a publication of every table, and the cut-over of operations.md."""

from support.cluster import Cluster
from support.database import wait_until
from support.deliveries import add_stripe, deliver, event
from support.guards import migrate
from support.jobs import claim, complete, fail, ids, subscribe
from upgrade.in_use import COLUMNS, assert_it_carries_on, put_to_use, rows

PUBLISH = "CREATE PUBLICATION move FOR ALL TABLES"
WITHOUT_IDENTITY = """
    SELECT oid::regclass::text FROM pg_class c
    WHERE relnamespace = 'webhook'::regnamespace AND relkind = 'r' AND relreplident <> 'f'
      AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indimmediate AND CASE
                      relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END)"""
COPIED = "SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel"
CAUGHT_UP = """SELECT confirmed_flush_lsn >= %s::pg_lsn FROM pg_replication_slots
               WHERE slot_name = 'move'"""


def test_every_table_has_a_replica_identity(bare):
    assert bare.column(WITHOUT_IDENTITY) == []


def test_a_guard_works_under_a_publication_of_all_tables(db):
    db.sql(PUBLISH)
    db.sql("CREATE TABLE orders (n serial PRIMARY KEY, id text, paid bool)")
    db.sql("INSERT INTO orders (id, paid) VALUES ('a', true)")
    migrate(db, only_when="paid")
    db.sql("UPDATE orders SET paid = false")
    db.sql("UPDATE orders SET paid = true")
    assert db.one("SELECT webhook.unguard_table('orders')")


def copy_schema(old, new):
    for tool, options in (("pg_dumpall", ["--roles-only", "-d"]), ("pg_dump", ["--schema-only"])):
        script = old.cluster.tool(tool, *options, old.dsn).stdout
        script = script.replace("CREATE ROLE postgres;", "")
        new.cluster.tool("psql", "-X", "-v", "ON_ERROR_STOP=1", new.dsn, input=script)


def keep_busy(db):
    """Inserts, updates and deletes that leave what `put_to_use` made as it is."""
    add_stripe(db, "busy")
    subscribe(db, "mover", "busy")
    for event_id in ("moved", "waiting"):
        deliver(db, event(event_id), source="busy")
    finished, failed = claim(db, consumer="mover")
    complete(db, finished)
    fail(db, failed)
    db.sql("SELECT webhook.erase_body('busy', 'moved')")
    db.sql("SELECT webhook.retire_secret('busy', webhook.add_secret('busy', 'whsec_leaked'))")
    for paid in (False, True):
        db.sql("UPDATE orders SET paid = %s WHERE id = 'o1'", paid)


def test_a_cut_over_carries_everything_and_the_new_side_goes_on():
    settings = {"fsync": "off", "wal_level": "logical", "wal_retrieve_retry_interval": "20ms"}
    with (
        Cluster(settings) as source,
        Cluster(settings) as target,
        source.ledger() as old,
        target.database() as new,
    ):
        used = put_to_use(old)
        old.sql("ALTER TABLE orders REPLICA IDENTITY FULL")
        copy_schema(old, new)
        old.sql(PUBLISH)
        new.sql(f"CREATE SUBSCRIPTION move CONNECTION '{old.dsn}' PUBLICATION move")
        wait_until(lambda: new.one(COPIED))
        keep_busy(old)

        end = old.one("SELECT pg_current_wal_lsn()::text")
        wait_until(lambda: old.one(CAUGHT_UP, end))
        new.sql("DROP SUBSCRIPTION move")
        tables = [table for table in old.sql(COLUMNS) if "last_value" not in table[1]]
        assert rows(new, tables) == rows(old, tables)
        findings = "SELECT * FROM webhook.doctor()"
        assert new.sql(findings) == old.sql(findings)

        assert_it_carries_on(used, new)
        assert ids(claim(new, consumer="mover")) == ["waiting"]
        taken = new.column("SELECT secret_id FROM webhook.secrets WHERE source = 'stripe'")
        assert new.one("SELECT webhook.add_secret('stripe', 'whsec_next')") not in taken
        assert deliver(new, event("next"), secret="whsec_next").outcome == "accepted"
        assert deliver(new, event("x"), source="busy", secret="whsec_leaked").outcome == "rejected"
