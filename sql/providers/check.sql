-- Judging a definition. Both editions then read it as it stands, so all that could make one unsafe
-- or slow is refused here.

-- Whether this is a string that matches, or a list of 1 to 16 that do.
CREATE OR REPLACE FUNCTION webhook._strings_match(value jsonb, pattern text) RETURNS boolean
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT count(*) BETWEEN 1 AND 16
           AND bool_and(jsonb_typeof(item) = 'string' AND (item #>> '{}') COLLATE "C" ~ format('^(%s)$', pattern))
    FROM jsonb_array_elements('[]' || value) item
$$;

-- Whether this is an object with no keys but these.
CREATE OR REPLACE FUNCTION webhook._has_only(value jsonb, VARIADIC keys text[]) RETURNS boolean
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE jsonb_typeof(value) WHEN 'object' THEN value - keys = '{}' ELSE false END
$$;

CREATE OR REPLACE FUNCTION webhook._pattern(what text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT CASE what
        WHEN 'name' THEN name
        WHEN 'pointer' THEN pointer
        -- Credentials must not end up in the ledger.
        WHEN 'header' THEN format('header:(?![^}]*([Aa][Uu][Tt][Hh][Oo][Rr][Ii][Zz]|[Cc][Oo][Oo][Kk][Ii][Ee]))%1$s([|]%1$s){0,3}', name)
        WHEN 'blank' THEN format('(%1$s)?/[{](type_word|type_word_singular|%1$s)[}](%1$s)?', pointer)
    END
    FROM (VALUES ('[A-Za-z0-9][A-Za-z0-9_.-]*', '(/([^/~{}]|~[01])*){1,16}')) parts (name, pointer)
$$;

-- A field is a place, {"join": [places]}, or a list of those.
CREATE OR REPLACE FUNCTION webhook._is_field(key text, value jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT key IN ('id', 'type', 'object', 'time') AND count(*) BETWEEN 1 AND 16 AND bool_and(
        CASE WHEN webhook._has_only(choice, 'join') AND jsonb_typeof(choice -> 'join') = 'array'
             THEN webhook._strings_match(choice -> 'join', place)
             ELSE jsonb_typeof(choice) = 'string' AND webhook._strings_match(choice, place) END)
    FROM jsonb_array_elements('[]' || value) choice,
         concat_ws('|', webhook._pattern('pointer'), webhook._pattern('header'),
                   CASE key WHEN 'id' THEN 'body_sha256' WHEN 'object' THEN webhook._pattern('blank') END) place
$$;

-- Every string in a field, or in any other part of a definition.
CREATE OR REPLACE FUNCTION webhook._strings(value jsonb) RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT item #>> '{}' FROM jsonb_path_query(value, 'strict $.** ? (@.type() == "string")') item)
$$;

CREATE OR REPLACE FUNCTION webhook._is_handshake(value jsonb) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    pointer CONSTANT text := webhook._pattern('pointer');
    echo jsonb := coalesce(value -> 'echo', '"/"');
BEGIN
    IF NOT webhook._has_only(value, 'when', 'echo', 'status') OR jsonb_typeof(value -> 'when') IS DISTINCT FROM 'object' THEN
        RETURN false;
    END IF;
    RETURN coalesce((value -> 'status')::text, '200') ~ '^2[0-9][0-9]$'
       AND (SELECT webhook._strings_match(jsonb_agg(w.key), pointer) AND webhook._strings_match(jsonb_agg(w.value), '.+')
            FROM jsonb_each(value -> 'when') w)
       AND CASE jsonb_typeof(echo)
               WHEN 'string' THEN webhook._strings_match(echo, pointer)
               WHEN 'object' THEN webhook._strings_match(jsonb_path_query_array(echo, 'strict $.*'), '(hmac:)?' || pointer)
               ELSE false END;
END
$$;

CREATE OR REPLACE FUNCTION webhook._is_id_scope(value jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(
        webhook._has_only(value, 'types', 'sole_key', 'add', 'use') AND (value ? 'add') <> (value ? 'use')
        AND (NOT value ? 'types' OR jsonb_typeof(value -> 'types') = 'array' AND webhook._strings_match(value -> 'types', '.+'))
        AND (NOT value ? 'sole_key' OR jsonb_typeof(value -> 'sole_key') = 'string' AND webhook._strings_match(value -> 'sole_key', name))
        AND CASE WHEN jsonb_typeof(value -> 'add') = 'string' THEN webhook._strings_match(part, 'type|' || pointer)
                 ELSE webhook._has_only(part, 'fields', 'except')
                      AND jsonb_typeof(part -> 'fields') = 'string' AND webhook._strings_match(part -> 'fields', pointer || '|')
                      AND (NOT part ? 'except' OR jsonb_typeof(part -> 'except') = 'array' AND webhook._strings_match(part -> 'except', name))
            END, false)
    FROM coalesce(value -> 'add', value -> 'use') part, webhook._pattern('pointer') pointer, webhook._pattern('name') name
$$;

-- What a key's value should have been, or NULL if it is fine.
CREATE OR REPLACE FUNCTION webhook._definition_expects(key text, value jsonb) RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    pointer CONSTANT text := webhook._pattern('pointer');
    name CONSTANT text := webhook._pattern('name');
    kind text := jsonb_typeof(value);
    choices text;
    pattern text;
    expected text;
    is_fine boolean;
BEGIN
    CASE
    WHEN key IN ('scheme', 'algorithm', 'encoding', 'key', 'timestamp_unit') THEN
        choices := CASE key
            WHEN 'scheme' THEN 'header|any_hmac|adyen|sns'
            WHEN 'algorithm' THEN 'hmac_sha1|hmac_sha256|hmac_sha512|ed25519|rsa_sha1|rsa_sha256|rsa_sha512|ecdsa_p256'
            WHEN 'encoding' THEN 'hex|lower_hex|base64'
            WHEN 'key' THEN 'text|hex|base64|whsec|pem|certificate'
            ELSE 'seconds|milliseconds|rfc3339' END;
        is_fine := (kind = 'string' OR key = 'key') AND webhook._strings_match(value, choices);
        expected := 'one of: ' || replace(choices, '|', ', ');
    WHEN key IN ('header', 'timestamp_header') THEN
        is_fine := webhook._strings_match(value, name);
        expected := 'a header''s name, or a list of the names that it goes by';
    WHEN key = 'format' THEN
        pattern := '([A-Za-z0-9_.:=/-]*|v1,|[{]timestamp[}],'
                   '|[A-Za-z0-9_]+=[{]timestamp[}](, ?(h=[{]signed_headers[}], ?)?|; ?(h=[{]signed_headers[}]; ?)?)[A-Za-z0-9_]+=)'
                   '[{]signature[}]';
        expected := 'the header''s value, as in "sha256={signature}", "t={timestamp},v1={signature}", "v1,{signature}" '
                    'or "{timestamp},{signature}"';
    WHEN key = 'signs' THEN
        pattern := format('[^{}]*([{](timestamp|body|body_crc32|signed_headers|%s|option:[a-z_]+)[}][^{}]*){0,16}',
                          webhook._pattern('header'));
        expected := 'a template of up to 16 of {body}, {timestamp}, {header:Name} and {option:name}, as in "{timestamp}.{body}"';
    WHEN key IN ('timestamp_pointer', 'batch', 'batch_item', 'account') THEN
        pattern := pointer || CASE key WHEN 'batch' THEN '|' ELSE '' END;
        expected := 'a JSON pointer, such as "/data"';
    WHEN key IN ('id', 'type', 'object', 'time') THEN
        is_fine := webhook._is_field(key, value);
        expected := 'a JSON pointer such as "/id", or "header:Name", or {"join": [...]} of those, or a list to try in turn';
    WHEN key = 'form' THEN
        is_fine := webhook._has_only(value, 'id', 'type', 'object', 'time');
        IF is_fine THEN
            is_fine := NOT EXISTS (SELECT FROM jsonb_each(value) f WHERE NOT webhook._is_field(f.key, f.value));
        END IF;
        expected := '{}, or an object with the id, type, object or time that a form has elsewhere';
    WHEN key = 'id_scope' THEN
        is_fine := (SELECT count(*) BETWEEN 1 AND 16 AND bool_and(webhook._is_id_scope(scope)) FROM jsonb_array_elements('[]' || value) scope);
        expected := '{"types": [event types], "add": a JSON pointer, "type" or {"fields": a JSON pointer, "except": [keys]}}, '
                    'or a list of those';
    WHEN key = 'repeats' THEN
        is_fine := kind = 'array' AND webhook._strings_match(value, '[^*]+');
        expected := 'a list of whole event types';
    WHEN key = 'object_prefixes' THEN
        is_fine := kind = 'array' AND webhook._strings_match(value, '[^*]+');
        expected := 'a list of how event types start, such as ["transfer."]';
    WHEN key = 'mode' THEN
        is_fine := webhook._has_only(value, 'at', 'test', 'live') AND value ?& '{at, test}'
                   AND webhook._strings_match(jsonb_path_query_array(value, 'strict $.*'), '.+')
                   AND webhook._strings_match(value -> 'at', pointer);
        expected := '{"at": a JSON pointer, "test": how its text starts in a test event, "live": the same for a live one}';
    WHEN key = 'unsigned' THEN
        is_fine := webhook._has_only(value, 'starts', 'hint') AND value ?& '{starts, hint}'
                   AND webhook._strings_match(jsonb_path_query_array(value, 'strict $.*'), '[ -~]+');
        expected := '{"starts": how the body of an unsigned kind of webhook starts, "hint": what to do about it}';
    WHEN key = 'suggested_id' THEN
        expected := webhook._option_expects('event_id', value);
        is_fine := expected IS NULL;
    WHEN key = 'time_is_utc' THEN
        is_fine := kind = 'boolean';
        expected := 'true or false, without quotes';
    WHEN key = 'not_keys' THEN
        is_fine := kind = 'array' AND webhook._strings_match(value, '.+');
        expected := 'a list of the prefixes that the provider''s other keys have';
    WHEN key = 'replay_guard' THEN
        is_fine := webhook._has_only(value, 'skip', 'skip_if_untimed', 'keep') AND NOT EXISTS (
            SELECT FROM jsonb_path_query(value, '$.*') types
            WHERE jsonb_typeof(types) <> 'array' OR NOT webhook._strings_match(types, '[^*, ]+|[^*, ]*[*]'));
        expected := 'lists of event types under skip, skip_if_untimed or keep';
    WHEN key = 'handshakes' THEN
        is_fine := kind = 'array' AND (SELECT count(*) <= 8 AND bool_and(webhook._is_handshake(h))
                                       FROM jsonb_array_elements('[]' || value) h);
        expected := 'a list of up to 8 such as {"when": {"/type": "ping"}, "echo": "/challenge", "status": 200}';
    WHEN key = 'ping' THEN
        pattern := '[ -~]+';
        expected := 'the text that an unsigned test request starts with';
    WHEN key = 'answer' THEN
        is_fine := webhook._has_only(value, 'status', 'content_type', 'body')
                   AND coalesce((value -> 'status')::text, '200') ~ '^2[0-9][0-9]$'
                   AND coalesce((value -> 'content_type')::text, '"a"') COLLATE "C" ~ '^"[A-Za-z0-9/+;=. -]+"$'
                   AND coalesce(jsonb_typeof(value -> 'body'), 'string') = 'string';
        expected := 'an object with a status from 200 to 299, a content_type or a body';
    WHEN key = 'bad_signature_status' THEN
        is_fine := value::text ~ '^[45][0-9][0-9]$';
        expected := 'a status from 400 to 599';
    WHEN key = 'certificate_url' THEN
        is_fine := webhook._has_only(value, 'header', 'hosts') AND jsonb_typeof(value -> 'header') = 'string'
                   AND webhook._strings_match(value -> 'header', name) AND jsonb_typeof(value -> 'hosts') = 'array'
                   AND webhook._strings_match(value -> 'hosts', '[a-z0-9.-]+(:[0-9]+)?');
        expected := '{"header": its name, "hosts": [exact host names]}';
    WHEN key = 'options' THEN
        is_fine := webhook._has_only(value, 'tolerance_seconds', 'max_body_bytes', 'keep_headers', 'keep_rejected');
        IF is_fine THEN
            is_fine := NOT EXISTS (SELECT FROM jsonb_each(value) o WHERE webhook._option_expects(o.key, o.value) IS NOT NULL);
        END IF;
        expected := 'valid defaults for tolerance_seconds, max_body_bytes, keep_headers or keep_rejected';
    WHEN key = 'notes' THEN
        is_fine := kind IN ('object', 'string');
        expected := 'a string or an object';
    ELSE
        RAISE invalid_parameter_value USING
            MESSAGE = format('unknown key "%s" in the definition', left(key, 100)),
            HINT = 'The usual ones are header, format, algorithm, encoding, key, signs, id, type, object and time. '
                   'Start from a row of webhook.providers.';
    END CASE;
    IF coalesce(is_fine, kind = 'string' AND webhook._strings_match(value, coalesce(pattern, '(?!)'))) THEN
        RETURN NULL;
    END IF;
    RETURN expected;
END
$$;

-- The first key that does not fit with the others, and why.
CREATE OR REPLACE FUNCTION webhook._definition_conflict(definition jsonb, OUT key text, OUT hint text)
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT rule.key, rule.hint
    FROM (SELECT coalesce(definition ->> 'scheme', 'header'), coalesce(definition ->> 'signs', '{body}'),
                 coalesce(definition ->> 'format', ''), coalesce(definition ->> 'algorithm', 'hmac_sha256'),
                 webhook._strings(definition -> 'key'),
                 webhook._strings(jsonb_build_array(definition -> 'id', definition -> 'form' -> 'id',
                                                    jsonb_path_query_array(definition, '$.id_scope.add'),
                                                    jsonb_path_query_array(definition, '$.id_scope.use'))),
                 webhook._strings(jsonb_build_array(definition -> 'type', definition -> 'form' -> 'type')),
                 '[{](header:|signed_headers)'
         ) d (scheme, signs, format, algorithm, key_forms, id_places, type_places, a_header),
    -- NULL where the whole body is signed.
    webhook._signed_pointers(scheme) signed, format('It may read only what is signed: %s.', array_to_string(signed, ', ')) only_signed,
    LATERAL (SELECT EXISTS (SELECT FROM unnest(type_places) place WHERE place ^@ 'header:')) t (type_is_unsigned),
    LATERAL (VALUES
        ('header', scheme = 'header' AND NOT definition ? 'header', 'Name the header that holds the signature.'),
        ('scheme', scheme <> 'header' AND definition ?| '{header, format, encoding, signs, timestamp_header, timestamp_pointer, timestamp_unit}',
         'Only scheme header takes a header, format, encoding, signs or timestamp.'),
        ('scheme', scheme IN ('adyen', 'sns') AND definition ?| '{form, handshakes}',
         'A scheme that signs inside the body takes no form or handshakes.'),
        ('algorithm', algorithm <> CASE scheme WHEN 'header' THEN algorithm WHEN 'sns' THEN 'rsa_sha256' ELSE 'hmac_sha256' END,
         'Scheme sns takes rsa_sha256, and adyen and any_hmac take hmac_sha256.'),
        ('signs', signs !~ '[{]body(_crc32)?[}]' OR signs ~ '[{]body.*[{]body', 'It must hold {body} once, or anyone could change the body.'),
        -- Whoever replays a delivery chooses where each header ends, and the signed bytes stay the same.
        ('signs', signs ~ '[{]body_crc32[}]' AND signs !~ '^[{]header:[^}]+[}]([|][{](?!signed_headers)[^}]+[}])+$',
         'With {body_crc32} it must start with the header that names the transmission, and have "|" between its parts.'),
        ('signs', signs ~ (a_header || '.*[{]body[}].*' || a_header),
         'Its headers must be on one side of {body}, or anyone could pass off a piece of the body as the whole.'),
        ('signs', definition ->> 'timestamp_unit' = 'rfc3339' AND signs ~ ('[{]timestamp[}][0-9:]*' || a_header),
         'A header could take the end of a time in RFC 3339, unless a character such as "." stands between them.'),
        ('form', definition ? 'form' AND signs ~ a_header, 'A signed header could take the first or last fields of a form.'),
        ('signs', (signs ~ '[{]timestamp[}]') <> (format ~ '[{]timestamp[}]' OR definition ? 'timestamp_header'),
         'It must hold {timestamp} if, and only if, format or timestamp_header says where that is.'),
        ('signs', (signs ~ '[{]signed_headers[}]') <> (format ~ '[{]signed_headers[}]'),
         'It must hold {signed_headers} if, and only if, format does.'),
        ('signs', webhook._signed_options(definition) && (webhook._common_options() || '{accounts, headers, signature_header, topic_arns}'::text[]),
         'An {option:name} must not take the name of an option that is built in.'),
        ('timestamp_header', num_nonnulls(definition -> 'timestamp_header', definition -> 'timestamp_pointer',
                                          substring(format FROM '[{]timestamp[}]')) > 1,
         'Say where the timestamp is once: in format, timestamp_header or timestamp_pointer.'),
        ('key', NOT key_forms <@ CASE WHEN algorithm ~ '^hmac' THEN '{text, hex, base64, whsec}'
                                      ELSE '{hex, base64, pem, certificate}'::text[] END,
         'An HMAC takes text, hex, base64 or whsec. A public key takes hex, base64, pem or certificate.'),
        ('id', NOT id_places <@ signed, only_signed),
        ('type', NOT type_places <@ signed, only_signed),
        ('mode', definition #>> '{mode, at}' <> ALL (signed), only_signed),
        ('account', definition ->> 'account' <> ALL (signed), only_signed),
        ('id', definition ? 'batch' AND EXISTS (SELECT FROM unnest(id_places) place WHERE place ^@ 'header:'),
         'The events of a batch share their headers, so their ids must be in the body.'),
        ('id_scope', type_is_unsigned AND definition @? '$.id_scope[*] ? (!exists(@.sole_key) || !exists(@.types))',
         'It needs a type from the body, which is signed, or else both types and sole_key.'),
        ('repeats', definition ? 'repeats' AND signs !~ '[{]timestamp[}]',
         'It needs a signed time outside the body, or whoever has a copy of a delivery could repeat it.'),
        ('repeats', definition ? 'repeats' AND (type_is_unsigned OR array_to_string(id_places, ' ') ~ '(^| )header:'),
         'It needs a type and an id from the body, which is signed.'),
        ('certificate_url', definition ? 'certificate_url' AND NOT 'certificate' = ANY (key_forms), 'It needs "key": "certificate".'),
        ('batch_item', definition ? 'batch_item' AND NOT definition ? 'batch', 'It needs key batch.'),
        ('form', definition ?& '{form, batch}', 'A batch cannot come as a form.'),
        ('handshakes', (definition -> 'handshakes')::text ~ '"hmac:' AND algorithm !~ '^hmac', 'Only an HMAC can sign an echo.')
    ) rule (key, is_broken, hint)
    WHERE rule.is_broken LIMIT 1
$$;

-- Gives the definition without its nulls.
CREATE OR REPLACE FUNCTION webhook._check_definition(definition jsonb) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fault record;
BEGIN
    IF jsonb_typeof(definition) IS DISTINCT FROM 'object' OR definition @? 'strict $.**{6}'
       OR octet_length(definition::text) > 8192
    THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'definition must be a JSON object of at most 8 KiB and five levels',
            HINT = 'For example: ''{"header": "X-Acme-Signature", "id": "/id", "type": "/type"}''.';
    END IF;
    definition := jsonb_strip_nulls(definition);
    SELECT d.key, format('Give %s.', expected) AS hint INTO fault
    FROM jsonb_each(definition) d, webhook._definition_expects(d.key, d.value) expected WHERE expected IS NOT NULL;
    IF NOT FOUND THEN
        SELECT * INTO fault FROM webhook._definition_conflict(definition);
    END IF;
    IF fault.key IS NOT NULL THEN
        RAISE invalid_parameter_value USING MESSAGE = format('invalid key "%s" in the definition', fault.key), HINT = fault.hint;
    END IF;
    PERFORM webhook._check_kept_headers(definition, definition -> 'options');
    RETURN definition;
END
$$;
