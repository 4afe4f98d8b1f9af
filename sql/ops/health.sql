-- Views for monitoring. They read counts, unfinished jobs, and a day of one index of the ledger.

-- A day is this clock hour and the 23 before.
CREATE OR REPLACE FUNCTION webhook._day_start() RETURNS timestamptz
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN date_bin('1 hour', statement_timestamp(), 'epoch') - interval '23 hours';
END
$$;

-- The events that each secret let in. Those that were recovered have none.
CREATE OR REPLACE VIEW webhook._accepted AS
SELECT k.source, k.secret_id,
       (SELECT max(e.received_at) FROM webhook.events e
        WHERE e.source = k.source AND e.secret_id = k.secret_id AND e.origin <> 'legacy') AS last_at,
       (SELECT count(*) FROM webhook.events e
        WHERE e.source = k.source AND e.secret_id = k.secret_id AND e.origin <> 'legacy'
          AND e.received_at >= webhook._day_start()) AS in_a_day
FROM webhook._secrets k
UNION ALL
SELECT s.source, NULL,
       (SELECT e.received_at FROM webhook.events e
        WHERE e.source = s.source AND e.secret_id IS NULL AND e.origin <> 'legacy'
        ORDER BY e.secret_id DESC, e.received_at DESC LIMIT 1),
       (SELECT count(*) FROM webhook.events e
        WHERE e.source = s.source AND e.secret_id IS NULL AND e.origin <> 'legacy'
          AND e.received_at >= webhook._day_start())
FROM webhook._sources s;

-- A function, so that its reader needs no right on _secrets, however the tables are laid out.
CREATE OR REPLACE FUNCTION webhook._secret_uses() RETURNS TABLE (
    source text, secret_id bigint, created_at timestamptz, retired_at timestamptz,
    last_matched_at timestamptz, path text
) LANGUAGE plpgsql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    PERFORM webhook._check_rights();
    RETURN QUERY
    SELECT k.source, k.secret_id, k.created_at, k.retired_at, greatest(a.last_at, m.last_at), k.path
    FROM webhook._secrets k
    LEFT JOIN webhook._accepted a ON a.source = k.source AND a.secret_id = k.secret_id
    LEFT JOIN (SELECT t.source, t.secret_id, max(t.last_at) AS last_at FROM webhook._tallies t GROUP BY 1, 2) m
        ON m.source = k.source AND m.secret_id = k.secret_id;
END
$$;

CREATE OR REPLACE VIEW webhook.secrets AS SELECT * FROM webhook._secret_uses();
COMMENT ON VIEW webhook.secrets IS 'each secret and when it last matched, without its value';

CREATE OR REPLACE VIEW webhook.health AS
SELECT source,
       a.last_accepted_at,
       coalesce(a.accepted, 0)::bigint AS accepted_24h,
       coalesce(t.duplicates, 0)::bigint AS duplicates_24h,
       coalesce(t.rejected, 0)::bigint AS rejected_24h,
       coalesce(o.pending, 0) AS pending_jobs,
       o.oldest_pending_at,
       coalesce(d.dead, 0) AS dead_jobs,
       coalesce(o.running, 0) AS running_jobs,
       coalesce(t.dropped, 0)::bigint AS dropped_24h
FROM webhook._sources
LEFT JOIN (
    SELECT source, max(last_at) AS last_accepted_at, sum(in_a_day) AS accepted FROM webhook._accepted GROUP BY source
) a USING (source)
LEFT JOIN (
    -- Release 0.1.0 counted accepted events here too.
    SELECT source,
           sum(calls) FILTER (WHERE kind = 'duplicate') AS duplicates,
           sum(calls) FILTER (WHERE kind NOT IN ('accepted', 'duplicate', 'dropped')) AS rejected,
           sum(calls) FILTER (WHERE kind = 'dropped') AS dropped
    FROM webhook._tallies WHERE hour >= webhook._day_start() GROUP BY source
) t USING (source)
LEFT JOIN (
    SELECT source,
           count(*) FILTER (WHERE state = 'pending') AS pending,
           min(created_at) FILTER (WHERE state = 'pending') AS oldest_pending_at,
           count(*) FILTER (WHERE state = 'running') AS running
    FROM webhook._jobs WHERE next_attempt_at IS NOT NULL GROUP BY source
) o USING (source)
LEFT JOIN (
    SELECT source, count(*) AS dead FROM webhook._jobs WHERE state = 'dead' GROUP BY source
) d USING (source);
COMMENT ON VIEW webhook.health IS
    'for each source: committed verdicts in this hour and the 23 before, and unfinished jobs';

CREATE OR REPLACE VIEW webhook.rejections AS
SELECT nullif(source, '') AS source, hour, kind AS reason, sum(calls)::bigint AS count, max(last_at) AS last_at
FROM webhook._tallies
WHERE kind NOT IN ('accepted', 'duplicate', 'dropped') AND hour > statement_timestamp() - interval '168 hours'
GROUP BY _tallies.source, hour, kind;
COMMENT ON VIEW webhook.rejections IS
    'committed rejections by hour for the last week; source is NULL for unknown names';

CREATE OR REPLACE VIEW webhook.traffic AS
SELECT source, hour, sum(accepted)::bigint AS accepted, sum(duplicates)::bigint AS duplicates, sum(rejected)::bigint AS rejected
FROM (SELECT source, date_bin('1 hour', received_at, 'epoch'), count(*), 0, 0 FROM webhook.events
      WHERE origin <> 'legacy' AND received_at >= webhook._day_start() GROUP BY 1, 2
      UNION ALL
      SELECT source, hour, 0, CASE kind WHEN 'duplicate' THEN calls ELSE 0 END, CASE kind WHEN 'duplicate' THEN 0 ELSE calls END
      FROM webhook._tallies WHERE hour >= webhook._day_start() AND source <> '' AND kind NOT IN ('accepted', 'dropped')
     ) counts (source, hour, accepted, duplicates, rejected)
GROUP BY source, hour;
COMMENT ON VIEW webhook.traffic IS 'for each source: committed verdicts in each hour of the last day that had any';
