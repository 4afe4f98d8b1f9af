-- Sources: one stream of event ids each. src/source.rs reads them.

CREATE OR REPLACE VIEW webhook.sources AS SELECT source, provider, options, created_at FROM webhook._sources;
COMMENT ON VIEW webhook.sources IS 'each source, with the options that were set for it';

-- Waits for the transactions that are ingesting into a source, or with NULL into any, and holds new ones until we commit.
CREATE OR REPLACE FUNCTION webhook._hold_ingest(source text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhook._lock_giving_way(coalesce('source "' || source || '"', 'the sources'), ARRAY[
        CASE WHEN source IS NULL THEN 'LOCK webhook._sources IN EXCLUSIVE MODE' ELSE format('SELECT webhook._wait_for_ingest(%L)', source) END,
        format('SELECT webhook._hold_shards(%L)', source)]);
END
$$;

CREATE OR REPLACE FUNCTION webhook._source(source text) RETURNS webhook._sources
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    known webhook._sources;
BEGIN
    SELECT * INTO known FROM webhook._sources s WHERE s.source = source COLLATE "C";
    IF NOT FOUND THEN
        RAISE undefined_object USING
            MESSAGE = format('source "%s" does not exist', left(webhook._required('source', source), 128)),
            HINT = 'The view webhook.sources lists them, and webhook.add_source() makes one.';
    END IF;
    RETURN known;
END
$$;

-- Like _source, for a call that makes jobs or keys. Until it commits, the source cannot be removed,
-- nor its subscriptions changed.
CREATE OR REPLACE FUNCTION webhook._source_in_use(source text) RETURNS webhook._sources
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_there boolean := webhook._use_source(source) IS NOT NULL;
    known webhook._sources := webhook._source(source);
BEGIN
    IF NOT is_there THEN
        RAISE serialization_failure USING MESSAGE = 'could not serialize access due to the removal of a source';
    END IF;
    RETURN known;
END
$$;

-- It tries an insert, and does not look: an insert also meets a removal that our snapshot is too old to see.
CREATE OR REPLACE FUNCTION webhook._refuse_removed_name(source text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    INSERT INTO webhook._removed_sources VALUES (source, '-infinity') ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RAISE duplicate_object USING
            MESSAGE = format('source "%s" was removed, and its name is reserved', source),
            DETAIL = 'Its keys are gone, so under this name a retry of an old event would take effect again.',
            HINT = 'Choose another name.';
    END IF;
    DELETE FROM webhook._removed_sources r WHERE r.source = source COLLATE "C";
END
$$;

-- All that ingest needs to know of a source, but for its secrets. STABLE, so that it reads with the
-- snapshot of the statement that calls it: the native edition passes a newer one than the transaction's.
CREATE OR REPLACE FUNCTION webhook._settings(source text) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    known webhook._sources;
BEGIN
    SELECT * INTO known FROM webhook._sources s WHERE s.source = source COLLATE "C";
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    RETURN webhook._endpoint(known.provider, known.options)
           || jsonb_build_object('source', source, 'subscribed', webhook._subscriptions_of(source) IS NOT NULL);
END
$$;

-- For a change to how a source derives its ids, in a READ COMMITTED transaction.
CREATE OR REPLACE FUNCTION webhook._refuse_new_ids(source text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    PERFORM webhook._hold_ingest(source);
    IF EXISTS (SELECT FROM webhook.events e WHERE e.source = source) THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('cannot change how source "%s" derives its ids', source),
            DETAIL = 'It has events, and their retries would look new.',
            HINT = 'Make another source for the new ids.';
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION webhook.add_source(
    source text, provider text, secret text DEFAULT NULL, options jsonb DEFAULT '{}'
) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    known webhook._sources;
    stored record;
BEGIN
    PERFORM webhook._check_rights();
    PERFORM webhook._hide_statement();
    -- Keeps define_provider out until it can see this source. FOR SHARE would do on one server, but
    -- on Citus two callers who both held it would deadlock on their next write.
    PERFORM FROM webhook._providers p WHERE p.provider = provider COLLATE "C" FOR NO KEY UPDATE;
    PERFORM webhook._name('source', source), webhook._check_algorithm(webhook._checked_endpoint(provider, options, 'add'));
    options := jsonb_strip_nulls(webhook._options(options));
    PERFORM webhook._make_drop_guard();

    INSERT INTO webhook._sources VALUES (source, provider, options, options, now())
    ON CONFLICT DO NOTHING;
    IF FOUND THEN
        PERFORM webhook._refuse_removed_name(source);
        IF secret IS NOT NULL THEN
            PERFORM webhook.add_secret(source, secret);
        END IF;
        RETURN true;
    END IF;

    known := webhook._source(source);
    IF known.provider <> provider OR options NOT IN (known.options, known.initial_options) THEN
        RAISE duplicate_object USING
            MESSAGE = format('source "%s" already exists with other settings', source),
            DETAIL = format('Its provider is %s and its options are %s.', known.provider, known.options),
            HINT = 'Change options with webhook.alter_source(). A provider cannot be changed.';
    END IF;
    IF secret IS NOT NULL THEN
        PERFORM webhook._check_secret(known, secret, NULL);
        stored := webhook._find_secret(known.source, secret, NULL);
        IF stored.secret_id IS NULL THEN
            RAISE duplicate_object USING
                MESSAGE = format('source "%s" already exists without this secret', source),
                HINT = 'Add it with webhook.add_secret().';
        ELSIF stored.retired_at <= clock_timestamp() THEN
            RAISE WARNING 'secret % of source "%" is retired, and stays so', stored.secret_id, source USING
                HINT = 'Give this call the secret that is in use now.';
        END IF;
    END IF;
    RETURN false;
END
$$;
COMMENT ON FUNCTION webhook.add_source IS 'makes a source; false if it was already there';

CREATE OR REPLACE FUNCTION webhook.alter_source(source text, options jsonb) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    known webhook._sources;
    merged jsonb;
BEGIN
    PERFORM webhook._check_rights();
    known := webhook._source(source);
    SELECT * INTO known FROM webhook._sources s WHERE s.source = known.source FOR UPDATE;
    merged := known.options || webhook._options(options);
    PERFORM webhook._checked_endpoint(known.provider, merged, 'alter');
    merged := jsonb_strip_nulls(merged);

    IF merged -> 'event_id' IS DISTINCT FROM known.options -> 'event_id' THEN
        PERFORM webhook._needs_read_committed('changing option event_id');
        PERFORM webhook._refuse_new_ids(known.source);
    END IF;
    UPDATE webhook._sources s SET options = merged WHERE s.source = known.source;
    RETURN merged;
END
$$;
COMMENT ON FUNCTION webhook.alter_source IS 'merges options into a source; null unsets one';

CREATE OR REPLACE FUNCTION webhook.bookmark(source text, name text, place jsonb DEFAULT NULL) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    PERFORM webhook._check_rights();
    PERFORM webhook._source_in_use(source), webhook._name('name', name);
    IF place IS NULL THEN
        SELECT b.place INTO place FROM webhook._bookmarks b WHERE b.source = source COLLATE "C" AND b.name = name COLLATE "C";
    ELSE
        PERFORM webhook._sized_json('place', place, 8192);
        INSERT INTO webhook._bookmarks VALUES (source, name, place) ON CONFLICT ON CONSTRAINT _bookmarks_pkey DO UPDATE SET place = excluded.place;
    END IF;
    RETURN place;
END
$$;
COMMENT ON FUNCTION webhook.bookmark IS 'keeps a reconciler''s place in a source; without a place, gives the one that is kept';
