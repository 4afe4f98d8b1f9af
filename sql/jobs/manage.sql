-- What an administrator does with jobs.

CREATE OR REPLACE VIEW webhook.jobs AS
SELECT consumer, source, event_id, state, attempts, last_error,
       CASE next_attempt_at WHEN 'infinity' THEN created_at ELSE next_attempt_at END AS next_attempt_at,
       finished_at, object_id, created_at
FROM webhook._jobs;
COMMENT ON VIEW webhook.jobs IS 'every job there has been: pending, running, done, dead or cancelled';

CREATE OR REPLACE FUNCTION webhook.enqueue_jobs(consumer text, source text, since timestamptz DEFAULT NULL)
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    reached timestamptz := coalesce(since - interval '1 microsecond', '-infinity');
    clock timestamptz := clock_timestamp();
    wanted webhook._subscriptions;
    event_ids text[];
    id text COLLATE "C";
    event webhook.events;
    made bigint := 0;
BEGIN
    PERFORM webhook._check_rights();
    wanted := webhook._subscription_in_use(consumer, source);
    -- An older snapshot would miss the events that subscribe() waited for.
    PERFORM webhook._needs_read_committed('enqueue_jobs');
    WHILE reached IS NOT NULL LOOP
        SELECT * INTO reached, event_ids FROM webhook._next_events(source, reached, 'infinity');
        FOREACH id IN ARRAY event_ids LOOP
            PERFORM FROM webhook._jobs j WHERE j.source = source COLLATE "C" AND j.event_id = id AND j.consumer = wanted.consumer;
            CONTINUE WHEN FOUND;
            -- The lock keeps the body from being purged until its job is there to do so.
            SELECT * INTO event FROM webhook.events e
            WHERE e.source = source COLLATE "C" AND e.event_id = id AND webhook._takes_type(wanted.type_patterns, e.event_type) FOR SHARE;
            CONTINUE WHEN event.raw IS NULL;
            -- A microsecond apart, so that jobs of one instant keep the order in which they arrived.
            made := made + webhook._make_jobs(ARRAY[wanted], clock + made * interval '1 microsecond', event);
        END LOOP;
    END LOOP;
    RETURN made;
END
$$;
COMMENT ON FUNCTION webhook.enqueue_jobs IS 'makes the jobs that past events lack; gives the count';

-- Moves dead jobs to pending or cancelled. A pending job can be cancelled, but only by its id.
CREATE OR REPLACE FUNCTION webhook._move_jobs(consumer text, source text, event_id text, state text)
RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
#variable_conflict use_variable
DECLARE
    again boolean := state = 'pending';
    clock timestamptz := clock_timestamp();
    moved webhook._jobs;
    total bigint := 0;
BEGIN
    IF source IS NULL THEN
        PERFORM FROM webhook._subscriptions s WHERE s.consumer = consumer COLLATE "C" LIMIT 1;
    ELSE
        PERFORM FROM webhook._subscriptions s WHERE s.consumer = consumer COLLATE "C" AND s.source IN (source, '');
    END IF;
    IF NOT FOUND THEN
        PERFORM webhook._refuse_consumer(consumer, source);
    END IF;
    FOR moved IN
        UPDATE webhook._jobs j
        SET state = state,
            attempts = CASE WHEN again THEN 0 ELSE j.attempts END,
            next_attempt_at = CASE WHEN again THEN clock END,
            finished_at = CASE WHEN NOT again THEN clock END
        WHERE j.consumer = consumer COLLATE "C" AND (source IS NULL OR j.source = source COLLATE "C")
          AND (event_id IS NULL OR j.event_id = event_id COLLATE "C")
          AND (j.state = 'dead'
               OR j.state = 'pending' AND j.next_attempt_at IS NOT NULL AND event_id IS NOT NULL AND NOT again)
        RETURNING *
    LOOP
        IF moved.followed THEN
            PERFORM webhook._pass_turn(moved.source, moved.consumer, moved.object_id);
        END IF;
        IF again THEN
            PERFORM webhook._wake(webhook._subscription(moved.consumer, moved.source));
        END IF;
        total := total + 1;
    END LOOP;
    RETURN total;
END
$$;

CREATE OR REPLACE FUNCTION webhook.requeue_jobs(consumer text, source text DEFAULT NULL, event_id text DEFAULT NULL)
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhook._check_rights();
    RETURN webhook._move_jobs(consumer, source, event_id, 'pending');
END
$$;
COMMENT ON FUNCTION webhook.requeue_jobs IS 'gives dead jobs a fresh set of attempts; gives the count';

CREATE OR REPLACE FUNCTION webhook.cancel_jobs(consumer text, source text DEFAULT NULL, event_id text DEFAULT NULL)
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhook._check_rights();
    RETURN webhook._move_jobs(consumer, source, event_id, 'cancelled');
END
$$;
COMMENT ON FUNCTION webhook.cancel_jobs IS
    'gives up for good on dead jobs, or on one pending job; gives the count';
