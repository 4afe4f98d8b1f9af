-- A source's options, checked against its provider.

CREATE OR REPLACE FUNCTION webhook._common_options() RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT '{confirm, event_id, keep_headers, keep_rejected, max_body_bytes, paused, replay_guard, test_mode, tolerance_seconds}'::text[]
$$;

CREATE OR REPLACE FUNCTION webhook._signed_options(definition jsonb) RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT m[1] FROM regexp_matches(definition ->> 'signs', '[{]option:([^}]+)[}]', 'g') m)
$$;

-- Where a scheme signs only some fields, an id from any other would let anyone turn one event into many.
CREATE OR REPLACE FUNCTION webhook._signed_pointers(scheme text) RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE scheme
        WHEN 'adyen' THEN '{/pspReference, /originalReference, /merchantAccountCode, /merchantReference, /amount/value,
                            /amount/currency, /eventCode, /success}'::text[]
        WHEN 'sns' THEN '{/Message, /MessageId, /Timestamp, /TopicArn, /Type}'::text[]
    END
$$;

-- What an option's value should have been, or NULL if it is fine.
CREATE OR REPLACE FUNCTION webhook._option_expects(name text, value jsonb) RETURNS text
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind text := jsonb_typeof(value);
    count numeric := CASE WHEN kind = 'number' AND value::text ~ '^[0-9]+$' THEN value::numeric ELSE -1 END;
    word CONSTANT text := $re$\S(.*\S)?$re$;
BEGIN
    RETURN CASE
        WHEN name IN ('confirm', 'paused', 'replay_guard', 'test_mode') THEN
            CASE WHEN kind <> 'boolean' THEN 'true or false, without quotes' END
        WHEN name = 'tolerance_seconds' THEN
            CASE WHEN count NOT BETWEEN 1 AND 2147483647 THEN 'a whole number from 1 to 2147483647' END
        WHEN name = 'max_body_bytes' THEN
            CASE WHEN count NOT BETWEEN 1 AND 268435456 THEN 'a whole number from 1 to 268435456 (256 MiB)' END
        WHEN name = 'keep_rejected' THEN
            CASE WHEN count NOT BETWEEN 0 AND 10000 THEN 'a whole number from 0 to 10000' END
        WHEN name = 'keep_headers' THEN
            CASE WHEN kind <> 'array' OR value <> '[]' AND NOT webhook._strings_match(value, webhook._pattern('name'))
                 THEN 'a list of up to 16 header names' END
        WHEN name = 'event_id' THEN
            CASE WHEN value <> '"body_sha256"'
                      AND (kind <> 'array' OR NOT webhook._strings_match(value, $re$(/([^/~]|~[01])*){1,16}(?<!\s)$re$))
                 THEN '"body_sha256", or a list of 1 to 16 JSON pointers such as ["/type", "/data/id"]' END
        WHEN name IN ('topic_arns', 'accounts') THEN
            CASE WHEN kind <> 'array' OR value = '[]' OR EXISTS (
                     SELECT FROM jsonb_array_elements('[]' || value) arn
                     WHERE jsonb_typeof(arn) <> 'string' OR NOT webhook._strings_match(arn, word))
                 THEN 'a list of one or more ' || CASE name WHEN 'accounts' THEN 'strings' ELSE 'topic ARNs' END END
        WHEN name = 'headers' THEN
            CASE WHEN kind <> 'object' THEN 'an object of header names and values' END
        WHEN kind <> 'string' OR NOT webhook._strings_match(value, word) THEN
            'a string that is not empty and has no outer whitespace'
    END;
END
$$;

CREATE OR REPLACE FUNCTION webhook._check_kept_headers(definition jsonb, options jsonb) RETURNS void
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name text COLLATE "C";
BEGIN
    FOR name IN SELECT lower(kept COLLATE "C") FROM jsonb_array_elements_text(options -> 'keep_headers') kept LOOP
        IF name ~ 'authorization|cookie|signature|hmac' OR name IN (
            SELECT lower(signature COLLATE "C")
            FROM unnest(webhook._strings(definition -> 'header') || (options ->> 'signature_header')) signature
        ) THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('option "keep_headers" cannot list "%s"', name),
                HINT = 'Workers and readers see these headers, so credentials and signatures are never kept.';
        END IF;
    END LOOP;
END
$$;

-- A provider's definition, and the options with their defaults: what an edition needs to read a delivery.
CREATE OR REPLACE FUNCTION webhook._endpoint(provider text, options jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    definition jsonb := webhook._definition(provider) - 'notes';
BEGIN
    RETURN jsonb_build_object('provider', provider, 'definition', definition, 'options',
        '{"keep_rejected": 1000, "max_body_bytes": 4194304, "replay_guard": true, "tolerance_seconds": 300}'::jsonb
        || coalesce(definition -> 'options', '{}') || options);
END
$$;

-- An endpoint, for options that a caller has just given. `purpose` is add, alter, inspect or sign. Only
-- a source has to identify every event, only a new one must list its accounts, and only a test
-- delivery takes option headers.
CREATE OR REPLACE FUNCTION webhook._checked_endpoint(provider text, options jsonb, purpose text) RETURNS jsonb
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    given jsonb := jsonb_strip_nulls(webhook._options(options));
    endpoint jsonb := webhook._endpoint(provider, given);
    definition jsonb := endpoint -> 'definition';
    scheme text := definition ->> 'scheme';
    needed text[] := webhook._signed_options(definition) || CASE scheme WHEN 'sns' THEN '{topic_arns}'::text[] END;
    valid text[] := webhook._common_options() || needed || CASE scheme WHEN 'any_hmac' THEN '{signature_header}'::text[] END
                    || CASE WHEN definition ? 'account' THEN '{accounts}'::text[] END || CASE purpose WHEN 'sign' THEN '{headers}'::text[] END;
    name text;
BEGIN
    FOR name IN SELECT jsonb_object_keys(options) LOOP
        IF name <> ALL (valid) THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('unknown option "%s" for provider "%s"', name, provider),
                HINT = format('Valid options are: %s.', array_to_string(valid, ', '));
        ELSIF given ? name AND webhook._option_expects(name, given -> name) IS NOT NULL THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('invalid value for option "%s"', name),
                HINT = format('Give %s.', webhook._option_expects(name, given -> name));
        END IF;
    END LOOP;
    FOREACH name IN ARRAY needed || CASE WHEN purpose IN ('add', 'alter') AND NOT definition ?| '{id, local}' THEN '{event_id}'::text[] END
                                 || CASE WHEN purpose = 'add' AND definition ? 'account' THEN '{accounts}'::text[] END LOOP
        CONTINUE WHEN given ? name;
        RAISE invalid_parameter_value USING
            MESSAGE = format('provider "%s" needs option "%s"', provider, name),
            HINT = CASE name
                WHEN 'event_id' THEN 'It sends no event id that is sure. ' || coalesce(
                    'We recommend ''{"event_id": ' || (definition -> 'suggested_id')::text || '}''.',
                    'Give "body_sha256", or a list of JSON pointers.')
                WHEN 'topic_arns' THEN
                    'One certificate signs for every AWS customer, so list your own topics: ''{"topic_arns": ["arn:aws:sns:..."]}''.'
                WHEN 'accounts' THEN format(
                    'One key signs for all its customers, so list your own values of %s: ''{"accounts": ["..."]}''.', definition ->> 'account')
                WHEN 'url' THEN 'Give the notification URL exactly as it is registered: it is signed.'
                ELSE 'Give it exactly as the provider shows it: it is signed.' END;
    END LOOP;
    IF NOT webhook._strings(given -> 'event_id') <@ webhook._signed_pointers(scheme) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'option "event_id" reads bytes that this provider does not sign',
            HINT = format('Leave it out, or choose among: %s.', array_to_string(webhook._signed_pointers(scheme), ', '));
    END IF;
    PERFORM webhook._check_kept_headers(definition, endpoint -> 'options');
    RETURN endpoint;
END
$$;
