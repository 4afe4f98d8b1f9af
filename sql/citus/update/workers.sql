-- Citus runs an update on the coordinator and then on each worker. The coordinator takes the locks
-- for all of them. These two routines serve updates/begin.sql alone, and prune.sql drops them.

CREATE OR REPLACE FUNCTION webhook._update_is_led_from_elsewhere() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT webhook._is_distributed('webhook.events') THEN
        RETURN false;
    END IF;
    -- One connection to each worker, so that none of our locks stands in our own way, and our
    -- lock_timeout on it.
    PERFORM set_config('citus.multi_shard_modify_mode', 'sequential', true),
            set_config('citus.propagate_set_commands', 'local', true);
    RETURN NOT pg_catalog.citus_is_coordinator();
END
$$;

-- A routed delivery is stopped where it holds nothing that the update needs. Citus looks for
-- deadlocks on a clock of its own, and would cancel the delivery for even a brief one.
CREATE OR REPLACE FUNCTION webhook._stop_routed_ingest() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    propagation text := current_setting('citus.enable_ddl_propagation', true);
    tbl regclass;
BEGIN
    IF NOT webhook._is_distributed('webhook.events') THEN
        RETURN;
    END IF;
    -- On this node alone: first the deliveries that run here, then claims, then the table that Citus locks to
    -- plan a routed call. The update's next lock, on the workers' _sources, stops one that was planned earlier.
    PERFORM set_config('citus.enable_ddl_propagation', 'off', true);
    LOCK webhook._sources, webhook._subscriptions, webhook._jobs;
    FOR tbl IN
        SELECT p.logicalrelid FROM pg_catalog.pg_dist_partition p JOIN pg_catalog.pg_dist_partition e USING (colocationid)
        WHERE e.logicalrelid = 'webhook.events'::regclass
          AND p.logicalrelid IN (SELECT oid FROM pg_class WHERE relnamespace = 'webhook'::regnamespace)
        ORDER BY p.ctid
    LOOP
        EXECUTE format('LOCK %s', tbl);
    END LOOP;
    PERFORM set_config('citus.enable_ddl_propagation', propagation, true);
END
$$;
