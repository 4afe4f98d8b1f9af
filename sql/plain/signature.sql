-- Signatures that travel in a header. One description both verifies and signs.

-- The signatures in a header's value that decode, with its time and the headers that it names.
-- `signatures` is NULL if it has none in this format, and empty if they are all of a kind that we lack.
CREATE OR REPLACE FUNCTION webhook._parse_signature(
    format text, encoding text, value text, OUT signatures bytea[], OUT stamp text, OUT named text
) LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    before text := left(format, -length('{signature}'));
    time_name text := split_part(before, '=', 1);
    signature_name text := rtrim(split_part(translate(before, '; ', ',,'), ',', -1), '=');
    is_items boolean := strpos(before, '={timestamp}') > 0;
    item text;
    name text;
    signature bytea;
    is_broken boolean := false;
BEGIN
    FOREACH item IN ARRAY string_to_array(
        CASE WHEN before = 'v1,' THEN translate(value, E' \t', ',,') WHEN strpos(before, ';') > 0 THEN replace(value, ';', ',') ELSE value END, ',')
    LOOP
        signature := NULL;
        IF is_items THEN
            name := webhook._trim(split_part(item, '=', 1));
            item := CASE WHEN strpos(item, '=') > 0 THEN webhook._trim(split_part(item, '=', 2)) END;
            is_broken := is_broken OR item IS NULL AND name IN (signature_name, time_name);
            IF name = signature_name THEN
                signature := webhook._decode(encoding, item);
            ELSIF name = time_name THEN
                stamp := coalesce(stamp, item);
            ELSIF name = 'h' THEN
                named := coalesce(named, item);
            END IF;
        ELSIF before = 'v1,' THEN
            CONTINUE WHEN item = '';
            IF name = 'v1' THEN
                signature := webhook._decode(encoding, item);
            ELSIF name = 'v1a' AND webhook._decode(encoding, item) IS NOT NULL THEN
                signatures := coalesce(signatures, '{}');
            END IF;
            name := item;
        ELSIF before = '{timestamp},' AND stamp IS NULL THEN
            stamp := webhook._trim(item);
        ELSE
            item := webhook._trim(item);
            item := CASE WHEN item ^@ before THEN substr(item, length(before) + 1) ELSE item END;
            signature := webhook._decode(encoding, item);
        END IF;
        IF signature IS NOT NULL THEN
            signatures := array_append(signatures, signature);
        END IF;
    END LOOP;
    IF is_broken THEN
        signatures := NULL;
    END IF;
END
$$;

-- A time as it is signed, and in Unix seconds. The second is NULL if it cannot be read.
CREATE OR REPLACE FUNCTION webhook._read_timestamp(unit text, INOUT stamp text, OUT seconds bigint)
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF unit = 'rfc3339' THEN
        seconds := trunc(extract(epoch FROM webhook._rfc3339(stamp, false)));
    ELSIF stamp ~ '^[+-]?0*[0-9]{1,19}$' THEN
        IF stamp::numeric BETWEEN -9223372036854775808 AND 9223372036854775807 THEN
            stamp := stamp::bigint;
            seconds := stamp::bigint / CASE unit WHEN 'milliseconds' THEN 1000 ELSE 1 END;
        END IF;
    END IF;
END
$$;

-- The bytes that are signed, or why they cannot be put together.
CREATE OR REPLACE FUNCTION webhook._message(
    signs text, options jsonb, raw bytea, headers jsonb, stamp text, named text, OUT refusal webhook._opened, OUT message bytea
) LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part text;
    is_blank boolean := true;
    names text[];
    name text;
    piece text;
BEGIN
    message := '';
    -- Braces alternate, so every second part is a placeholder.
    FOREACH part IN ARRAY string_to_array(replace(signs, '}', '{'), '{') LOOP
        is_blank := NOT is_blank;
        IF NOT is_blank THEN
            CONTINUE WHEN part = '';
            piece := part;
        ELSIF part = 'body' THEN
            message := message || raw;
            CONTINUE;
        ELSIF part = 'timestamp' THEN
            piece := stamp;
        ELSIF part ^@ 'header:' THEN
            names := string_to_array(substr(part, 8), '|');
            piece := webhook._header(headers, names);
            refusal := CASE WHEN piece IS NULL THEN (webhook._refusal('no_needed_header', names[1]))[1] END;
        ELSIF part = 'signed_headers' THEN
            names := array_remove(regexp_split_to_array(named, format('[%s]+', webhook._white_space())), '');
            piece := named || CASE names WHEN '{}' THEN '.' ELSE '' END;
            FOREACH name IN ARRAY coalesce(names[1:32], '{}') LOOP
                piece := piece || '.' || webhook._header(headers, ARRAY[name]);
            END LOOP;
            refusal.cause := CASE WHEN named IS NULL THEN 'bad_format' WHEN cardinality(names) > 32 THEN 'too_many_signed_headers'
                                  WHEN piece IS NULL THEN 'no_signed_header' END;
        ELSE
            piece := CASE part WHEN 'body_crc32' THEN webhook._crc32(raw)::text ELSE coalesce(options ->> substr(part, 8), '') END;
        END IF;
        EXIT WHEN refusal.cause IS NOT NULL;
        message := message || convert_to(piece, 'UTF8');
    END LOOP;
END
$$;

-- Gives a cause, or the place of the key that signed as secret_id.
CREATE OR REPLACE FUNCTION webhook._verify_header(
    signing jsonb, options jsonb, raw bytea, value text, headers jsonb, keys bytea[], at timestamptz
) RETURNS webhook._opened
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    signs text := coalesce(signing ->> 'signs', '{body}');
    unit text := signing ->> 'timestamp_unit';
    now_seconds numeric := floor(extract(epoch FROM at));
    parsed record := webhook._parse_signature(coalesce(signing ->> 'format', '{signature}'), signing ->> 'encoding', value);
    stamp text := parsed.stamp;
    names text[];
    in_body json;
    signed_at record;
    built record;
    proof webhook._opened;
BEGIN
    IF parsed.signatures IS NULL THEN
        RETURN (webhook._refusal('bad_format'))[1];
    ELSIF signing ? 'timestamp_header' THEN
        names := webhook._names(signing -> 'timestamp_header');
        stamp := webhook._header(headers, names);
        IF stamp IS NULL THEN
            RETURN (webhook._refusal('no_needed_header', names[1]))[1];
        END IF;
    END IF;
    signed_at := webhook._read_timestamp(unit, stamp);
    IF signed_at.seconds IS NULL AND strpos(signs, '{timestamp}') > 0 THEN
        RETURN (webhook._refusal(CASE WHEN names IS NULL THEN 'bad_format' ELSE 'bad_timestamp' END))[1];
    END IF;

    built := webhook._message(signs, options, raw, headers, signed_at.stamp, parsed.named);
    IF (built.refusal).cause IS NOT NULL THEN
        RETURN built.refusal;
    END IF;
    proof.secret_id := webhook._signer(coalesce(signing ->> 'algorithm', 'hmac_sha256'), keys, built.message, parsed.signatures);
    IF proof.secret_id IS NULL THEN
        RETURN (webhook._refusal('mismatch'))[1];
    END IF;

    -- Checked last, so that this cause always means a real signature and a wrong clock.
    IF signing ? 'timestamp_pointer' THEN
        in_body := (webhook._find(webhook._json(raw), signing ->> 'timestamp_pointer', false)).value;
        signed_at := webhook._read_timestamp(unit, webhook._json_text(in_body));
        IF signed_at.seconds IS NULL THEN
            RETURN (webhook._refusal('bad_timestamp'))[1];
        END IF;
    END IF;
    IF abs(signed_at.seconds - now_seconds) > (options -> 'tolerance_seconds')::int THEN
        RETURN (webhook._refusal('stale', signed_at.seconds::text, now_seconds::text))[1];
    ELSIF strpos(signs, '{body_crc32}') > 0 THEN
        proof.transmission_id := webhook._header(headers, string_to_array(substring(signs FROM '^[{]header:([^}]+)'), '|'));
    END IF;
    RETURN proof;
END
$$;

-- The common ways to send an HMAC-SHA256, told apart by looks.
CREATE OR REPLACE FUNCTION webhook._shape(value text) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    item text;
    rank int := 4;
BEGIN
    FOREACH item IN ARRAY string_to_array(replace(value, ';', ','), ',') LOOP
        item := webhook._trim(item);
        rank := least(rank, array_position('{v1, h1, sha256}', webhook._trim(split_part(item, '=', 1))) - 1,
                      CASE WHEN octet_length(item) = 64 THEN 2 WHEN octet_length(rtrim(item, '=')) = 43 THEN 3 END);
    END LOOP;
    RETURN '[{"format": "t={timestamp},v1={signature}", "encoding": "lower_hex", "signs": "{timestamp}.{body}"},
             {"format": "ts={timestamp};h1={signature}", "signs": "{timestamp}:{body}"},
             {"format": "sha256={signature}"},
             {"encoding": "base64"}]'::jsonb -> rank;
END
$$;

CREATE OR REPLACE FUNCTION webhook._verify_shape(options jsonb, raw bytea, value text, keys bytea[], at timestamptz) RETURNS webhook._opened
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    shape jsonb := webhook._shape(value);
    after_digits bytea := ltrim(raw, '0123456789');
BEGIN
    RETURN CASE
        WHEN shape IS NULL THEN (webhook._refusal('unknown_shape'))[1]
        -- Otherwise a captured "t=T,v1=S" could be sent again, at any age, as S over "T.body".
        WHEN NOT shape ? 'signs' AND length(raw) - length(after_digits) >= 9 AND substr(after_digits, 1, 1) IN ('.', ':')
            THEN (webhook._refusal('disguised_time'))[1]
        ELSE webhook._verify_header(shape, options, raw, value, NULL, keys, at) END;
END
$$;

CREATE OR REPLACE FUNCTION webhook.verify_webhook(raw bytea, sig text, secret text) RETURNS boolean
LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    key bytea := convert_to(webhook._sized('secret', secret, 1073741823), 'UTF8');
    value text := (webhook._parse_sig(sig)).value;
BEGIN
    IF length(key) > 65536 OR webhook._is_placeholder(webhook._trim(secret)) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'secret is a placeholder, or is over 64 KiB',
            HINT = 'Pass the real signing secret, and check that the variable that holds it is set.';
    END IF;
    RETURN raw IS NOT NULL AND value IS NOT NULL
           AND (webhook._verify_shape('{"tolerance_seconds": 300}', raw, value, ARRAY[key], clock_timestamp())).cause IS NULL;
END
$$;

-- The headers that sign a body, given its others. NULL if that takes more than a shared secret.
CREATE OR REPLACE FUNCTION webhook._sign(endpoint jsonb, secret text, raw bytea, headers text, at timestamptz) RETURNS jsonb
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    definition jsonb := endpoint -> 'definition';
    signing jsonb := CASE definition ->> 'scheme' WHEN 'any_hmac' THEN webhook._shape('v1') ELSE definition END;
    algorithm text := coalesce(definition ->> 'algorithm', 'hmac_sha256');
    stamp text := CASE signing ->> 'timestamp_unit'
        WHEN 'rfc3339' THEN to_char(timezone('UTC', at), 'YYYY-MM-DD"T"HH24:MI:SS"Z"')
        WHEN 'milliseconds' THEN (floor(extract(epoch FROM at)) * 1000)::text
        ELSE floor(extract(epoch FROM at))::text END;
    named text := array_to_string(ARRAY(SELECT json_object_keys(headers::json)), ' ');
    built record := webhook._message(coalesce(signing ->> 'signs', '{body}'), endpoint -> 'options', raw,
                                     (webhook._parse_sig(headers)).headers, stamp, named);
    signature bytea;
BEGIN
    IF definition ->> 'scheme' IN ('adyen', 'sns') OR NOT algorithm ^@ 'hmac' OR (built.refusal).cause IS NOT NULL OR stamp IS NULL THEN
        RETURN NULL;
    END IF;
    signature := webhook._hmac(built.message, (webhook._keys(definition, secret, NULL)).keys[1], split_part(algorithm, '_', 2));
    RETURN jsonb_object_agg(lower(names[1] COLLATE "C"), value)
    FROM (VALUES
        (webhook._signature_headers(endpoint), replace(replace(replace(
            coalesce(signing ->> 'format', '{signature}'), '{timestamp}', stamp), '{signature}',
            replace(encode(signature, CASE signing ->> 'encoding' WHEN 'base64' THEN 'base64' ELSE 'hex' END), E'\n', '')),
            '{signed_headers}', named)),
        (webhook._names(signing -> 'timestamp_header'), stamp)
    ) signed (names, value) WHERE names IS NOT NULL;
END
$$;

-- The names under which the signature may come.
CREATE OR REPLACE FUNCTION webhook._signature_headers(endpoint jsonb) RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN coalesce(webhook._names(endpoint -> 'definition' -> 'header'),
                string_to_array(endpoint -> 'options' ->> 'signature_header', '|'), '{x-signature}');
