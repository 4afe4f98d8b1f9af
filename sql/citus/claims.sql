-- Finding due jobs on shards. Citus locks rows only in a statement that names one source.

CREATE OR REPLACE FUNCTION webhook._lock_if_due(source text, event_id text, consumer text, clock timestamptz)
RETURNS SETOF webhook._jobs
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    RETURN QUERY SELECT * FROM webhook._jobs j
    WHERE j.source = source AND j.event_id = event_id AND j.consumer = consumer AND j.next_attempt_at <= clock
    FOR NO KEY UPDATE SKIP LOCKED;
END
$$;

CREATE OR REPLACE FUNCTION webhook._due_page(consumer text, clock timestamptz, size int, OUT sources text[], OUT event_ids text[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    SELECT array_agg(p.source ORDER BY p.next_attempt_at), array_agg(p.event_id ORDER BY p.next_attempt_at)
    INTO sources, event_ids
    FROM (SELECT j.source, j.event_id, j.next_attempt_at FROM webhook._jobs j
          WHERE j.consumer = consumer COLLATE "C" AND j.next_attempt_at <= clock
          ORDER BY j.next_attempt_at LIMIT size) p;
END
$$;

-- Like _due_jobs, but without the events. It reads a page of due jobs, and locks each as it is
-- fetched. If other claims hold them all, it reads a longer page.
CREATE OR REPLACE FUNCTION webhook._due_on_shards(consumer text, clock timestamptz, wanted int) RETURNS refcursor
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    first_size int := 4 * wanted + 200;
    due refcursor;
BEGIN
    -- Citus must plan each statement for its values. claim_jobs puts this setting back as it returns.
    SET LOCAL plan_cache_mode = auto;
    OPEN due NO SCROLL FOR
    WITH RECURSIVE pages (size, sources, event_ids) AS (
        SELECT first_size, p.* FROM webhook._due_page(consumer, clock, first_size) p
        UNION ALL
        SELECT 4 * size, p.* FROM pages, webhook._due_page(consumer, clock, 4 * size) p
        WHERE cardinality(pages.event_ids) = size AND size < 10000
    )
    SELECT j AS job, NULL::text AS event_id, NULL::text AS event_type, NULL::timestamptz AS occurred_at, NULL::bytea AS raw
    FROM pages, unnest(sources, event_ids) p (source, event_id), webhook._lock_if_due(p.source, p.event_id, consumer, clock) j;
    RETURN due;
END
$$;
