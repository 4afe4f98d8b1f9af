-- Running done jobs again, after a handler's bug.

-- Whether the event has a body and a done job, which is then pending again.
CREATE OR REPLACE FUNCTION webhook._replay_job(consumer text, source text, event_id text, since timestamptz, until timestamptz)
RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    is_wanted boolean;
    job webhook._jobs;
    clock timestamptz := clock_timestamp();
BEGIN
    SELECT * INTO job FROM webhook._jobs j WHERE j.source = source AND j.event_id = event_id AND j.consumer = consumer;
    IF job.state IS DISTINCT FROM 'done' THEN
        RETURN false;
    END IF;
    -- The lock keeps the body from being purged until its job is there to do so.
    SELECT e.raw IS NOT NULL AND e.received_at >= since AND e.received_at < until INTO is_wanted
    FROM webhook.events e WHERE e.source = source AND e.event_id = event_id FOR SHARE;
    UPDATE webhook._jobs j SET state = 'pending', attempts = 0, next_attempt_at = clock, finished_at = NULL,
                               completed_with = NULL, first_attempt_at = 'infinity'
    WHERE j.source = source AND j.event_id = event_id AND j.consumer = consumer AND j.finished_at = job.finished_at AND is_wanted;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    INSERT INTO webhook._replays VALUES (source, event_id, consumer, clock, job.finished_at);
    DELETE FROM webhook._doubts d WHERE d.source = source AND d.event_id = event_id AND d.consumer = consumer;
    RETURN true;
END
$$;

CREATE OR REPLACE FUNCTION webhook.replay_jobs(
    consumer text, source text, since timestamptz DEFAULT NULL, until timestamptz DEFAULT NULL, event_id text DEFAULT NULL
) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
DECLARE
    wanted webhook._subscriptions;
    reached timestamptz;
    event_ids text[] := ARRAY[event_id];
    id text;
    replayed bigint := 0;
BEGIN
    PERFORM webhook._check_rights();
    wanted := webhook._subscription_in_use(consumer, source);
    IF since IS NULL AND event_id IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'replay_jobs needs since or event_id',
            HINT = 'Say from when the handler was wrong. To replay everything, pass since => ''-infinity''.';
    END IF;
    since := coalesce(since, '-infinity');
    until := coalesce(until, 'infinity');
    reached := since - interval '1 microsecond';
    LOOP
        IF event_id IS NULL THEN
            SELECT * INTO reached, event_ids FROM webhook._next_events(source, reached, until);
        END IF;
        FOREACH id IN ARRAY event_ids LOOP
            replayed := replayed + webhook._replay_job(consumer, source, id, since, until)::int;
        END LOOP;
        EXIT WHEN event_id IS NOT NULL OR reached IS NULL;
    END LOOP;
    IF replayed > 0 THEN
        PERFORM webhook._wake(wanted);
    END IF;
    RETURN replayed;
END
$$;
COMMENT ON FUNCTION webhook.replay_jobs IS 'makes done jobs that still have a body pending again; gives the count';
