-- Business keys: one effect for one payment, however many events and redirects announce it.

-- Remembers, for once(), the event that this transaction is handling. A source's name holds no line break.
CREATE OR REPLACE FUNCTION webhook._note_event(source text, event_id text) RETURNS text
LANGUAGE sql AS $$
    SELECT pg_catalog.set_config('webhook_ledger.event', coalesce(
        source OPERATOR(pg_catalog.||) pg_catalog.chr(10) OPERATOR(pg_catalog.||) event_id, ''), true)
$$;

-- Notes for trace() which event took a key. complete_job comes last, so a worker's event is not known
-- yet: its keys wait in a setting, as many as fit in 8 KiB.
CREATE OR REPLACE FUNCTION webhook._link_key(action text, key text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    event text := current_setting('webhook_ledger.event', true);
    waiting text := coalesce(current_setting('webhook_ledger.unlinked_keys', true), '');
BEGIN
    IF strpos(event, chr(10)) > 0 AND octet_length(event) <= 641 THEN
        INSERT INTO webhook._once_events VALUES (action, key, split_part(event, chr(10), 1), substr(event, strpos(event, chr(10)) + 1))
        ON CONFLICT DO NOTHING;
    ELSIF octet_length(waiting) < 8192 THEN
        PERFORM set_config('webhook_ledger.unlinked_keys', (nullif(waiting, '')::text[] || ARRAY[action, key])::text, true);
    END IF;
END
$$;

-- For a job that is being completed. If keys wait for their event, its work came first and they are its
-- own. Otherwise its work may still follow, and so the event is noted for the keys to come.
CREATE OR REPLACE FUNCTION webhook._link_job(source text, event_id text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    waiting text[] := nullif(current_setting('webhook_ledger.unlinked_keys', true), '');
BEGIN
    PERFORM webhook._note_event(source, event_id);
    IF waiting IS NOT NULL THEN
        PERFORM webhook._link_key(waiting[at], waiting[at + 1]) FROM generate_series(1, cardinality(waiting), 2) at;
        PERFORM webhook._note_event(NULL, NULL), set_config('webhook_ledger.unlinked_keys', '', true);
    END IF;
END
$$;

-- A set, so that PostgreSQL refuses it bare in a WHERE clause, where it would run for each row.
CREATE OR REPLACE FUNCTION webhook.once(action text, key text, fingerprint text DEFAULT NULL)
RETURNS SETOF boolean
LANGUAGE plpgsql ROWS 1 SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off
AS $$
#variable_conflict use_variable
DECLARE
    the_action text COLLATE "C";
    the_key text COLLATE "C";
    given text COLLATE "C";
    stored text COLLATE "C";
    clock timestamptz := clock_timestamp();
BEGIN
    PERFORM webhook._check_rights();
    the_action := webhook._sized('action', action, 256);
    the_key := webhook._sized('key', key, 2048);
    given := fingerprint;
    IF octet_length(given) > 2048 THEN
        PERFORM webhook._sized('fingerprint', given, 2048);
    END IF;
    INSERT INTO webhook.once_keys VALUES (the_action, the_key, given, clock) ON CONFLICT DO NOTHING;
    RETURN NEXT FOUND;
    IF FOUND THEN
        PERFORM webhook._watch_key(), webhook._link_key(the_action, the_key);
        IF to_regclass('webhook.drop_guard') IS NULL THEN
            PERFORM webhook._make_drop_guard();
        END IF;
        RETURN;
    ELSIF given IS NULL THEN
        RETURN;
    END IF;

    SELECT k.fingerprint INTO stored FROM webhook.once_keys k
    WHERE k.action = the_action AND k.key = the_key;
    IF stored <> given THEN
        RAISE SQLSTATE 'WH409' USING
            MESSAGE = format('action "%s" was already done for key "%s" with another fingerprint', action, key),
            HINT = 'Two different requests share this key. Compare them in webhook.once_keys.';
    END IF;
END
$$;
COMMENT ON FUNCTION webhook.once IS 'true the first time for an action and key, false ever after';

COMMENT ON FUNCTION webhook.idempotency_key IS 'a uuid that depends only on the action and key';
