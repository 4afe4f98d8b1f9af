-- What a worker does with its receipt.

-- source:consumer:event_id:token. The middle two are in hex, so the source may hold colons.
CREATE OR REPLACE FUNCTION webhook._receipt(source text, consumer text, event_id text, token uuid) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT pg_catalog.concat_ws(':', source, pg_catalog.encode(pg_catalog.convert_to(consumer, 'UTF8'), 'hex'),
                                pg_catalog.encode(pg_catalog.convert_to(event_id, 'UTF8'), 'hex'), token)
$$;

CREATE OR REPLACE FUNCTION webhook._read_receipt(receipt text, OUT source text, OUT consumer text, OUT event_id text, OUT digest bytea)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts text[] := string_to_array(receipt COLLATE "C", ':');
    last int := cardinality(parts);
BEGIN
    source := array_to_string(parts[:last - 3], ':');
    consumer := convert_from(decode(parts[last - 2], 'hex'), 'UTF8');
    event_id := convert_from(decode(parts[last - 1], 'hex'), 'UTF8');
    digest := sha256(uuid_send(parts[last]::uuid));
    IF consumer IS NULL THEN
        RAISE data_exception;
    END IF;
EXCEPTION WHEN data_exception THEN
    RAISE invalid_parameter_value USING
        MESSAGE = 'this is not a receipt', HINT = 'Pass the receipt from webhook.claim_jobs() unchanged.';
END
$$;

CREATE OR REPLACE FUNCTION webhook._refuse_receipt(consumer text, event_id text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE SQLSTATE 'WH409' USING
        MESSAGE = format('the job of consumer "%s" for event "%s" is finished or was claimed again', consumer, event_id),
        HINT = 'Roll back and drop this job. If it happens often, ask for a longer lease.';
END
$$;

-- The job that a receipt is for, locked. Only a running job has a token.
CREATE OR REPLACE FUNCTION webhook._held_job(receipt text) RETURNS webhook._jobs
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    named record := webhook._read_receipt(receipt);
    job webhook._jobs;
BEGIN
    SELECT * INTO job FROM webhook._jobs j
    WHERE j.source = named.source AND j.event_id = named.event_id AND j.consumer = named.consumer
      AND j.token_sha256 = named.digest
    FOR UPDATE;
    IF NOT FOUND THEN
        PERFORM webhook._refuse_receipt(named.consumer, named.event_id);
    END IF;
    RETURN job;
END
$$;

-- Records a failed attempt. With no time to retry at, the job is dead. Gives the new state.
CREATE OR REPLACE FUNCTION webhook._end_attempt(job webhook._jobs, error text, retry_at timestamptz) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    new_state text := CASE WHEN retry_at IS NULL THEN 'dead' ELSE 'pending' END;
    ended_at timestamptz := CASE WHEN retry_at IS NULL THEN clock_timestamp() END;
BEGIN
    UPDATE webhook._jobs j
    SET state = new_state, next_attempt_at = retry_at, finished_at = ended_at,
        token_sha256 = NULL, holds_object = NULL, last_error = left(error, 2000)
    WHERE j.source = job.source AND j.event_id = job.event_id AND j.consumer = job.consumer;
    IF job.followed THEN
        PERFORM webhook._pass_turn(job.source, job.consumer, job.object_id);
    END IF;
    RETURN new_state;
END
$$;

CREATE OR REPLACE FUNCTION webhook.complete_job(receipt text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    named record;
    clock timestamptz := clock_timestamp();
    job webhook._jobs;
BEGIN
    PERFORM webhook._check_rights();
    named := webhook._read_receipt(receipt);
    UPDATE webhook._jobs j
    SET state = 'done', next_attempt_at = NULL, finished_at = clock, token_sha256 = NULL, holds_object = NULL
    WHERE j.source = named.source AND j.event_id = named.event_id AND j.consumer = named.consumer AND j.token_sha256 = named.digest
    RETURNING * INTO job;
    IF NOT FOUND THEN
        PERFORM webhook._refuse_receipt(named.consumer, named.event_id);
    ELSIF job.followed THEN
        PERFORM webhook._pass_turn(job.source, job.consumer, job.object_id);
    END IF;
    PERFORM webhook._note_event(job.source, job.event_id);
    RETURN true;
END
$$;
COMMENT ON FUNCTION webhook.complete_job IS
    'marks a job done, or raises WH409; call it first in the transaction that does the work';

CREATE OR REPLACE FUNCTION webhook.fail_job(receipt text, error text, retry_in interval DEFAULT NULL) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    job webhook._jobs;
    backoff interval;
    subscription webhook._subscriptions;
BEGIN
    PERFORM webhook._check_rights();
    job := webhook._held_job(receipt);
    backoff := make_interval(secs => least(2 ^ least(job.attempts, 12), 3600) * (1 + random() / 4));
    subscription := webhook._subscription(job.consumer, job.source);
    IF retry_in NOT BETWEEN '0' AND '30 days' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'retry_in must be from zero to 30 days', HINT = 'Pass NULL for the usual backoff.';
    ELSIF retry_in = '0' AND job.attempts < subscription.max_attempts THEN
        PERFORM webhook._wake(subscription);
    END IF;
    RETURN webhook._end_attempt(job, error,
        CASE WHEN job.attempts < subscription.max_attempts THEN clock_timestamp() + coalesce(retry_in, backoff) END);
END
$$;
COMMENT ON FUNCTION webhook.fail_job IS 'records a failed attempt; gives pending or dead';

CREATE OR REPLACE FUNCTION webhook.extend_lease(receipt text, lease interval) RETURNS timestamptz
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    job webhook._jobs;
    lease_end timestamptz;
BEGIN
    PERFORM webhook._check_rights();
    job := webhook._held_job(receipt);
    lease_end := greatest(nullif(job.next_attempt_at, 'infinity'), webhook._lease_end(lease));
    UPDATE webhook._jobs j SET next_attempt_at = lease_end
    WHERE j.source = job.source AND j.event_id = job.event_id AND j.consumer = job.consumer;
    RETURN lease_end;
END
$$;
COMMENT ON FUNCTION webhook.extend_lease IS 'makes a lease last at least this long from now; gives its end';
