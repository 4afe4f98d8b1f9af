-- Writing an authentic event to the ledger, or finding that it is already there.
--
-- Each decision is an insert into a primary key. The loser of a race waits for the winner and then
-- sees its row or, above READ COMMITTED, gets a serialization failure.

-- Keeps another body of a known event, unless it has this one already, or ten others, or its own was cleared.
CREATE OR REPLACE FUNCTION webhook._keep_variant(
    source text, event_id text, claimed_id text, secret_id bigint, raw bytea
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    has_body boolean;
    kept int;
    is_known boolean;
BEGIN
    -- The lock orders us with other variants and with whoever clears the body.
    SELECT e.raw IS NOT NULL INTO has_body FROM webhook.events e
    WHERE e.source = source AND e.event_id = event_id FOR NO KEY UPDATE;

    SELECT count(*), bool_or(v.claimed_id = claimed_id AND v.raw = raw) INTO kept, is_known
    FROM webhook.variants v WHERE v.source = source AND v.event_id = event_id;

    IF NOT has_body OR is_known OR kept >= 10 THEN
        RETURN;
    END IF;
    INSERT INTO webhook.variants (source, event_id, raw, variant, claimed_id, received_at, secret_id)
    VALUES (source, event_id, raw, kept + 1, claimed_id, clock_timestamp(), secret_id)
    ON CONFLICT DO NOTHING;
END
$$;

-- False for a second body under a transmission whose signature covers only a checksum of the first.
CREATE OR REPLACE FUNCTION webhook._bind_transmission(source text, transmission_id text, raw bytea) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    digest bytea := sha256(raw);
BEGIN
    INSERT INTO webhook._transmissions VALUES (source, transmission_id, digest) ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        PERFORM FROM webhook._transmissions t
        WHERE t.source = source AND t.transmission_id = transmission_id AND t.body_sha256 = digest;
    END IF;
    RETURN FOUND;
END
$$;

-- Whether a stored event, which has the id of an earlier release, is this one. Without its body we must
-- assume so, unless its type or object differs. That release may have read only an object's last part.
CREATE OR REPLACE FUNCTION webhook._is_same_event(settings jsonb, event webhook._opened, stored webhook.events) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF stored.raw IS NULL THEN
        RETURN (stored.event_type = event.event_type AND stored.object_id IN (event.object_id, split_part(event.object_id, '.', -1))) IS NOT FALSE;
    END IF;
    RETURN (webhook._identify(settings ->> 'source', stored.raw, NULL, coalesce(stored.event_type, event.event_type), settings))[1].event_id
           = event.event_id IS NOT FALSE;
END
$$;

-- The id under which an earlier release recorded this event, if one did.
CREATE OR REPLACE FUNCTION webhook._recorded_formerly(settings jsonb, event webhook._opened) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    the_source text := settings ->> 'source';
    stored webhook.events;
BEGIN
    SELECT * INTO stored FROM webhook.events e WHERE e.source = the_source AND e.event_id = event.former_id;
    IF FOUND AND webhook._is_same_event(settings, event, stored) THEN
        RETURN stored.event_id;
    ELSIF starts_with(event.event_id, event.former_id) THEN
        RETURN NULL;
    END IF;
    -- An id that was replaced, and not just added to, differed between retries. So the event is looked
    -- for by its time, among those that have arrived since then, give or take a minute between clocks.
    PERFORM FROM webhook.events e WHERE e.source = the_source AND e.event_id = event.event_id;
    IF FOUND THEN
        RETURN NULL;
    END IF;
    FOR stored IN
        SELECT * FROM webhook.events e
        WHERE e.source = the_source AND e.secret_id = event.secret_id AND e.origin <> 'legacy'
          AND e.received_at >= event.occurred_at - interval '1 minute' AND e.occurred_at = event.occurred_at
          AND NOT starts_with(e.event_id, 'fields-')
    LOOP
        IF webhook._is_same_event(settings, event, stored) THEN
            RETURN stored.event_id;
        END IF;
    END LOOP;
    RETURN NULL;
END
$$;

-- For a known event whose body may truly repeat: the id of its last occurrence or, a day or more after
-- that was recorded, of the next. Racing copies come to the same id, and the insert decides between them.
CREATE OR REPLACE FUNCTION webhook._occurrence(source text, first_id text, raw bytea, arrived_at timestamptz) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    counter int := 1;
    last_id text;
    next_id text := first_id;
    is_over boolean;
    last_is_over boolean;
BEGIN
    LOOP
        SELECT e.received_at <= arrived_at - interval '24 hours' AND coalesce(e.raw = raw, true) INTO is_over
        FROM webhook.events e WHERE e.source = source AND e.event_id = next_id;
        EXIT WHEN NOT FOUND;
        last_id := next_id;
        last_is_over := is_over;
        counter := counter + 1;
        next_id := first_id || ':' || counter;
    END LOOP;
    RETURN CASE WHEN last_is_over AND octet_length(next_id) <= 512 THEN next_id ELSE last_id END;
END
$$;

-- Whether a body that was seen before, under another unsigned id, is taken for a replay. A definition
-- lists the types whose bodies really do repeat. For some that holds only while the body has no time
-- in it, and that test is safe: the body is signed, so whoever replays one cannot take its time out.
CREATE OR REPLACE FUNCTION webhook._guards_replay(settings jsonb, event_type text, raw bytea) RETURNS boolean
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT settings -> 'options' @> '{"replay_guard": true}' AND CASE
        WHEN 'keep' = ANY (lists) THEN true
        WHEN 'skip' = ANY (lists) THEN false
        WHEN 'skip_if_untimed' = ANY (lists) THEN encode(raw, 'escape') ~ '"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9]{2}'
        ELSE true END
    FROM (SELECT array_agg(list.key) FROM jsonb_each(settings -> 'definition' -> 'replay_guard') list
          WHERE webhook._takes_type(webhook._type_patterns(webhook._strings(list.value)), event_type)) named (lists)
$$;

-- Records one event with its jobs, or counts it as a duplicate. For a delivery that was kept and is
-- tried again, `settings` also says when it came, as arrived_at.
CREATE OR REPLACE FUNCTION webhook._record(entry text, settings jsonb, event webhook._opened, raw bytea)
RETURNS webhook._verdict
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    source text := settings ->> 'source';
    clock timestamptz := clock_timestamp();
    origin text := CASE entry WHEN 'recovery' THEN 'recovered' WHEN 'emit' THEN 'local' ELSE 'webhook' END;
    digest_is_new boolean;
    known_id text COLLATE "C";
    repeat text;
BEGIN
    IF event.replay_digest IS NOT NULL THEN
        INSERT INTO webhook._body_digests VALUES (source, event.replay_digest, event.event_id) ON CONFLICT DO NOTHING;
        digest_is_new := FOUND;
        IF NOT FOUND AND entry <> 'recovery' AND webhook._guards_replay(settings, event.event_type, raw) THEN
            SELECT d.event_id, 'replayed_body' INTO known_id, repeat FROM webhook._body_digests d
            WHERE d.source = source AND d.digest = event.replay_digest
              AND NOT EXISTS (SELECT FROM webhook.events e WHERE e.source = source AND e.event_id = event.event_id);
        END IF;
    END IF;
    IF known_id IS NULL AND event.former_id IS NOT NULL THEN
        known_id := webhook._recorded_formerly(settings, event);
    END IF;

    IF known_id IS NULL THEN
        INSERT INTO webhook.events
        VALUES (source, event.event_id, event.event_type, event.object_id, event.occurred_at, clock, origin, event.secret_id, raw)
        ON CONFLICT DO NOTHING;
        IF FOUND THEN
            IF settings @> '{"subscribed": true}' THEN
                PERFORM webhook._make_jobs(webhook._subscribers(source), clock, ROW(
                    source, event.event_id, event.event_type, event.object_id, event.occurred_at, clock, origin, event.secret_id, raw));
            END IF;
            RETURN ROW('accepted'::text, 200, NULL::text, NULL::text, event.event_id, event.event_type);
        ELSIF digest_is_new THEN
            -- The id is known but this body is new. If its digest stayed, someone could send a real body
            -- ahead under an old id, and its own event would then be taken for a replay.
            DELETE FROM webhook._body_digests d WHERE d.source = source AND d.digest = event.replay_digest;
        ELSIF settings #> '{definition, repeats}' ? event.event_type AND entry <> 'recovery'
              -- With a wider tolerance, one signature could still be good a day after it was first taken.
              AND (settings #> '{options, tolerance_seconds}')::int < 43200
        THEN
            event.event_id := webhook._occurrence(source, event.event_id, raw, coalesce((settings ->> 'arrived_at')::timestamptz, clock));
            RETURN webhook._record(entry, settings #- '{definition, repeats}', event, raw);
        END IF;
        known_id := event.event_id;
    END IF;

    IF repeat IS NULL THEN
        SELECT CASE WHEN e.origin = 'legacy' THEN 'legacy' WHEN e.raw <> raw THEN 'body_differs' END INTO repeat
        FROM webhook.events e WHERE e.source = source AND e.event_id = known_id;
    END IF;
    -- The procedure raises for a duplicate, which would roll a variant back.
    IF repeat <> 'legacy' AND entry <> 'procedure' THEN
        PERFORM webhook._keep_variant(source, known_id, event.event_id, event.secret_id, raw);
    END IF;
    PERFORM webhook._await_standbys(), webhook._count(source, 'duplicate', event.secret_id);
    RETURN ROW('duplicate'::text, 200, repeat, webhook._repeat_hint(repeat), known_id, event.event_type);
END
$$;
