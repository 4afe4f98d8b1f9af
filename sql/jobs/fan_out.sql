-- Which events get a job, and making it.

-- The subscriptions that govern a source: its own, and for other consumers those to every source.
-- STABLE, so that it reads with the snapshot of the statement that calls it.
CREATE OR REPLACE FUNCTION webhook._subscriptions_of(source text) RETURNS webhook._subscriptions[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    one webhook._subscriptions;
    governing webhook._subscriptions[];
    consumers text[] := '{}';
BEGIN
    FOR one IN SELECT * FROM webhook._subscriptions s WHERE s.source IN (source, '') ORDER BY s.source DESC LOOP
        CONTINUE WHEN one.consumer = ANY (consumers);
        consumers := array_append(consumers, one.consumer);
        governing := array_append(governing, one);
    END LOOP;
    RETURN governing;
END
$$;

-- It pins no search_path, so that it can be inlined.
CREATE OR REPLACE FUNCTION webhook._takes_type(type_patterns text[], event_type text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT type_patterns IS NULL OR coalesce(event_type, '') OPERATOR(pg_catalog.~~) ANY (type_patterns)
$$;

-- Tells the workers that listen, as this transaction commits, that a job is due.
CREATE OR REPLACE FUNCTION webhook._wake(subscription webhook._subscriptions) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- A worker node has no listeners, and could not prepare a transaction that notifies.
    IF subscription.notify AND NOT webhook._is_worker() THEN
        PERFORM pg_notify('webhook_jobs', subscription.consumer);
    END IF;
END
$$;

-- Makes the jobs that these subscriptions want for an event, and gives the number that were not there yet.
CREATE OR REPLACE FUNCTION webhook._make_jobs(subscriptions webhook._subscriptions[], created_at timestamptz, event webhook.events)
RETURNS int
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    -- Citus lets a routed call reach its shard only by a value of the collation that it was routed by.
    source text COLLATE "default" := event.source;
    subscription webhook._subscriptions;
    has_read boolean;
    payload jsonb;
    matches boolean;
    made int := 0;
BEGIN
    FOREACH subscription IN ARRAY coalesce(subscriptions, '{}') LOOP
        matches := webhook._takes_type(subscription.type_patterns, event.event_type);
        IF matches AND subscription.match IS NOT NULL THEN
            IF has_read IS NULL THEN
                payload := (webhook._job_payload(event.raw)).payload;
                has_read := true;
            END IF;
            matches := payload @> subscription.match;
        END IF;
        CONTINUE WHEN NOT matches;
        -- Where `matches` is NULL, the job is dead, so that somebody looks.
        INSERT INTO webhook._jobs (source, event_id, consumer, object_id, event_at, created_at, state, next_attempt_at, finished_at,
                                   first_attempt_at, last_error)
        VALUES (source, event.event_id, subscription.consumer, event.object_id, coalesce(event.occurred_at, event.received_at), created_at,
                CASE WHEN matches THEN 'pending' ELSE 'dead' END, CASE WHEN matches THEN event.received_at END,
                CASE WHEN matches IS NULL THEN created_at END, CASE WHEN matches IS NULL THEN 'infinity'::timestamptz END,
                CASE WHEN matches IS NULL THEN 'option match cannot be judged: the body is not JSON, or is too heavy or too deep for a payload' END)
        ON CONFLICT DO NOTHING;
        CONTINUE WHEN NOT FOUND;
        made := made + 1;
        IF matches AND subscription.notify THEN
            PERFORM webhook._wake(subscription);
        END IF;
    END LOOP;
    RETURN made;
END
$$;
