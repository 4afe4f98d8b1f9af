-- The native side of sources and secrets.

-- Makes every backend read this source again once we commit, or with NULL every source.
CREATE OR REPLACE FUNCTION webhook._announce_settings(source text) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'announce_settings_wrapper';

CREATE OR REPLACE FUNCTION webhook._wait_for_ingest(source text) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'wait_for_ingest_wrapper';

-- Always one row. pgrx can give several columns only as a set.
CREATE OR REPLACE FUNCTION webhook._try_as_key(endpoint jsonb, secret text, path text)
RETURNS TABLE (flaw text, expires_at timestamptz)
LANGUAGE c STABLE PARALLEL SAFE ROWS 1 AS 'MODULE_PATHNAME', 'read_secret_wrapper';

-- What is wrong with a secret, if anything, and when its certificate expires.
CREATE OR REPLACE FUNCTION webhook._read_secret(endpoint jsonb, secret text, path text, OUT flaw text, OUT expires_at timestamptz)
LANGUAGE sql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM webhook._try_as_key(endpoint, secret, path)
$$;

-- The drop guard's owner must not be the ledger's, or DROP OWNED would take both at once.
CREATE OR REPLACE FUNCTION webhook._drop_guard_owner() RETURNS regrole
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$ SELECT 'pg_database_owner'::regrole $$;

-- Backends cache what is in _sources, _secrets, _subscriptions and _providers, which all have this trigger.
CREATE OR REPLACE FUNCTION webhook._settings_changed() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    -- A claim updates a paused subscription to the same values, which is no change.
    IF TG_OP <> 'UPDATE' OR old IS DISTINCT FROM new THEN
        -- A provider, and a subscription to every source, bear on them all.
        PERFORM webhook._announce_settings(nullif(to_jsonb(coalesce(new, old)) ->> 'source', ''));
    END IF;
    RETURN NULL;
END
$$;

-- A dump gives the drop guard the owner that it had, which in 0.1.0 was the ledger's. A restore makes
-- the view and then loads table _sources, which has this trigger.
CREATE OR REPLACE FUNCTION webhook._mend_drop_guard() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regclass('webhook.drop_guard') IS NOT NULL AND NOT webhook._drop_guard_stands() THEN
        PERFORM webhook._make_drop_guard();
    END IF;
    RETURN NULL;
END
$$;
