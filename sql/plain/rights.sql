-- Rights that fail closed.
--
-- A restore with --no-acl opens every routine to everyone, and default privileges open all that a
-- restore makes. Neither leaves our two canaries as we set them: a function that not even its
-- owner may run, and a table that only its owner may use. Until they are so again, nothing works.
-- Every SECURITY DEFINER routine that reaches a table starts with the check, and setup/plain/ puts
-- it on every public view and table.

-- Replacing a function takes the right to run it, so the canary is made only once. An update marks
-- each routine with a setting and prunes those that still have it, hence the RESET.
DO $$
BEGIN
    IF to_regproc('webhook._canary') IS NULL THEN
        CREATE FUNCTION webhook._canary() RETURNS boolean LANGUAGE sql SET search_path = pg_catalog, pg_temp AS 'SELECT true';
    END IF;
    ALTER FUNCTION webhook._canary() RESET ALL;
END
$$;

CREATE OR REPLACE FUNCTION webhook._rights_are_intact() RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM pg_proc p, pg_class c
    WHERE p.oid = 'webhook._canary'::regproc AND cardinality(p.proacl) = 0
      AND c.oid = 'webhook._commits'::regclass AND coalesce(cardinality(c.relacl), 1) = 1;
    RETURN FOUND;
END
$$;

-- True, or an error. It has a result so that views and row policies can use it as their condition.
CREATE OR REPLACE FUNCTION webhook._check_rights() RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF webhook._rights_are_intact() THEN
        RETURN true;
    END IF;
    -- A test database that was loaded from a dump with no privileges, such as Rails's structure.sql. Only
    -- its routines are open, so nobody can have put anything in its owner's way, and that role may go on.
    PERFORM FROM pg_proc p, pg_class c
    WHERE p.oid = 'webhook._canary'::regproc AND p.proacl IS NULL AND c.oid = 'webhook._commits'::regclass AND c.relacl IS NULL
      AND pg_has_role(coalesce(nullif(current_setting('role'), 'none'), session_user), p.proowner, 'USAGE');
    IF NOT FOUND THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'the privileges of schema webhook are not as it was installed, so nothing in it may be used',
            DETAIL = 'A restore with --no-acl or under default privileges does this, and so does a GRANT on all of the schema.',
            HINT = 'Run webhook_ledger.sql again as the owner, then webhook.grant_access() for each role.';
    END IF;
    RETURN true;
END
$$;

-- While this finds something, doctor() tells of nothing else, since anyone may be calling it.
CREATE OR REPLACE FUNCTION webhook._doctor_edition() RETURNS SETOF webhook._finding
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'error', 'the privileges of schema webhook are open, as after a restore with --no-acl, so every call is refused',
           'Run webhook_ledger.sql again as the owner, then webhook.grant_access() for each role.'
    WHERE NOT webhook._rights_are_intact()
$$;
