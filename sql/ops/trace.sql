-- All that is known of one id. Every statement reads by index, and names its sources.

-- The keys are indexed by action first, so this steps from one action to the next.
CREATE OR REPLACE FUNCTION webhook._actions() RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    reached text COLLATE "C" := '';
    actions text[] := '{}';
BEGIN
    LOOP
        SELECT k.action INTO reached FROM webhook.once_keys k WHERE k.action > reached ORDER BY k.action LIMIT 1;
        EXIT WHEN NOT FOUND;
        actions := array_append(actions, reached);
    END LOOP;
    RETURN actions;
END
$$;

CREATE OR REPLACE FUNCTION webhook._trace_key(action text, key text) RETURNS SETOF webhook._trace
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    RETURN QUERY
    SELECT k.created_at, o.source::text COLLATE "default", o.event_id::text COLLATE "default", 'once',
           concat('action ', k.action, ', key ', k.key, ', fingerprint ' || k.fingerprint) COLLATE "default"
    FROM webhook.once_keys k LEFT JOIN webhook._once_events o ON o.action = k.action AND o.key = k.key
    WHERE k.action = action COLLATE "C" AND k.key = key COLLATE "C";
END
$$;

CREATE OR REPLACE FUNCTION webhook._trace_event(source text, event_id text) RETURNS SETOF webhook._trace
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    name text COLLATE "C" := source;
    id text COLLATE "C" := event_id;
    taken record;
BEGIN
    RETURN QUERY
    SELECT e.received_at, source, event_id, 'event',
           concat_ws(', ', 'origin ' || e.origin, 'type ' || e.event_type, 'object ' || e.object_id,
                     'secret ' || e.secret_id::text, CASE WHEN e.raw IS NULL THEN 'no body' END) COLLATE "default"
    FROM webhook.events e WHERE e.source = name AND e.event_id = id;

    RETURN QUERY
    SELECT v.received_at, source, event_id, 'variant',
           concat('another body, number ', v.variant, ', under id ' || nullif(v.claimed_id, v.event_id)) COLLATE "default"
    FROM webhook.variants v WHERE v.source = name AND v.event_id = id;

    RETURN QUERY
    SELECT coalesce(j.finished_at, j.created_at), source, event_id, ('job ' || j.state) COLLATE "default",
           concat('consumer ', j.consumer, ', attempts ', j.attempts,
                  CASE WHEN j.next_attempt_at = 'infinity' THEN ', waiting for its object or for a pause to end'
                       WHEN j.state = 'running' THEN ', leased until ' || j.next_attempt_at::text
                       ELSE ', due at ' || j.next_attempt_at::text END,
                  CASE WHEN j.state = 'pending' THEN ', postponed since ' || j.postponed_at::text END,
                  ', last error: ' || j.last_error) COLLATE "default"
    FROM webhook._jobs j WHERE j.source = name AND j.event_id = id;

    RETURN QUERY
    SELECT d.doubted_at, source, event_id, 'doubt',
           concat('consumer ', d.consumer, ' reported a failure after it had completed the job') COLLATE "default"
    FROM webhook._doubts d WHERE d.source = name AND d.event_id = id;

    RETURN QUERY
    SELECT r.replayed_at, source, event_id, 'replay',
           concat('consumer ', r.consumer, ', which had done it at ', r.was_done_at) COLLATE "default"
    FROM webhook._replays r WHERE r.source = name AND r.event_id = id;

    FOR taken IN
        SELECT o.action, o.key FROM webhook._once_events o
        WHERE o.source = name AND hashtext(o.event_id) = hashtext(id) AND o.event_id = id
    LOOP
        RETURN QUERY SELECT * FROM webhook._trace_key(taken.action, taken.key);
    END LOOP;
END
$$;

CREATE OR REPLACE FUNCTION webhook._trace_id(id text, source text) RETURNS SETOF webhook._trace
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_custom_plan AS $$
#variable_conflict use_variable
DECLARE
    wanted text COLLATE "C" := webhook._required('id', id);
    hash int := hashtext(wanted);
    sources text[] := CASE WHEN source IS NOT NULL THEN ARRAY[(webhook._source(source)).source] END;
    actions text[] := webhook._actions();
    keys webhook._trace[];
    event_sources text[];
    event_ids text[];
BEGIN
    IF source IS NULL THEN
        SELECT array_agg(s.source) INTO sources FROM webhook._sources s;
    END IF;
    SELECT array_agg(k.action) INTO actions FROM webhook.once_keys k WHERE k.action = ANY (actions) AND k.key = wanted;
    keys := ARRAY(SELECT k FROM unnest(actions) action, webhook._trace_key(action, wanted) k
                  WHERE source IS NULL OR k.source IS NULL OR k.source = source);
    SELECT array_agg(m.source), array_agg(m.event_id) INTO event_sources, event_ids
    FROM (SELECT e.source, e.event_id FROM webhook.events e WHERE e.source = ANY (sources) AND e.event_id = wanted
          UNION ALL
          -- Written so that only the index by object can serve it.
          SELECT e.source, e.event_id FROM webhook.events e
          WHERE hashtext(e.object_id) = hash AND e.object_id = wanted AND (e.source <> source COLLATE "C") IS NOT TRUE) m;

    RETURN QUERY
    SELECT * FROM unnest(keys)
    UNION
    SELECT t.* FROM (SELECT * FROM unnest(event_sources, event_ids) UNION SELECT k.source, k.event_id FROM unnest(keys) k) m (source, event_id),
                    webhook._trace_event(m.source, m.event_id) t
    ORDER BY 1, 4, 5;
END
$$;

CREATE OR REPLACE FUNCTION webhook.trace(id text, source text DEFAULT NULL)
RETURNS TABLE (at timestamptz, source text, event_id text, what text, detail text)
LANGUAGE sql STABLE ROWS 10 SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT webhook._check_rights();
    SELECT * FROM webhook._trace_id($1, $2)
$$;
COMMENT ON FUNCTION webhook.trace IS 'all that is known of an event id, an object id or a once key, oldest first';
