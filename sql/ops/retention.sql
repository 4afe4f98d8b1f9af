-- Clearing bodies. Keys always stay.

-- Clears an event's body, unless a job needs it. The caller has locked the event, in an earlier
-- statement, so every job and variant of it is visible here.
CREATE OR REPLACE FUNCTION webhook._clear_body(source text, event_id text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    PERFORM 1 FROM webhook._jobs j WHERE j.source = source AND j.event_id = event_id AND j.state NOT IN ('done', 'cancelled')
    UNION ALL SELECT 1 FROM webhook._doubts d WHERE d.source = source AND d.event_id = event_id;
    IF FOUND THEN
        RETURN false;
    END IF;
    WITH variants AS (DELETE FROM webhook.variants v WHERE v.source = source AND v.event_id = event_id),
         headers AS (DELETE FROM webhook._event_headers h WHERE h.source = source AND h.event_id = event_id),
         -- An error's text may quote the body.
         errors AS (UPDATE webhook._jobs j SET last_error = NULL
                    WHERE j.source = source AND j.event_id = event_id AND j.last_error IS NOT NULL)
    UPDATE webhook.events e SET raw = NULL WHERE e.source = source AND e.event_id = event_id;
    RETURN true;
END
$$;

CREATE OR REPLACE FUNCTION webhook._purge_plan(older_than interval, source text, OUT sources text[], OUT cutoff timestamptz)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhook._check_rights();
    IF older_than IS NULL OR older_than < '0' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'older_than must be zero or more', HINT = 'For example: ''90 days''.';
    END IF;
    cutoff := clock_timestamp() - older_than;
    IF source IS NULL THEN
        -- The empty name stands for the results of remember(), which have no source.
        sources := array_append(ARRAY(SELECT s.source FROM webhook._sources s ORDER BY 1), '');
    ELSE
        sources := ARRAY[(webhook._source(source)).source];
    END IF;
END
$$;

-- Purges the next events received after `reached`, and moves it on: to NULL when there are none.
CREATE OR REPLACE FUNCTION webhook._purge_batch(source text, cutoff timestamptz, INOUT reached timestamptz, INOUT purged bigint)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    event_ids text[];
    id text;
BEGIN
    PERFORM webhook._check_rights();
    PERFORM webhook._needs_read_committed('purging');
    IF source = '' THEN
        SELECT max(page.created_at) INTO reached
        FROM (SELECT r.created_at FROM webhook._results r WHERE r.created_at < cutoff ORDER BY 1 LIMIT 1000) page;
        DELETE FROM webhook._results r WHERE r.created_at <= reached;
        RETURN;
    END IF;
    SELECT * INTO reached, event_ids FROM webhook._next_events(source, reached, cutoff);
    FOREACH id IN ARRAY event_ids LOOP
        -- An event that is locked is about to get a job or a variant. The next purge will see to it.
        PERFORM FROM webhook.events e WHERE e.source = source AND e.event_id = id FOR NO KEY UPDATE SKIP LOCKED;
        IF FOUND AND webhook._clear_body(source, id) THEN
            purged := purged + 1;
        END IF;
    END LOOP;
    IF reached IS NULL THEN
        DELETE FROM webhook._rejected r WHERE r.source = source AND r.received_at < cutoff;
        PERFORM webhook._forget_retired(source);
    END IF;
END
$$;

CREATE OR REPLACE PROCEDURE webhook.purge_bodies(older_than interval, source text DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
    plan record := webhook._purge_plan(older_than, source);
    reached pg_catalog.timestamptz;
    purged bigint := 0;
BEGIN
    BEGIN
        COMMIT;
    EXCEPTION WHEN invalid_transaction_termination THEN
        PERFORM webhook._needs_own_transaction('purge_bodies', SQLERRM);
    END;
    FOREACH source IN ARRAY plan.sources LOOP
        reached := '-infinity';
        WHILE reached IS NOT NULL LOOP
            COMMIT;
            SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
            SELECT * INTO reached, purged FROM webhook._purge_batch(source, plan.cutoff, reached, purged);
        END LOOP;
    END LOOP;
    RAISE NOTICE 'purged % bodies', purged;
END
$$;
COMMENT ON PROCEDURE webhook.purge_bodies IS
    'clears old bodies, variants and job errors that no job needs, and old results, in committed batches';

CREATE OR REPLACE FUNCTION webhook.erase_body(source text, event_id text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    known webhook._sources;
    id text COLLATE "C";
    had_body boolean;
BEGIN
    PERFORM webhook._check_rights();
    known := webhook._source(source);
    id := webhook._required('event_id', event_id);
    PERFORM webhook._needs_read_committed('erase_body');
    SELECT e.raw IS NOT NULL INTO had_body FROM webhook.events e
    WHERE e.source = known.source AND e.event_id = id FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RAISE undefined_object USING
            MESSAGE = format('source "%s" has no event "%s"', source, left(id, 512)),
            HINT = 'Ids are compared byte for byte. Look it up in webhook.events.';
    END IF;
    IF NOT webhook._clear_body(known.source, id) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('event "%s" has a pending, running or dead job, or one that failed after it was done', id),
            HINT = 'Let it finish, or cancel it with webhook.cancel_jobs().';
    END IF;
    RETURN had_body;
END
$$;
COMMENT ON FUNCTION webhook.erase_body IS
    'clears one event''s body, variants and job errors; false if it had no body';
