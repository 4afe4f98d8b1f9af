-- Citus cannot run view _accepted, which looks into a shard for each row of a replicated table.

CREATE OR REPLACE FUNCTION webhook._accepted_on_shards() RETURNS SETOF webhook._accepted
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    day_start timestamptz := webhook._day_start();
    one record;
    signer text;
BEGIN
    FOR one IN
        SELECT k.source, k.secret_id, NULL::timestamptz AS last_at, 0::bigint AS in_a_day FROM webhook._secrets k
        UNION ALL SELECT s.source, NULL, NULL, 0 FROM webhook._sources s
    LOOP
        signer := coalesce('= ' || one.secret_id::text, 'IS NULL');
        EXECUTE format(
            'SELECT (SELECT received_at %1$s ORDER BY secret_id DESC, received_at DESC LIMIT 1),
                    (SELECT count(*) %1$s AND received_at >= $2)',
            format('FROM webhook.events WHERE source = $1 AND secret_id %s AND origin <> ''legacy''', signer))
        INTO one.last_at, one.in_a_day USING one.source, day_start;
        RETURN NEXT one;
    END LOOP;
END
$$;

-- Each node does this for itself. It does not wait for an update, which does the same as it ends.
CREATE OR REPLACE FUNCTION webhook._count_on_shards() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '1s' AS $$
DECLARE
    propagation text := current_setting('citus.enable_ddl_propagation');
BEGIN
    PERFORM set_config('citus.enable_ddl_propagation', 'off', true);
    CREATE OR REPLACE VIEW webhook._accepted AS
    -- Reading a local table keeps the call here. Citus would otherwise send a query about one source
    -- to its worker whole, and there the call may not reach other shards.
    WITH counted AS MATERIALIZED (
        SELECT a.* FROM webhook._accepted_on_shards() a, pg_namespace n WHERE n.nspname = 'webhook')
    SELECT source COLLATE "C", secret_id, last_at, in_a_day FROM counted;
    PERFORM set_config('citus.enable_ddl_propagation', propagation, true);
END
$$;
