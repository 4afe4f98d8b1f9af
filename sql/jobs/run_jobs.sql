-- A worker inside the database. All of this runs with the caller's rights.
--
-- A procedure that commits cannot pin its search_path, and a handler expects the caller's. So the
-- last two objects here name everything in full.

-- The statement that calls a handler. A bad one is refused before it costs any job an attempt.
CREATE OR REPLACE FUNCTION webhook._handler_call(handler regproc) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    routine pg_proc;
BEGIN
    SELECT * INTO routine FROM pg_proc WHERE oid = handler;
    IF NOT FOUND OR routine.prokind NOT IN ('f', 'p') OR routine.pronargs - routine.pronargdefaults > 1
       OR routine.proargtypes[0] IS DISTINCT FROM 'webhook.job'::regtype
    THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'handler must be a function or procedure that takes one webhook.job',
            HINT = 'Declare it as: CREATE FUNCTION handle(job webhook.job) RETURNS void ...';
    END IF;
    IF NOT has_function_privilege(handler, 'EXECUTE') OR NOT has_schema_privilege(routine.pronamespace, 'USAGE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('permission denied for handler %s', handler),
            HINT = 'Handlers run with the rights of whoever calls run_jobs.';
    END IF;
    RETURN format('%s %s.%I($1)', CASE routine.prokind WHEN 'p' THEN 'CALL' ELSE 'SELECT' END,
                  routine.pronamespace::regnamespace, routine.proname);
END
$$;

-- Does one claimed job, or records why not. A cancel is never caught.
CREATE OR REPLACE FUNCTION webhook._run_job(handler_call text, job webhook.job) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    error pg_catalog.text;
BEGIN
    BEGIN
        -- The completion commits with the handler's keys, so they are meant: see _watch_key.
        PERFORM webhook.complete_job(job.receipt), pg_catalog.set_config('webhook_ledger.key_taken', 'meant', true);
        EXECUTE handler_call USING job;
        -- Otherwise a deferred constraint would fail at COMMIT and end the whole run.
        SET CONSTRAINTS ALL IMMEDIATE;
        RETURN;
    EXCEPTION WHEN OTHERS OR assert_failure THEN
        error := pg_catalog.format('%s: %s', SQLSTATE, SQLERRM);
    END;
    BEGIN
        PERFORM webhook.fail_job(job.receipt, error);
    EXCEPTION WHEN SQLSTATE 'WH409' THEN
        -- The lease ran out, and the job is another worker's now.
        NULL;
    END;
END
$$;

CREATE OR REPLACE PROCEDURE webhook.run_jobs(consumer text, handler regproc)
LANGUAGE plpgsql AS $$
DECLARE
    handler_call pg_catalog.text := webhook._handler_call(handler);
    job webhook.job;
    claim_again boolean;
BEGIN
    BEGIN
        COMMIT;
    EXCEPTION WHEN invalid_transaction_termination THEN
        PERFORM webhook._needs_own_transaction('run_jobs', SQLERRM);
    END;
    LOOP
        -- Whatever the handlers' isolation level, a claim must not fail because of another claim.
        COMMIT;
        SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
        SELECT * INTO job FROM webhook.claim_jobs(consumer);
        claim_again := pg_catalog.current_setting('webhook_ledger.claim_again', true) OPERATOR(pg_catalog.=) 'on';
        -- The attempt must count even if the handler brings the backend down.
        COMMIT;
        CONTINUE WHEN job.receipt IS NULL AND claim_again;
        EXIT WHEN job.receipt IS NULL;
        PERFORM webhook._run_job(handler_call, job);
    END LOOP;
END
$$;
COMMENT ON PROCEDURE webhook.run_jobs IS 'runs a handler for each due job, with a commit for each';
