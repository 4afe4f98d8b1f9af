-- What doctor() finds in the flow of events and jobs.

CREATE OR REPLACE FUNCTION webhook._doctor_sources() RETURNS SETOF webhook._finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
BEGIN
    RETURN QUERY
    SELECT 'warning', format('source "%s" has %s waiting for a certificate', source, webhook._counted(count(*), 'rejection')) COLLATE "default",
           'Fetch each certificate_url in webhook.rejected_deliveries, add it with webhook.add_secret(), and call '
           'webhook.retry_rejected(). Any that stay are forged.'
    FROM webhook._rejected WHERE certificate_url IS NOT NULL AND reason IN ('bad_signature', 'no_active_secret')
    GROUP BY source;

    RETURN QUERY
    SELECT 'warning', format('the removal of source "%s" has not finished', source) COLLATE "default",
           format('Unless it is still running, run CALL webhook.remove_source(%L).', source) COLLATE "default"
    FROM webhook._removed_sources WHERE erased_at IS NULL;
END
$$;

CREATE OR REPLACE FUNCTION webhook._doctor_queue() RETURNS SETOF webhook._finding
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'warning', format('consumer "%s" has %s for source "%s"', consumer, webhook._counted(count(*), 'dead job'), source),
           'Read last_error in webhook.jobs, then use webhook.requeue_jobs() or webhook.cancel_jobs().'
    FROM webhook._jobs WHERE state = 'dead' GROUP BY source, consumer
    UNION ALL
    SELECT 'warning',
           format('consumer "%s" reported a failure for %s of source "%s" that it had completed, such as that of event "%s"',
                  consumer, webhook._counted(count(*), 'job'), source, min(event_id)),
           'Look first: the work may never have committed, or only the reply to COMMIT was lost. webhook.trace() has the error. '
           'Then name the event to webhook.replay_jobs() if the work is missing, or to webhook.cancel_jobs() if it is there.'
    FROM webhook._doubts GROUP BY source, consumer
    UNION ALL
    SELECT 'warning',
           format('consumer "%s" has %s waiting for over 15 minutes for source "%s"', consumer, webhook._counted(count(*), 'job'), source),
           'Check that its workers are running and that its subscription is not paused.'
    FROM webhook._jobs
    WHERE next_attempt_at < now() - interval '15 minutes'
       OR next_attempt_at = 'infinity' AND created_at < now() - interval '15 minutes'
    GROUP BY source, consumer
$$;

-- No vacuum can remove what an old snapshot could still see, so each claim steps over every job
-- that has finished since.
CREATE OR REPLACE FUNCTION webhook._doctor_snapshots() RETURNS SETOF webhook._finding
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'warning', format('a long transaction slows every claim: %s has kept vacuum %s transactions behind', who, behind), remedy
    FROM (SELECT format('process %s', pid), greatest(age(backend_xmin), age(backend_xid)), xact_start,
                 format('Let it end, or end it with SELECT pg_terminate_backend(%s). See pg_stat_activity.', pid)
          FROM pg_stat_activity
          WHERE pid <> pg_backend_pid() AND (datname = current_database() OR datid IS NULL)
            AND pid NOT IN (SELECT v.pid FROM pg_stat_progress_vacuum v)
          UNION ALL
          SELECT format('prepared transaction %L', gid), age(transaction), prepared, 'Commit it or roll it back. See pg_prepared_xacts.'
          FROM pg_prepared_xacts WHERE database = current_database()
          UNION ALL
          SELECT format('replication slot %s', slot_name), age(s.xmin), NULL, 'A query on its standby holds it back. See pg_replication_slots.'
          FROM pg_replication_slots s
         ) holders (who, behind, since, remedy),
         pg_stat_get_dead_tuples('webhook._jobs'::regclass) dead_rows
    WHERE behind > 0 AND EXISTS (SELECT 1 FROM webhook._subscriptions)
      AND (behind >= 10000 OR since < now() - CASE WHEN dead_rows >= 10000 THEN interval '5 seconds' ELSE '15 minutes' END)
    ORDER BY behind DESC LIMIT 1
$$;
