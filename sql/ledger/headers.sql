-- The unsigned headers that a source keeps beside each event.

CREATE OR REPLACE FUNCTION webhook._keep_headers(settings jsonb, event_id text, sig text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source text COLLATE "default" := settings ->> 'source';
    kept jsonb := webhook._headers(sig, webhook._strings(settings -> 'options' -> 'keep_headers'));
BEGIN
    IF kept <> '{}' THEN
        INSERT INTO webhook._event_headers VALUES (source, event_id, kept);
    END IF;
END
$$;

-- Volatile, so that it takes a snapshot of its own. A claim in the same statement can hand out an event
-- that committed after that statement began.
CREATE OR REPLACE FUNCTION webhook._kept_headers(source text, event_id text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
#variable_conflict use_variable
DECLARE
    kept jsonb;
BEGIN
    SELECT h.headers INTO kept FROM webhook._event_headers h
    WHERE h.source = source COLLATE "C" AND h.event_id = event_id COLLATE "C";
    RETURN coalesce(kept, '{}');
END
$$;

CREATE OR REPLACE FUNCTION webhook.event_headers(source text, event_id text) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhook._check_rights();
    RETURN webhook._kept_headers(source, event_id);
END
$$;
COMMENT ON FUNCTION webhook.event_headers IS 'the unsigned headers that were kept with an event, under lower-case names';
