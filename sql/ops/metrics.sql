-- Monitoring, in Prometheus's text format.

CREATE OR REPLACE FUNCTION webhook._label(name text, value text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('%s="%s"', name, replace(replace(replace(value, E'\\', E'\\\\'), '"', E'\\"'), E'\n', E'\\n'))
$$;

CREATE OR REPLACE FUNCTION webhook._samples() RETURNS TABLE (name text, help text, labels text, value numeric)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    clock timestamptz := clock_timestamp();
    one record;
BEGIN
    FOR one IN SELECT * FROM webhook.health LOOP
        RETURN QUERY SELECT m.name, m.help, webhook._label('source', one.source) COLLATE "default", m.value FROM (VALUES
            ('last_accepted_timestamp_seconds', 'When the source last accepted an event.', extract(epoch FROM one.last_accepted_at)),
            ('accepted_24h', 'Events accepted in this hour and the 23 before.', one.accepted_24h),
            ('duplicates_24h', 'Committed duplicates in this hour and the 23 before.', one.duplicates_24h),
            ('rejected_24h', 'Committed rejections in this hour and the 23 before.', one.rejected_24h),
            ('dropped_24h', 'Rejections that there was no room to keep, in this hour and the 23 before.', one.dropped_24h),
            ('pending_jobs', 'The source''s pending jobs.', one.pending_jobs),
            ('running_jobs', 'The source''s running jobs.', one.running_jobs),
            ('dead_jobs', 'The source''s dead jobs.', one.dead_jobs),
            ('oldest_pending_timestamp_seconds', 'When the source''s oldest pending job was made.', extract(epoch FROM one.oldest_pending_at))
        ) m (name, help, value);
    END LOOP;

    FOR one IN SELECT r.source, r.reason, max(r.last_at) AS last_at FROM webhook.rejections r GROUP BY 1, 2 LOOP
        RETURN QUERY SELECT 'last_rejected_timestamp_seconds', 'When a rejection for this reason last committed, within a week.',
            concat_ws(',', webhook._label('source', coalesce(one.source, '')), webhook._label('reason', one.reason)) COLLATE "default",
            extract(epoch FROM one.last_at);
    END LOOP;

    FOR one IN
        SELECT c.consumer, coalesce(o.pending, 0) AS pending, coalesce(o.running, 0) AS running, coalesce(d.dead, 0) AS dead, o.due_at
        FROM (SELECT DISTINCT s.consumer FROM webhook._subscriptions s) c
        LEFT JOIN (SELECT j.consumer, count(*) FILTER (WHERE j.state = 'pending') AS pending,
                          count(*) FILTER (WHERE j.state = 'running') AS running,
                          min(coalesce(nullif(j.next_attempt_at, 'infinity'), j.created_at)) AS due_at
                   FROM webhook._jobs j WHERE j.next_attempt_at IS NOT NULL GROUP BY 1) o USING (consumer)
        LEFT JOIN (SELECT j.consumer, count(*) AS dead FROM webhook._jobs j WHERE j.state = 'dead' GROUP BY 1) d USING (consumer)
    LOOP
        RETURN QUERY SELECT m.name, m.help, webhook._label('consumer', one.consumer) COLLATE "default", m.value FROM (VALUES
            ('consumer_pending_jobs', 'The consumer''s pending jobs.', one.pending::numeric),
            ('consumer_running_jobs', 'The consumer''s running jobs.', one.running),
            ('consumer_dead_jobs', 'The consumer''s dead jobs.', one.dead),
            ('consumer_lag_seconds', 'How long the consumer''s longest-due job has waited.', greatest(extract(epoch FROM clock - one.due_at), 0))
        ) m (name, help, value);
    END LOOP;

    RETURN QUERY
    SELECT s.gauge, 'Present only while webhook.doctor() reports it.',
           concat_ws(',', webhook._label('source', s.source), CASE WHEN s.consumer IS NOT NULL THEN webhook._label('consumer', s.consumer) END),
           s.count::numeric
    FROM webhook._symptoms() s;

    RETURN QUERY SELECT 'doctor_findings', 'What webhook.doctor() finds.', webhook._label('severity', level), count(d.severity)::numeric
    FROM unnest('{error, warning}'::text[]) level LEFT JOIN webhook.doctor() d ON d.severity = level GROUP BY level;
END
$$;

CREATE OR REPLACE FUNCTION webhook.metrics() RETURNS text
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT webhook._check_rights();
    SELECT string_agg(family, '' ORDER BY name COLLATE "C")
    FROM (SELECT name, format(E'# HELP webhook_%1$s %2$s\n# TYPE webhook_%1$s gauge\n', name, help)
                       || string_agg(format(E'webhook_%s{%s} %s\n', name, labels, trim_scale(value)), '' ORDER BY labels COLLATE "C")
          FROM webhook._samples() WHERE value IS NOT NULL GROUP BY name, help) f (name, family)
$$;
COMMENT ON FUNCTION webhook.metrics IS 'health, each consumer''s backlog and lag, and the number of findings, as Prometheus text';
