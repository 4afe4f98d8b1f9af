-- What the command and its console need, and the other views cannot give by index.

CREATE OR REPLACE VIEW webhook.unfinished_jobs AS
SELECT consumer, source, event_id, state, attempts, last_error,
       CASE next_attempt_at WHEN 'infinity' THEN created_at ELSE next_attempt_at END AS next_attempt_at,
       finished_at, object_id, created_at, state = 'pending' AND postponed_at IS NOT NULL AS postponed
FROM webhook._jobs WHERE next_attempt_at IS NOT NULL OR state = 'dead';
COMMENT ON VIEW webhook.unfinished_jobs IS 'the pending, running and dead rows of jobs, without reading the others';
