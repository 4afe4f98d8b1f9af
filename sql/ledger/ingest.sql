-- The ways into the ledger. Each takes the same three steps: _use_source reads the source's settings,
-- _judge verifies the delivery and names its events, and _settle records them or counts a rejection.
--
-- Plans are kept for the life of a backend. One made while the ledger was empty must still use
-- the primary key, hence enable_seqscan here and in the other busy functions.

-- Verifies a delivery as of `at`, and gives its events or the cause of its being none. With `at`
-- NULL it is a recovery: the body is unsigned, and the caller may give its id and type.
CREATE OR REPLACE FUNCTION webhook._judge(
    settings jsonb, raw bytea, sig text, at timestamptz, event_id text DEFAULT NULL, event_type text DEFAULT NULL
) RETURNS webhook._opened[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF settings IS NULL THEN
        RETURN webhook._refusal('unknown_source');
    ELSIF settings -> 'definition' ? 'local' THEN
        RETURN webhook._refusal('local_source');
    ELSIF settings @> '{"options": {"paused": true}}' THEN
        RETURN webhook._refusal('source_paused');
    ELSIF settings -> 'definition' ? 'account' AND NOT settings -> 'options' ? 'accounts' THEN
        RETURN webhook._refusal('no_accounts');
    ELSIF at IS NULL THEN
        IF octet_length(event_id) > 512 THEN
            RETURN webhook._refusal('id_length', octet_length(event_id)::text);
        ELSIF event_type <> '' THEN
            PERFORM webhook._sized('event_type', event_type, 65536);
        END IF;
        RETURN coalesce(webhook._body_refusal(settings, raw), webhook._identify(settings ->> 'source', raw, event_id, event_type, settings));
    END IF;
    RETURN coalesce(webhook._body_refusal(settings, raw), webhook._open(settings ->> 'source', raw, sig, at, settings));
END
$$;

CREATE OR REPLACE FUNCTION webhook.try_ingest_event(source text, raw bytea, sig text)
RETURNS TABLE (outcome text, http_status int, reason text, hint text, event_id text, event_type text)
LANGUAGE plpgsql ROWS 1 SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    settings jsonb;
BEGIN
    PERFORM webhook._check_rights();
    settings := webhook._use_source(source);
    FOREACH outcome, http_status, reason, hint, event_id, event_type
    IN ARRAY webhook._settle('function', settings, raw, sig, webhook._judge(settings, raw, sig, clock_timestamp())) LOOP
        RETURN NEXT;
    END LOOP;
END
$$;
COMMENT ON FUNCTION webhook.try_ingest_event IS
    'verifies and records a delivery; gives a verdict for each of its events';

CREATE OR REPLACE PROCEDURE webhook.ingest_event(source text, raw bytea, sig text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    settings jsonb;
    verdict webhook._verdict;
BEGIN
    PERFORM webhook._check_rights();
    settings := webhook._use_source(source);
    IF settings -> 'definition' ? 'batch' THEN
        RAISE feature_not_supported USING
            MESSAGE = format('source "%s" sends several events in one delivery', source),
            HINT = 'Call webhook.try_ingest_event() and act on its accepted rows, or subscribe to jobs.';
    ELSIF strpos(settings #>> '{definition, signs}', '{body_crc32}') > 0 THEN
        RAISE feature_not_supported USING
            MESSAGE = format('source "%s" signs only a checksum of the body', source),
            DETAIL = 'The ledger remembers each transmission''s first body, and the errors of this call would roll that back.',
            HINT = 'Call webhook.receive() or webhook.try_ingest_event(), and commit whatever the verdict.';
    ELSIF webhook._is_sharded() THEN
        verdict := webhook._ingest_on_worker(settings, raw, sig);
    ELSE
        verdict := (webhook._settle('procedure', settings, raw, sig, webhook._judge(settings, raw, sig, clock_timestamp())))[1];
    END IF;
    IF verdict.outcome <> 'accepted' THEN
        RAISE USING
            -- An ignored event's status is 200, which here would pass for a duplicate's.
            ERRCODE = format('WH%s', CASE verdict.outcome WHEN 'ignored' THEN 422 ELSE verdict.http_status END),
            -- Quoted as JSON: the name may come from a URL, and this line goes to the log.
            MESSAGE = format('delivery to source %s: %s', to_json(left(coalesce(source, ''), 128)),
                             concat_ws(', ', verdict.outcome, verdict.reason)),
            HINT = verdict.hint;
    END IF;
END
$$;
COMMENT ON PROCEDURE webhook.ingest_event IS
    'returns only for a new, authentic event, which then needs confirm(); otherwise raises SQLSTATE WH<status to answer>';

CREATE OR REPLACE FUNCTION webhook.recover_event(
    source text, raw bytea, event_id text DEFAULT NULL, event_type text DEFAULT NULL
) RETURNS TABLE (outcome text, http_status int, reason text, hint text, event_id text, event_type text)
LANGUAGE sql ROWS 1 SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
    SELECT webhook._check_rights();
    SELECT v.* FROM webhook._use_source($1) settings,
                    unnest(webhook._settle('recovery', settings, $2, NULL, webhook._judge(settings, $2, NULL, NULL, $3, $4))) v
$$;
COMMENT ON FUNCTION webhook.recover_event IS
    'records an event that never arrived, unsigned, and makes its jobs; it then needs confirm()';
