-- From what an edition makes of a delivery to its verdicts.

-- Records a delivery whole, or rejects it whole. Gives its verdicts in the order of the body.
-- `entry` is the way it came in: procedure, function, recovery or retry.
CREATE OR REPLACE FUNCTION webhook._settle(entry text, settings jsonb, raw bytea, sig text, opened webhook._opened[])
RETURNS webhook._verdict[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source text := settings ->> 'source';
    options jsonb := settings -> 'options';
    first webhook._opened := opened[1];
    verdicts webhook._verdict[];
    accepted int := 0;
    place int;
BEGIN
    IF first.transmission_id IS NOT NULL AND NOT webhook._bind_transmission(source COLLATE "default", first.transmission_id, raw) THEN
        first := (webhook._refusal('second_body'))[1];
    END IF;
    IF first.cause IS NOT NULL THEN
        verdicts[1] := webhook._rejection(first, settings, raw, sig);
        -- Made-up names share one count, so that they cannot grow the table.
        PERFORM webhook._count(coalesce(source, ''), verdicts[1].reason, first.secret_id);
        IF entry = 'function' AND options -> 'keep_rejected' > '0' AND webhook._body_refusal(settings, raw) IS NULL THEN
            PERFORM webhook._keep_rejected(settings, raw, sig, verdicts[1].reason);
        END IF;
        RETURN verdicts;
    END IF;

    -- Two batches that took their ids in different orders would deadlock.
    FOREACH place IN ARRAY CASE cardinality(opened) WHEN 1 THEN '{1}' ELSE webhook._in_order_of_id(opened) END LOOP
        verdicts[place] := webhook._record(entry, settings, opened[place], coalesce(opened[place].item, raw));
        CONTINUE WHEN verdicts[place].outcome <> 'accepted';
        accepted := accepted + 1;
        IF options ? 'keep_headers' THEN
            PERFORM webhook._keep_headers(settings, opened[place].event_id, sig);
        END IF;
    END LOOP;
    IF accepted > 0 AND entry = 'function' AND options -> 'confirm' = 'true' THEN
        PERFORM webhook._await_confirmation(source, accepted);
    END IF;
    -- For a batch no event is noted, since nothing tells which of them the caller's work is for.
    PERFORM webhook._commit_durably(), webhook._note_event(source, CASE cardinality(opened) WHEN 1 THEN verdicts[1].event_id END);
    RETURN verdicts;
END
$$;

CREATE OR REPLACE FUNCTION webhook._in_order_of_id(opened webhook._opened[]) RETURNS int[]
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT array_agg(ordinality::int ORDER BY event_id COLLATE "C", ordinality) FROM unnest(opened) WITH ORDINALITY
$$;
