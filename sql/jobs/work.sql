-- What a worker does with its receipt.

CREATE OR REPLACE FUNCTION webhook.complete_job(receipt text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    clock timestamptz := clock_timestamp();
    named record;
    job webhook._jobs;
BEGIN
    PERFORM webhook._check_rights();
    named := webhook._read_receipt(receipt);
    -- A done job is kept for good, so it keeps no more than it must. Seven bytes take eight in the row.
    UPDATE webhook._jobs j
    SET state = 'done', next_attempt_at = NULL, finished_at = clock, token_sha256 = NULL, holds_object = NULL,
        completed_with = substr(j.token_sha256, 1, 7), attempt_at = NULL, first_attempt_at = NULL, postponed_at = NULL
    WHERE j.source = named.source AND j.event_id = named.event_id AND j.consumer = named.consumer AND j.token_sha256 = sha256(named.token)
    RETURNING * INTO job;
    IF NOT FOUND THEN
        PERFORM webhook._refuse_receipt(named.consumer, named.event_id);
    ELSIF job.followed THEN
        PERFORM webhook._pass_turn(job.source, job.consumer, job.object_id);
    END IF;
    PERFORM webhook._link_job(job.source, job.event_id);
    RETURN true;
END
$$;
COMMENT ON FUNCTION webhook.complete_job IS
    'marks a job done, or raises WH409; call it last in the transaction that does the work';

CREATE OR REPLACE FUNCTION webhook.fail_job(receipt text, error text, retry_in interval DEFAULT NULL) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    clock timestamptz := clock_timestamp();
    job webhook._jobs;
BEGIN
    PERFORM webhook._check_rights();
    job := webhook._held_job(receipt, or_done => true);
    IF retry_in NOT BETWEEN '0' AND '30 days' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'retry_in must be from zero to 30 days', HINT = 'Pass NULL for the usual backoff.';
    ELSIF job.state = 'done' THEN
        -- Its work may never have committed, or only the reply to COMMIT was lost. Someone must look.
        UPDATE webhook._jobs j SET last_error = left(error, 2000)
        WHERE j.source = job.source AND j.event_id = job.event_id AND j.consumer = job.consumer;
        INSERT INTO webhook._doubts VALUES (job.source, job.event_id, job.consumer, clock) ON CONFLICT DO NOTHING;
        RETURN job.state;
    END IF;
    RETURN webhook._end_attempt(job, webhook._subscription(job.consumer, job.source), error, clock + coalesce(
        retry_in, make_interval(secs => least(2 ^ least(job.attempts, 12), 3600) * (1 + random() / 4))));
END
$$;
COMMENT ON FUNCTION webhook.fail_job IS 'records a failed attempt; gives pending or dead, or done if this receipt has completed the job';

CREATE OR REPLACE FUNCTION webhook.postpone_job(receipt text, wait interval) RETURNS timestamptz
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    clock timestamptz := clock_timestamp();
    job webhook._jobs;
BEGIN
    PERFORM webhook._check_rights();
    IF (wait BETWEEN '0' AND '30 days') IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = 'wait must be from zero to 30 days', HINT = 'For example: ''1 minute''.';
    END IF;
    job := webhook._held_job(receipt, or_done => false);
    UPDATE webhook._jobs j
    SET state = 'pending', attempts = j.attempts - 1, next_attempt_at = clock + wait, token_sha256 = NULL, holds_object = NULL,
        attempt_at = NULL, postponed_at = coalesce(j.postponed_at, clock)
    WHERE j.source = job.source AND j.event_id = job.event_id AND j.consumer = job.consumer
    RETURNING * INTO job;
    IF job.followed THEN
        PERFORM webhook._pass_turn(job.source, job.consumer, job.object_id);
    END IF;
    IF wait = '0' THEN
        PERFORM webhook._wake(webhook._subscription(job.consumer, job.source));
    END IF;
    RETURN job.next_attempt_at;
END
$$;
COMMENT ON FUNCTION webhook.postpone_job IS 'gives a job back untouched, to be due after a wait; the attempt does not count';

CREATE OR REPLACE FUNCTION webhook.extend_lease(receipt text, lease interval) RETURNS timestamptz
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    job webhook._jobs;
    lease_end timestamptz;
BEGIN
    PERFORM webhook._check_rights();
    job := webhook._held_job(receipt, or_done => false);
    lease_end := greatest(nullif(job.next_attempt_at, 'infinity'), webhook._lease_end(lease));
    UPDATE webhook._jobs j SET next_attempt_at = lease_end
    WHERE j.source = job.source AND j.event_id = job.event_id AND j.consumer = job.consumer;
    RETURN lease_end;
END
$$;
COMMENT ON FUNCTION webhook.extend_lease IS 'makes a lease last at least this long from now; gives its end';
