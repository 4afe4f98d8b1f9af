-- Waiting for a lock without making everyone else queue behind the wait.

-- Runs statements that take locks, all or none. While it waits for one, so does each delivery that
-- comes after. So it soon lets go of them all, lets those deliveries through, and tries again.
-- It gives up after the caller's lock_timeout, or else a minute.
CREATE OR REPLACE FUNCTION webhook._lock_giving_way(what text, statements text[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    patience text := current_setting('lock_timeout');
    give_up_at timestamptz := clock_timestamp() + coalesce(nullif(patience::interval, '0'), '1 minute');
    -- Whoever waits for us looks for a deadlock after deadlock_timeout, and fails if there is one.
    -- An attempt ends sooner, so that it is always we who give way.
    longest interval := least(current_setting('deadlock_timeout')::interval * 0.75, '2 seconds');
    allowed interval := least('100 ms', longest);
    deadline timestamptz;
    statement text;
BEGIN
    LOOP
        deadline := clock_timestamp() + allowed;
        BEGIN
            FOREACH statement IN ARRAY statements LOOP
                -- Not set_config(), which Citus does not pass on. At least 1, since 0 has no end.
                EXECUTE format('SET LOCAL lock_timeout = %s', greatest(1, 1000 * extract(epoch FROM deadline - clock_timestamp()))::int);
                EXECUTE statement;
            END LOOP;
            EXECUTE format('SET LOCAL lock_timeout = %L', patience);
            RETURN;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            IF clock_timestamp() >= give_up_at THEN
                RAISE lock_not_available USING
                    MESSAGE = format('could not lock %s', what),
                    HINT = 'A long transaction is using it: see pg_stat_activity, and try again.';
            END IF;
        END;
        -- Lets the queue drain, then allows for longer transactions.
        PERFORM pg_sleep(extract(epoch FROM allowed) * (1 + random()));
        allowed := least(allowed * 1.5, longest);
    END LOOP;
END
$$;
