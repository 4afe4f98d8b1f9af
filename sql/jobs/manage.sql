-- What an administrator does with jobs.

CREATE OR REPLACE VIEW webhook.jobs AS
SELECT consumer, source, event_id, state, attempts, last_error,
       CASE next_attempt_at WHEN 'infinity' THEN created_at ELSE next_attempt_at END AS next_attempt_at,
       finished_at, object_id, created_at, state = 'pending' AND postponed_at IS NOT NULL AS postponed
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

-- Raises unless the consumer has a subscription that governs this source or, with NULL, any.
CREATE OR REPLACE FUNCTION webhook._check_consumer(consumer text, source text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    PERFORM FROM webhook._subscriptions s WHERE s.consumer = consumer COLLATE "C" AND (source IS NULL OR s.source IN (source, '')) LIMIT 1;
    IF NOT FOUND THEN
        PERFORM webhook._refuse_consumer(consumer, source);
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION webhook.requeue_jobs(consumer text, source text DEFAULT NULL, event_id text DEFAULT NULL)
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET jit = off AS $$
#variable_conflict use_variable
DECLARE
    clock timestamptz := clock_timestamp();
    job webhook._jobs;
    subscription webhook._subscriptions;
    is_too_late boolean;
    began timestamptz;
    requeued bigint := 0;
    left_dead bigint := 0;
BEGIN
    PERFORM webhook._check_rights(), webhook._check_consumer(consumer, source);
    FOR job IN
        UPDATE webhook._jobs j SET next_attempt_at = clock
        WHERE j.consumer = consumer COLLATE "C" AND (source IS NULL OR j.source = source COLLATE "C")
          AND (event_id IS NULL OR j.event_id = event_id COLLATE "C")
          AND j.state = 'pending' AND j.next_attempt_at > clock AND j.next_attempt_at < 'infinity'
        RETURNING *
    LOOP
        requeued := requeued + 1;
        PERFORM webhook._wake(webhook._subscription(job.consumer, job.source));
    END LOOP;
    FOR job IN
        SELECT * FROM webhook._jobs j
        WHERE j.consumer = consumer COLLATE "C" AND (source IS NULL OR j.source = source COLLATE "C")
          AND (event_id IS NULL OR j.event_id = event_id COLLATE "C") AND j.state = 'dead'
    LOOP
        subscription := webhook._subscription(job.consumer, job.source);
        is_too_late := webhook._is_too_late(job, subscription, clock);
        IF is_too_late AND event_id IS NULL THEN
            left_dead := left_dead + 1;
            CONTINUE;
        END IF;
        -- Within the limit its time goes on, since so does that of its idempotency key.
        began := CASE WHEN NOT is_too_late AND subscription.retry_for_seconds > 0 THEN webhook._first_attempt(job) END;
        UPDATE webhook._jobs j
        SET state = 'pending', attempts = 0, next_attempt_at = clock, finished_at = NULL, attempt_at = NULL,
            first_attempt_at = coalesce(began, 'infinity')
        WHERE j.source = job.source AND j.event_id = job.event_id AND j.consumer = job.consumer AND j.finished_at = job.finished_at;
        IF FOUND THEN
            requeued := requeued + 1;
            PERFORM webhook._wake(subscription);
        END IF;
    END LOOP;
    IF left_dead > 0 THEN
        RAISE NOTICE 'left % whose first attempt was over retry_for_seconds ago', webhook._counted(left_dead, 'dead job') USING
            DETAIL = 'An outside call may have gone through, under an idempotency key that is now forgotten.',
            HINT = 'Check each with the provider, and requeue it by its event_id. If the consumer calls nothing outside, '
                   'set retry_for_seconds to 0 with webhook.alter_subscription().';
    END IF;
    RETURN requeued;
END
$$;
COMMENT ON FUNCTION webhook.requeue_jobs IS 'gives dead jobs a fresh set of attempts, and makes waiting ones due now; gives the count';

-- A pending job is cancelled only by its id, so that nobody cancels a backlog by accident.
CREATE OR REPLACE FUNCTION webhook.cancel_jobs(consumer text, source text DEFAULT NULL, event_id text DEFAULT NULL)
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
#variable_conflict use_variable
DECLARE
    clock timestamptz := clock_timestamp();
    job webhook._jobs;
    total bigint;
BEGIN
    PERFORM webhook._check_rights(), webhook._check_consumer(consumer, source);
    DELETE FROM webhook._doubts d
    WHERE d.consumer = consumer COLLATE "C" AND (source IS NULL OR d.source = source COLLATE "C") AND d.event_id = event_id COLLATE "C";
    GET DIAGNOSTICS total = ROW_COUNT;
    FOR job IN
        UPDATE webhook._jobs j SET state = 'cancelled', next_attempt_at = NULL, finished_at = clock
        WHERE j.consumer = consumer COLLATE "C" AND (source IS NULL OR j.source = source COLLATE "C")
          AND (event_id IS NULL OR j.event_id = event_id COLLATE "C")
          AND (j.state = 'dead' OR j.state = 'pending' AND j.next_attempt_at IS NOT NULL AND event_id IS NOT NULL)
        RETURNING *
    LOOP
        IF job.followed THEN
            PERFORM webhook._pass_turn(job.source, job.consumer, job.object_id);
        END IF;
        total := total + 1;
    END LOOP;
    RETURN total;
END
$$;
COMMENT ON FUNCTION webhook.cancel_jobs IS
    'gives up for good on dead jobs, or on one pending job; gives the count';
