-- What is wrong with a secret, in words. Neither text ever holds the secret.

CREATE OR REPLACE FUNCTION webhook._explain_flaw(definition jsonb, flaw text, OUT problem text, OUT hint text)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    form text := ('[]' || (definition -> 'key')) ->> 0;
    told text[] := CASE
        WHEN flaw = 'Empty' THEN ARRAY['secret is empty', 'Check that the variable or file that holds it is set.']
        WHEN flaw = 'TooLong' THEN ARRAY['secret is over 64 KiB', 'Pass the signing secret alone.']
        WHEN flaw = 'Whitespace' THEN ARRAY['secret has leading or trailing whitespace',
            'Remove the space, line break or byte order mark that was copied with it.']
        WHEN flaw = 'Placeholder' THEN ARRAY['secret is a placeholder, with which anyone could sign',
            'Pass the real signing secret, and check that the variable that holds it is set.']
        WHEN flaw = 'OtherKey' THEN ARRAY['secret is an API key, not a webhook signing secret',
            'Use the signing secret on the endpoint''s page in the provider''s dashboard.']
        WHEN flaw = 'Curve' THEN ARRAY['the SQL edition cannot verify with an elliptic-curve key',
            'Use a shared secret if the provider offers one, or the native edition.']
        WHEN flaw = 'File' THEN ARRAY['the SQL edition cannot read a secret file', 'Pass the secret itself.']
        WHEN flaw <> 'Unreadable' THEN ARRAY['cannot read the secret file: ' || flaw,
            'Give the absolute path of a UTF-8 text file that the database server''s user can read.']
        WHEN flaw IS NULL THEN NULL
        WHEN form = 'certificate' THEN ARRAY['secret is not an RSA certificate in PEM',
            'Pass the text of the provider''s signing certificate, from -----BEGIN CERTIFICATE----- to '
            '-----END CERTIFICATE-----, with its line breaks.']
        WHEN definition ->> 'algorithm' !~ '^hmac' THEN ARRAY[
            format('secret is not a public key for %s', definition ->> 'algorithm'),
            format('Pass the provider''s public key, written as %s.',
                   coalesce(nullif(array_to_string(webhook._strings(definition -> 'key'), ' or '), ''), 'pem'))]
        WHEN form = 'hex' THEN ARRAY['secret is not hexadecimal', 'This provider''s HMAC key is an even number of hex digits.']
        WHEN form = 'whsec' THEN ARRAY['secret is not a Standard Webhooks key',
            'Pass the base64 signing secret or the Ed25519 public key, with the prefix it was issued with.']
        ELSE ARRAY['secret is not base64', 'Pass it exactly as the provider shows it.']
    END;
BEGIN
    problem := told[1];
    hint := told[2];
END
$$;

CREATE OR REPLACE FUNCTION webhook._check_key(endpoint jsonb, secret text, path text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    flaw text := (webhook._read_secret(endpoint, secret, path)).flaw;
    told record;
BEGIN
    IF endpoint -> 'definition' ? 'local' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'provider "local" has no secret and no deliveries', HINT = 'Its events come from webhook.emit().';
    ELSIF flaw IS NULL THEN
        RETURN;
    END IF;
    told := webhook._explain_flaw(endpoint -> 'definition', flaw);
    RAISE USING MESSAGE = told.problem, HINT = told.hint,
        ERRCODE = CASE WHEN flaw IN ('Curve', 'File') THEN 'feature_not_supported' ELSE 'invalid_parameter_value' END;
END
$$;

-- Refuses a provider whose keys this edition could never use.
CREATE OR REPLACE FUNCTION webhook._check_algorithm(endpoint jsonb) RETURNS void
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT webhook._check_key(endpoint, '', NULL) WHERE (webhook._read_secret(endpoint, '', NULL)).flaw = 'Curve'
$$;
