-- What could break a promise (an error) or needs a look (a warning).

CREATE OR REPLACE FUNCTION webhook._doctor_server() RETURNS SETOF webhook._finding
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'error', format('%s is off', name),
           'A power failure can lose acknowledged events or corrupt the ledger. Turn it on.'
    -- Neon always has it off: its commits are made durable by the safekeepers behind this standby.
    FROM pg_settings WHERE name = 'fsync' AND setting = 'off' AND current_setting('synchronous_standby_names') <> 'walproposer'
    UNION ALL
    SELECT 'warning', format('%s is off', name), 'Turn it on, unless the file system never tears a page.'
    FROM pg_settings WHERE name = 'full_page_writes' AND setting = 'off'
    UNION ALL
    SELECT 'error', format('%s is unlogged', oid::regclass), 'A crash would empty it. Use ALTER TABLE ... SET LOGGED.'
    FROM pg_class WHERE relnamespace = 'webhook'::regnamespace AND relkind = 'r' AND relpersistence <> 'p'
    UNION ALL
    SELECT 'error', format('trigger %I on %s is disabled', t.tgname, t.tgrelid::regclass),
           format('Run ALTER TABLE %s ENABLE %sTRIGGER %I.', t.tgrelid::regclass,
                  CASE WHEN c.relnamespace = p.pronamespace THEN 'ALWAYS ' END, t.tgname)
    FROM pg_trigger t JOIN pg_proc p ON p.oid = t.tgfoid JOIN pg_class c ON c.oid = t.tgrelid
    WHERE p.pronamespace = 'webhook'::regnamespace AND t.tgenabled IN ('D', 'R')
    UNION ALL
    SELECT 'error', format('trigger %I on %s is missing', name, tbl),
           'Run SELECT webhook._make_triggers(), and do so as the owner.'
    FROM webhook._missing_triggers()
$$;

-- A role that someone can use, and that lacks the owner's powers.
CREATE OR REPLACE FUNCTION webhook._is_outsider(role oid) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_get_userbyid(role) !~ '^pg_' AND NOT pg_has_role(role, nspowner, 'MEMBER') FROM pg_namespace WHERE nspname = 'webhook'
$$;

CREATE OR REPLACE FUNCTION webhook._doctor_rights() RETURNS SETOF webhook._finding
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT DISTINCT 'error',
           format('%s has %s on %s', who, acl.privilege_type, c.oid::regclass),
           format('Run REVOKE %s ON %s FROM %s, and use webhook.grant_access().', acl.privilege_type, c.oid::regclass, who)
    FROM pg_class c,
         LATERAL (SELECT c.relacl UNION ALL SELECT attacl FROM pg_attribute WHERE attrelid = c.oid) acls (list),
         aclexplode(acls.list) acl,
         coalesce(nullif(acl.grantee, 0)::regrole::text, 'PUBLIC') who
    WHERE c.relnamespace = 'webhook'::regnamespace AND acl.grantee <> c.relowner
      AND (acl.privilege_type IN ('INSERT', 'UPDATE', 'DELETE', 'TRUNCATE', 'TRIGGER')
           OR c.relname = '_secrets' AND acl.privilege_type = 'SELECT')
    UNION ALL
    SELECT 'error', format('%s may create objects in schema webhook', who),
           format('Such a routine could run with the owner''s rights. Run REVOKE CREATE ON SCHEMA webhook FROM %s.', who)
    FROM pg_namespace n, aclexplode(n.nspacl) acl, coalesce(nullif(acl.grantee, 0)::regrole::text, 'PUBLIC') who
    WHERE n.nspname = 'webhook' AND acl.grantee <> n.nspowner AND acl.privilege_type = 'CREATE'
    UNION ALL
    SELECT 'error', format('everyone may run %s', o.object), format('Run REVOKE EXECUTE ON ROUTINE %s FROM PUBLIC.', o.object)
    FROM webhook._objects() o JOIN pg_proc p ON p.oid = o.oid AND o.kind = 'ROUTINE'
    WHERE p.prosecdef AND has_function_privilege('public', p.oid, 'EXECUTE')
      AND o.privilege NOT IN (SELECT webhook._privileges('everyone'))
    UNION ALL
    SELECT 'warning', format('role %s lacks part of level %s, as after a restore from an older release', role, level),
           format('Run SELECT webhook.grant_access(%L, %L), and do so as the owner.', role, level)
    FROM webhook._role_levels()
    WHERE EXISTS (SELECT FROM webhook._privileges(level) privilege, split_part(privilege, ' ', 4) object
                  WHERE NOT CASE WHEN privilege LIKE 'SELECT%' THEN has_table_privilege(role, object, 'SELECT')
                                 ELSE has_function_privilege(role, object::regproc, 'EXECUTE') END)
    UNION ALL
    SELECT 'warning', format('role %I can read stored secrets through pg_read_all_data', rolname),
           'Revoke that role unless you trust it so far. The native edition can keep secrets in files instead.'
    FROM pg_roles
    WHERE webhook._is_outsider(oid) AND pg_has_role(oid, 'pg_read_all_data', 'MEMBER')
      AND (SELECT count(secret) > 0 FROM webhook._secrets WHERE retired_at IS NULL OR retired_at > now())
    UNION ALL
    SELECT 'warning', format('role %I can write the ledger through pg_write_all_data', rolname),
           'It can record an event that nobody signed. Revoke that role unless you trust it so far.'
    FROM pg_roles WHERE webhook._is_outsider(oid) AND pg_has_role(oid, 'pg_write_all_data', 'MEMBER')
$$;

-- A custom plan would hold the secret as a constant, and any role can have plans printed to it.
CREATE OR REPLACE FUNCTION webhook._doctor_secrets() RETURNS SETOF webhook._finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    source webhook._sources;
    secret webhook._secrets;
    endpoint jsonb;
    seen record;
    usable boolean;
BEGIN
    FOR source IN SELECT * FROM webhook._sources LOOP
        usable := false;
        endpoint := webhook._endpoint(source.provider, source.options);
        FOR secret IN SELECT * FROM webhook._secrets k
                      WHERE k.source = source.source AND (k.retired_at IS NULL OR k.retired_at > now())
        LOOP
            SELECT * INTO seen FROM webhook._read_secret(endpoint, secret.secret, secret.path) k,
                                    webhook._explain_flaw(endpoint -> 'definition', k.flaw);
            usable := usable OR seen.problem IS NULL;
            IF seen.problem IS NOT NULL THEN
                RETURN QUERY SELECT 'error',
                    format('secret %s of source "%s" is unreadable: %s', secret.secret_id, source.source, seen.problem),
                    seen.hint;
            -- SNS has changed its certificate 41 days before the old one's end.
            ELSIF seen.expires_at < now() + interval '50 days' THEN
                RETURN QUERY SELECT 'warning',
                    format('certificate %s of source "%s" %s on %s', secret.secret_id, source.source,
                           CASE WHEN seen.expires_at < now() THEN 'expired' ELSE 'expires' END, seen.expires_at::date),
                    'Add the provider''s new certificate with webhook.add_secret(), then retire this one.';
            END IF;
        END LOOP;
        IF endpoint -> 'definition' ? 'account' AND NOT source.options ? 'accounts' THEN
            RETURN QUERY SELECT 'error', format('source "%s" lacks option accounts', source.source),
                format('Every delivery gets 503. List your own values of %s with webhook.alter_source(), then call webhook.retry_rejected().',
                       endpoint #>> '{definition, account}');
        END IF;
        IF NOT usable AND NOT endpoint -> 'definition' ? 'local' THEN
            RETURN QUERY SELECT 'error', format('source "%s" has no usable secret', source.source),
                'Every delivery gets 503. Add one with webhook.add_secret().';
        END IF;
    END LOOP;
    RETURN QUERY
    SELECT 'warning', format('retired secret %s of source "%s" is still stored', k.secret_id, k.source),
           format('Run SELECT webhook.retire_secret(%L, %s), and later dumps will not hold it.', k.source, k.secret_id)
    FROM webhook._secrets k WHERE k.retired_at <= now() AND k.secret IS NOT NULL;
    IF NOT webhook._drop_guard_stands() AND webhook._is_in_use() THEN
        RETURN QUERY SELECT 'error', 'the drop guard is missing or has the wrong owner, so one DROP could destroy the ledger',
            'Run SELECT webhook._make_drop_guard(), and do so as the owner.';
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION webhook.doctor() RETURNS TABLE (severity text, problem text, hint text)
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT * FROM webhook._doctor_edition();
    IF FOUND THEN
        RETURN;
    END IF;
    RETURN QUERY
    SELECT * FROM webhook._doctor_server() UNION ALL SELECT * FROM webhook._doctor_rights()
    UNION ALL SELECT * FROM webhook._doctor_secrets() UNION ALL SELECT * FROM webhook._doctor_sources()
    UNION ALL SELECT * FROM webhook._doctor_queue() UNION ALL SELECT * FROM webhook._doctor_snapshots()
    UNION ALL SELECT * FROM webhook._doctor_guards() UNION ALL SELECT 'warning', s.problem, s.hint FROM webhook._symptoms() s
    ORDER BY 1, 2;
END
$$;
COMMENT ON FUNCTION webhook.doctor IS 'problems with this installation, each with its remedy';

COMMENT ON FUNCTION webhook.version IS 'the release and the edition, native or sql';
