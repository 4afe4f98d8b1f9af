-- Whether a job may have another attempt.

-- When the time of retry_for_seconds began for a job, or NULL if it has not. first_attempt_at is infinity
-- until a second attempt begins, and NULL in a job that this release has not touched: if an earlier
-- release attempted that one, its creation counts. This pins no search_path, so that it can be inlined.
CREATE OR REPLACE FUNCTION webhook._first_attempt(job webhook._jobs) RETURNS timestamptz
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN pg_catalog.isfinite(job.first_attempt_at) THEN job.first_attempt_at
                WHEN job.first_attempt_at IS NOT NULL THEN job.attempt_at
                WHEN job.attempts OPERATOR(pg_catalog.>) 0 OR job.last_error IS NOT NULL THEN job.created_at END
$$;

-- Whether an attempt that began at this time would be later than the subscription allows.
CREATE OR REPLACE FUNCTION webhook._is_too_late(job webhook._jobs, subscription webhook._subscriptions, at timestamptz) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce(at > webhook._first_attempt(job) + make_interval(secs => nullif(subscription.retry_for_seconds, 0)), false);
END
$$;

-- Makes a job pending until `retry_at`, or dead if it may have no attempt then. Gives the new state.
CREATE OR REPLACE FUNCTION webhook._end_attempt(job webhook._jobs, subscription webhook._subscriptions, error text, retry_at timestamptz)
RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    clock timestamptz := clock_timestamp();
BEGIN
    IF webhook._is_too_late(job, subscription, retry_at) THEN
        error := concat('no attempt may start over retry_for_seconds after the first: an outside call may have gone through, '
                        'under an idempotency key that is now forgotten', '. Last error: ' || left(error, 2000));
        retry_at := NULL;
    ELSIF (job.attempts < subscription.max_attempts) IS NOT TRUE THEN
        retry_at := NULL;
    END IF;
    UPDATE webhook._jobs j
    SET state = CASE WHEN retry_at IS NULL THEN 'dead' ELSE 'pending' END, next_attempt_at = retry_at,
        finished_at = CASE WHEN retry_at IS NULL THEN clock END, token_sha256 = NULL, holds_object = NULL, postponed_at = NULL,
        last_error = left(error, 2000)
    WHERE j.source = job.source AND j.event_id = job.event_id AND j.consumer = job.consumer
    RETURNING * INTO job;
    IF job.followed THEN
        PERFORM webhook._pass_turn(job.source, job.consumer, job.object_id);
    END IF;
    IF retry_at <= clock THEN
        PERFORM webhook._wake(subscription);
    END IF;
    RETURN job.state;
END
$$;
