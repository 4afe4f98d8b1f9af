"""`distribute()` itself: what it needs, what it does, and what it rules out."""

import re

import pytest

from citus.formation import SETTINGS, worker_of
from ops.test_access import RELATIONS, WRITES
from support.database import raises, wait_until
from support.deliveries import SECRET, add_stripe, call, deliver, event, signature, take_key
from support.jobs import claim, complete, ids, send, subscribe
from support.pages import blocks, run_page

pytestmark = pytest.mark.native("Citus")

DISTRIBUTE = "SELECT webhook.distribute()"
TABLES = """SELECT oid::regclass::text FROM pg_class
            WHERE relnamespace = 'webhook'::regnamespace AND relkind = 'r' ORDER BY 1"""


def contents(db):
    return {name: sorted(db.column(f"SELECT t::text FROM {name} t")) for name in db.column(TABLES)}


def test_a_ledger_with_data_keeps_all_of_it_and_a_second_run_changes_nothing(unsharded):
    db, sources = unsharded, [f"shop_{n}" for n in range(8)]
    app = db.role("ingest", "work")
    for source in sources:
        add_stripe(db, source)
        subscribe(db, source=source)
        for attempt in (1, 2):
            deliver(app, event("old", attempt=attempt), source)
        take_key(app, "ship", source)
    [running] = claim(app, 1)
    before = contents(db)

    assert db.one(DISTRIBUTE) is True
    assert contents(db) == before
    assert db.one(DISTRIBUTE) is False
    assert contents(db) == before

    assert len({worker_of(db, source) for source in sources}) == 2
    assert complete(app, running)
    assert ids(claim(app)) == ["old"] * 7
    for source in sources:
        assert deliver(app, event("old"), source).outcome == "duplicate"
        assert deliver(app, event("new"), source).outcome == "accepted"
        assert app.one("SELECT webhook.once('ship', %s)", source) is False
    # A copy left on the coordinator would be out of erase_body's reach.
    assert (
        db.one("SELECT pg_relation_size('webhook.events') + pg_relation_size('webhook.variants')")
        == 0
    )


def test_each_table_is_sharded_or_replicated_as_documented(bare):
    layout = bare.sql(
        """SELECT coalesce(column_to_column_name(c.oid, partkey), '<none>'),
                  array_agg(c.relname::text ORDER BY c.relname)
           FROM pg_dist_partition JOIN pg_class c ON c.oid = logicalrelid
           GROUP BY 1, colocationid"""
    )
    assert sorted(layout) == [
        ("<none>", ["_providers", "_removed_sources", "_secrets", "_sources", "_subscriptions"]),
        ("key", ["_once_events", "_results", "once_keys"]),
        (
            "source",
            [
                "_body_digests",
                "_bookmarks",
                "_doubts",
                "_event_headers",
                "_jobs",
                "_rejected",
                "_replays",
                "_tallies",
                "_transmissions",
                "events",
                "variants",
            ],
        ),
    ]
    local = set(bare.column(TABLES)) - set(
        bare.column("SELECT logicalrelid::text FROM pg_dist_partition")
    )
    assert all(name.startswith(("webhook._guard", "webhook._commits")) for name in local)


@pytest.mark.parametrize("ingest", [call, deliver])
def test_a_call_runs_on_the_worker_that_owns_its_source(db, ingest):
    db.sql("SET client_min_messages = debug1")
    ingest(db, event("evt_1"))
    assert any(notice.startswith("pushing down") for notice in db.notices), db.notices


def test_a_null_source_is_unknown_and_does_not_crash_the_coordinator(db):
    body = event("evt_1")
    for source in ("NULL", "%s"):
        params = [None] * (source == "%s") + [body, signature(body)]
        for _ in range(12):  # Enough for a prepared statement's generic plan.
            assert "unknown_source" in db.one(
                f"SELECT webhook.try_ingest_event({source}, %s, %s)", *params
            )
            with raises("WH404"):
                db.sql(f"CALL webhook.ingest_event({source}, %s, %s)", *params)


@pytest.mark.parametrize("level", ["ingest", "work", "read", "admin"])
def test_no_level_can_write_a_table_read_a_secret_or_distribute_on_any_node(formation, db, level):
    subscribe(db)
    send(db, "evt_1")
    [job] = claim(db)
    role = db.role(level)
    with raises("42501", "distribute"):
        role.sql(DISTRIBUTE)
    for node in (formation.coordinator, *formation.workers):
        with node.database(db.name, role.user) as there:
            assert there.column(RELATIONS, WRITES) == []
            readable = there.column(RELATIONS, "SELECT")
            assert (readable != ["providers"]) == (level != "ingest")
            for name in readable:
                rows = str(there.sql(f"SELECT t::text FROM webhook.{name} t"))
                assert SECRET not in rows and job.receipt[-36:] not in rows


def test_each_missing_step_is_named(formation):
    with formation.coordinator.database() as admin:
        admin.sql("CREATE DATABASE unready")
    with formation.coordinator.ledger("unready") as db:
        with raises("55000", "CREATE EXTENSION citus"):
            db.sql(DISTRIBUTE)
        db.sql("CREATE EXTENSION citus")
        with raises("55000", "citus_set_coordinator_host"):
            db.sql(DISTRIBUTE)
        db.sql("SELECT citus_set_coordinator_host('127.0.0.1', %s)", formation.coordinator.port)
        with raises("55000", "citus_add_node"):
            db.sql(DISTRIBUTE)

        worker = formation.new_node()
        formation.join(db, worker)
        with worker.database() as admin:
            admin.sql("ALTER SYSTEM SET citus.enable_unsafe_triggers = off")
            admin.sql("SELECT pg_reload_conf()")
            wait_until(lambda: admin.one("SHOW citus.enable_unsafe_triggers") == "off")
        with raises("55000", f"enable_unsafe_triggers is off on 127.0.0.1:{worker.port}"):
            db.another().sql(DISTRIBUTE)
        assert db.sql("SELECT FROM pg_dist_partition") == []


def test_guards_and_sharding_refuse_each_other(unsharded):
    db, guard = unsharded, "SELECT webhook.guard_table('orders', 'id', 'in_table', action => 'a')"
    db.sql("CREATE TABLE orders (id text)")
    db.sql(guard)
    with raises("0A000", "unguard_table"):
        db.sql(DISTRIBUTE)
    db.sql("SELECT webhook.unguard_table('orders')")
    db.sql(DISTRIBUTE)
    with raises("0A000", "Migrate before you distribute"):
        db.sql(guard)


def test_the_manual(unsharded):
    [ini] = blocks("docs/citus.md", "ini")
    assert set(re.findall(r"(\S+) = '(.*)'", ini)) <= SETTINGS.items()
    run_page(unsharded, "docs/citus.md")
