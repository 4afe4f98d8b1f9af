"""`ALTER EXTENSION UPDATE` of a sharded ledger."""

import re
from contextlib import suppress

import pytest
from psycopg.errors import DeadlockDetected

from support.deliveries import add_stripe, call, deliver, event
from support.jobs import send, states, subscribe
from support.releases import RELEASES, UPDATE, create, version
from upgrade.catalog import assert_same_catalog
from upgrade.in_use import LEVELS, assert_it_carries_on, put_to_use
from upgrade.traffic import Traffic, past_the_update

pytestmark = pytest.mark.native("Citus")

DISTRIBUTE = "SELECT webhook.distribute()"
PLACES = """
    SELECT logicalrelid::text, column_to_column_name(logicalrelid, partkey),
           min(logicalrelid::text) OVER (PARTITION BY colocationid)
    FROM pg_dist_partition
    UNION ALL
    SELECT objid::regprocedure::text, force_delegation::text, distribution_argument_index::text
    FROM pg_dist_object WHERE colocationid IS NOT NULL ORDER BY 1"""
SHARDS = """
    WITH shards AS (SELECT oid, relname, relacl FROM pg_class WHERE relation_is_a_known_shard(oid))
    SELECT pg_get_triggerdef(t.oid) || tgenabled::text
    FROM shards s JOIN pg_trigger t ON tgrelid = s.oid
    UNION SELECT pg_get_indexdef(indexrelid) FROM shards s JOIN pg_index ON indrelid = s.oid
    UNION SELECT relname || ' ' || unnest(relacl)::text FROM shards
    UNION SELECT concat_ws(' ', relname, attname, atttypid::regtype, attnotnull, atthasdef)
          FROM shards s JOIN pg_attribute ON attrelid = s.oid AND attnum > 0"""


@pytest.fixture(params=RELEASES)
def earlier(request, formation, unsharded):
    """Not yet distributed. `unsharded` is a fresh install beside it."""
    db = formation.database()
    try:
        yield create(db, request.param)
    finally:
        formation.drop(db)


def shards(db):
    """Without their numbers, and without the brackets that Citus adds as it copies a condition."""
    db.sql("SET citus.show_shards_for_app_name_prefixes = '*'")
    lines = {re.sub(r"_\d{6,}|[()]", "", line) for line in db.column(SHARDS)}
    # Citus gives existing shards no TRUNCATE trigger. It fires on the table that they belong to.
    return {line for line in lines if "TRUNCATE ON" not in line}


@pytest.mark.parametrize("earlier", ["0.1.0"], indirect=True)
def test_the_first_release_carries_on_once_its_receivers_are_stopped(earlier):
    used = put_to_use(earlier, guards=False)
    earlier.sql(DISTRIBUTE)
    earlier.sql(UPDATE)
    assert_it_carries_on(used, earlier, guards=False)


@pytest.mark.parametrize("earlier", RELEASES[1:], indirect=True)
def test_nothing_is_lost_or_doubled(earlier):
    used, before = put_to_use(earlier, guards=False), version(earlier)
    earlier.sql(DISTRIBUTE)
    with Traffic(earlier, sources=8) as traffic:
        for _ in range(10):
            with suppress(DeadlockDetected):  # The manual says to run it again.
                earlier.sql(UPDATE)
                break
    assert version(earlier) != before
    traffic.assert_each_once()
    assert_it_carries_on(used, earlier, guards=False)


@pytest.mark.parametrize("sharded_first", [True, False])
def test_every_node_ends_as_in_a_fresh_install(formation, earlier, unsharded, sharded_first):
    fresh = unsharded
    for level in LEVELS:
        fresh.sql("SELECT webhook.grant_access(%s::regrole, %s)", earlier.role(level).user, level)
    for statement in (DISTRIBUTE, UPDATE) if sharded_first else (UPDATE, DISTRIBUTE):
        earlier.sql(statement)
    fresh.sql(DISTRIBUTE)
    for node in (formation.coordinator, *formation.workers):
        with node.database(earlier.name) as ours, node.database(fresh.name) as theirs:
            assert_same_catalog(ours, theirs)
            assert ours.sql(PLACES) == theirs.sql(PLACES)
            assert shards(ours) == shards(theirs)


@pytest.mark.parametrize("earlier", RELEASES[-1:], indirect=True)
@pytest.mark.parametrize("ingest", [call, deliver])
def test_a_subscription_made_with_the_update_misses_no_job(earlier, ingest):
    add_stripe(earlier)
    earlier.sql(DISTRIBUTE)
    app = earlier.role("ingest")
    send(app, "before")
    with earlier.transaction():
        earlier.sql(UPDATE)
        waiting = app.blocked(lambda: past_the_update(lambda: ingest(app, event("during"))))
        subscribe(earlier)
    waiting.result()
    assert states(earlier) == {"during": "pending"}


def test_a_second_distribute_places_new_tables_and_triggers(formation, bare):
    def on_a_worker():
        with formation.workers[0].database(bare.name) as worker:
            return shards(worker)

    before = on_a_worker()
    bare.sql("DROP TRIGGER keep_values ON webhook.events")
    assert on_a_worker() < before
    bare.sql(
        """CREATE TABLE webhook._by_source AS SELECT 'stripe' COLLATE "C" AS source;
           CREATE TABLE webhook._by_key (action text COLLATE "C", key text COLLATE "C");
           CREATE TABLE webhook._setting (source text);
           CREATE TRIGGER announce AFTER INSERT ON webhook._setting
           FOR EACH ROW EXECUTE FUNCTION webhook._settings_changed();
           CREATE TABLE webhook._local (id int, source text)"""
    )
    assert bare.one(DISTRIBUTE) is False
    assert on_a_worker() > before
    places = {name: place for name, *place in bare.sql(PLACES)}
    assert places["webhook._by_source"] == places["webhook.events"]
    assert places["webhook._by_key"] == places["webhook.once_keys"]
    assert places["webhook._setting"] == places["webhook._sources"]
    assert "webhook._local" not in places
    assert bare.column("SELECT source FROM webhook._by_source") == ["stripe"]
