-- Verifying and signing with no source. These read a definition, and no other table.

COMMENT ON FUNCTION webhook.verify_webhook IS
    'whether sig is a fresh HMAC-SHA256 of raw under secret, in a common header shape';

CREATE OR REPLACE FUNCTION webhook.inspect_delivery(
    provider text, raw bytea, sig text, secret text,
    options jsonb DEFAULT '{}', at timestamptz DEFAULT pg_catalog.statement_timestamp()
) RETURNS TABLE (
    verified boolean, reason text, hint text,
    event_id text, event_type text, object_id text, occurred_at timestamptz
) LANGUAGE plpgsql STABLE ROWS 1 SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    endpoint jsonb;
    opened webhook._opened[];
BEGIN
    PERFORM webhook._check_rights(), webhook._hide_statement(), webhook._readable(raw);
    endpoint := webhook._checked_endpoint(provider, options, 'inspect');
    PERFORM webhook._check_key(endpoint, coalesce(secret, ''), NULL);
    opened := coalesce(webhook._body_refusal(endpoint, raw), webhook._open_with(endpoint, secret, raw, sig, coalesce(at, clock_timestamp())));
    IF opened[1].cause IS NULL AND webhook._misdirection(endpoint, opened) = 'wrong_account' THEN
        opened := webhook._refusal('wrong_account');
    END IF;
    IF opened[1].cause IS NULL THEN
        RETURN QUERY SELECT true, NULL, NULL, e.event_id, e.event_type, e.object_id, e.occurred_at FROM unnest(opened) e;
    ELSE
        RETURN QUERY SELECT opened[1].secret_id IS NOT NULL, v.reason, v.hint, NULL, NULL, NULL, NULL::timestamptz
        FROM webhook._rejection(opened[1], endpoint, raw, sig) v;
    END IF;
END
$$;
COMMENT ON FUNCTION webhook.inspect_delivery IS
    'verifies and identifies a delivery as ingest would, and records nothing';

CREATE OR REPLACE FUNCTION webhook._json_object(members jsonb) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('{%s}', string_agg(format('%s:%s', to_json(key), value), ',' ORDER BY key COLLATE "C")) FROM jsonb_each(members)
$$;

CREATE OR REPLACE FUNCTION webhook.sign_delivery(
    provider text, raw bytea, secret text,
    options jsonb DEFAULT '{}', at timestamptz DEFAULT pg_catalog.statement_timestamp()
) RETURNS text
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    endpoint jsonb;
    id_header text;
    headers jsonb := '{}';
    signed jsonb;
BEGIN
    PERFORM webhook._check_rights(), webhook._hide_statement(), webhook._readable(raw);
    endpoint := webhook._checked_endpoint(provider, options, 'sign');
    PERFORM webhook._check_key(endpoint, coalesce(secret, ''), NULL);
    id_header := substring((endpoint -> 'definition' -> 'id')::text FROM '"header:([^"|]+)');
    IF raw IS NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = 'raw is NULL', HINT = 'Pass the body to sign.';
    ELSIF id_header IS NOT NULL THEN
        -- Taken from the body, so that signing it again makes a retry.
        headers := jsonb_build_object(lower(id_header COLLATE "C"), 'msg_' || left(encode(sha256(raw), 'hex'), 32));
    END IF;
    IF options -> 'headers' <> 'null' THEN
        SELECT headers || coalesce(jsonb_object_agg(lower(key COLLATE "C"), value), '{}') INTO headers
        FROM jsonb_each(options -> 'headers');
    END IF;
    signed := webhook._sign(endpoint, secret, raw, webhook._json_object(headers), coalesce(at, clock_timestamp()));
    IF signed IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('cannot sign for provider "%s" with this secret', provider),
            HINT = 'Only signatures that travel in a header and use a shared secret can be made here. '
                   'Give any other header that is signed in option headers.';
    END IF;
    RETURN webhook._json_object(headers || signed);
END
$$;
COMMENT ON FUNCTION webhook.sign_delivery IS 'the headers that a provider would send, for tests';
