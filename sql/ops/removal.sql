-- The only two ways in which a key is ever deleted.

-- `order_by` is what follows the source in one of the table's indexes, if any starts with the source.
CREATE OR REPLACE FUNCTION webhook._tables() RETURNS TABLE (tbl regclass, name name, order_by text, is_setting boolean)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT c.oid, c.relname,
           (SELECT pg_get_indexdef(i.indexrelid, 2, false) FROM pg_index i
            WHERE i.indrelid = c.oid AND i.indnkeyatts > 1 AND i.indpred IS NULL AND pg_get_indexdef(i.indexrelid, 1, false) = 'source'
            ORDER BY i.indisprimary DESC LIMIT 1),
           EXISTS (SELECT FROM pg_trigger t WHERE t.tgrelid = c.oid AND t.tgname = 'announce')
    FROM pg_class c WHERE c.relnamespace = 'webhook'::regnamespace AND c.relkind = 'r' AND NOT webhook._is_shard(c.oid)
$$;

-- Makes the name unknown to ingest, and reserves it, unless an earlier call did.
CREATE OR REPLACE FUNCTION webhook._begin_removal(source text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    name text COLLATE "C";
    clock timestamptz := clock_timestamp();
    obstacle text[];
BEGIN
    PERFORM webhook._check_rights();
    name := webhook._required('source', source);
    PERFORM webhook._needs_read_committed('removing a source');
    PERFORM webhook._hold_ingest(name);
    PERFORM FROM webhook._sources s WHERE s.source = name FOR UPDATE;
    IF EXISTS (SELECT FROM webhook._removed_sources r WHERE r.source = name) THEN
        RETURN;
    ELSIF NOT (webhook._source(name)).options @> '{"paused": true}' THEN
        obstacle := ARRAY['is not paused', 'Delete its endpoint at the provider, and pause it with webhook.alter_source().'];
    ELSIF EXISTS (SELECT FROM webhook._anchored_guards g WHERE g.source = name) THEN
        obstacle := ARRAY['has a guarded table', 'Call webhook.unguard_table() first: see webhook.guarded_tables.'];
    ELSIF EXISTS (SELECT 1 FROM webhook._jobs j WHERE j.source = name AND (j.next_attempt_at IS NOT NULL OR j.state = 'dead')) THEN
        obstacle := ARRAY['has pending, running or dead jobs', webhook._cancel_hint(format('source = %L', name))];
    END IF;
    IF obstacle IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING MESSAGE = format('source "%s" %s', name, obstacle[1]), HINT = obstacle[2];
    END IF;
    DELETE FROM webhook._sources s WHERE s.source = name;
    INSERT INTO webhook._removed_sources VALUES (name, clock);
END
$$;

-- Erases some of what a removed source left. False once nothing is left.
CREATE OR REPLACE FUNCTION webhook._erase_batch(source text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET enable_sort = off SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    name text COLLATE "C" := source;
    clock timestamptz := clock_timestamp();
    one record;
    erased bigint := 0;
BEGIN
    PERFORM webhook._check_rights();
    PERFORM webhook._one_way_to_shards();
    UPDATE webhook._removed_sources r SET is_erasing = true WHERE r.source = name AND r.erased_at IS NULL;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    -- Secrets go first, and events last.
    FOR one IN
        SELECT * FROM webhook._tables() t WHERE t.order_by IS NOT NULL
        ORDER BY NOT t.is_setting, t.name = 'events', t.name
    LOOP
        -- A range of one index, since a join could be planned to read the whole source for each row.
        EXECUTE format('DELETE FROM %1$s WHERE source = $1 AND %2$s <= (
                            SELECT * FROM (SELECT %2$s FROM %1$s WHERE source = $1 ORDER BY 1 LIMIT 5000) page ORDER BY 1 DESC LIMIT 1)',
                       one.tbl, one.order_by) USING source;
        GET DIAGNOSTICS erased = ROW_COUNT;
        EXIT WHEN erased >= 5000;
    END LOOP;
    UPDATE webhook._removed_sources r SET is_erasing = false, erased_at = CASE WHEN erased < 5000 THEN clock END WHERE r.source = name;
    RETURN erased >= 5000;
END
$$;

CREATE OR REPLACE PROCEDURE webhook.remove_source(source text)
LANGUAGE plpgsql AS $$
BEGIN
    BEGIN
        COMMIT;
    EXCEPTION WHEN invalid_transaction_termination THEN
        PERFORM webhook._needs_own_transaction('remove_source', SQLERRM);
    END;
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    PERFORM webhook._begin_removal(source);
    LOOP
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        EXIT WHEN NOT webhook._erase_batch(source);
    END LOOP;
END
$$;
COMMENT ON PROCEDURE webhook.remove_source IS
    'reserves a paused source''s name for good, then erases all that it has, in committed batches; resumable';

CREATE OR REPLACE FUNCTION webhook.reset(database name) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tbl regclass;
BEGIN
    IF database IS DISTINCT FROM current_database() THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'this is not the name of the current database',
            DETAIL = 'reset() forgets every event and key, so that each retry would take effect again.',
            HINT = 'It is for test suites. Write your test database''s name out, so that it cannot run elsewhere.';
    END IF;
    PERFORM webhook._one_way_to_shards();
    INSERT INTO webhook._removed_sources (source, removed_at, is_erasing) VALUES ('', '-infinity', true);
    FOR tbl IN
        SELECT t.tbl FROM webhook._tables() t WHERE NOT t.is_setting AND t.name NOT IN ('_guards', '_guard_partitions') ORDER BY 1
    LOOP
        EXECUTE format('DELETE FROM %s WHERE true', tbl);  -- safeupdate refuses one with no WHERE
    END LOOP;
    PERFORM setval('webhook._keeping_paid_at', 1);
    DELETE FROM webhook._removed_sources WHERE source = '';
    RETURN true;
END
$$;
COMMENT ON FUNCTION webhook.reset IS 'for test suites: forgets events, jobs, once keys and counts, and keeps the settings';
