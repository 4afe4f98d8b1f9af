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

-- The first `size` due jobs, but for those already `seen`, each as its source, a line break and its
-- event's id.
CREATE OR REPLACE FUNCTION webhook._due_page(consumer text, clock timestamptz, size int, seen text[], OUT jobs text[], OUT is_full boolean)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    SELECT array_agg(p.source || chr(10) || p.event_id ORDER BY p.next_attempt_at), count(*) = size INTO jobs, is_full
    FROM (SELECT j.source, j.event_id, j.next_attempt_at FROM webhook._jobs j
          WHERE j.consumer = consumer COLLATE "C" AND j.next_attempt_at <= clock ORDER BY j.next_attempt_at LIMIT size) p;
    jobs := ARRAY(SELECT job FROM unnest(jobs) job WHERE job NOT IN (SELECT unnest(seen)));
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
    -- Citus must plan each statement for its values. _claim puts this setting back as it returns.
    SET LOCAL plan_cache_mode = auto;
    OPEN due NO SCROLL FOR
    WITH RECURSIVE pages (size, seen, jobs, is_full) AS (
        SELECT first_size, '{}'::text[], p.* FROM webhook._due_page(consumer, clock, first_size, '{}') p
        UNION ALL
        SELECT 4 * size, seen || pages.jobs, p.* FROM pages, webhook._due_page(consumer, clock, 4 * size, seen || pages.jobs) p
        WHERE pages.is_full AND size < 10000
    )
    SELECT j AS job, NULL::text AS event_id, NULL::text AS event_type, NULL::timestamptz AS occurred_at, NULL::bytea AS raw
    FROM pages, unnest(jobs) key,
         webhook._lock_if_due(split_part(key, chr(10), 1), substr(key, strpos(key, chr(10)) + 1), consumer, clock) j;
    RETURN due;
END
$$;
