-- The application's own events: an intent that commits with the decision, and whose job carries it out.

CREATE OR REPLACE FUNCTION webhook.emit(source text, event_type text, key text, body jsonb DEFAULT '{}') RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
#variable_conflict use_variable
DECLARE
    settings jsonb;
    blank webhook._opened := ROW();
    event record := blank;
    raw bytea;
    verdict webhook._verdict;
BEGIN
    PERFORM webhook._check_rights();
    settings := webhook._use_source(source);
    IF settings IS NULL THEN
        PERFORM webhook._source_in_use(source);
    END IF;
    IF (settings -> 'definition' ? 'local') IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('source "%s" takes only signed events', source),
            HINT = 'Emit into a source of your own: webhook.add_source(''app'', ''local'').';
    ELSIF settings @> '{"options": {"paused": true}}' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('source "%s" is paused', source),
            HINT = 'Resume it with webhook.alter_source(). To hold its jobs instead, pause their subscription.';
    END IF;
    event.event_type := webhook._sized('event_type', event_type, 512);
    event.object_id := webhook._sized('key', key, 512);
    event.event_id := webhook._sized('event_type with key', webhook._escape_part(event_type) || ':' || webhook._escape_part(key), 512);
    event.occurred_at := clock_timestamp();
    raw := convert_to(webhook._sized_json('body', body, (settings #> '{options, max_body_bytes}')::int), 'UTF8');

    verdict := webhook._record('emit', settings, event, raw);
    IF verdict.outcome = 'accepted' THEN
        PERFORM FROM webhook._jobs j WHERE j.source = source AND j.event_id = event.event_id LIMIT 1;
        IF NOT FOUND THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('no subscription of source "%s" takes this event of type "%s"', source, event_type),
                HINT = 'Nothing would ever act on it. Check the type, or call webhook.subscribe() first.';
        END IF;
    ELSIF verdict.reason = 'body_differs' THEN
        -- 1.0 and 1 differ as text, and not as jsonb.
        SELECT e.raw INTO raw FROM webhook.events e WHERE e.source = source AND e.event_id = event.event_id;
        IF convert_from(raw, 'UTF8')::jsonb <> body THEN
            RAISE SQLSTATE 'WH409' USING
                MESSAGE = format('event "%s" was already emitted with another body', event.event_id),
                HINT = 'Two different intents share this type and key. webhook.events has the first.';
        END IF;
    END IF;
    PERFORM webhook._commit_durably(), webhook._vouch_for_keys();
    RETURN verdict.outcome = 'accepted';
END
$$;
COMMENT ON FUNCTION webhook.emit IS 'records an event of your own with its jobs; false if that type and key are there already';
