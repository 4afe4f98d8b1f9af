-- Bodies as jsonb.

CREATE OR REPLACE FUNCTION webhook.payload(raw bytea) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE STRICT SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- The handler below does not cover declarations, so this refusal gets through.
    body bytea := webhook._readable(raw);
BEGIN
    RETURN webhook._jsonb_text(body)::jsonb;
EXCEPTION
    -- jsonb reports an array of more than 2^24 items as an internal error.
    WHEN data_exception OR program_limit_exceeded OR internal_error THEN
        RETURN NULL;
END
$$;
COMMENT ON FUNCTION webhook.payload IS 'a body as jsonb, or NULL where jsonb cannot hold it';

-- A job's payload: the body as jsonb, with a form decoded. It is NULL if building it could outlast a
-- timeout or break the client. The claim would then roll back each time, and that one job would block
-- its consumer for good. `weight` estimates the cost, for the claim's own budget.
CREATE OR REPLACE FUNCTION webhook._job_payload(raw bytea, OUT payload jsonb, OUT weight bigint)
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    json bytea := CASE WHEN length(raw) <= 33554432 THEN coalesce(webhook._form_json(raw), raw) END;
BEGIN
    weight := webhook._weight(json, depth => 500);
    IF weight <= 250000 AND length(json) <= 33554432 THEN
        payload := webhook.payload(json);
    ELSE
        weight := coalesce(length(raw) / 256, 0);
    END IF;
END
$$;

-- Whether _job_payload would do nothing to this body but decode and parse it. It is then no form, and has
-- no escape that may need replacing, as those of NUL and of half a surrogate pair do.
CREATE OR REPLACE FUNCTION webhook._needs_only_parsing(raw bytea) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN substr(raw, 1, 1) IN ('{', '[') AND position(E'\\\\u0000' IN raw) + position(E'\\\\ud' IN raw) + position(E'\\\\uD' IN raw) = 0;
END
$$;

-- A JSON pointer as a path for #>. Whatever stands before its first slash is dropped.
CREATE OR REPLACE FUNCTION webhook._path(pointer text) RETURNS text[]
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT ARRAY(SELECT replace(replace(token, '~1', '/'), '~0', '~') FROM unnest((string_to_array(pointer, '/'))[2:]) token)
$$;

-- One part of an id whose parts are joined by colons.
CREATE OR REPLACE FUNCTION webhook._escape_part(part text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT pg_catalog.replace(pg_catalog.replace(part, E'\\', E'\\\\'), ':', E'\\' OPERATOR(pg_catalog.||) ':')
$$;
