-- Running a delivery on the worker that holds its source.

-- Citus routes no CALL inside a transaction, but it can be made to route a function.
CREATE OR REPLACE FUNCTION webhook._routed_ingest(source text, raw bytea, sig text) RETURNS SETOF webhook._verdict
LANGUAGE plpgsql ROWS 1 SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    -- confirm() is awaited by the coordinator: see _ingest_on_worker.
    settings jsonb := jsonb_set(webhook._use_source(source), '{options, confirm}', 'false');
    verdict webhook._verdict;
BEGIN
    verdict := (webhook._settle('procedure', settings, raw, sig, webhook._judge(settings, raw, sig, clock_timestamp())))[1];
    RETURN NEXT verdict;
END
$$;

-- The verdict for ingest_event. What a new event leaves for the rest of its transaction is left here,
-- since this is the server that will hear once() and confirm().
CREATE OR REPLACE FUNCTION webhook._ingest_on_worker(settings jsonb, raw bytea, sig text) RETURNS webhook._verdict
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source text := settings ->> 'source';
    verdict webhook._verdict;
BEGIN
    SELECT * INTO STRICT verdict FROM webhook._routed_ingest(source, raw, sig);
    PERFORM webhook._note_event(source, verdict.event_id);
    IF webhook._needs_confirm('procedure', settings) THEN
        PERFORM webhook._await_confirmation(source, 1);
    END IF;
    RETURN verdict;
END
$$;

-- Citus crashes when it routes a call by a NULL source. The code is in src/citus.rs.
CREATE OR REPLACE FUNCTION webhook._never_null_source(internal) RETURNS internal
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'never_null_source_wrapper';

ALTER FUNCTION webhook.try_ingest_event SUPPORT webhook._never_null_source;
ALTER FUNCTION webhook._routed_ingest SUPPORT webhook._never_null_source;
