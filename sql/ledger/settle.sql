-- From what an edition makes of a delivery to its verdicts.

-- Whether an event is marked as `test` or as `live`. One without the field is neither.
CREATE OR REPLACE FUNCTION webhook._is_marked(mark text, settings jsonb, event webhook._opened) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN coalesce(starts_with(event.mode, settings #>> ARRAY['definition', 'mode', mark]), false);
END
$$;

-- Why an authentic delivery is not for this source, if it is not. A body that was fetched from the
-- provider's API, and so has no secret_id, may lack the account.
CREATE OR REPLACE FUNCTION webhook._misdirection(settings jsonb, opened webhook._opened[]) RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    options jsonb := settings -> 'options';
    event webhook._opened;
BEGIN
    FOREACH event IN ARRAY opened LOOP
        IF NOT coalesce(options -> 'accounts' ? event.account, NOT options ? 'accounts' OR event.secret_id IS NULL) THEN
            RETURN 'wrong_account';
        ELSIF options @> '{"test_mode": true}' AND webhook._is_marked('live', settings, event) THEN
            RETURN 'live_event';
        END IF;
    END LOOP;
    RETURN NULL;
END
$$;

-- Records a delivery whole, or rejects it whole. Only its test events may be left out. Gives its verdicts
-- in the order of the body. `entry` is the way it came in: receive, function, procedure, recovery or retry.
CREATE OR REPLACE FUNCTION webhook._settle(entry text, settings jsonb, raw bytea, sig text, opened webhook._opened[])
RETURNS webhook._verdict[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source text := settings ->> 'source';
    options jsonb := settings -> 'options';
    event record := opened[1];
    verdict webhook._verdict;
    verdicts webhook._verdict[];
    ignored webhook._verdict;
    accepted int := 0;
    place int;
BEGIN
    IF event.transmission_id IS NOT NULL THEN
        IF NOT webhook._bind_transmission(source COLLATE "default", event.transmission_id, raw) THEN
            event := (webhook._refusal('second_body'))[1];
        END IF;
    END IF;
    IF event.cause IS NULL AND options ?| '{accounts, test_mode}' THEN
        event.cause := webhook._misdirection(settings, opened);
    END IF;
    IF event.cause IS NOT NULL THEN
        verdict := webhook._rejection(event, settings, raw, sig);
        -- Made-up names share one count, so that they cannot grow the table.
        PERFORM webhook._count(CASE verdict.reason WHEN 'unknown_source' THEN '' ELSE source END, verdict.reason, event.secret_id),
                webhook._keep_rejected(entry, settings, raw, sig, event.cause, verdict);
        RETURN ARRAY[verdict];
    END IF;

    -- Two batches that took their ids in different orders would deadlock.
    FOREACH place IN ARRAY CASE cardinality(opened) WHEN 1 THEN '{1}' ELSE webhook._in_order_of_id(opened) END LOOP
        event := opened[place];
        IF event.mode IS NOT NULL AND NOT options @> '{"test_mode": true}' AND webhook._is_marked('test', settings, event) THEN
            ignored := webhook._rejection((webhook._refusal('test_event'))[1], settings, raw, sig);
            verdict := ROW('ignored'::text, 200, ignored.reason, ignored.hint, event.event_id, event.event_type);
            PERFORM webhook._count(source, verdict.reason, event.secret_id);
        ELSE
            verdict := webhook._record(entry, settings, event, coalesce(event.item, raw));
        END IF;
        verdicts[place] := verdict;
        CONTINUE WHEN verdict.outcome <> 'accepted';
        accepted := accepted + 1;
        IF options ? 'keep_headers' THEN
            PERFORM webhook._keep_headers(settings, verdict.event_id, sig);
        END IF;
    END LOOP;
    IF ignored.reason IS NOT NULL THEN
        PERFORM webhook._keep_rejected(entry, settings, raw, sig, 'test_event', ignored);
    END IF;
    -- For a batch no event is noted, since nothing tells which of them the caller's work is for.
    PERFORM webhook._commit_durably(), webhook._note_event(source, CASE cardinality(opened) WHEN 1 THEN verdict.event_id END),
            CASE WHEN accepted > 0 AND entry <> 'retry' AND webhook._needs_confirm(entry, settings)
                 THEN webhook._await_confirmation(source, accepted) END;
    RETURN verdicts;
END
$$;

CREATE OR REPLACE FUNCTION webhook._in_order_of_id(opened webhook._opened[]) RETURNS int[]
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT array_agg(ordinality::int ORDER BY event_id COLLATE "C", ordinality) FROM unnest(opened) WITH ORDINALITY
$$;
