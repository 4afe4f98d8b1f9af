-- Adding and retiring secrets.

CREATE OR REPLACE FUNCTION webhook._secret_digest(source text, secret text) RETURNS bytea
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN sha256(convert_to(length(source)::text || ':' || source || secret, 'UTF8'));
END
$$;

-- The source's entry for a secret or a file: the active one, if it has several.
CREATE OR REPLACE FUNCTION webhook._find_secret(source text, secret text, path text, OUT secret_id bigint, OUT retired_at timestamptz)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    digest bytea := webhook._secret_digest(source, secret);
BEGIN
    SELECT k.secret_id, k.retired_at INTO secret_id, retired_at FROM webhook._secrets k
    WHERE k.source = source COLLATE "C"
      AND (k.secret = secret COLLATE "C" OR k.digest = digest OR k.path = path COLLATE "C")
    ORDER BY k.retired_at DESC NULLS FIRST, k.secret_id LIMIT 1;
END
$$;

-- Replaces each retired secret by a digest, which is enough to recognise it. Nothing runs at the
-- moment of a scheduled retirement, so several calls do this in passing.
CREATE OR REPLACE FUNCTION webhook._forget_retired(source text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_variable
DECLARE
    clock timestamptz := clock_timestamp();
    retired record;
BEGIN
    FOR retired IN
        SELECT k.secret_id, webhook._secret_digest(k.source, k.secret) AS digest FROM webhook._secrets k
        WHERE k.source = source AND k.retired_at <= clock AND k.secret IS NOT NULL
    LOOP
        UPDATE webhook._secrets k SET secret = NULL, digest = retired.digest
        WHERE k.source = source AND k.secret_id = retired.secret_id AND k.retired_at <= clock;
    END LOOP;
END
$$;

CREATE OR REPLACE FUNCTION webhook._check_secret(known webhook._sources, secret text, path text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- current_user is the ledger's owner in here.
    caller name := coalesce(nullif(current_setting('role'), 'none'), session_user);
BEGIN
    IF num_nonnulls(secret, path) <> 1 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'exactly one of secret and path must be given',
            HINT = 'Pass the secret itself, or path => the file that holds it.';
    END IF;
    IF path IS NOT NULL AND (SELECT edition FROM webhook.version()) = 'native' AND NOT pg_has_role(caller, 'pg_read_server_files', 'USAGE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'permission denied to use a secret file',
            HINT = 'It takes the privileges of pg_read_server_files.';
    END IF;
    PERFORM webhook._check_key(webhook._endpoint(known.provider, known.options), secret, path);
END
$$;

CREATE OR REPLACE FUNCTION webhook._put_secret(source text, secret text, path text, revive boolean) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    max_active CONSTANT int := 32;
    known webhook._sources;
    clock timestamptz := clock_timestamp();
    stored record;
    active bigint;
    secret_id bigint;
BEGIN
    PERFORM webhook._hide_statement();
    known := webhook._source(source);
    PERFORM webhook._check_secret(known, secret, path);
    PERFORM FROM webhook._sources s WHERE s.source = known.source FOR NO KEY UPDATE;
    -- It may have been removed while we waited.
    PERFORM webhook._source(source), webhook._forget_retired(known.source);
    stored := webhook._find_secret(known.source, secret, path);
    IF revive AND stored.secret_id IS NULL THEN
        RAISE undefined_object USING
            MESSAGE = format('source "%s" never had this secret', source), HINT = 'Add it with webhook.add_secret().';
    ELSIF NOT revive AND stored.retired_at <= clock THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('this is secret %s of source "%s", which is retired', stored.secret_id, source),
            DETAIL = 'It may have leaked, so running a set-up script again does not bring it back.',
            HINT = 'If it was retired by mistake, pass the same arguments to webhook.revive_secret().';
    ELSIF NOT revive AND stored.secret_id IS NOT NULL THEN
        RETURN stored.secret_id;
    END IF;

    SELECT count(*) FILTER (WHERE (k.retired_at IS NULL OR k.retired_at > clock)
                                  AND k.secret_id IS DISTINCT FROM stored.secret_id),
           max(k.secret_id)
    INTO active, secret_id FROM webhook._secrets k WHERE k.source = known.source;
    IF active >= max_active THEN
        RAISE program_limit_exceeded USING
            MESSAGE = format('source "%s" already has %s active secrets', source, max_active),
            HINT = 'Each one is tried for every forgery. Retire some with webhook.retire_secret().';
    ELSIF revive THEN
        UPDATE webhook._secrets k SET secret = secret, digest = NULL, retired_at = NULL
        WHERE k.source = known.source AND k.secret_id = stored.secret_id;
        RETURN stored.secret_id;
    END IF;

    -- Logical replication leaves a sequence behind.
    secret_id := greatest(nextval('webhook._secret_ids'), secret_id + 1);
    INSERT INTO webhook._secrets VALUES (known.source, secret_id, secret, path, now());
    RETURN secret_id;
END
$$;

CREATE OR REPLACE FUNCTION webhook.add_secret(source text, secret text DEFAULT NULL, path text DEFAULT NULL)
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhook._check_rights();
    RETURN webhook._put_secret(source, secret, path, revive => false);
END
$$;
COMMENT ON FUNCTION webhook.add_secret IS 'adds a secret, or a file that holds one; gives its id';

CREATE OR REPLACE FUNCTION webhook.revive_secret(source text, secret text DEFAULT NULL, path text DEFAULT NULL)
RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhook._check_rights();
    RETURN webhook._put_secret(source, secret, path, revive => true);
END
$$;
COMMENT ON FUNCTION webhook.revive_secret IS 'undoes the retirement of a secret that you still have; gives its id';

CREATE OR REPLACE FUNCTION webhook.retire_secret(
    source text, secret_id bigint, at timestamptz DEFAULT pg_catalog.now()
) RETURNS timestamptz
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    known webhook._sources;
    clock timestamptz := clock_timestamp();
BEGIN
    PERFORM webhook._check_rights();
    known := webhook._source(source);
    PERFORM webhook._required('at', at);
    -- A date that is still ahead can be moved. One that has passed takes revive_secret.
    UPDATE webhook._secrets k
    SET retired_at = CASE WHEN k.retired_at <= clock THEN k.retired_at ELSE at END
    WHERE k.source = known.source AND k.secret_id = secret_id
    RETURNING k.retired_at INTO at;
    IF NOT FOUND THEN
        RAISE undefined_object USING
            MESSAGE = format('source "%s" has no secret %s', source, secret_id),
            HINT = 'The view webhook.secrets lists them.';
    END IF;
    PERFORM webhook._forget_retired(known.source);
    RETURN at;
END
$$;
COMMENT ON FUNCTION webhook.retire_secret IS 'stops accepting a secret, now or at a given time';
