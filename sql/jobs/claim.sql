-- Handing jobs to workers.
--
-- A claim walks the consumer's due jobs, the longest due first, whatever their source. However many
-- it takes, one statement reads and locks them, and one more writes them. A job that cannot start yet
-- is parked, out of every later claim's way: see turns.sql.

CREATE OR REPLACE FUNCTION webhook._refuse_lease() RETURNS timestamptz
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE invalid_parameter_value USING
        MESSAGE = 'lease must be more than zero and at most 30 days',
        HINT = 'Allow a little more than the work takes, and call webhook.extend_lease() if needed.';
END
$$;

CREATE OR REPLACE FUNCTION webhook._lease_end(lease interval) RETURNS timestamptz
LANGUAGE sql AS $$
    SELECT CASE WHEN lease OPERATOR(pg_catalog.>) '0' AND lease OPERATOR(pg_catalog.<=) '30 days'
                THEN pg_catalog.clock_timestamp() OPERATOR(pg_catalog.+) lease ELSE webhook._refuse_lease() END
$$;

-- A job's idempotency key. It must never change, since providers remember it. Joining by line breaks
-- is safe, since no name holds one.
CREATE OR REPLACE FUNCTION webhook._job_key(source text, consumer text, event_id text) RETURNS uuid
LANGUAGE sql STABLE AS $$
    SELECT webhook.idempotency_key(pg_catalog.concat_ws(pg_catalog.chr(10), 'job', consumer, source), event_id)
$$;

-- The due jobs, each with its event. A cursor, so that a job is locked only as it is fetched.
CREATE OR REPLACE FUNCTION webhook._due_jobs(consumer text, clock timestamptz, wanted int) RETURNS refcursor
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    due refcursor;
BEGIN
    IF webhook._is_sharded() THEN
        RETURN webhook._due_on_shards(consumer, clock, wanted);
    END IF;
    OPEN due NO SCROLL FOR
    SELECT d.job, e.*
    FROM (SELECT j, j.source, j.event_id FROM webhook._jobs j WHERE j.consumer = consumer COLLATE "C" AND j.next_attempt_at <= clock
          ORDER BY j.next_attempt_at FOR NO KEY UPDATE SKIP LOCKED) d (job, source, event_id),
         LATERAL (SELECT e.event_id, e.event_type, e.occurred_at, e.raw FROM webhook.events e
                  WHERE e.source = d.source AND e.event_id = d.event_id OFFSET 0) e;
    RETURN due;
END
$$;

-- Writes back jobs that the caller has locked, and has started or parked.
--
-- No row is ever inserted. ON CONFLICT is the one way to update many rows that always goes by the
-- primary key: a join could be planned, on stale statistics, as a walk over the whole table.
CREATE OR REPLACE FUNCTION webhook._save_jobs(jobs webhook._jobs[]) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO webhook._jobs SELECT * FROM unnest(jobs)
    ON CONFLICT (source, event_id, consumer) DO UPDATE
    SET state = excluded.state, attempts = excluded.attempts, next_attempt_at = excluded.next_attempt_at,
        token_sha256 = excluded.token_sha256, holds_object = excluded.holds_object, last_error = excluded.last_error,
        attempt_at = excluded.attempt_at, first_attempt_at = excluded.first_attempt_at;
END
$$;

-- With `caller_parses`, a body that needs only parsing gets no payload, which is much of a job's cost.
CREATE OR REPLACE FUNCTION webhook._start_due_jobs(consumer text, max_jobs int, lease_end timestamptz, caller_parses boolean)
RETURNS SETOF webhook.job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    max_weight CONSTANT int := 500000;
    -- From before any of this call's leases begins, so that none of them can seem to have run out.
    clock timestamptz := least(clock_timestamp(), lease_end - interval '1 microsecond');
    -- How many more jobs it may set aside. They must be written well within any statement_timeout.
    patience int := least(10000, 5000 * date_part('epoch', nullif(current_setting('statement_timeout'), '0')::interval) + 1);
    due refcursor;
    event record;
    job record;
    no_job CONSTANT webhook._jobs := ROW();
    subscription webhook._subscriptions;
    last_source text;
    pauses text[];   -- the paused subscriptions that it has locked
    objects text[];  -- those of which it has started an ordered job
    unsaved webhook._jobs[];
    step record;
    token uuid;
    raw bytea;
    payload jsonb;
    handed webhook.job;
    claimed int := 0;
    weight bigint := 0;
    is_alone boolean;
    -- Whether it has set jobs aside, which may have made way for others.
    made_way boolean;
BEGIN
    LOOP
        due := webhook._due_jobs(consumer, clock, max_jobs);
        made_way := false;
        WHILE claimed < max_jobs AND patience > 0 LOOP
            FETCH due INTO event;
            EXIT WHEN NOT FOUND;
            job := event.job;
            IF job.source IS DISTINCT FROM last_source THEN
                subscription := webhook._subscription(job.consumer, job.source);
                last_source := job.source;
            END IF;

            IF subscription.paused IS NOT FALSE THEN
                IF (subscription.source = ANY (pauses)) IS NOT TRUE AND webhook._hold_pause(subscription, job.source) THEN
                    pauses := array_append(pauses, subscription.source);
                END IF;
                IF subscription.source = ANY (pauses) THEN
                    job.next_attempt_at := 'infinity';
                    unsaved := array_append(unsaved, job);
                    made_way := true;
                END IF;
                job := no_job;
            ELSIF subscription.ordered AND job.object_id IS NOT NULL THEN
                IF job.source || chr(10) || job.object_id = ANY (objects) THEN
                    job := no_job;
                ELSIF job.state = 'pending' THEN
                    step := webhook._take_turn(job, clock, patience);
                    made_way := made_way OR step.parked > 0;
                    patience := patience - step.parked;
                    job := coalesce(step.taken, no_job);
                    job.holds_object := true;
                END IF;
            END IF;
            IF job.state = 'running' THEN
                job.last_error := 'lease expired';
            END IF;
            IF webhook._first_attempt(job) IS NOT NULL THEN
                IF job.state = 'running' AND job.attempts >= subscription.max_attempts OR webhook._is_too_late(job, subscription, clock) THEN
                    made_way := webhook._end_attempt(job, subscription, job.last_error, clock) = 'dead';
                    job := no_job;
                END IF;
            END IF;
            IF job.event_id IS NULL THEN
                patience := patience - 1;
                CONTINUE;
            END IF;

            IF job.state = 'running' THEN
                -- Its lease has expired. It may be the job that kills its workers, or may only have shared
                -- a claim with that one. Its last attempt is made alone, so that only the guilty one dies.
                is_alone := job.attempts = subscription.max_attempts - 1;
                EXIT WHEN is_alone AND claimed > 0;
            END IF;
            IF subscription.ordered THEN
                objects := array_append(objects, job.source || chr(10) || job.object_id);
            END IF;
            token := encode(overlay(uuid_send(gen_random_uuid()) PLACING webhook._mark_of(job) FROM 1), 'hex')::uuid;
            job.first_attempt_at := coalesce(webhook._first_attempt(job), 'infinity');
            job.attempt_at := clock;
            job.state := 'running';
            job.attempts := job.attempts + 1;
            job.next_attempt_at := lease_end;
            job.token_sha256 := sha256(uuid_send(token));
            unsaved := array_append(unsaved, job);

            -- The turn may have gone to another job of the object, and on Citus the cursor has no events.
            IF event.event_id IS DISTINCT FROM job.event_id THEN
                SELECT job, e.event_id, e.event_type, e.occurred_at, e.raw INTO STRICT event
                FROM webhook.events e WHERE e.source = job.source AND e.event_id = job.event_id;
            END IF;
            raw := substr(event.raw, 1);  -- a copy, so that it is decompressed only once
            IF caller_parses AND webhook._needs_only_parsing(raw) THEN
                payload := NULL;
                weight := weight + length(raw) / 32;
            ELSE
                step := webhook._job_payload(raw);
                payload := step.payload;
                weight := weight + step.weight;
            END IF;
            handed := ROW(
                webhook._receipt(job.source, job.consumer, job.event_id, token), job.source, job.event_id, event.event_type,
                job.object_id, event.occurred_at, raw, payload, job.attempts,
                webhook._job_key(job.source, job.consumer, job.event_id),
                CASE WHEN subscription.ordered THEN webhook._ordering(job, event.occurred_at) END);
            RETURN NEXT handed;
            claimed := claimed + 1;
            IF is_alone OR weight >= max_weight THEN
                max_jobs := claimed;
            END IF;
        END LOOP;
        CLOSE due;
        IF unsaved IS NOT NULL THEN
            PERFORM webhook._save_jobs(unsaved);
            unsaved := NULL;
        END IF;
        EXIT WHEN NOT made_way OR claimed = max_jobs OR is_alone OR patience <= 0;
    END LOOP;

    IF made_way AND patience <= 0 THEN
        PERFORM set_config('webhook_ledger.claim_again', 'on', true);
    ELSIF last_source IS NULL THEN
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
CREATE OR REPLACE FUNCTION webhook._claim(consumer text, max_jobs int, lease interval, caller_parses boolean) RETURNS SETOF webhook.job
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_sort = off
SET enable_incremental_sort = off SET jit = off SET plan_cache_mode = force_generic_plan SET lock_timeout = 50 AS $$
BEGIN
    IF max_jobs IS NULL OR max_jobs NOT BETWEEN 1 AND 1000 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'max_jobs must be from 1 to 1000', HINT = 'Claim again for more.';
    END IF;
    FOR try IN 1 .. 10 LOOP
        BEGIN
            RETURN QUERY SELECT * FROM webhook._start_due_jobs(consumer, max_jobs, webhook._lease_end(lease), caller_parses);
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

CREATE OR REPLACE FUNCTION webhook.claim_jobs(consumer text, max_jobs int DEFAULT 1, lease interval DEFAULT '1 minute')
RETURNS SETOF webhook.job
LANGUAGE plpgsql ROWS 10 SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhook._check_rights();
    RETURN QUERY SELECT * FROM webhook._claim(consumer, max_jobs, lease, caller_parses => false);
END
$$;
COMMENT ON FUNCTION webhook.claim_jobs IS 'leases due jobs to a worker; commit before working on them';

CREATE OR REPLACE FUNCTION webhook.claim_raw_jobs(consumer text, max_jobs int DEFAULT 1, lease interval DEFAULT '1 minute')
RETURNS TABLE (receipt text, source text, event_id text, event_type text, object_id text, occurred_at timestamptz, raw bytea,
               payload jsonb, attempts int, idempotency_key uuid, ordering text, headers jsonb)
LANGUAGE plpgsql ROWS 10 SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhook._check_rights();
    RETURN QUERY SELECT j.*, webhook._kept_headers(j.source, j.event_id) FROM webhook._claim(consumer, max_jobs, lease, caller_parses => true) j;
END
$$;
COMMENT ON FUNCTION webhook.claim_raw_jobs IS 'claim_jobs for a worker that parses raw itself wherever payload is NULL';
