-- Who may do what.

-- A role has a level if it may execute that level's marker. Keeping it in the catalog means that
-- pg_dump carries it, and that DROP ROLE and DROP OWNED know of it.
CREATE OR REPLACE FUNCTION webhook._level_ingest() RETURNS boolean LANGUAGE sql SET search_path = pg_catalog, pg_temp AS 'SELECT true';

CREATE OR REPLACE FUNCTION webhook._level_work() RETURNS boolean LANGUAGE sql SET search_path = pg_catalog, pg_temp AS 'SELECT true';

CREATE OR REPLACE FUNCTION webhook._level_read() RETURNS boolean LANGUAGE sql SET search_path = pg_catalog, pg_temp AS 'SELECT true';

CREATE OR REPLACE FUNCTION webhook._level_admin() RETURNS boolean LANGUAGE sql SET search_path = pg_catalog, pg_temp AS 'SELECT true';

CREATE OR REPLACE FUNCTION webhook._levels() RETURNS text[]
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$ SELECT '{ingest, work, read, admin}'::text[] $$;

-- What a level is granted, as the middle of a GRANT statement. `admin` has every other level's too.
CREATE OR REPLACE FUNCTION webhook._privileges(level text) RETURNS SETOF text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('EXECUTE ON ROUTINE webhook._level_%s', level) WHERE level <> 'everyone'
    UNION
    SELECT format('%s webhook.%I', granted.kind, object)
    FROM (VALUES
        -- Whoever adds a partition to a guarded table needs _guard_row. It acts only on a table that
        -- an administrator has guarded.
        ('everyone', 'EXECUTE ON ROUTINE', '{version, _needs_own_transaction, verify_webhook, inspect_delivery, sign_delivery, payload, fingerprint,
            _guard_row, _shard_obstacle, _day_start, _defined_providers, _builtin_providers}'::text[]),
        ('everyone', 'SELECT ON TABLE', '{providers}'),
        ('ingest', 'EXECUTE ON ROUTINE', '{ingest_event, try_ingest_event, receive, confirm, once, idempotency_key}'),
        ('work', 'EXECUTE ON ROUTINE', '{once, idempotency_key, claim_jobs, claim_raw_jobs, complete_job, fail_job,
            extend_lease, postpone_job, confirm, emit, remember, recall, event_headers, run_jobs, _handler_call, _run_job}'),
        ('work', 'SELECT ON TABLE', '{subscriptions}'),
        ('work', 'SELECT ON TABLE', CASE WHEN webhook._shard_reads() IS NOT NULL THEN '{_subscriptions}'::text[] END),
        ('read', 'SELECT ON TABLE', '{events, variants, once_keys, sources, secrets, subscriptions, jobs, unfinished_jobs,
            guarded_tables, guard_repeats, health, traffic, rejections, rejected_deliveries}'),
        ('read', 'EXECUTE ON ROUTINE', '{event_headers, trace, find, doctor, metrics, _secret_uses}'),
        ('read', 'EXECUTE ON ROUTINE', CASE WHEN webhook._shard_reads() IS NOT NULL THEN '{_accepted_on_shards}'::text[] END),
        ('read', 'SELECT ON TABLE', webhook._shard_reads()),
        ('admin', 'EXECUTE ON ROUTINE', '{add_source, alter_source, add_secret, retire_secret, revive_secret,
            define_provider, retry_rejected, replay_jobs, remove_source, _begin_removal, _erase_batch,
            subscribe, alter_subscription, unsubscribe, enqueue_jobs, requeue_jobs, cancel_jobs, recover_event, erase_body, bookmark,
            purge_bodies, _purge_plan, _purge_batch, _required, _is_distributed}'),
        ('admin', 'EXECUTE ON ROUTINE', '{audit_table, guard_table, import_table, enforce_table, unguard_table,
            _audit, _condition, _user_column, _is_id_type, _check_guardable, _guard_table, _add_guard,
            _guard_triggers, _guard_anchor, _guard_of, _alter_briefly, _set_guard_state, _drop_stray_guards,
            _import_plan, _import_batch, _import_position, _import_ids, _finish_import, _wait_for_repeats}')
    ) granted (level, kind, objects), unnest(granted.objects) object
    WHERE _privileges.level = granted.level OR _privileges.level = 'admin' AND granted.level <> 'everyone'
$$;

CREATE OR REPLACE FUNCTION webhook._level(level text) RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF level = ANY (webhook._levels()) THEN
        RETURN level;
    END IF;
    RAISE invalid_parameter_value USING
        MESSAGE = format('unknown level "%s"', level),
        HINT = format('Valid levels are: %s.', array_to_string(webhook._levels(), ', '));
END
$$;

-- Each level that has been granted. The owner needs none.
CREATE OR REPLACE FUNCTION webhook._role_levels() RETURNS TABLE (role regrole, level text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT DISTINCT acl.grantee, level
    FROM unnest(webhook._levels()) level
    JOIN pg_proc p ON p.oid = to_regproc(format('webhook.%I', '_level_' || level)), aclexplode(p.proacl) acl
    WHERE acl.grantee NOT IN (0, p.proowner)
$$;

CREATE OR REPLACE FUNCTION webhook._has_level(role regrole, level text) RETURNS boolean
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (SELECT FROM pg_proc p, aclexplode(p.proacl) acl
                   WHERE p.oid = to_regproc(format('webhook.%I', '_level_' || level)) AND acl.grantee = role)
$$;

CREATE OR REPLACE FUNCTION webhook.grant_access(role regrole, level text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_new boolean := NOT webhook._has_level(webhook._required('role', role), webhook._level(level));
    privilege text;
BEGIN
    FOR privilege IN SELECT webhook._privileges(level) LOOP
        EXECUTE format('GRANT %s TO %s', privilege, role);
    END LOOP;
    RETURN is_new;
END
$$;
COMMENT ON FUNCTION webhook.grant_access IS
    'gives a role the level ingest, work, read or admin; false if it had it';

-- Gives each role all that its levels stand for now.
CREATE OR REPLACE FUNCTION webhook._renew_grants() RETURNS bigint
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT count(webhook.grant_access(role, level)) FROM webhook._role_levels()
$$;

CREATE OR REPLACE FUNCTION webhook.revoke_access(role regrole, level text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    had_it boolean := webhook._has_level(webhook._required('role', role), webhook._level(level));
    privilege text;
BEGIN
    IF NOT had_it THEN
        RETURN false;
    END IF;
    -- Levels overlap: what the role's other levels give must stay.
    FOR privilege IN
        SELECT webhook._privileges(level)
        EXCEPT
        SELECT webhook._privileges(other) FROM unnest(webhook._levels()) other
        WHERE other <> level AND webhook._has_level(role, other)
    LOOP
        EXECUTE format('REVOKE %s FROM %s', privilege, role);
    END LOOP;
    RETURN true;
END
$$;
COMMENT ON FUNCTION webhook.revoke_access IS 'takes a level from a role; false if it did not have it';

-- Undoes whatever ALTER DEFAULT PRIVILEGES gave on a new object.
CREATE OR REPLACE FUNCTION webhook._strip_grants(kind text, object text, acl aclitem[], owner oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee text;
BEGIN
    FOR grantee IN
        SELECT a.grantee::regrole::text FROM aclexplode(acl) a WHERE a.grantee NOT IN (0, owner)
        UNION SELECT 'PUBLIC'
    LOOP
        EXECUTE format('REVOKE ALL ON %s %s FROM %s CASCADE', kind, object, grantee);
    END LOOP;
END
$$;

-- Everything of ours that can be granted, and the privilege of using it. The drop guard is left
-- out, since it is made at run time.
CREATE OR REPLACE FUNCTION webhook._objects()
RETURNS TABLE (catalog regclass, oid oid, kind text, object text, acl aclitem[], owner oid, privilege text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT tableoid, oid, 'ROUTINE', oid::regprocedure::text, coalesce(proacl, acldefault('f', proowner)), proowner,
           format('EXECUTE ON ROUTINE webhook.%I', proname)
    FROM pg_proc WHERE pronamespace = 'webhook'::regnamespace
    UNION ALL
    SELECT tableoid, oid, 'TABLE', oid::regclass::text, relacl, relowner, format('SELECT ON TABLE webhook.%I', relname)
    FROM pg_class WHERE relnamespace = 'webhook'::regnamespace AND relkind IN ('r', 'v', 'S') AND relname <> 'drop_guard'
      AND NOT webhook._is_shard(oid)
$$;
