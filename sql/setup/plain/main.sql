-- webhook_ledger @VERSION@, the SQL edition. Released under the PostgreSQL licence.
--
-- Run this as a role that has CREATE on the database, which becomes the ledger's owner. It installs,
-- or updates an older SQL edition, or only mends the privileges of this one. It is a single
-- statement, so it works inside a transaction or outside one, and a failure leaves nothing behind.

DO $webhook_ledger$
DECLARE
    this_release CONSTANT int[] := pg_catalog.string_to_array('@VERSION@', '.');
    -- Put back at the end, for whatever follows in the caller's transaction.
    names CONSTANT pg_catalog.text[] :=
        '{search_path, standard_conforming_strings, quote_all_identifiers, check_function_bodies, client_min_messages}';
    settings CONSTANT pg_catalog.text[] := ARRAY(SELECT pg_catalog.current_setting(name) FROM pg_catalog.unnest(names) name);
    default_schema CONSTANT pg_catalog.name := pg_catalog.current_schema();
    owner pg_catalog.oid;
    installed int[];
    intruder pg_catalog.text;
    detail pg_catalog.text;
    hint pg_catalog.text;
BEGIN
    SET LOCAL search_path = pg_catalog, pg_temp;
    SET LOCAL standard_conforming_strings = on;
    SET LOCAL quote_all_identifiers = off;
    SET LOCAL check_function_bodies = off;
    SET LOCAL client_min_messages = warning;
    -- Two who run this at once take turns.
    PERFORM pg_advisory_xact_lock(2003332166, -1);

    -- Read, not called: nothing in a schema is trusted before its owner is known.
    SELECT n.nspowner, string_to_array(substring(p.prosrc FROM '''([0-9.]+)'', ''sql'''), '.') INTO owner, installed
    FROM pg_namespace n LEFT JOIN pg_proc p ON p.pronamespace = n.oid AND p.proname = 'version' WHERE n.nspname = 'webhook';
    IF EXISTS (SELECT FROM pg_extension WHERE extname = 'webhook_ledger') THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'the native edition of webhook_ledger is installed in this database',
            HINT = 'Update it with ALTER EXTENSION webhook_ledger UPDATE. To change editions, move the ledger to a new database.';
    ELSIF installed > this_release THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('webhook_ledger %s is installed, which is newer than this file', array_to_string(installed, '.')),
            HINT = 'Run the file of that release, or of a later one.';
    ELSIF pg_get_userbyid(owner) <> current_user THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('schema "webhook" is owned by %s', owner::regrole),
            HINT = format('If that is the ledger''s owner, run SET ROLE %s first. Otherwise rename or drop that schema.', owner::regrole);
    ELSIF installed IS NULL AND EXISTS (
        SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = to_regnamespace('webhook')
                                AND classid <> 'pg_default_acl'::regclass)
    THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'schema "webhook" must be empty', HINT = 'Rename or drop that schema; this file makes its own.';
    END IF;
    -- An overload of one of our routines could be called in its place, with the owner's rights.
    SELECT format('%s belongs to %s', pg_describe_object(tableoid, oid, 0), role::regrole) INTO intruder
    FROM (SELECT tableoid, oid, pronamespace, proowner FROM pg_proc
          UNION ALL SELECT tableoid, oid, relnamespace, relowner FROM pg_class) o (tableoid, oid, schema, role)
    WHERE schema = to_regnamespace('webhook') AND role <> owner
      AND NOT (SELECT rolsuper FROM pg_roles r WHERE r.oid = role);
    IF FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = intruder, HINT = 'Drop it, or move it out of schema webhook, and run this file again.';
    END IF;
-- run preflight

    -- Whatever is not in this list at the end is new, and has what default privileges gave it.
    PERFORM set_config('webhook_ledger.existing', ARRAY(
        SELECT oid FROM pg_proc WHERE pronamespace = to_regnamespace('webhook')
        UNION ALL SELECT oid FROM pg_class WHERE relnamespace = to_regnamespace('webhook'))::text, true);
    IF installed IS NULL THEN
        -- Azure checks the right to create an extension even where IF NOT EXISTS would do nothing.
        IF NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'pgcrypto') THEN
            EXECUTE format('CREATE EXTENSION pgcrypto SCHEMA %I',
                           CASE WHEN default_schema !~ '^(pg_|webhook$)' THEN default_schema ELSE 'public' END);
        END IF;
        IF owner IS NULL THEN
            CREATE SCHEMA webhook;
        END IF;
-- run tables
    ELSIF NOT webhook._rights_are_intact() THEN
-- run triggers
    END IF;
    IF installed < this_release THEN
-- run changes
    END IF;
    IF installed IS DISTINCT FROM this_release THEN
-- run code
    END IF;
    IF installed < this_release THEN
-- run repairs
-- run prune
    END IF;
-- run rights
    IF installed < this_release THEN
        -- Now, not at the commit, so that the caller's transaction can go on with the new release.
        SET CONSTRAINTS webhook.finish_update IMMEDIATE;
        PERFORM webhook._at_commit('update');
    END IF;

    PERFORM set_config('webhook_ledger.existing', '', true);
    PERFORM set_config(name, setting, true) FROM unnest(names, settings) saved (name, setting);
EXCEPTION WHEN OTHERS OR query_canceled THEN
    -- The same error, without most of this file as its context.
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    RAISE USING ERRCODE = SQLSTATE, MESSAGE = SQLERRM, DETAIL = pg_catalog.ltrim(pg_catalog.concat(detail, ' Nothing was changed.')),
                HINT = coalesce(nullif(hint, ''), 'Remove the cause, and run webhook_ledger.sql again.');
END
$webhook_ledger$;
