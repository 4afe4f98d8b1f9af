-- A source with option confirm unset now refuses an event that commits without confirm(). A sender may
-- never retry, so no live receiver may meet that by surprise.

DO $$
DECLARE
    name text;
    names text[];
BEGIN
    IF lower(current_setting('webhook_ledger.accept_defaults', true)) IN ('on', 'true', 'yes', '1')
       OR webhook._update_is_led_from_elsewhere()
    THEN
        RETURN;
    END IF;
    FOR name IN SELECT s.source FROM webhook._sources s WHERE NOT s.options ? 'confirm' ORDER BY 1 LOOP
        PERFORM FROM webhook.events e WHERE e.source = name LIMIT 1;
        IF FOUND THEN
            names := array_append(names, to_json(name)::text);
        END IF;
    END LOOP;
    IF names IS NOT NULL THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'these sources have events, and option confirm unset: ' || array_to_string(names[1:100], ', ')
                      || coalesce(' and ' || nullif(greatest(cardinality(names) - 100, 0), 0)::text || ' more', ''),
            DETAIL = 'From 0.3.0 on, their new events commit only after webhook.confirm(), unless webhook.receive() records them '
                     'and the source has a subscription.',
            HINT = 'Set the option with webhook.alter_source(): true if the receiver calls webhook.confirm(), false if it does no work. '
                   'Or, if every receiver is ready, run SET webhook_ledger.accept_defaults = on first. 0.1.0 has only that way.';
    END IF;
END
$$;
