-- An update starts by taking every lock that it will need, so that it cannot deadlock half way.

-- include citus/update/workers.sql
-- include ledger/waiting.sql

DO $$
DECLARE
    patience text := current_setting('lock_timeout');
    tables regclass[] := ARRAY(SELECT oid FROM pg_class WHERE relnamespace = 'webhook'::regnamespace AND relkind = 'r');
    views regclass[] := ARRAY(SELECT oid FROM pg_class WHERE relnamespace = 'webhook'::regnamespace AND relkind = 'v');
BEGIN
    IF webhook._update_is_led_from_elsewhere() THEN
        RETURN;
    END IF;
    -- Autovacuum yields only to a long wait. Deliveries and jobs do not queue behind this one.
    EXECUTE format('SET LOCAL lock_timeout = %L', coalesce(nullif(patience, '0'), '1min'));
    EXECUTE format('LOCK %s IN SHARE UPDATE EXCLUSIVE MODE', array_to_string(tables, ', '));
    EXECUTE format('SET LOCAL lock_timeout = %L', patience);

    PERFORM webhook._lock_giving_way('the ledger',
        -- This changes nothing. LOCK would take the view's tables too, in the wrong order.
        ARRAY(SELECT format('ALTER VIEW %s RESET (check_option)', v) FROM unnest(views) v)
        || ARRAY['SELECT webhook._stop_routed_ingest()']
        -- In the order in which a delivery and then a claim reach them. A claim only reads events.
        || ARRAY['LOCK webhook._sources', 'LOCK webhook._secrets', 'LOCK webhook.events IN SHARE MODE',
                 'LOCK webhook._subscriptions', 'LOCK webhook._jobs']
        || ARRAY(SELECT format('LOCK %s', t) FROM unnest(tables) t));
EXCEPTION WHEN lock_not_available THEN
    RAISE lock_not_available USING
        MESSAGE = 'could not lock the ledger for the update',
        HINT = 'A long transaction, a dump or a vacuum is using it: see pg_stat_activity, and try again.';
END
$$;

-- IF NOT EXISTS would take such an index for a finished one.
DO $$
DECLARE
    broken regclass;
BEGIN
    FOR broken IN
        SELECT c.oid FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid
        WHERE c.relnamespace = 'webhook'::regnamespace AND NOT i.indisvalid
    LOOP
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('index %s is invalid', broken),
            DETAIL = 'A concurrent build of it failed or was cancelled.',
            HINT = format('Run DROP INDEX CONCURRENTLY %s, build it again, and then update.', broken);
    END LOOP;
END
$$;

-- Replacing a routine clears this mark, and prune.sql drops those that still have it.
DO $$
DECLARE
    routine regprocedure;
BEGIN
    FOR routine IN SELECT oid FROM pg_proc WHERE pronamespace = 'webhook'::regnamespace AND proname ~ '^_' LOOP
        EXECUTE format('ALTER ROUTINE %s SET application_name = outdated', routine);
    END LOOP;
END
$$;
