-- Judging kept rejections again.

CREATE OR REPLACE VIEW webhook.rejected_deliveries AS
SELECT source, received_at, reason, raw, certificate_url, hint FROM webhook._rejected;
COMMENT ON VIEW webhook.rejected_deliveries IS 'the latest rejected and ignored deliveries of each source; anyone may have sent these';

-- Whether a source has recorded an event that is marked live. One that has no body may have been.
CREATE OR REPLACE FUNCTION webhook._has_been_live(settings jsonb) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name text := settings ->> 'source';
    event record;
BEGIN
    FOR event IN SELECT e.event_id, e.raw FROM webhook.events e WHERE e.source = name LOOP
        IF event.raw IS NULL OR webhook._is_marked('live', settings, (webhook._identify(name, event.raw, event.event_id, NULL, settings))[1]) THEN
            RETURN true;
        END IF;
    END LOOP;
    RETURN false;
END
$$;

-- Records one event of a kept delivery, and gives the outcome. It gives NULL and records nothing if the
-- event gets no job, or if its receiver has work of its own: the sender's retry would be a duplicate,
-- and nobody would ever do that work.
CREATE OR REPLACE FUNCTION webhook._retry_event(settings jsonb, kept webhook._rejected, event webhook._opened) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    verdict webhook._verdict;
BEGIN
    verdict := (webhook._settle('retry', settings || jsonb_build_object('arrived_at', kept.received_at), kept.raw, kept.sig, ARRAY[event]))[1];
    PERFORM FROM webhook._jobs j WHERE j.source = kept.source AND j.event_id = verdict.event_id LIMIT 1;
    IF verdict.outcome = 'duplicate'
       OR verdict.outcome = 'accepted' AND FOUND AND NOT webhook._needs_confirm(coalesce(kept.entry, 'function'), settings)
    THEN
        RETURN verdict.outcome;
    END IF;
    RAISE SQLSTATE 'WH000';
EXCEPTION WHEN SQLSTATE 'WH000' THEN
    RETURN NULL;
END
$$;

CREATE OR REPLACE FUNCTION webhook.retry_rejected(source text) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
#variable_conflict use_variable
DECLARE
    name text COLLATE "C";
    settings jsonb;
    kept webhook._rejected;
    opened webhook._opened[];
    has_been_live boolean;
    outcomes text[];
    made bigint := 0;
    left_listed bigint := 0;
BEGIN
    PERFORM webhook._check_rights();
    name := (webhook._source(source)).source;
    settings := webhook._use_source(name);
    FOR kept IN SELECT * FROM webhook._rejected r WHERE r.source = name ORDER BY r.received_at LOOP
        opened := webhook._judge(settings, kept.raw, kept.sig, kept.received_at);
        CONTINUE WHEN opened[1].cause NOT IN ('handshake', 'empty_batch');
        -- Turning test_mode on for a source with real payments must not book its old test events.
        IF settings @> '{"options": {"test_mode": true}}' AND EXISTS (SELECT FROM generate_subscripts(opened, 1) at
                                                                      WHERE webhook._is_marked('test', settings, opened[at]))
        THEN
            has_been_live := coalesce(has_been_live, webhook._has_been_live(settings));
            CONTINUE WHEN has_been_live;
        END IF;
        CONTINUE WHEN opened[1].cause IS NULL AND webhook._misdirection(settings, opened) IS NOT NULL;
        outcomes := ARRAY(SELECT webhook._retry_event(settings, kept, opened[place])
                          FROM unnest(webhook._in_order_of_id(opened)) place WHERE opened[1].cause IS NULL);
        made := made + cardinality(array_positions(outcomes, 'accepted'));
        IF array_position(outcomes, NULL) IS NULL THEN
            DELETE FROM webhook._rejected r WHERE r.source = name AND r.received_at = kept.received_at AND r.id = kept.id;
        ELSIF kept.reason <> 'test_event' THEN
            left_listed := left_listed + 1;
        END IF;
    END LOOP;
    IF left_listed > 0 THEN
        RAISE NOTICE 'left % authentic deliveries listed, since no job would do all their work', left_listed USING
            HINT = 'Have the provider send them again, or pass each to webhook.recover_event() in a transaction that does its work.';
    END IF;
    RETURN made;
END
$$;
COMMENT ON FUNCTION webhook.retry_rejected IS
    'judges a source''s kept deliveries again, with today''s secrets; gives the number of new events';
