-- A receipt: a worker's proof that a job's lease is its own.

-- source:consumer:event_id:token. The middle two are in hex, so the source may hold colons.
CREATE OR REPLACE FUNCTION webhook._receipt(source text, consumer text, event_id text, token uuid) RETURNS text
LANGUAGE sql STABLE AS $$
    SELECT pg_catalog.concat_ws(':', source, pg_catalog.encode(pg_catalog.convert_to(consumer, 'UTF8'), 'hex'),
                                pg_catalog.encode(pg_catalog.convert_to(event_id, 'UTF8'), 'hex'), token)
$$;

-- Four bytes that stand for a job as a claim finds it. A token starts with them, so that fail_job can
-- tell that the job is still just as it was before that claim.
CREATE OR REPLACE FUNCTION webhook._mark_of(job webhook._jobs) RETURNS bytea
LANGUAGE sql STABLE AS $$
    SELECT pg_catalog.substr(pg_catalog.sha256(
        pg_catalog.int4send(job.attempts) OPERATOR(pg_catalog.||) pg_catalog.timestamptz_send(job.next_attempt_at)), 1, 4)
$$;

CREATE OR REPLACE FUNCTION webhook._read_receipt(receipt text, OUT source text, OUT consumer text, OUT event_id text, OUT token bytea)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    parts text[] := CASE WHEN octet_length(receipt) <= 2048 THEN string_to_array(receipt COLLATE "C", ':') END;
    last int := cardinality(parts);
BEGIN
    source := array_to_string(parts[1:last - 3], ':');
    consumer := convert_from(decode(parts[last - 2], 'hex'), 'UTF8');
    event_id := convert_from(decode(parts[last - 1], 'hex'), 'UTF8');
    token := uuid_send(parts[last]::uuid);
    IF consumer IS NULL THEN
        RAISE data_exception;
    END IF;
EXCEPTION WHEN data_exception THEN
    RAISE invalid_parameter_value USING
        MESSAGE = 'this is not a receipt', HINT = 'Pass the receipt from webhook.claim_jobs() unchanged. One is at most 2,048 bytes.';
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

-- The job that a receipt is for, locked, while it is running under that receipt. With `or_done`, also
-- once that receipt has completed it.
CREATE OR REPLACE FUNCTION webhook._held_job(receipt text, or_done boolean) RETURNS webhook._jobs
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    named record := webhook._read_receipt(receipt);
    digest bytea := sha256(named.token);
    job webhook._jobs;
BEGIN
    SELECT * INTO job FROM webhook._jobs j
    WHERE j.source = named.source AND j.event_id = named.event_id AND j.consumer = named.consumer
      AND (j.token_sha256 = digest OR or_done AND j.completed_with = substr(digest, 1, 7))
    FOR UPDATE;
    IF FOUND THEN
        RETURN job;
    END IF;
    SELECT * INTO job FROM webhook._jobs j WHERE j.source = named.source AND j.event_id = named.event_id AND j.consumer = named.consumer;
    IF or_done AND webhook._mark_of(job) = substr(named.token, 1, 4) THEN
        RAISE invalid_transaction_state USING
            MESSAGE = format('the claim of consumer "%s" for event "%s" was rolled back', named.consumer, named.event_id),
            DETAIL = 'The attempt did not count, so a job that always fails would be handed out first, for ever.',
            HINT = 'Commit webhook.claim_jobs() before you start on its jobs, and do each job in a transaction of its own.';
    END IF;
    PERFORM webhook._refuse_receipt(named.consumer, named.event_id);
END
$$;
