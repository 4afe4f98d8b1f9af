-- Recording a guard's ids, in the ledger and in _guard_ids.
--
-- Whoever records an id must wait for an open transaction that has recorded it too. Old code knew no
-- such wait and may deadlock on it, so until the guard enforces, the id goes to a backlog instead.

-- An id as _guard_ids holds it.
CREATE OR REPLACE FUNCTION webhook._id_key(id text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE WHEN octet_length(id) <= 2048 THEN id
                ELSE format('%s... sha256:%s', left(id, 40), encode(sha256(convert_to(id, 'UTF8')), 'hex')) END;
END
$$;

-- Records ids in one place, and gives the number that were new there.
CREATE OR REPLACE FUNCTION webhook._insert_ids(guard webhook._anchored_guards, place text, ids text[]) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    longest int := CASE WHEN guard.source IS NULL THEN 2048 ELSE 512 END;
    clock timestamptz := clock_timestamp();
    inserted bigint;
    unfit bigint;
    example text;
BEGIN
    PERFORM webhook._commit_durably();
    IF place = 'source' THEN
        INSERT INTO webhook.events (source, event_id, received_at, origin)
        SELECT guard.source, id, clock, 'legacy' FROM unnest(ids) id WHERE octet_length(id) BETWEEN 1 AND 512
        ON CONFLICT DO NOTHING;
        GET DIAGNOSTICS inserted = ROW_COUNT;
    ELSIF place = 'action' THEN
        INSERT INTO webhook.once_keys (action, key, created_at)
        SELECT guard.action, id, clock FROM unnest(ids) id WHERE octet_length(id) BETWEEN 1 AND 2048
        ON CONFLICT DO NOTHING;
        GET DIAGNOSTICS inserted = ROW_COUNT;
    ELSE
        WITH added AS (
            INSERT INTO webhook._guard_ids AS g
            SELECT guard.guard_id, webhook._id_key(i), octet_length(i) BETWEEN 1 AND longest
            FROM unnest(ids) i
            ON CONFLICT DO NOTHING RETURNING g.id, g.fits
        )
        SELECT count(*), count(*) FILTER (WHERE NOT fits), min(left(id, 40)) FILTER (WHERE NOT fits)
        INTO inserted, unfit, example FROM added;
        IF unfit > 0 THEN
            RAISE WARNING 'the ledger cannot take % of the ids in %: empty or too long',
                unfit, coalesce(guard.tbl::text, 'an unguarded table') USING
                DETAIL = format('The limit is %s bytes. One of them starts with "%s".', longest, example),
                HINT = 'They are guarded in the table alone, and counted in webhook.guarded_tables.unfit_ids.';
        END IF;
    END IF;
    RETURN inserted;
END
$$;

-- Whether one id was new in that place. Old code must get no error that it did not get before.
CREATE OR REPLACE FUNCTION webhook._insert_id(guard webhook._anchored_guards, place text, id text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    detail text;
BEGIN
    IF current_setting('transaction_isolation') = 'read committed' THEN
        RETURN webhook._insert_ids(guard, place, ARRAY[id]) = 1;
    END IF;
    BEGIN
        RETURN webhook._insert_ids(guard, place, ARRAY[id]) = 1;
    EXCEPTION WHEN serialization_failure THEN
        -- Without a detail, it only says that the row we conflict with is newer than our snapshot.
        GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
        IF detail <> '' THEN
            RAISE;
        END IF;
        RETURN false;
    END;
END
$$;

-- Records one id in the order that new code does, the ledger first. True if it is a repeat.
CREATE OR REPLACE FUNCTION webhook._record_id(guard webhook._anchored_guards, id text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    in_ledger boolean := false;
BEGIN
    IF guard.source IS NOT NULL AND octet_length(id) BETWEEN 1 AND 512 THEN
        in_ledger := NOT webhook._insert_id(guard, 'source', id);
    END IF;
    IF guard.action IS NOT NULL AND octet_length(id) BETWEEN 1 AND 2048 THEN
        in_ledger := NOT webhook._insert_id(guard, 'action', id) OR in_ledger;
    END IF;
    RETURN NOT webhook._insert_id(guard, 'table', id) OR in_ledger AND guard.repeat_when = 'in_ledger';
END
$$;

-- The same, but NULL if another transaction is in the way.
--
-- An INSERT cannot be told not to wait. A deadlock is found only while both sides wait for a lock,
-- so we wait as briefly as PostgreSQL allows, and sleep in between.
CREATE OR REPLACE FUNCTION webhook._try_record_id(guard webhook._anchored_guards, id text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    patience text := current_setting('lock_timeout');
    is_repeat boolean;
BEGIN
    FOR attempt IN 1 .. 3 LOOP
        BEGIN
            PERFORM set_config('lock_timeout', '1ms', true);
            is_repeat := webhook._record_id(guard, id);
            PERFORM set_config('lock_timeout', patience, true);
            RETURN is_repeat;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            PERFORM pg_sleep(0.005) WHERE attempt < 3;
        END;
    END LOOP;
    RETURN NULL;
END
$$;

CREATE OR REPLACE FUNCTION webhook._has_id(guard_id uuid, id text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_variable
DECLARE
    key text := webhook._id_key(id);
BEGIN
    RETURN EXISTS (SELECT FROM webhook._guard_ids i WHERE i.guard_id = guard_id AND i.id = key);
END
$$;

-- Records an id for a writer of the table. True if it is a repeat, and NULL if it is for the backlog.
--
-- An id that we can see needs no wait, even while unguard_table is deleting it. Under SERIALIZABLE
-- a read can fail other transactions, so above READ COMMITTED we look only once we are held up.
CREATE OR REPLACE FUNCTION webhook._take_id(guard webhook._anchored_guards, id text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_repeat boolean;
BEGIN
    IF current_setting('transaction_isolation') = 'read committed' THEN
        IF webhook._has_id(guard.guard_id, id) THEN
            RETURN true;
        ELSIF guard.state = 'enforcing' THEN
            RETURN webhook._record_id(guard, id);
        END IF;
    END IF;
    is_repeat := webhook._try_record_id(guard, id);
    IF is_repeat IS NOT NULL THEN
        RETURN is_repeat;
    ELSIF webhook._has_id(guard.guard_id, id) THEN
        RETURN true;
    END IF;
    -- From here enforce_table waits for us, and so finds what we leave.
    IF (webhook._current_guard(guard.tbl, guard.guard_id, true)::webhook._anchored_guards).state = 'enforcing' THEN
        RETURN webhook._record_id(guard, id);
    END IF;
    RETURN NULL;
END
$$;

-- Records the ids of the backlog, and logs those that turn out to be repeats.
CREATE OR REPLACE FUNCTION webhook._settle_backlog(guard_id uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    guard webhook._anchored_guards;
    entry webhook._guard_backlog;
BEGIN
    -- The file's size is the one thing about the backlog that an old snapshot cannot hide.
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable')
       AND pg_relation_size('webhook._guard_backlog') > 0 THEN
        RAISE invalid_transaction_state USING
            MESSAGE = 'a guard may have ids to record that this transaction cannot see',
            HINT = 'Make this call after BEGIN ISOLATION LEVEL READ COMMITTED.';
    END IF;
    -- Not from the view: the guard's triggers may be gone.
    guard := jsonb_populate_record(guard, to_jsonb(g) || jsonb_build_object('tbl', a.tbl::oid))
    FROM webhook._guards g LEFT JOIN webhook._anchored_guards a ON a.guard_id = g.guard_id WHERE g.guard_id = guard_id;
    FOR entry IN
        WITH taken AS (DELETE FROM webhook._guard_backlog b WHERE b.guard_id = guard.guard_id RETURNING b.*)
        SELECT * FROM taken ORDER BY id, arrived DESC, seen_at
    LOOP
        IF webhook._record_id(guard, entry.id) AND entry.arrived THEN
            INSERT INTO webhook._guard_repeats VALUES (guard_id, entry.id, entry.seen_at);
        END IF;
    END LOOP;
END
$$;
