-- What an administrator does with jobs.

CREATE VIEW webhook.jobs AS
SELECT consumer, source, event_id, state, attempts, last_error,
       CASE next_attempt_at WHEN 'infinity' THEN created_at ELSE next_attempt_at END AS next_attempt_at,
       finished_at, object_id, created_at
FROM webhook._jobs;
COMMENT ON VIEW webhook.jobs IS 'every job there has been: pending, running, done, dead or cancelled';

CREATE FUNCTION webhook.enqueue_jobs(consumer text, source text, since timestamptz DEFAULT NULL)
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    known webhook._sources := webhook._source_in_use(source);
    wanted webhook._subscriptions;
    reached timestamptz := coalesce(since - interval '1 microsecond', '-infinity');
    clock timestamptz := clock_timestamp();
    event_ids text[];
    event webhook.events;
    made bigint := 0;
BEGIN
    -- An older snapshot would miss the events that subscribe() waited for.
    PERFORM webhook._needs_read_committed('enqueue_jobs');
    wanted := webhook._subscribed(consumer, source);
    LOOP
        SELECT array_agg(b.event_id), max(b.received_at) INTO event_ids, reached
        FROM (SELECT e.event_id, e.received_at FROM webhook.events e
              WHERE e.source = known.source AND e.raw IS NOT NULL AND e.received_at > reached
                AND webhook._takes_type(wanted.type_patterns, e.event_type)
                AND NOT EXISTS (SELECT FROM webhook._jobs j
                                WHERE j.source = e.source AND j.event_id = e.event_id AND j.consumer = wanted.consumer)
              ORDER BY e.received_at FETCH FIRST 1000 ROWS WITH TIES) b;
        EXIT WHEN event_ids IS NULL;
        -- The lock keeps each body from being purged until its job is there to do so.
        FOR event IN
            SELECT * FROM webhook.events e WHERE e.source = known.source AND e.event_id = ANY (event_ids) AND e.raw IS NOT NULL
            ORDER BY e.received_at FOR SHARE
        LOOP
            -- A microsecond apart, so that jobs of one instant keep the order in which they arrived.
            made := made + webhook._make_job(wanted, event, clock + made * interval '1 microsecond')::int;
        END LOOP;
    END LOOP;
    RETURN made;
END
$$;
COMMENT ON FUNCTION webhook.enqueue_jobs IS 'makes the jobs that past events lack; gives the count';

-- Moves dead jobs to pending or cancelled. A pending job can be cancelled, but only by its id.
CREATE FUNCTION webhook._move_jobs(consumer text, source text, event_id text, state text)
RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
#variable_conflict use_variable
DECLARE
    again boolean := state = 'pending';
    clock timestamptz := clock_timestamp();
    moved webhook._jobs;
    total bigint := 0;
BEGIN
    PERFORM webhook._subscribed(consumer, source);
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

CREATE FUNCTION webhook.requeue_jobs(consumer text, source text DEFAULT NULL, event_id text DEFAULT NULL)
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN webhook._move_jobs(consumer, source, event_id, 'pending');
END
$$;
COMMENT ON FUNCTION webhook.requeue_jobs IS 'gives dead jobs a fresh set of attempts; gives the count';

CREATE FUNCTION webhook.cancel_jobs(consumer text, source text DEFAULT NULL, event_id text DEFAULT NULL)
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN webhook._move_jobs(consumer, source, event_id, 'cancelled');
END
$$;
COMMENT ON FUNCTION webhook.cancel_jobs IS
    'gives up for good on dead jobs, or on one pending job; gives the count';
