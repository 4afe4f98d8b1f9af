-- What the other folders ask of Citus, in both editions. On a single server each does next to nothing.

CREATE OR REPLACE FUNCTION webhook._is_distributed(tbl regclass) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NULL THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM pg_catalog.pg_dist_partition WHERE logicalrelid = tbl);
END
$$;

CREATE OR REPLACE FUNCTION webhook._is_sharded() RETURNS boolean
LANGUAGE sql STABLE AS $$
    SELECT pg_catalog.current_setting('citus.version', true) IS NOT NULL AND webhook._is_distributed('webhook.events')
$$;

-- A shard is a table in our schema, but not one of ours.
CREATE OR REPLACE FUNCTION webhook._is_shard(tbl regclass) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NULL THEN
        RETURN false;
    END IF;
    RETURN pg_catalog.relation_is_a_known_shard(tbl);
END
$$;

CREATE OR REPLACE FUNCTION webhook._is_worker() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('pg_catalog.pg_dist_local_group') IS NULL THEN
        RETURN false;
    END IF;
    RETURN EXISTS (SELECT FROM pg_catalog.pg_dist_local_group WHERE groupid <> 0);
END
$$;

-- Citus reads the tables behind a view with the reader's own rights.
CREATE OR REPLACE FUNCTION webhook._shard_reads() RETURNS text[]
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT '{_sources, _subscriptions, _jobs, _tallies, _rejected}'::text[] WHERE webhook._is_sharded()
$$;

-- Why a table cannot be guarded here, if it cannot.
CREATE OR REPLACE FUNCTION webhook._shard_obstacle(tbl regclass) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'Guards do not work on Citus. Migrate before you distribute.'
    WHERE webhook._is_distributed(tbl) OR webhook._is_distributed('webhook._sources')
$$;

-- Makes every node wait for its own ingests into a source, through trigger hold_ingest, for no longer
-- than our lock_timeout.
CREATE OR REPLACE FUNCTION webhook._hold_shards(source text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF webhook._is_sharded() THEN
        PERFORM set_config('citus.propagate_set_commands', 'local', true);
        EXECUTE format('SET LOCAL lock_timeout = %L', current_setting('lock_timeout'));
        UPDATE webhook._sources s SET provider = s.provider WHERE _hold_shards.source IS NULL OR s.source = _hold_shards.source;
    END IF;
END
$$;

-- For code that runs in a trigger or at the commit. On a worker, Citus refuses a query on a sharded
-- table from there unless this setting allows it.
CREATE OR REPLACE FUNCTION webhook._reach_shards() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF webhook._is_sharded() THEN
        PERFORM set_config('citus.allow_nested_distributed_execution', 'on', true);
    END IF;
END
$$;

-- Shards the tables and routes the calls that an update has added.
CREATE OR REPLACE FUNCTION webhook._shard_update() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF webhook._is_sharded() THEN
        PERFORM webhook.distribute();
    END IF;
END
$$;

-- One connection to each worker for the rest of the transaction, so that a shard's trigger sees all that it has written there.
CREATE OR REPLACE FUNCTION webhook._one_way_to_shards() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF webhook._is_sharded() THEN
        PERFORM set_config('citus.multi_shard_modify_mode', 'sequential', true);
    END IF;
END
$$;
