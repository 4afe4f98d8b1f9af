-- The whole answer to a request, as its sender needs to hear it.

-- What an authentic handshake asks to have sent back. `refusal` says which one it is.
CREATE OR REPLACE FUNCTION webhook._echo(settings jsonb, raw bytea, refusal webhook._opened) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    handshake jsonb := settings -> 'definition' -> 'handshakes' -> refusal.facts[1]::int;
    request jsonb := (webhook._job_payload(raw)).payload;
    echo jsonb := handshake -> 'echo';
    answer jsonb := handshake - 'when' - 'echo';
BEGIN
    IF jsonb_typeof(echo) = 'string' THEN
        RETURN answer || jsonb_build_object('body', request #>> webhook._path(echo #>> '{}'));
    ELSIF echo IS NULL THEN
        RETURN answer;
    END IF;
    RETURN answer || jsonb_build_object('content_type', 'application/json', 'body', (
        SELECT jsonb_object_agg(e.key, CASE WHEN e.value ^@ 'hmac:' THEN webhook._hmac_of(settings ->> 'source', refusal.secret_id, text)
                                            ELSE text END)::text
        FROM jsonb_each_text(echo) e, jsonb_extract_path_text(request, VARIADIC webhook._path(e.value)) text));
END
$$;

CREATE OR REPLACE FUNCTION webhook.receive(source text, raw bytea, sig text)
RETURNS TABLE (http_status int, content_type text, body text, outcome text, reason text, hint text)
LANGUAGE plpgsql ROWS 1 SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    settings jsonb;
    opened webhook._opened[];
    answer jsonb;
    verdict webhook._verdict;
    refusal_status int;
BEGIN
    PERFORM webhook._check_rights();
    settings := webhook._use_source(source);
    opened := webhook._judge(settings, raw, sig, clock_timestamp());
    answer := settings #> '{definition, answer}';
    IF opened[1].cause = 'handshake' THEN
        answer := webhook._echo(settings, raw, opened[1]);
    END IF;
    IF opened[1].cause IN ('handshake', 'empty_batch')
       OR opened[1].cause IN ('sig_empty', 'sig_empty_object', 'no_signature_header') AND length(raw) <= 100
          AND position(convert_to(settings #>> '{definition, ping}', 'UTF8') IN raw) = 1
    THEN
        outcome := 'handshake';
    ELSE
        -- A batch is accepted if any of its events is, and ignored only if all are. That is their order by name.
        FOREACH verdict IN ARRAY webhook._settle('receive', settings, raw, sig, opened) LOOP
            CONTINUE WHEN verdict.outcome COLLATE "C" >= outcome;
            outcome := verdict.outcome;
            reason := verdict.reason;
            hint := verdict.hint;
        END LOOP;
    END IF;

    IF outcome = 'rejected' THEN
        refusal_status := settings #> '{definition, bad_signature_status}';
        -- A 5xx asks for a retry, which is worth it only where a new secret could cure the cause.
        http_status := coalesce(CASE WHEN reason = 'bad_signature' OR verdict.http_status = 400 AND refusal_status < 500
                                     THEN refusal_status END, verdict.http_status);
        answer := NULL;
    END IF;
    http_status := coalesce(http_status, (answer -> 'status')::int, 200);
    content_type := coalesce(answer ->> 'content_type', 'text/plain');
    body := coalesce(answer ->> 'body', '');
    RETURN NEXT;
END
$$;
COMMENT ON FUNCTION webhook.receive IS 'verifies and records a delivery; gives the one answer to send, and what to log';
