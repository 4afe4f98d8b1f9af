-- The triggers on our own tables. finish.sql makes them, and doctor() looks for them.

CREATE OR REPLACE FUNCTION webhook._refuse_change() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF TG_OP = 'DELETE' AND has_table_privilege('webhook._removed_sources', 'UPDATE') THEN
        PERFORM webhook._reach_shards();
        IF EXISTS (SELECT FROM webhook._removed_sources WHERE is_erasing) THEN
            RETURN NULL;
        END IF;
    END IF;
    RAISE insufficient_privilege USING
        MESSAGE = format('%s is not allowed on webhook.%s', TG_OP, TG_TABLE_NAME),
        DETAIL = 'Without what the ledger keeps, a retry could take effect again.',
        HINT = 'To remove bodies, use webhook.purge_bodies() or webhook.erase_body(); for a whole source, '
               'webhook.remove_source(); and in a test suite, webhook.reset().';
END
$$;

-- Each definition has %s where its table's name goes.
CREATE OR REPLACE FUNCTION webhook._missing_triggers() RETURNS TABLE (tbl regclass, name text, definition text)
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT DISTINCT ON (c.oid, wanted.name) c.oid, wanted.name, wanted.definition
    FROM (VALUES
        -- Every table that has no stricter rule.
        (NULL, 'keep_rows', 'BEFORE TRUNCATE ON %s FOR EACH STATEMENT EXECUTE FUNCTION webhook._refuse_change()'),
        ('{events, _jobs}'::name[], 'keep_rows',
         'BEFORE DELETE OR TRUNCATE ON %s FOR EACH STATEMENT EXECUTE FUNCTION webhook._refuse_change()'),
        ('{once_keys, _transmissions}', 'keep_rows',
         'BEFORE UPDATE OR DELETE OR TRUNCATE ON %s FOR EACH STATEMENT EXECUTE FUNCTION webhook._refuse_change()'),
        ('{events}', 'keep_values',
         'BEFORE UPDATE ON %s FOR EACH ROW
          WHEN (new.raw IS NOT NULL
                OR (new.source, new.event_id, new.event_type, new.object_id,
                    new.occurred_at, new.received_at, new.origin, new.secret_id)
                   IS DISTINCT FROM
                   (old.source, old.event_id, old.event_type, old.object_id,
                    old.occurred_at, old.received_at, old.origin, old.secret_id))
          EXECUTE FUNCTION webhook._refuse_change()'),
        ('{_sources, _secrets, _subscriptions, _providers, _removed_sources}', 'announce',
         'AFTER INSERT OR UPDATE OR DELETE ON %s FOR EACH ROW EXECUTE FUNCTION webhook._settings_changed()'),
        ('{_commits}', 'finish_update',
         'AFTER INSERT ON %s INITIALLY DEFERRED FOR EACH ROW WHEN (new.task = ''update'')
          EXECUTE FUNCTION webhook._finish_update()'),
        ('{_commits}', 'refuse_lone_key',
         'AFTER INSERT ON %s INITIALLY DEFERRED FOR EACH ROW
          WHEN (new.task = ''key'' AND current_setting(''webhook_ledger.key_taken'', true) <> '''')
          EXECUTE FUNCTION webhook._refuse_lone_key()'),
        -- Only the native edition has this function.
        (CASE WHEN to_regproc('webhook._mend_drop_guard') IS NULL THEN '{}' ELSE '{_sources}'::name[] END, 'mend_drop_guard',
         'AFTER INSERT ON %s FOR EACH STATEMENT EXECUTE FUNCTION webhook._mend_drop_guard()'),
        -- Only the SQL edition has this function. The condition keeps a logical replica from firing it.
        (CASE WHEN to_regproc('webhook._settle_commit') IS NULL THEN '{}' ELSE '{_commits}'::name[] END, 'settle',
         'AFTER INSERT ON %s INITIALLY DEFERRED FOR EACH ROW
          WHEN (new.task NOT IN (''update'', ''key'') AND current_setting(''webhook_ledger.armed'', true) = ''on'')
          EXECUTE FUNCTION webhook._settle_commit()')
    ) wanted (tables, name, definition)
    JOIN pg_class c ON c.relnamespace = 'webhook'::regnamespace AND c.relkind = 'r'
                       AND (wanted.tables IS NULL OR c.relname = ANY (wanted.tables))
    WHERE NOT EXISTS (SELECT FROM pg_trigger t WHERE t.tgrelid = c.oid AND t.tgname = wanted.name)
      AND NOT webhook._is_shard(c.oid)
    ORDER BY c.oid, wanted.name, wanted.tables NULLS LAST
$$;

CREATE OR REPLACE FUNCTION webhook._make_triggers(on_shards boolean DEFAULT true) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    missing record;
BEGIN
    FOR missing IN SELECT * FROM webhook._missing_triggers() WHERE on_shards OR NOT webhook._is_distributed(tbl) LOOP
        EXECUTE format('CREATE %s TRIGGER %I %s', CASE WHEN missing.definition ~ 'DEFERRED' THEN 'CONSTRAINT' END,
                       missing.name, format(missing.definition, missing.tbl));
        -- It must fire under session_replication_role = replica too.
        EXECUTE format('ALTER TABLE %s ENABLE ALWAYS TRIGGER %I', missing.tbl, missing.name);
    END LOOP;
END
$$;
