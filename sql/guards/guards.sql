-- Putting a guard on a table, and enforcing it. The caller's own rights make the triggers.

CREATE OR REPLACE VIEW webhook.guard_repeats AS
SELECT g.tbl, r.id, r.seen_at
FROM (SELECT guard_id, id, seen_at FROM webhook._guard_repeats
      UNION ALL
      SELECT guard_id, id, b.seen_at FROM webhook._guard_backlog b JOIN webhook._guard_ids USING (guard_id, id)
      WHERE b.arrived) r
JOIN webhook._anchored_guards g USING (guard_id);
COMMENT ON VIEW webhook.guard_repeats IS 'each repeat that a guard has let through';

CREATE OR REPLACE VIEW webhook.guarded_tables AS
SELECT tbl, state, imported,
       (SELECT count(*) FROM webhook.guard_repeats r WHERE r.tbl = g.tbl) AS repeats_seen,
       (SELECT count(*) FROM webhook._guard_ids i WHERE i.guard_id = g.guard_id AND NOT i.fits) AS unfit_ids,
       id_column, repeat_when, source, action, condition AS only_when
FROM webhook._anchored_guards g;
COMMENT ON VIEW webhook.guarded_tables IS 'each guarded table: observing, imported or enforcing';

CREATE OR REPLACE FUNCTION webhook._check_guardable(tbl regclass, id_column name) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    id pg_attribute := webhook._user_column(tbl, id_column);
    reason text;
BEGIN
    SELECT CASE
        WHEN c.relkind NOT IN ('r', 'p') THEN 'It is not a table. Guard the table that holds the rows.'
        WHEN c.relnamespace = 'webhook'::regnamespace THEN 'It belongs to the extension.'
        WHEN c.relpersistence = 't' THEN 'It is temporary, and recorded ids are permanent.'
        WHEN c.relispartition THEN format('It is a partition. Guard %s instead.', pg_partition_root(tbl))
        WHEN c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = tbl)
            THEN 'Other tables inherit from it, and its triggers would not see their rows.'
        WHEN EXISTS (SELECT FROM pg_partition_tree(tbl) p JOIN pg_foreign_table f ON f.ftrelid = p.relid)
            THEN 'One of its partitions is a foreign table, which can be written behind our back.'
        WHEN webhook._shard_obstacle(tbl) IS NOT NULL THEN webhook._shard_obstacle(tbl)
        WHEN NOT webhook._is_id_type(id.atttypid)
            THEN format('Its id is of type %s, not text, varchar, char, uuid or an integer.', id.atttypid::regtype)
        WHEN NOT (SELECT collisdeterministic FROM pg_collation WHERE oid = id.attcollation)
            THEN 'Its id has a nondeterministic collation, and the ledger compares bytes.'
        WHEN id.attgenerated = 'v' THEN 'Its id is a virtual column, which triggers cannot read.'
    END INTO reason FROM pg_class c WHERE c.oid = tbl;
    IF reason IS NOT NULL THEN
        RAISE feature_not_supported USING MESSAGE = format('cannot guard %s', tbl), HINT = reason;
    END IF;
    IF NOT has_table_privilege(tbl, 'TRIGGER') OR NOT has_table_privilege(tbl, 'SELECT') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('permission denied for table %s', tbl),
            HINT = 'A guard takes SELECT and TRIGGER on the table, and only its owner can remove one.';
    END IF;
END
$$;

-- Runs DDL without queueing the table's writers behind it while it waits for its lock.
CREATE OR REPLACE FUNCTION webhook._alter_briefly(tbl regclass, statements text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET lock_timeout = '100ms' SET standard_conforming_strings = on AS $$
BEGIN
    FOR attempt IN 1 .. 120 LOOP
        BEGIN
            EXECUTE statements;
            RETURN;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            PERFORM pg_sleep(0.4);
        END;
    END LOOP;
    RAISE lock_not_available USING
        MESSAGE = format('could not lock %s within a minute', tbl),
        HINT = 'A long transaction or a vacuum is using it: see pg_stat_activity, and try again.';
END
$$;

CREATE OR REPLACE FUNCTION webhook._guard_triggers(
    tbl regclass, id_column name, guard_id uuid, repeat_when text, new_condition text, old_condition text
) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_in text := format('(new.%I IS NOT NULL AND (%s))', id_column, coalesce(new_condition, 'true'));
    was_in text := format('(old.%I IS NOT NULL AND (%s))', id_column, coalesce(old_condition, 'true'));
    id_changed text := format('new.%1$I IS DISTINCT FROM old.%1$I', id_column);
BEGIN
    RETURN format(
        'CREATE TRIGGER webhook_ledger_guard AFTER UPDATE OF %I ON %s FOR EACH STATEMENT WHEN (false)
         EXECUTE FUNCTION webhook._guard_anchor(%L);', id_column, tbl, guard_id
    ) || string_agg(format(
        'CREATE TRIGGER %I AFTER %s ON %s FOR EACH ROW WHEN (%s) EXECUTE FUNCTION webhook._guard_row(%L, %L)',
        'webhook_ledger_' || t.name, t.events, tbl, t.condition, guard_id, t.change), ';')
    FROM (VALUES
        ('first', 'INSERT', 'new.ctid = ''(0,1)''', 'first'),
        ('held', 'UPDATE OR DELETE', was_in, 'held'),
        ('insert', 'INSERT', is_in, 'arrives'),
        ('leave', 'UPDATE', format('%s AND (%s OR %s IS NOT TRUE)', was_in, id_changed, is_in), 'leaves'),
        ('update', 'UPDATE', format('%s AND (%s OR %s IS NOT TRUE)', is_in, id_changed, was_in), 'arrives')
    ) t (name, events, condition, change)
    WHERE (t.change <> 'leaves' OR repeat_when = 'in_table')
      AND (t.change <> 'first' OR (SELECT relkind = 'p' FROM pg_class WHERE oid = tbl));
END
$$;

CREATE OR REPLACE FUNCTION webhook._add_guard(guard_id uuid, repeat_when text, source text, action text, condition text)
RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhook._check_rights();
    IF source IS NOT NULL THEN
        PERFORM webhook._source_in_use(source);
    END IF;
    IF action IS NOT NULL THEN
        PERFORM webhook._sized('action', action, 256);
    END IF;
    PERFORM webhook._make_drop_guard();
    INSERT INTO webhook._guards VALUES (guard_id, repeat_when, source, action, condition);
END
$$;

CREATE OR REPLACE FUNCTION webhook._guard_table(
    tbl regclass, id_column name, repeat_when text, source text, action text,
    new_condition text, old_condition text
) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    guard_id uuid := gen_random_uuid();
    same boolean;
BEGIN
    IF repeat_when IS NULL OR repeat_when NOT IN ('in_table', 'in_ledger') THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'repeat_when must be in_table or in_ledger',
            HINT = 'Use in_table if new code will write this table too, and in_ledger if only old code does.';
    ELSIF source IS NULL AND action IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'a guard needs a source, an action or both',
            HINT = 'Give source if the ids are event ids, and action if they are keys for webhook.once().';
    END IF;
    PERFORM webhook._check_guardable(tbl, id_column);

    SELECT (g.id_column, g.repeat_when, g.source, g.action, g.only_when)
           IS NOT DISTINCT FROM (id_column, repeat_when, source, action, new_condition)
    INTO same FROM webhook.guarded_tables g WHERE g.tbl = tbl;
    IF same THEN
        RETURN false;
    ELSIF NOT same THEN
        RAISE duplicate_object USING
            MESSAGE = format('%s is already guarded, with other settings', tbl),
            HINT = 'Call webhook.unguard_table() first.';
    END IF;
    PERFORM webhook._add_guard(guard_id, repeat_when, source, action, new_condition);
    PERFORM webhook._alter_briefly(
        tbl, webhook._guard_triggers(tbl, id_column, guard_id, repeat_when, new_condition, old_condition));
    RETURN true;
END
$$;

-- No search_path of its own: only_when means what it would in the caller's own query.
CREATE OR REPLACE FUNCTION webhook.guard_table(
    tbl regclass, id_column name, repeat_when text,
    source text DEFAULT NULL, action text DEFAULT NULL, only_when text DEFAULT NULL
) RETURNS boolean
LANGUAGE sql AS $$
    SELECT webhook._guard_table(tbl, id_column, repeat_when, source, action,
                                webhook._condition(tbl, only_when, 'new'), webhook._condition(tbl, only_when, 'old'))
$$;
COMMENT ON FUNCTION webhook.guard_table IS
    'records each id written to a table from now on, and counts repeats; false if it already does';

-- Only the transaction of unguard_table ever sees the state 'leaving'.
CREATE OR REPLACE FUNCTION webhook._set_guard_state(guard_id uuid, state text) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    PERFORM webhook._check_rights();
    UPDATE webhook._guards g SET state = state WHERE g.guard_id = guard_id;
    IF NOT FOUND THEN
        RETURN NULL;
    ELSIF state = 'enforcing' THEN
        PERFORM webhook._settle_backlog(guard_id);
    ELSIF state = 'leaving' THEN
        PERFORM webhook._clear_guard_ids(guard_id);
    END IF;
    RETURN state;
END
$$;

CREATE OR REPLACE FUNCTION webhook.enforce_table(tbl regclass, enforce boolean DEFAULT true) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    guard webhook._anchored_guards := webhook._guard_of(tbl);
BEGIN
    PERFORM webhook._check_guardable(tbl, guard.id_column);
    IF NOT webhook._required('enforce', enforce) THEN
        RETURN CASE guard.state WHEN 'enforcing' THEN webhook._set_guard_state(guard.guard_id, 'imported')
                                ELSE guard.state END;
    ELSIF guard.state = 'observing' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the import of %s has not finished', tbl), HINT = 'Call webhook.import_table().';
    END IF;
    -- No repeat that was let through, and nothing for the backlog, may commit after we do.
    PERFORM webhook._alter_briefly(tbl, format(
        'SELECT webhook._wait_for_repeats(); SELECT webhook._set_guard_state(%L, ''enforcing'')', guard.guard_id));
    RETURN (webhook._guard_of(tbl)).state;
END
$$;
COMMENT ON FUNCTION webhook.enforce_table IS 'makes a repeat raise 23505, or stops that; gives the new state';
