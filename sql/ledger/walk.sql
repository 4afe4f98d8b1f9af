-- Walking a source's events in the order of their arrival.
--
-- A source that the statistics have not seen is estimated at one row. Any statement that can be
-- planned as "read the whole source, then filter" will then be, and a walk that repeats it is quadratic.
-- So this page comes from one index, and callers then reach each event by its whole primary key.

-- The next thousand or so events that have a body, from after `reached` to before `until`. It moves
-- `reached` on, to NULL when there are none.
CREATE OR REPLACE FUNCTION webhook._next_events(source text, INOUT reached timestamptz, until timestamptz, OUT event_ids text[])
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_sort = off SET jit = off AS $$
#variable_conflict use_variable
BEGIN
    SELECT coalesce(array_agg(page.event_id), '{}'), max(page.received_at) INTO event_ids, reached
    FROM (SELECT e.event_id, e.received_at FROM webhook.events e
          WHERE e.source = source COLLATE "C" AND e.raw IS NOT NULL AND e.received_at > reached AND e.received_at < until
          ORDER BY e.received_at FETCH FIRST 1000 ROWS WITH TIES) page;
END
$$;
