-- Work that fails closed: a new event, or a once key, does not commit ahead of its work.

-- Whether a new event that came in by `entry` commits only after confirm(). Unless the source's option
-- says, only receive is spared, and only where a job may do the work.
CREATE OR REPLACE FUNCTION webhook._needs_confirm(entry text, settings jsonb) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce((settings #> '{options, confirm}')::boolean, entry <> 'receive' OR settings @> '{"subscribed": false}');
END
$$;

-- Each edition calls this as a transaction commits with an event that still waits.
CREATE OR REPLACE FUNCTION webhook._refuse_unconfirmed(source text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE SQLSTATE 'WH500' USING
        MESSAGE = format('an event of source %s was not confirmed, so nothing is committed', to_json(source)),
        DETAIL = 'If it committed without its work, every retry would be a duplicate, and the work would never be done.',
        HINT = 'Answer 500. Either ingest, do the work and then call webhook.confirm(), in one transaction on one connection; '
               'or leave the work to jobs, with webhook.subscribe() and webhook.receive(); or, if no receiver of this source '
               'does any work, set its option confirm to false.';
END
$$;

CREATE OR REPLACE FUNCTION webhook.confirm() RETURNS int
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhook._check_rights(), webhook._vouch_for_keys();
    RETURN webhook._confirm();
END
$$;
COMMENT ON FUNCTION webhook.confirm IS
    'says that the work for this transaction''s new events and keys is done; gives the number of events';

-- For a once that was true. Setting webhook_ledger.key_taken then holds the time of the statement that
-- took this transaction's first key, or `meant` once the caller has vouched for its keys.
CREATE OR REPLACE FUNCTION webhook._watch_key() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF coalesce(current_setting('webhook_ledger.key_taken', true), '') = '' THEN
        SET CONSTRAINTS webhook.refuse_lone_key DEFERRED;
        PERFORM set_config('webhook_ledger.key_taken', extract(epoch FROM statement_timestamp())::text, true), webhook._at_commit('key');
    END IF;
END
$$;

-- It pins no search_path, so that it can be inlined.
CREATE OR REPLACE FUNCTION webhook._vouch_for_keys() RETURNS text
LANGUAGE sql AS $$ SELECT pg_catalog.set_config('webhook_ledger.key_taken', 'meant', true) $$;

-- Fires at the commit. If the statement that took the key is still the current one, no COMMIT was sent:
-- that is autocommit. Two statements can share a time on a coarse clock, so the text is checked too.
CREATE OR REPLACE FUNCTION webhook._refuse_lone_key() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('webhook_ledger.key_taken') <> extract(epoch FROM statement_timestamp())::text THEN
        RETURN NULL;
    END IF;
    PERFORM FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
    WHERE l.pid = pg_backend_pid() AND l.mode IN ('RowExclusiveLock', 'AccessExclusiveLock') AND c.relkind IN ('r', 'p', 'f', 'm')
      AND c.relnamespace NOT IN ('webhook'::regnamespace, 'pg_catalog'::regnamespace);
    IF NOT FOUND AND coalesce(left(current_query(), 100), '') COLLATE "C" !~* $re$^\s*(commit|end)\M$re$ THEN
        RAISE SQLSTATE 'WH500' USING
            MESSAGE = 'webhook.once() took a key in a transaction that did no work, so nothing is committed',
            DETAIL = 'Under autocommit the key is spent at once. If the work then fails, no retry will ever do it.',
            HINT = 'Put once() and its work between BEGIN and COMMIT. If the key is meant to commit alone, do the same, '
                   'or call webhook.confirm() with it.';
    END IF;
    RETURN NULL;
END
$$;
