-- Recording the ids that a table held before it was guarded.
--
-- It walks each partition in physical order, which needs no index. The triggers cover every row
-- that is written, moved or deleted meanwhile, so the walk can stop where the table ended.

CREATE OR REPLACE FUNCTION webhook._guard_of(tbl regclass) RETURNS webhook._anchored_guards
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    guard webhook._anchored_guards;
BEGIN
    PERFORM webhook._check_rights();
    SELECT * INTO guard FROM webhook._anchored_guards g WHERE g.tbl = webhook._required('tbl', tbl);
    IF NOT FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('%s is not guarded', tbl), HINT = 'Call webhook.guard_table() first.';
    END IF;
    RETURN guard;
END
$$;

CREATE OR REPLACE FUNCTION webhook._import_position(guard_id uuid, leaf regclass) RETURNS webhook._guard_positions
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    file text;
    reached webhook._guard_positions;
BEGIN
    PERFORM webhook._check_rights();
    file := concat_ws('/', (pg_control_system()).system_identifier, pg_relation_filepath(leaf),
                           webhook._attachment(leaf));
    -- Two imports of one table take turns.
    PERFORM FROM webhook._guards g WHERE g.guard_id = guard_id FOR UPDATE;
    PERFORM webhook._settle_backlog(guard_id);
    INSERT INTO webhook._guard_positions
    VALUES (guard_id, file, '(0,0)', pg_relation_size(leaf) / current_setting('block_size')::int)
    ON CONFLICT DO NOTHING;
    SELECT * INTO STRICT reached FROM webhook._guard_positions p WHERE p.guard_id = guard_id AND p.file = file;
    IF (reached.after_row::text::point)[0] >= reached.end_block THEN
        PERFORM webhook._note_covered(guard_id, leaf);
    END IF;
    RETURN reached;
END
$$;

CREATE OR REPLACE FUNCTION webhook._import_ids(guard webhook._anchored_guards, ids text[], in_file text, last_row tid)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    added bigint;
BEGIN
    PERFORM webhook._check_rights();
    IF guard.source IS NOT NULL THEN
        PERFORM webhook._insert_ids(guard, 'source', ids);
    END IF;
    IF guard.action IS NOT NULL THEN
        PERFORM webhook._insert_ids(guard, 'action', ids);
    END IF;
    added := webhook._insert_ids(guard, 'table', ids);
    UPDATE webhook._guards g SET imported = g.imported + added WHERE g.guard_id = guard.guard_id;
    UPDATE webhook._guard_positions p SET after_row = last_row WHERE p.guard_id = guard.guard_id AND p.file = in_file;
END
$$;

-- One batch, read with the caller's rights. Gives the size of the next, or NULL at the end.
--
-- Writers of these ids may wait for our commit. So a slow batch shrinks the next one, and we back off
-- well before a deadlock could choose a writer as its victim.
CREATE OR REPLACE FUNCTION webhook._import_batch(tbl regclass, leaf regclass, size int, largest int) RETURNS int
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '50ms' SET row_security = off
SET standard_conforming_strings = on SET enable_seqscan = off SET jit = off AS $$
DECLARE
    started timestamptz := clock_timestamp();
    guard webhook._anchored_guards := webhook._guard_of(tbl);
    reached webhook._guard_positions;
    first_block bigint;
    last_block bigint;
    last_row tid;
    ids text[];
BEGIN
    EXECUTE format('LOCK ONLY %s IN ACCESS SHARE MODE', leaf);
    reached := webhook._import_position(guard.guard_id, leaf);
    first_block := (reached.after_row::text::point)[0];
    IF first_block >= reached.end_block THEN
        RETURN NULL;
    END IF;

    last_block := least(first_block + size / 50 + 1, reached.end_block);
    EXECUTE format(
        'SELECT array_agg(id ORDER BY id), max(place) FROM (
             SELECT new.%1$I::text COLLATE "C" AS id, new.ctid AS place FROM ONLY %2$s new
             WHERE new.ctid > $1 AND new.ctid < $2 AND new.%1$I IS NOT NULL AND (%3$s)
             ORDER BY new.ctid LIMIT $3) batch',
        guard.id_column, leaf, coalesce(guard.condition, 'true'))
    INTO ids, last_row USING reached.after_row, format('(%s,0)', last_block)::tid, size;

    IF cardinality(ids) IS DISTINCT FROM size THEN
        last_row := format('(%s,0)', last_block);
    END IF;
    PERFORM webhook._import_ids(guard, ids, reached.file, last_row);
    IF date_trunc('second', started) <> date_trunc('second', clock_timestamp()) OR first_block = 0 THEN
        RAISE NOTICE 'importing %: % of % blocks read', leaf, (last_row::text::point)[0], reached.end_block;
    END IF;
    RETURN CASE WHEN clock_timestamp() - started > '300ms' THEN greatest(size / 2, 1)
                WHEN clock_timestamp() - started < '100ms' THEN least(size * 2, largest, 100000)
                ELSE size END;
EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
    PERFORM pg_sleep(0.05);
    RETURN greatest(size / 2, 1);
END
$$;

-- The tables that hold the rows.
CREATE OR REPLACE FUNCTION webhook._import_plan(tbl regclass, batch_size int) RETURNS regclass[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF batch_size IS NULL OR batch_size < 1 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'batch_size must be at least 1', HINT = 'The default is 10000.';
    END IF;
    PERFORM webhook._guard_of(tbl);
    RETURN ARRAY(SELECT c.oid FROM pg_class c WHERE c.relkind <> 'p'
                 AND c.oid IN (SELECT tbl UNION SELECT relid FROM pg_partition_tree(tbl)) ORDER BY 1);
END
$$;

CREATE OR REPLACE FUNCTION webhook._finish_import(tbl regclass, guard_id uuid) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    imported bigint;
BEGIN
    PERFORM webhook._check_rights();
    UPDATE webhook._guards g SET state = CASE g.state WHEN 'observing' THEN 'imported' ELSE g.state END
    WHERE g.guard_id = guard_id RETURNING g.imported INTO imported;
    IF NOT FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('%s was unguarded during its import', tbl), HINT = 'Start the import again.';
    END IF;
    DELETE FROM webhook._guard_positions p WHERE p.guard_id = guard_id;
    RAISE NOTICE 'imported %: % ids', tbl, imported;
END
$$;

CREATE OR REPLACE PROCEDURE webhook.import_table(tbl regclass, batch_size int DEFAULT 10000)
LANGUAGE plpgsql AS $$
DECLARE
    leaves pg_catalog.regclass[] := webhook._import_plan(tbl, batch_size);
    guard webhook._anchored_guards := webhook._guard_of(tbl);
    leaf pg_catalog.regclass;
    size int;
BEGIN
    BEGIN
        COMMIT;
    EXCEPTION WHEN invalid_transaction_termination THEN
        PERFORM webhook._needs_own_transaction('import_table', SQLERRM);
    END;
    COMMIT;
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    FOREACH leaf IN ARRAY leaves LOOP
        size := least(batch_size, 2000);
        WHILE size IS NOT NULL LOOP
            size := webhook._import_batch(tbl, leaf, size, batch_size);
            COMMIT;
            SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        END LOOP;
    END LOOP;
    PERFORM webhook._finish_import(tbl, guard.guard_id);
END
$$;
COMMENT ON PROCEDURE webhook.import_table IS
    'records the ids that a guarded table already held, in committed batches; resumable';
