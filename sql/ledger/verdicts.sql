-- Why a delivery was not accepted, in words.

CREATE OR REPLACE FUNCTION webhook._refusal(cause text, VARIADIC facts text[] DEFAULT '{}') RETURNS webhook._opened[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN ARRAY[jsonb_populate_record(NULL::webhook._opened, jsonb_build_object('cause', cause, 'facts', facts))];
END
$$;

-- NULL for a body that is worth looking at.
CREATE OR REPLACE FUNCTION webhook._body_refusal(endpoint jsonb, raw bytea) RETURNS webhook._opened[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    most int := endpoint -> 'options' -> 'max_body_bytes';
BEGIN
    RETURN CASE WHEN raw IS NULL THEN webhook._refusal('no_body')
                WHEN length(raw) > most THEN webhook._refusal('too_many_bytes', length(raw)::text, most::text) END;
END
$$;

CREATE OR REPLACE FUNCTION webhook._rejection(refusal webhook._opened, endpoint jsonb, raw bytea, sig text) RETURNS webhook._verdict
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    told text[] := webhook._explain_cause(refusal.cause);
    hint text := format(told[2], VARIADIC webhook._hint_facts(refusal.cause, refusal.facts, endpoint, sig));
    status int := CASE
        WHEN told[1] = 'unknown_source' THEN 404
        WHEN told[1] = 'body_too_large' THEN 413
        WHEN told[1] IN ('unreadable_body', 'no_event_id', 'bad_event_id') THEN 422
        WHEN told[1] IN ('no_active_secret', 'source_paused', 'no_accounts', 'live_event') THEN 503
        ELSE 400
    END;
BEGIN
    -- How JSON and a form start, in base64.
    IF refusal.cause IN ('mismatch', 'not_json', 'no_signed_object')
       AND encode(substr(raw, 1, 200), 'escape') COLLATE "C" ~ '^([eW][wy3][A-Za-z0-9]|cGF5bG9hZD)[A-Za-z0-9+/=[:space:]]+$'
    THEN
        hint := 'The body is in base64, as some gateways hand it over (isBase64Encoded). Decode it, and pass those bytes.';
    ELSIF told[1] = 'missing_signature' AND position(convert_to(endpoint #>> '{definition, unsigned, starts}', 'UTF8') IN substr(raw, 1, 200)) = 1 THEN
        hint := endpoint #>> '{definition, unsigned, hint}';
    END IF;
    RETURN ROW('rejected'::text, status, told[1], hint, NULL::text, NULL::text);
END
$$;

CREATE OR REPLACE FUNCTION webhook._repeat_hint(reason text) RETURNS text
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN CASE reason
        WHEN 'body_differs' THEN
            'This event is already recorded, with another body; providers often change a counter between '
            'attempts. Answer 200 and do nothing.'
        WHEN 'replayed_body' THEN
            'This body is already recorded under another id, and the id is not signed. Answer 200. If '
            'distinct events can have the same body, turn option replay_guard off.'
        WHEN 'legacy' THEN 'A guarded table shows that this event is already handled. Answer 200 and do nothing.'
        ELSE 'This event is already recorded. Answer 200 and do nothing.'
    END;
END
$$;
