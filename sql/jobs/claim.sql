-- Handing jobs to workers. Each edition's claim_jobs ends in _claim_jobs.
--
-- A claim walks the consumer's due jobs, the longest due first, whatever their source. One that
-- cannot start yet is parked, out of every later claim's way: see turns.sql.

CREATE FUNCTION webhook._refuse_lease() RETURNS timestamptz
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE invalid_parameter_value USING
        MESSAGE = 'lease must be more than zero and at most 30 days',
        HINT = 'Allow a little more than the work takes, and call webhook.extend_lease() if needed.';
END
$$;

CREATE FUNCTION webhook._lease_end(lease interval) RETURNS timestamptz
LANGUAGE sql AS $$
    SELECT CASE WHEN lease OPERATOR(pg_catalog.>) '0' AND lease OPERATOR(pg_catalog.<=) '30 days'
                THEN pg_catalog.clock_timestamp() OPERATOR(pg_catalog.+) lease ELSE webhook._refuse_lease() END
$$;

-- Frozen: providers remember these. A consumer's name holds no line break.
CREATE FUNCTION webhook._job_key(source text, consumer text, event_id text) RETURNS uuid
LANGUAGE sql STABLE AS $$
    SELECT webhook.idempotency_key(pg_catalog.concat_ws(pg_catalog.chr(10), 'job', consumer, source), event_id)
$$;

CREATE FUNCTION webhook._start_job(
    job webhook._jobs, ordered boolean, lease_end timestamptz, OUT started webhook.job, OUT weight bigint
) LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    new_token uuid := gen_random_uuid();
    digest bytea := sha256(uuid_send(new_token));
    expired boolean := job.state = 'running';
    event webhook.events;
    body record;
BEGIN
    UPDATE webhook._jobs j
    SET state = 'running', attempts = job.attempts + 1, next_attempt_at = lease_end, token_sha256 = digest,
        holds_object = CASE WHEN expired THEN job.holds_object ELSE ordered AND job.object_id IS NOT NULL END,
        last_error = CASE WHEN expired THEN 'lease expired' ELSE job.last_error END
    WHERE j.source = job.source AND j.event_id = job.event_id AND j.consumer = job.consumer;

    SELECT * INTO STRICT event FROM webhook.events e
    WHERE e.source = job.source AND e.event_id = job.event_id;
    body := webhook._job_payload(event.raw);
    weight := body.weight;
    started := ROW(
        webhook._receipt(job.source, job.consumer, job.event_id, new_token), job.source, job.event_id, event.event_type,
        event.object_id, event.occurred_at, event.raw, body.payload, job.attempts + 1,
        webhook._job_key(job.source, job.consumer, job.event_id), CASE WHEN ordered THEN webhook._ordering(job) END
    );
END
$$;

-- A cursor, since it locks a job only as that is fetched, and never comes back to one.
CREATE FUNCTION webhook._due_jobs(consumer text, clock timestamptz, wanted int) RETURNS refcursor
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    due refcursor;
BEGIN
    IF webhook._is_sharded() THEN
        RETURN webhook._due_on_shards(consumer, clock, wanted);
    END IF;
    OPEN due NO SCROLL FOR
    SELECT * FROM webhook._jobs j WHERE j.consumer = consumer COLLATE "C" AND j.next_attempt_at <= clock
    ORDER BY j.next_attempt_at FOR NO KEY UPDATE SKIP LOCKED;
    RETURN due;
END
$$;

-- It starts with the number and the weight of the jobs that the fast path has claimed. `clock` is
-- from before any of this call's leases began, so that none of them can seem to have run out.
CREATE FUNCTION webhook._claim(consumer text, max_jobs int, lease_end timestamptz, clock timestamptz, claimed int, weight bigint)
RETURNS SETOF webhook.job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    max_weight CONSTANT int := 500000;
    due refcursor;
    job webhook._jobs;
    last_source text;
    subscription webhook._subscriptions;
    pauses text[] := '{}';
    step record;
    started webhook.job;
    alone boolean;
    -- How many more jobs this claim may park, bury or step over.
    patience int := 10000;
    -- Whether it has done so in a way that could let another job start.
    look_again boolean := false;
BEGIN
    IF max_jobs IS NULL OR max_jobs NOT BETWEEN 1 AND 1000 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'max_jobs must be from 1 to 1000', HINT = 'Claim again for more.';
    END IF;
    due := webhook._due_jobs(consumer, clock, max_jobs);
    WHILE claimed < max_jobs AND weight < max_weight AND patience > 0 LOOP
        FETCH due INTO job;
        IF NOT FOUND THEN
            EXIT WHEN NOT look_again;
            CLOSE due;
            due := webhook._due_jobs(consumer, clock, max_jobs);
            look_again := false;
            CONTINUE;
        ELSIF job.source IS DISTINCT FROM last_source THEN
            subscription := webhook._subscription(job.consumer, job.source);
            last_source := job.source;
        END IF;

        IF subscription.paused IS NOT FALSE THEN
            IF subscription.source <> ALL (pauses) AND webhook._hold_pause(subscription, job.source) THEN
                pauses := array_append(pauses, subscription.source);
            END IF;
            IF job.state = 'pending' AND subscription.source = ANY (pauses) THEN
                look_again := webhook._park(job) = 1;
            END IF;
            job := NULL;
        ELSIF job.state = 'running' AND job.attempts >= subscription.max_attempts THEN
            look_again := webhook._end_attempt(job, 'lease expired', NULL) = 'dead';
            job := NULL;
        ELSIF subscription.ordered AND job.state = 'pending' AND job.object_id IS NOT NULL THEN
            step := webhook._take_turn(job, clock, patience);
            look_again := look_again OR step.parked > 0;
            patience := patience - step.parked;
            job := step.taken;
        END IF;
        IF job.event_id IS NULL THEN
            patience := patience - 1;
            CONTINUE;
        END IF;

        -- It may be the job that kills its workers, or may only have shared a claim with that one.
        -- Its last attempt is made alone, so that only the guilty one dies.
        alone := job.state = 'running' AND job.attempts = subscription.max_attempts - 1;
        EXIT WHEN alone AND claimed > 0;
        step := webhook._start_job(job, subscription.ordered, lease_end);
        started := step.started;
        RETURN NEXT started;
        claimed := claimed + 1;
        weight := weight + step.weight;
        EXIT WHEN alone;
    END LOOP;
    CLOSE due;

    IF last_source IS NULL THEN
        PERFORM FROM webhook._subscriptions s WHERE s.consumer = consumer COLLATE "C" LIMIT 1;
        IF NOT FOUND THEN
            -- Not an error: workers are often deployed before their subscription.
            RAISE NOTICE 'consumer "%" is not subscribed to any source', webhook._required('consumer', consumer);
        END IF;
    END IF;
END
$$;

-- Even SKIP LOCKED waits, when it follows a row that has just been updated. A claim that waits
-- lets go of its locks and starts again, before it can become part of a deadlock.
CREATE FUNCTION webhook._claim_jobs(consumer text, max_jobs int, lease interval, clock timestamptz, claimed int, weight bigint)
RETURNS SETOF webhook.job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_sort = off
SET enable_incremental_sort = off SET jit = off SET plan_cache_mode = force_generic_plan SET lock_timeout = 50 AS $$
BEGIN
    FOR try IN 1 .. 10 LOOP
        BEGIN
            RETURN QUERY SELECT * FROM webhook._claim(consumer, max_jobs, webhook._lease_end(lease), clock, claimed, weight);
            RETURN;
        EXCEPTION
            WHEN lock_not_available OR deadlock_detected THEN
                NULL;
            WHEN unique_violation THEN
                RAISE serialization_failure USING
                    MESSAGE = 'could not serialize access due to a concurrent claim', HINT = 'Claim again.';
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION webhook.claim_jobs IS 'leases due jobs to a worker; commit before working on them';
