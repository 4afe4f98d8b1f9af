-- Sharding on Citus. Nothing here runs, or is needed, on a single server.

CREATE OR REPLACE FUNCTION webhook._check_citus() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    node record;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus') THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'Citus is not installed in this database',
            HINT = 'Preload citus and run CREATE EXTENSION citus on every node, then add the workers.';
    ELSIF NOT EXISTS (SELECT FROM pg_catalog.pg_dist_node WHERE groupid = 0) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'Citus does not know its coordinator''s address',
            HINT = 'Run SELECT citus_set_coordinator_host(host, port).';
    ELSIF NOT EXISTS (SELECT FROM pg_catalog.pg_dist_node WHERE groupid <> 0) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'Citus has no workers', HINT = 'Run SELECT citus_add_node(host, port) for each.';
    ELSIF EXISTS (SELECT FROM webhook._anchored_guards) THEN
        RAISE feature_not_supported USING
            MESSAGE = 'a ledger with guarded tables cannot be distributed',
            HINT = 'Finish the migration and call webhook.unguard_table() first.';
    END IF;

    FOR node IN
        SELECT n.nodename, n.nodeport
        FROM pg_catalog.run_command_on_all_nodes('SHOW citus.enable_unsafe_triggers') r
        JOIN pg_catalog.pg_dist_node n USING (nodeid)
        WHERE r.result = 'off'
    LOOP
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('citus.enable_unsafe_triggers is off on %s:%s', node.nodename, node.nodeport),
            DETAIL = 'Triggers keep the ledger append-only.',
            HINT = 'Run ALTER SYSTEM SET citus.enable_unsafe_triggers = on and SELECT pg_reload_conf() on every node.';
    END LOOP;
END
$$;

-- A call inside a transaction runs on the coordinator. These two act for it on the workers.
CREATE OR REPLACE FUNCTION webhook._commit_shard_durably() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhook._commit_durably();
    RETURN NULL;
END
$$;

CREATE OR REPLACE FUNCTION webhook._hold_ingest_here() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhook._wait_for_ingest(new.source);
    RETURN NULL;
END
$$;

-- Citus leaves a table's rows behind on the coordinator, where erase_body could not reach them.
CREATE OR REPLACE FUNCTION webhook._drop_local_rows(tbl regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_kept boolean := EXISTS (SELECT FROM pg_trigger WHERE tgrelid = tbl AND tgname = 'keep_rows');
BEGIN
    IF is_kept THEN
        EXECUTE format('ALTER TABLE %s DISABLE TRIGGER keep_rows', tbl);
    END IF;
    PERFORM pg_catalog.truncate_local_data_after_distributing_table(tbl);
    IF is_kept THEN
        EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER keep_rows', tbl);
    END IF;
END
$$;

-- The tables that are still to be placed, in the order to place them. `shard_by` is NULL for
-- one that every node has whole. Any other table stays on the coordinator.
CREATE OR REPLACE FUNCTION webhook._unplaced_tables() RETURNS TABLE (tbl regclass, shard_by text, beside regclass)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT c.oid, rule.shard_by, nullif(rule.beside, c.oid)
    FROM pg_class c,
         LATERAL (SELECT ARRAY(SELECT attname::text FROM pg_attribute
                               WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum)) a (columns),
         LATERAL (SELECT NULL, NULL::regclass, 1 FROM pg_trigger WHERE tgrelid = c.oid AND tgname = 'announce'
                  UNION ALL SELECT 'source', 'webhook.events', 2 WHERE a.columns[1] = 'source'
                  UNION ALL SELECT 'key', 'webhook.once_keys', 3 WHERE a.columns[:2] = '{action, key}'
                  ORDER BY 3 LIMIT 1) rule (shard_by, beside, rank)
    WHERE c.relnamespace = 'webhook'::regnamespace AND c.relkind = 'r'
      AND NOT webhook._is_distributed(c.oid) AND NOT webhook._is_shard(c.oid)
    ORDER BY rule.rank, rule.beside <> c.oid, c.relname
$$;

CREATE OR REPLACE FUNCTION webhook._place_tables() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tables regclass[] := ARRAY(SELECT tbl FROM webhook._unplaced_tables());
    unplaced record;
BEGIN
    IF tables = '{}' THEN
        RETURN;
    END IF;
    PERFORM webhook._needs_read_committed('distribute');
    EXECUTE format('LOCK %s', array_to_string(tables, ', '));
    FOR unplaced IN SELECT * FROM webhook._unplaced_tables() LOOP
        IF unplaced.shard_by IS NULL THEN
            PERFORM pg_catalog.create_reference_table(unplaced.tbl);
        ELSE
            PERFORM pg_catalog.create_distributed_table(
                unplaced.tbl, unplaced.shard_by, colocate_with => coalesce(unplaced.beside::text, 'none'));
        END IF;
    END LOOP;
    PERFORM webhook._drop_local_rows(t) FROM unnest(tables) t;
END
$$;

-- Routes the functions that routing.sql has marked. A private one is routed even inside a transaction.
-- Each statement under that one must name its source by a value in the default collation, or Citus
-- takes it for another source.
CREATE OR REPLACE FUNCTION webhook._route_calls() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    routine record;
BEGIN
    FOR routine IN
        SELECT p.oid::regprocedure AS signature, p.proname ~ '^_' AS is_private FROM pg_proc p
        WHERE p.prosupport = 'webhook._never_null_source'::regproc
          AND NOT EXISTS (SELECT FROM pg_catalog.pg_dist_object o
                          WHERE o.classid = p.tableoid AND o.objid = p.oid AND o.colocationid IS NOT NULL)
    LOOP
        PERFORM pg_catalog.create_distributed_function(
            routine.signature, '$1', colocate_with => 'webhook.events', force_delegation => nullif(routine.is_private, false));
    END LOOP;
END
$$;

CREATE OR REPLACE FUNCTION webhook.distribute() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_first boolean := NOT webhook._is_distributed('webhook.events');
BEGIN
    PERFORM webhook._check_citus();
    PERFORM set_config('citus.multi_shard_modify_mode', 'sequential', true);
    IF is_first THEN
        EXECUTE (SELECT format('LOCK %s', string_agg(tbl::text, ', ')) FROM webhook._unplaced_tables());
        CREATE TRIGGER commit_durably AFTER INSERT ON webhook.events
        FOR EACH STATEMENT EXECUTE FUNCTION webhook._commit_shard_durably();
        CREATE TRIGGER hold_ingest AFTER UPDATE OF provider ON webhook._sources
        FOR EACH ROW EXECUTE FUNCTION webhook._hold_ingest_here();
    END IF;
    PERFORM webhook._make_triggers();
    PERFORM webhook._place_tables();
    PERFORM webhook._route_calls();
    PERFORM webhook._count_on_shards(), pg_catalog.run_command_on_workers('SELECT webhook._count_on_shards()');
    PERFORM webhook._renew_grants();
    RETURN is_first;
END
$$;
COMMENT ON FUNCTION webhook.distribute IS 'shards the ledger by source on Citus; false if it already is';
