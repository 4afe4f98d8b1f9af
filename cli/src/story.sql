-- All that is known of $1, as rows for story.rs. $2 is a source or NULL. Bodies are searched from
-- $3 back, for as long as $4, and not at all if that is NULL.
WITH found AS MATERIALIZED (
    SELECT * FROM webhook.find($1, $2, '20 years', 100, $3::timestamptz, $4::interval) WHERE $4 IS NOT NULL
), traced AS MATERIALIZED (
    SELECT at, source, event_id, what, detail, bool_and(is_mention) AS is_mention
    FROM (SELECT *, false AS is_mention FROM webhook.trace($1, $2)
          UNION ALL
          SELECT t.*, true FROM (SELECT * FROM found WHERE what = 'event' OFFSET 0) f, webhook.trace(f.event_id, f.source) t
          WHERE t.source = f.source AND t.event_id = f.event_id) t
    GROUP BY 1, 2, 3, 4, 5
)
SELECT t.at, t.source, t.event_id, t.what, t.is_mention, coalesce(
    CASE t.what WHEN 'event' THEN (
        SELECT json_build_object('event_type', event_type, 'object_id', object_id, 'origin', origin)
        FROM webhook.events e WHERE e.source = t.source COLLATE "C" AND e.event_id = t.event_id COLLATE "C") END,
    json_build_object('detail', t.detail)) AS facts, t.what <> 'event' AS is_later
FROM traced t WHERE t.what NOT LIKE 'job %'
UNION ALL
SELECT coalesce(j.finished_at, j.created_at), t.source, t.event_id, 'job', t.is_mention, to_json(j), true
FROM traced t, LATERAL (
    SELECT consumer, state, attempts, last_error, next_attempt_at, postponed, created_at, finished_at FROM webhook.jobs j
    WHERE j.source = t.source COLLATE "C" AND j.event_id = t.event_id COLLATE "C" OFFSET 0) j
WHERE t.what = 'event'
UNION ALL
SELECT f.at, f.source, NULL, 'rejection', true, (
    SELECT json_build_object('reason', reason, 'hint', hint) FROM webhook.rejected_deliveries r
    WHERE r.source = f.source COLLATE "C" AND r.received_at = f.at LIMIT 1), false
FROM found f WHERE f.what = 'rejection'
UNION ALL
SELECT at + interval '1 microsecond', NULL, NULL, CASE WHEN what LIKE 'stopped%' THEN 'stopped' ELSE 'purged' END, true, NULL, true
FROM found WHERE source IS NULL
ORDER BY 1, 7, 4
