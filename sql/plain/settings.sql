-- Seeing a source's settings as they are now, and waiting for those who used the old ones.
--
-- SQL cannot look past its snapshot. But an insert that conflicts with a row version that the
-- snapshot lacks raises 40001, and every change of settings updates its source's row.

CREATE OR REPLACE FUNCTION webhook._settings_changed() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    changed record := coalesce(new, old);
BEGIN
    IF TG_TABLE_NAME IN ('_sources', '_removed_sources') OR old IS NOT DISTINCT FROM new THEN
        RETURN NULL;
    ELSIF TG_TABLE_NAME = '_providers' THEN
        UPDATE webhook._sources s SET options = s.options WHERE s.provider = changed.provider;
    ELSIF changed.source = '' THEN
        UPDATE webhook._sources s SET options = s.options WHERE true;  -- safeupdate refuses one with no WHERE
    ELSE
        UPDATE webhook._sources s SET options = s.options WHERE s.source = changed.source;
    END IF;
    RETURN NULL;
END
$$;

CREATE OR REPLACE FUNCTION webhook._has_old_snapshot() RETURNS boolean
LANGUAGE sql STABLE RETURN current_setting('transaction_isolation') IN ('repeatable read', 'serializable');

-- Raises 40001 if the source changed after our snapshot. The insert is only a probe: WH000 undoes it.
CREATE OR REPLACE FUNCTION webhook._refuse_stale_source(source text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    is_seen boolean := EXISTS (SELECT FROM webhook._sources s WHERE s.source = source COLLATE "C");
BEGIN
    INSERT INTO webhook._sources VALUES (source, '', '{}', '{}', now()) ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RETURN;
    ELSIF is_seen THEN
        RAISE serialization_failure USING MESSAGE = 'could not serialize access due to the removal of a source';
    END IF;
    RAISE SQLSTATE 'WH000';
EXCEPTION WHEN SQLSTATE 'WH000' THEN
    NULL;
END
$$;

-- A source's settings, held against change until the transaction ends. NULL if there is no such source.
-- Sources share 256 advisory locks, which cost no write. Whoever finds theirs taken locks the
-- source's row instead, so neither another source's change nor a stranger's lock holds them up.
CREATE OR REPLACE FUNCTION webhook._use_source(source text) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_variable
BEGIN
    IF source IS NULL OR octet_length(source) > 128 THEN
        RETURN NULL;
    END IF;
    LOCK webhook._sources IN ROW SHARE MODE;
    IF NOT pg_try_advisory_xact_lock_shared(2003332166, hashtext(source COLLATE "C") & 255) THEN
        PERFORM FROM webhook._sources s WHERE s.source = source COLLATE "C" FOR KEY SHARE;
    END IF;
    IF webhook._has_old_snapshot() THEN
        PERFORM webhook._refuse_stale_source(source);
    END IF;
    -- Read after the locks, so that it sees any change that they waited for.
    RETURN webhook._settings(source);
END
$$;

CREATE OR REPLACE FUNCTION webhook._wait_for_ingest(source text) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    PERFORM FROM webhook._sources s WHERE s.source = source COLLATE "C" FOR UPDATE;
    IF FOUND THEN
        PERFORM pg_advisory_xact_lock(2003332166, hashtext(source COLLATE "C") & 255);
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION webhook._subscribers(source text) RETURNS webhook._subscriptions[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN webhook._subscriptions_of(source);
END
$$;
