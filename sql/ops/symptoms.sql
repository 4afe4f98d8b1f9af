-- Findings that doctor() words, and that metrics() also gives a gauge each, so that an alert can name the culprit.

CREATE OR REPLACE FUNCTION webhook._source_states() RETURNS TABLE (
    source text, provider text, created_at timestamptz, paused boolean, confirm boolean, is_local boolean, is_subscribed boolean,
    last_accepted_at timestamptz, accepted_24h bigint
) LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN QUERY
    SELECT s.source, s.provider, s.created_at, s.options @> '{"paused": true}', (s.options -> 'confirm')::boolean,
           s.provider = 'local' AND NOT EXISTS (SELECT 1 FROM webhook._providers p WHERE p.provider = 'local'),
           s.source IN (SELECT u.source FROM webhook._subscriptions u) OR EXISTS (SELECT 1 FROM webhook._subscriptions u WHERE u.source = ''),
           h.last_accepted_at, h.accepted_24h
    FROM webhook._sources s JOIN webhook.health h USING (source);
END
$$;

-- Whether a source has events with bodies, and none of the latest hundred has a job.
CREATE OR REPLACE FUNCTION webhook._makes_no_jobs(source text) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_sort = off AS $$
#variable_conflict use_variable
DECLARE
    id text;
BEGIN
    FOR id IN SELECT e.event_id FROM webhook.events e WHERE e.source = source AND e.raw IS NOT NULL ORDER BY e.received_at DESC LIMIT 100 LOOP
        PERFORM FROM webhook._jobs j WHERE j.source = source AND j.event_id = id LIMIT 1;
        IF FOUND THEN
            RETURN false;
        END IF;
    END LOOP;
    RETURN FOUND;
END
$$;

CREATE OR REPLACE FUNCTION webhook._source_symptoms() RETURNS TABLE (gauge text, source text, consumer text, count bigint, problem text, hint text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    one record;
BEGIN
    FOR one IN
        WITH refused AS MATERIALIZED (SELECT * FROM webhook.rejections r WHERE r.hour >= webhook._day_start() AND r.reason <> 'source_paused'),
             seen AS MATERIALIZED (SELECT * FROM webhook._source_states())
        SELECT s.*, rejecting.reasons, (s.provider, s.confirm IS TRUE) IN (SELECT provider, confirm IS TRUE FROM seen WHERE is_subscribed) AS has_peers
        FROM seen s LEFT JOIN (
            -- A stranger's stray request to a source that works is no finding.
            SELECT s.source, string_agg(DISTINCT r.reason, ', ') AS reasons
            FROM seen s JOIN refused r ON r.source = s.source AND r.last_at > coalesce(s.last_accepted_at, '-infinity')
            WHERE NOT s.paused GROUP BY s.source, s.accepted_24h, s.last_accepted_at
            HAVING sum(r.count) > 2 * s.accepted_24h
                OR s.last_accepted_at < now() - interval '1 hour'
                   AND (sum(r.count) >= 10 OR count(DISTINCT r.hour) > 1 AND max(r.last_at) > now() - interval '1 hour')
        ) rejecting ON rejecting.source = s.source
    LOOP
        IF one.paused THEN
            RETURN QUERY SELECT 'source_paused', one.source, NULL, 1::bigint, format('source "%s" is paused', one.source),
                'Its provider will give up. Resume it with webhook.alter_source(), or call webhook.remove_source().';
        ELSIF NOT one.is_local AND coalesce(one.last_accepted_at, one.created_at) < now() - interval '1 day' THEN
            RETURN QUERY SELECT 'source_silent', one.source, NULL, 1::bigint, format('source "%s" has been silent for over a day', one.source),
                'Check webhook.rejections and the provider''s delivery log.';
        END IF;
        IF one.reasons IS NOT NULL THEN
            RETURN QUERY SELECT 'source_only_rejects', one.source, NULL, 1::bigint, format('source "%s" only rejects: %s', one.source, one.reasons),
                'Its secret, its certificate, its mode or its receiver has probably changed. webhook.rejected_deliveries has a hint for '
                'each one that was kept. Mend the cause, then call webhook.retry_rejected().';
        END IF;
        CONTINUE WHEN one.accepted_24h = 0 OR one.is_local;
        -- Where `confirm` is true, or unset with no subscription, a receiver has confirmed its own work.
        IF (CASE WHEN one.is_subscribed THEN one.confirm IS NOT TRUE AND webhook._makes_no_jobs(one.source)
                 ELSE one.has_peers OR one.confirm IS FALSE END)
        THEN
            RETURN QUERY SELECT 'source_unused', one.source, NULL, 1::bigint,
                CASE WHEN one.has_peers AND NOT one.is_subscribed
                     THEN format('the events of source "%s" make no jobs, while those of other %s sources do', one.source, one.provider)
                     ELSE format('source "%s" records events on which nothing acts', one.source) END,
                'Call webhook.subscribe(), or check the types and the match of its subscriptions, and then call webhook.enqueue_jobs(). '
                'If its receiver does the work, set its option confirm to true.';
        END IF;
    END LOOP;

    RETURN QUERY
    SELECT 'source_unmatched_secrets', k.source COLLATE "default", NULL, count(*),
           format('secret %s of source "%s" has never matched, while another has', string_agg(k.secret_id::text, ', ' ORDER BY k.secret_id), k.source)
           COLLATE "default",
           'Compare it with the provider''s before you retire the one that works. If it is wrong or unused, call webhook.retire_secret().'
    FROM (SELECT u.*, count(u.last_matched_at) OVER (PARTITION BY u.source) AS matched FROM webhook._secret_uses() u) k
    WHERE k.last_matched_at IS NULL AND k.matched > 0 AND k.created_at < now() - interval '7 days' AND (k.retired_at <= now()) IS NOT TRUE
    GROUP BY k.source;
END
$$;

CREATE OR REPLACE FUNCTION webhook._job_symptoms() RETURNS TABLE (gauge text, source text, consumer text, count bigint, problem text, hint text)
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    one record;
BEGIN
    FOR one IN
        SELECT j.source, j.consumer, CASE WHEN j.postponed_at IS NULL THEN 'failing' ELSE 'postponed' END AS state, count(*) AS jobs
        FROM webhook._jobs j
        WHERE j.next_attempt_at IS NOT NULL AND now() - interval '15 minutes' > CASE
            WHEN j.postponed_at IS NOT NULL THEN j.postponed_at
            WHEN j.attempts > (j.state = 'running')::int THEN coalesce(nullif(j.first_attempt_at, 'infinity'), j.attempt_at, j.created_at) END
        GROUP BY 1, 2, 3
    LOOP
        RETURN QUERY SELECT format('consumer_%s_jobs', one.state), one.source COLLATE "default", one.consumer COLLATE "default", one.jobs,
            format('consumer "%s" has had %s of source "%s" %s for over 15 minutes', one.consumer, webhook._counted(one.jobs, 'job'), one.source, one.state),
            CASE one.state WHEN 'failing' THEN 'Read last_error in webhook.jobs. After the fix, webhook.requeue_jobs() retries them now.'
                 ELSE 'What they wait for may never have arrived: look for it with webhook.find(). webhook.cancel_jobs() gives up on one.' END;
    END LOOP;
END
$$;

CREATE OR REPLACE FUNCTION webhook._symptoms() RETURNS TABLE (gauge text, source text, consumer text, count bigint, problem text, hint text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT * FROM webhook._source_symptoms() UNION ALL SELECT * FROM webhook._job_symptoms()
$$;
