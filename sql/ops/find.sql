-- Searching bodies for a text. No index could serve that without slowing ingest, so it is a scan, from
-- the newest event back, that stops at a time limit.

-- From when to read, so that about `page` of these sources' bodies lie between then and `until`. `start` is
-- a guess, which each look at a full page moves closer. `newest` and `size` say what was found there.
CREATE OR REPLACE FUNCTION webhook._search_page(
    sources text[], page int, until timestamptz, INOUT start timestamptz, OUT newest timestamptz, OUT size int
) LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    times timestamptz[];
BEGIN
    LOOP
        SELECT array_agg(sample.received_at ORDER BY sample.received_at DESC) INTO times
        FROM (SELECT e.received_at FROM webhook.events e
              WHERE e.source = ANY (sources) AND e.raw IS NOT NULL AND e.received_at >= start AND e.received_at < until
              ORDER BY e.source DESC, e.received_at DESC LIMIT page) sample;
        newest := times[1];
        size := coalesce(cardinality(times), 0);
        EXIT WHEN size < page OR times[page / 8] = start;
        start := times[page / 8];
    END LOOP;
END
$$;

-- Whether any event of that time has lost its body. It reads no more events than the search did.
CREATE OR REPLACE FUNCTION webhook._lacks_bodies(sources text[], start timestamptz, until timestamptz) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name text;
    signer bigint;
BEGIN
    FOR name, signer IN
        SELECT k.source, k.secret_id FROM webhook._secrets k WHERE k.source = ANY (sources) UNION ALL SELECT unnest(sources), NULL
    LOOP
        PERFORM FROM (SELECT e.received_at, e.raw FROM webhook.events e WHERE e.source = name AND e.secret_id = signer AND e.origin <> 'legacy'
                      UNION ALL
                      SELECT e.received_at, e.raw FROM webhook.events e
                      WHERE e.source = name AND e.secret_id IS NULL AND signer IS NULL AND e.origin <> 'legacy') e
        WHERE e.received_at >= start AND e.received_at < until AND e.raw IS NULL LIMIT 1;
        IF FOUND THEN
            RETURN true;
        END IF;
    END LOOP;
    RETURN false;
END
$$;

-- These need no time limit, since a server keeps only so many.
CREATE OR REPLACE FUNCTION webhook._search_rejected(wanted bytea, name text, start timestamptz, until timestamptz, most int)
RETURNS TABLE (at timestamptz, source text)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT r.received_at, r.source::text COLLATE "default" FROM webhook._rejected r
    WHERE (name IS NULL OR r.source = name) AND r.received_at >= start AND r.received_at < until AND position(wanted IN r.raw) > 0
    ORDER BY 1 DESC LIMIT most;
END
$$;

-- Up to `most` events that hold the text, newest first, and then a row with only `at` if the time ran
-- out. Nothing before that was read.
CREATE OR REPLACE FUNCTION webhook._search_events(
    wanted bytea, sources text[], oldest timestamptz, until timestamptz, most int, deadline timestamptz
) RETURNS TABLE (at timestamptz, source text, event_id text, event_type text, object_id text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    page int := greatest(10000, cardinality(sources));
    start timestamptz := oldest;
    found_page record;
    event record;
BEGIN
    WHILE until > oldest LOOP
        found_page := webhook._search_page(sources, page, until, start);
        FOR event IN
            SELECT e.received_at, e.source, e.event_id, e.event_type, e.object_id, e.raw FROM webhook.events e
            WHERE e.source = ANY (sources) AND e.raw IS NOT NULL AND e.received_at >= found_page.start AND e.received_at < until
            ORDER BY e.received_at DESC
        LOOP
            IF clock_timestamp() > deadline THEN
                RETURN QUERY SELECT event.received_at, NULL, NULL, NULL, NULL;
                RETURN;
            ELSIF position(wanted IN event.raw) > 0 THEN
                RETURN QUERY SELECT event.received_at, event.source::text COLLATE "default", event.event_id::text COLLATE "default",
                                    event.event_type, event.object_id::text COLLATE "default";
                most := most - 1;
                IF most = 0 THEN
                    RETURN;
                END IF;
            END IF;
        END LOOP;
        -- The next guess is two thirds of a page, if events came as fast before.
        until := found_page.start;
        start := greatest(oldest, until - nullif(found_page.newest - until, '0') * least(0.66 * page / greatest(found_page.size, 1), 8));
    END LOOP;
END
$$;

CREATE OR REPLACE FUNCTION webhook._find_text(needle text, name text, since interval, max_rows int, until timestamptz, time_limit interval)
RETURNS TABLE (at timestamptz, source text, event_id text, event_type text, object_id text, what text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
SET enable_incremental_sort = off SET jit = off SET work_mem = '64MB' AS $$
DECLARE
    wanted bytea := convert_to(webhook._sized('text', needle, 512), 'UTF8');
    sources text[] := CASE WHEN name IS NOT NULL THEN ARRAY[(webhook._source(name)).source] END;
    clock timestamptz := clock_timestamp();
    oldest timestamptz;
    given int := 0;
BEGIN
    IF (since BETWEEN '0' AND '1000 years' AND max_rows BETWEEN 1 AND 10000 AND time_limit BETWEEN '0' AND '1 minute') IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'since, max_rows or time_limit is out of range',
            HINT = 'since is an age such as ''90 days'', max_rows is from 1 to 10,000, and time_limit is at most a minute.';
    ELSIF name IS NULL THEN
        SELECT array_agg(s.source) INTO sources FROM webhook._sources s;
    END IF;
    oldest := clock - since;
    until := least(until, clock);
    FOR at, source, event_id, event_type, object_id, what IN
        SELECT e.*, 'event' FROM webhook._search_events(wanted, sources, oldest, until, max_rows + 1, clock + time_limit) e
        UNION ALL
        SELECT *, NULL, NULL, NULL, 'rejection' FROM webhook._search_rejected(wanted, name, oldest, until, max_rows + 1)
        ORDER BY 1 DESC
    LOOP
        IF source IS NULL OR given = max_rows THEN
            RETURN QUERY SELECT at, NULL, NULL, NULL, NULL, format(
                'stopped early, at its %s. To go on from there, pass until => %L.',
                CASE WHEN source IS NULL THEN 'time_limit' ELSE 'max_rows' END, at + interval '1 microsecond');
            RETURN;
        END IF;
        given := given + 1;
        RETURN NEXT;
    END LOOP;
    IF webhook._lacks_bodies(sources, oldest, until) THEN
        RETURN QUERY SELECT oldest, NULL, NULL, NULL, NULL, 'not searched: some bodies of this time were purged or erased';
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION webhook.find(
    text text, source text DEFAULT NULL, since interval DEFAULT '30 days', max_rows int DEFAULT 100,
    until timestamptz DEFAULT NULL, time_limit interval DEFAULT '2 seconds'
) RETURNS TABLE (at timestamptz, source text, event_id text, event_type text, object_id text, what text)
LANGUAGE sql ROWS 10 SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT webhook._check_rights();
    SELECT * FROM webhook._find_text($1, $2, $3, $4, $5, $6)
$$;
COMMENT ON FUNCTION webhook.find IS 'events and kept rejections whose body holds a text, newest first; a last row says if it has not seen all';
