-- What runs when someone writes a guarded table. guards.sql puts the triggers there.

-- Never fires. A trigger on this function ties a guard to a table and its id column, through
-- renames and dumps, and only an administrator may create one.
CREATE OR REPLACE FUNCTION webhook._guard_anchor() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS 'BEGIN RETURN NULL; END';

CREATE OR REPLACE VIEW webhook._anchored_guards AS
SELECT t.tgrelid::regclass AS tbl, a.attname AS id_column, a.atttypid AS id_type, g.*
FROM pg_catalog.pg_trigger t
JOIN pg_catalog.pg_attribute a ON a.attrelid = t.tgrelid AND a.attnum = t.tgattr[0]
JOIN webhook._guards g ON t.tgargs = convert_to(g.guard_id::text, 'UTF8') || '\x00'::bytea
WHERE t.tgname = 'webhook_ledger_guard' AND t.tgfoid = 'webhook._guard_anchor'::regproc;

-- The trigger casts the id to text as the extension's owner. A user could write any other type's cast.
CREATE OR REPLACE FUNCTION webhook._is_id_type(type oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce(nullif(t.typbasetype, 0), t.oid) = ANY ('{text, varchar, bpchar, uuid, int2, int4, int8}'::regtype[])
           FROM pg_type t WHERE t.oid = type;
END
$$;

-- The guard of a table or of its parent, as a row's text. STABLE, to keep the snapshot of src/guard.rs.
CREATE OR REPLACE FUNCTION webhook._guard_settings(tbl oid, guard_id uuid) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_variable
BEGIN
    -- The table goes by its number, since reading its name back would need USAGE on its schema.
    RETURN (SELECT ROW(g.tbl::oid, g.id_column, g.id_type, own.*)::text
            FROM webhook._anchored_guards g JOIN webhook._guards own ON own.guard_id = g.guard_id
            WHERE g.guard_id = guard_id AND webhook._is_id_type(g.id_type)
              AND (g.tbl = tbl OR g.tbl IN (SELECT relid FROM pg_partition_ancestors(tbl))));
END
$$;

-- A digest of an id and its row's primary key. Without a primary key, all rows of an id are alike.
CREATE OR REPLACE FUNCTION webhook._row_key(tbl regclass, id text, the_row anyelement) RETURNS bytea
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET timezone = 'UTC' SET datestyle = 'ISO' AS $$
DECLARE
    key text;
BEGIN
    EXECUTE format('SELECT ROW($2%s)::text', (
        SELECT string_agg(format(', ($1).%I', a.attname), '' ORDER BY a.attnum)
        FROM pg_constraint c JOIN pg_attribute a ON a.attrelid = c.conrelid AND a.attnum = ANY (c.conkey)
        WHERE c.conrelid = tbl AND c.contype = 'p'))
    INTO key USING the_row, id;
    RETURN sha256(convert_to(key, 'UTF8'));
END
$$;

-- Whether a row that an UPDATE brings into only_when is one that left it. It may then leave again.
CREATE OR REPLACE FUNCTION webhook._end_absence(guard webhook._anchored_guards, key bytea) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    place tid;
BEGIN
    SELECT a.ctid INTO place FROM webhook._guard_absences a
    WHERE a.guard_id = guard.guard_id AND a.row_key = key LIMIT 1 FOR UPDATE SKIP LOCKED;
    IF NOT FOUND AND guard.state = 'enforcing' THEN
        SELECT a.ctid INTO place FROM webhook._guard_absences a
        WHERE a.guard_id = guard.guard_id AND a.row_key = key LIMIT 1 FOR UPDATE;
    END IF;
    DELETE FROM webhook._guard_absences WHERE ctid = place;
    RETURN FOUND;
END
$$;

-- Its arguments are the guard's id and what became of the row: it arrives in only_when, leaves it,
-- was held there and is being changed or deleted, or is the first of its partition.
CREATE OR REPLACE FUNCTION webhook._guard_row() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET jit = off AS $$
DECLARE
    guard webhook._anchored_guards;
    change text := TG_ARGV[1];
    in_partition boolean;
    the_row record;
    id text COLLATE "C";
    is_own boolean;
    is_repeat boolean;
    arrived boolean := change = 'arrives';
BEGIN
    PERFORM webhook._check_rights();
    guard := webhook._current_guard(TG_RELID, TG_ARGV[0]::uuid, false)::webhook._anchored_guards;
    in_partition := TG_RELID <> guard.tbl;
    IF guard.guard_id IS NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('%s has the triggers of a guard that does not exist', TG_RELID::regclass),
            HINT = 'A schema-only restore does this. Call webhook.unguard_table(), then guard it again.';
    END IF;
    -- Not only for 'first', since the guards of 0.1.0 lack that trigger.
    IF in_partition AND TG_OP = 'INSERT' AND new.ctid = '(0,1)' THEN
        PERFORM webhook._note_first_row(guard.guard_id, TG_RELID);
    END IF;
    IF change = 'first' THEN
        RETURN NULL;
    ELSIF arrived THEN
        the_row := new;
    ELSE
        the_row := old;
    END IF;
    EXECUTE format('SELECT ($1).%I::text', guard.id_column) INTO id USING the_row;

    IF change = 'leaves' THEN
        INSERT INTO webhook._guard_absences VALUES (guard.guard_id, webhook._row_key(guard.tbl, id, the_row));
        RETURN NULL;
    ELSIF change = 'held' THEN
        is_own := webhook._is_own_row(old.xmin);
        IF in_partition AND TG_OP = 'DELETE' THEN
            PERFORM webhook._note_departure(guard.guard_id, id, TG_RELID, is_own, old.cmax);
        END IF;
        -- Its arrival records it, and may still be to come if a user's trigger made this change.
        -- But until the first import, it may be older than the guard.
        IF is_own AND (guard.state <> 'observing' OR pg_trigger_depth() > 1) THEN
            RETURN NULL;
        END IF;
    ELSIF in_partition AND TG_OP = 'INSERT' THEN
        IF webhook._has_moved(guard.guard_id, id, TG_RELID, new.xmax, new.cmin) THEN
            RETURN NULL;
        END IF;
    END IF;

    -- A held row too, in every state: it may not be imported yet, and its new version may land
    -- where an import has already been.
    is_repeat := webhook._take_id(guard, id);
    IF arrived AND TG_OP = 'UPDATE' AND is_repeat IS NOT FALSE THEN
        arrived := NOT webhook._end_absence(guard, webhook._row_key(guard.tbl, id, the_row));
    END IF;
    IF is_repeat IS NULL THEN
        INSERT INTO webhook._guard_backlog VALUES (guard.guard_id, id, arrived, clock_timestamp());
    END IF;
    IF (arrived AND is_repeat) IS NOT TRUE THEN
        RETURN NULL;
    END IF;

    guard := webhook._current_guard(TG_RELID, guard.guard_id, true)::webhook._anchored_guards;
    IF guard.state = 'enforcing' THEN
        -- Worded as PostgreSQL's own error, which some libraries parse.
        RAISE unique_violation USING
            MESSAGE = 'duplicate key value violates unique constraint "webhook_ledger_guard"',
            DETAIL = format('Key (%I)=(%s) already exists.', guard.id_column, id),
            HINT = 'This id has already taken effect. Roll back, and treat it as a duplicate.',
            SCHEMA = TG_TABLE_SCHEMA, TABLE = TG_TABLE_NAME, CONSTRAINT = 'webhook_ledger_guard';
    END IF;
    INSERT INTO webhook._guard_repeats VALUES (guard.guard_id, id, clock_timestamp());
    RETURN NULL;
END
$$;
