-- A view that is no member of the extension, so that DROP EXTENSION fails on it unless told to
-- CASCADE. It is made with the first source or key, and reads nothing.

CREATE OR REPLACE FUNCTION webhook._drop_guard_stands() RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM pg_class
                   WHERE oid = to_regclass('webhook.drop_guard') AND relowner = coalesce(webhook._drop_guard_owner(), relowner))
$$;

-- Waits for nobody and fails nothing: it runs inside a payment's transaction, and the next call
-- tries again.
CREATE OR REPLACE FUNCTION webhook._make_drop_guard() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' AS $$
BEGIN
    IF webhook._drop_guard_stands() OR NOT pg_try_advisory_xact_lock(2003332165, -1) THEN
        RETURN;
    END IF;
    CREATE OR REPLACE VIEW webhook.drop_guard AS SELECT WHERE 'webhook.events'::regclass IS NULL;
    COMMENT ON VIEW webhook.drop_guard IS 'makes dropping the ledger need CASCADE';
    PERFORM webhook._strip_grants('TABLE', oid::regclass::text, relacl, relowner)
    FROM pg_class WHERE oid = to_regclass('webhook.drop_guard');
    IF webhook._drop_guard_owner() IS NOT NULL THEN
        EXECUTE format('ALTER VIEW webhook.drop_guard OWNER TO %s', webhook._drop_guard_owner());
    END IF;
EXCEPTION WHEN OTHERS THEN
    RAISE LOG 'webhook_ledger could not make its drop guard: % (%)', SQLERRM, SQLSTATE;
END
$$;

CREATE OR REPLACE FUNCTION webhook._is_in_use() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM webhook._sources LIMIT 1;
    IF NOT FOUND THEN
        PERFORM FROM webhook.once_keys LIMIT 1;
    END IF;
    RETURN FOUND;
END
$$;
