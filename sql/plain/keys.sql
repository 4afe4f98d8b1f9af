-- From a secret to keys, and from keys to the one that signed.
--
-- Any role can have plans printed to it, and a custom plan holds its variables as constants. So
-- whatever first reads a stored secret forces generic plans.

-- Whether a secret, after up to three words such as whsec_, is only what stands in for one in a manual
-- or a broken script. Anyone could sign with it.
CREATE OR REPLACE FUNCTION webhook._is_placeholder(secret text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN secret COLLATE "C" ~* $re$^([a-z]{0,8}_){0,3}([.]{3}|\u2026|undefined|null|none|changeme|[$][{][a-z_][a-z0-9_]*[}]|<[a-z_][a-z0-9_ '.-]*>)\Z$re$;

-- A secret in each of its provider's forms that it can be read in: an HMAC's key, or an RSA key in DER.
CREATE OR REPLACE FUNCTION webhook._keys(definition jsonb, secret text, path text, OUT flaw text, OUT keys bytea[], OUT expires_at timestamptz)
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_hmac boolean := coalesce(definition ->> 'algorithm' ^@ 'hmac', true);
    forms text[] := coalesce(webhook._names(definition -> 'key'), CASE WHEN is_hmac THEN '{text}'::text[] ELSE '{pem}' END);
    trimmed text := webhook._trim(ltrim(secret, E'\uFEFF'));
    form text;
    key bytea;
    pem text[];
BEGIN
    flaw := CASE
        WHEN definition ->> 'algorithm' IN ('ed25519', 'ecdsa_p256') OR trimmed ^@ 'whpk_' AND 'whsec' = ANY (forms) THEN 'Curve'
        WHEN path IS NOT NULL THEN 'File'
        WHEN coalesce(trimmed, '') = '' THEN 'Empty'
        WHEN octet_length(secret) > 65536 THEN 'TooLong'
        -- PEM ends in a line break by nature, so only there is outer whitespace harmless.
        WHEN trimmed <> secret AND NOT forms && '{pem, certificate}' THEN 'Whitespace'
        WHEN webhook._is_placeholder(trimmed) THEN 'Placeholder' END;
    FOR place IN 0 .. coalesce(jsonb_array_length(definition -> 'not_keys'), 0) - 1 LOOP
        flaw := coalesce(flaw, CASE WHEN trimmed ^@ (definition -> 'not_keys' ->> place) THEN 'OtherKey' END);
    END LOOP;
    IF flaw IS NOT NULL THEN
        RETURN;
    END IF;

    FOREACH form IN ARRAY forms LOOP
        IF form = 'text' THEN
            key := convert_to(trimmed, 'UTF8');
        ELSIF form IN ('pem', 'certificate') THEN
            pem := regexp_match(replace(trimmed, E'\r', ''), E'-----BEGIN (CERTIFICATE|PUBLIC KEY)-----\n([^-]*)-----END ');
            key := webhook._decode('base64', replace(pem[2], E'\n', ''));
            IF pem[1] = 'CERTIFICATE' THEN
                SELECT c.public_key, c.expires_at INTO key, expires_at FROM webhook._certificate(key) c;
            ELSIF form = 'certificate' THEN
                key := NULL;
            END IF;
        ELSIF form = 'whsec' THEN
            key := webhook._decode('base64', CASE WHEN trimmed ^@ 'whsec_' THEN substr(trimmed, 7) ELSE trimmed END);
        ELSE
            key := webhook._decode(form, trimmed);
        END IF;
        IF key IS NOT NULL AND (is_hmac OR webhook._rsa_key(key) IS NOT NULL) THEN
            keys := array_append(keys, key);
        END IF;
    END LOOP;
    flaw := CASE WHEN keys IS NULL THEN 'Unreadable' END;
END
$$;

-- What is wrong with a secret, if anything, and when its certificate expires.
CREATE OR REPLACE FUNCTION webhook._read_secret(endpoint jsonb, secret text, path text, OUT flaw text, OUT expires_at timestamptz)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
    SELECT k.flaw, k.expires_at FROM webhook._keys(endpoint -> 'definition', secret, path) k
$$;

-- The place of the first key under which any of the signatures signs the message.
CREATE OR REPLACE FUNCTION webhook._signer(algorithm text, keys bytea[], message bytea, signatures bytea[]) RETURNS int
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    hash text := split_part(algorithm, '_', 2);
    is_hmac boolean := algorithm ^@ 'hmac';
    -- Comparing bytes stops at the first difference. Comparing their hashes under a random blind
    -- tells a timer nothing.
    blind bytea := uuid_send(gen_random_uuid());
    expected bytea := CASE WHEN NOT is_hmac THEN webhook._digest(message, hash) END;
    signature bytea;
BEGIN
    FOR place IN 1 .. cardinality(keys) LOOP
        IF is_hmac THEN
            expected := sha256(blind || webhook._hmac(message, keys[place], hash));
        END IF;
        -- Each public-key check costs real time, and anyone may send a long list of signatures.
        FOREACH signature IN ARRAY CASE WHEN is_hmac THEN signatures ELSE signatures[1:8] END LOOP
            IF (CASE WHEN is_hmac THEN sha256(blind || signature) = expected
                     ELSE webhook._rsa_matches(webhook._rsa_key(keys[place]), hash, expected, signature) END)
            THEN
                RETURN place;
            END IF;
        END LOOP;
    END LOOP;
    RETURN NULL;
END
$$;

-- The hex HMAC of a text under one of a source's secrets.
CREATE OR REPLACE FUNCTION webhook._hmac_of(source text, secret_id bigint, text text) RETURNS text
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_variable
DECLARE
    definition jsonb := webhook._settings(source) -> 'definition';
    hash pg_catalog.text := split_part(coalesce(definition ->> 'algorithm', 'hmac_sha256'), '_', 2);
BEGIN
    RETURN encode(webhook._hmac(convert_to(text, 'UTF8'), (webhook._keys(definition, k.secret, k.path)).keys[1], hash), 'hex')
    FROM webhook._secrets k WHERE k.source = source AND k.secret_id = secret_id;
END
$$;

-- A version 5 UUID.
CREATE OR REPLACE FUNCTION webhook._uuid5(namespace uuid, name text) RETURNS uuid
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    bytes bytea := substr(webhook._digest(uuid_send(namespace) || convert_to(name, 'UTF8'), 'sha1'), 1, 16);
BEGIN
    RETURN encode(set_byte(set_byte(bytes, 6, get_byte(bytes, 6) & 15 | 80), 8, get_byte(bytes, 8) & 63 | 128), 'hex');
END
$$;

CREATE OR REPLACE FUNCTION webhook.idempotency_key(action text, key text) RETURNS uuid
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN webhook._uuid5(webhook._uuid5('5d1c6f0e-8a3b-4c57-9e21-77656268f00c', webhook._sized('action', action, 1073741823)),
                          webhook._sized('key', key, 1073741823));
END
$$;
