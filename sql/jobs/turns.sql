-- Jobs that must wait: behind another of their object, or for a paused subscription.
--
-- Such a job is parked, by making it due at infinity, so that no claim looks at it twice. Somebody must
-- unpark it later, and must not miss it. So whoever parks a job also updates the row that it waits for:
-- the job ahead of it, which is then `followed`, or the subscription. Whoever finishes that job or
-- resumes that subscription updates the same row, and so sees the parked job or gets 40001.
--
-- Claims share nothing but row locks, and wait for none. A job that a claim is looking at is locked
-- FOR NO KEY UPDATE, and one that it is starting FOR UPDATE. Only the second blocks FOR KEY SHARE,
-- which is how a rival tells them apart.
--
-- Each query of an object's jobs asks for the order of index _jobs_unfinished, and callers turn
-- sorting off, so that no statistics can lead to another plan.

-- Of two jobs of one object, a running one goes first, and otherwise the earlier event.
CREATE OR REPLACE FUNCTION webhook._is_ahead(a webhook._jobs, b webhook._jobs) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (a.state <> 'running', a.event_at, a.created_at, a.event_id)
           < (b.state <> 'running', b.event_at, b.created_at, b.event_id);
END
$$;

-- Notes that parked jobs wait behind this one, so that whoever ends it calls _pass_turn. If it was
-- parked itself, it becomes due: were all of an object's jobs parked, nobody would ever unpark one.
CREATE OR REPLACE FUNCTION webhook._mark_followed(job webhook._jobs) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    UPDATE webhook._jobs j
    SET followed = true, next_attempt_at = coalesce(nullif(j.next_attempt_at, 'infinity'), j.created_at)
    WHERE j.source = job.source AND j.event_id = job.event_id AND j.consumer = job.consumer;
END
$$;

-- Parks the due jobs of an object that come after `ahead`, which the caller has locked.
--
-- It gives their number, at most `most`, and locks them all before it parks any. Otherwise rival claims
-- would each lock a share, and _take_object would then lock those rows a second time. A row that two
-- have locked gets a multixact, and its old index entries slow every claim until the next vacuum.
CREATE OR REPLACE FUNCTION webhook._park_behind(ahead webhook._jobs, clock timestamptz, most int) RETURNS int
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    job record;
    parked webhook._jobs;
    behind webhook._jobs[] := '{}';
BEGIN
    FOR job IN
        SELECT * FROM webhook._jobs o
        WHERE o.source = ahead.source AND o.consumer = ahead.consumer AND o.object_id = ahead.object_id
          AND isfinite(o.next_attempt_at) AND o.state = 'pending' AND o.next_attempt_at <= clock
          AND (ahead.state = 'running'
               OR (o.event_at, o.created_at, o.event_id) > (ahead.event_at, ahead.created_at, ahead.event_id))
        ORDER BY o.event_at, o.created_at, o.event_id LIMIT most FOR NO KEY UPDATE SKIP LOCKED
    LOOP
        job.next_attempt_at := 'infinity';
        parked := job;
        behind := array_append(behind, parked);
    END LOOP;
    IF FOUND OR ahead.next_attempt_at = 'infinity' THEN
        PERFORM webhook._save_jobs(behind), webhook._mark_followed(ahead);
    END IF;
    RETURN cardinality(behind);
END
$$;

-- Whether nobody else is starting or running a job of this one's object. It locks before it looks,
-- so that of two who each think that they are first, at least one sees the other.
CREATE OR REPLACE FUNCTION webhook._take_object(job webhook._jobs) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    other text;
BEGIN
    PERFORM FROM webhook._jobs j
    WHERE j.source = job.source AND j.event_id = job.event_id AND j.consumer = job.consumer FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    FOR other IN
        SELECT o.event_id FROM webhook._jobs o
        WHERE o.source = job.source AND o.consumer = job.consumer AND o.object_id = job.object_id
          AND isfinite(o.next_attempt_at) AND o.event_id <> job.event_id
        ORDER BY o.state DESC, o.event_at, o.created_at, o.event_id
    LOOP
        PERFORM FROM webhook._jobs j
        WHERE j.source = job.source AND j.event_id = other AND j.consumer = job.consumer AND j.state <> 'running'
        FOR KEY SHARE SKIP LOCKED;
        IF NOT FOUND THEN
            RETURN false;
        END IF;
    END LOOP;
    RETURN true;
END
$$;

-- For a pending job that a claim has come to: which job of its object may start, if any may.
-- A postponed job has given up its place to those that are due before it, or are parked.
CREATE OR REPLACE FUNCTION webhook._take_turn(
    job webhook._jobs, clock timestamptz, most int, OUT taken webhook._jobs, OUT parked int
) LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    head webhook._jobs := job;
    other webhook._jobs;
    has_company boolean;
    can_start boolean := true;
BEGIN
    FOR other IN
        (SELECT * FROM webhook._jobs o
         WHERE o.source = job.source AND o.consumer = job.consumer AND o.object_id = job.object_id
           AND isfinite(o.next_attempt_at) AND o.event_id <> job.event_id
           AND (o.postponed_at IS NULL OR o.state = 'running' OR o.next_attempt_at <= job.next_attempt_at)
         ORDER BY o.state DESC, o.event_at, o.created_at, o.event_id LIMIT 1)
        UNION ALL
        (SELECT * FROM webhook._jobs o
         WHERE o.source = job.source AND o.consumer = job.consumer AND o.object_id = job.object_id
           AND NOT isfinite(o.next_attempt_at) AND o.next_attempt_at IS NOT NULL AND o.postponed_at IS NULL
         ORDER BY o.state DESC, o.event_at, o.created_at, o.event_id LIMIT 1)
    LOOP
        has_company := has_company OR isfinite(other.next_attempt_at);
        IF webhook._is_ahead(other, head) THEN
            head := other;
        END IF;
    END LOOP;

    IF head.event_id <> job.event_id THEN
        other := head;
        SELECT * INTO head FROM webhook._jobs j
        WHERE j.source = job.source AND j.event_id = other.event_id AND j.consumer = job.consumer
        FOR NO KEY UPDATE SKIP LOCKED;
        IF head.state IS DISTINCT FROM other.state THEN
            -- It is busy, or has just moved on. The rest can wait behind this job instead.
            head := job;
            can_start := false;
        END IF;
        has_company := true;
    END IF;

    parked := CASE WHEN has_company THEN webhook._park_behind(head, clock, most) ELSE 0 END;
    IF can_start AND parked < most AND head.state = 'pending'
       AND (head.next_attempt_at <= clock OR head.next_attempt_at = 'infinity') AND webhook._take_object(head)
    THEN
        taken := head;
    END IF;
END
$$;

-- Unparks the first parked job of an object, once the job that they followed has ended its attempt.
-- Those that were postponed come last, since they may be waiting for one of the others.
CREATE OR REPLACE FUNCTION webhook._pass_turn(source text, consumer text, object_id text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_sort = off
SET enable_incremental_sort = off AS $$
#variable_conflict use_variable
DECLARE
    next webhook._jobs;
    or_postponed boolean;
BEGIN
    FOREACH or_postponed IN ARRAY '{false, true}'::boolean[] LOOP
        SELECT * INTO next FROM webhook._jobs o
        WHERE o.source = source COLLATE "C" AND o.consumer = consumer COLLATE "C" AND o.object_id = object_id COLLATE "C"
          AND NOT isfinite(o.next_attempt_at) AND o.next_attempt_at IS NOT NULL AND (or_postponed OR o.postponed_at IS NULL)
        ORDER BY o.state DESC, o.event_at, o.created_at, o.event_id LIMIT 1 FOR NO KEY UPDATE;
        IF FOUND THEN
            PERFORM webhook._mark_followed(next), webhook._wake(webhook._subscription(consumer, source));
            RETURN;
        END IF;
    END LOOP;
END
$$;

-- Whether a subscription is still paused and still governs this source. If so, it is updated to the same
-- values, so that whoever resumes it waits for our commit and then sees the jobs that we park.
CREATE OR REPLACE FUNCTION webhook._hold_pause(subscription webhook._subscriptions, job_source text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM FROM webhook._subscriptions s
    WHERE s.source = subscription.source AND s.consumer = subscription.consumer AND s.paused
    FOR NO KEY UPDATE SKIP LOCKED;
    IF FOUND THEN
        UPDATE webhook._subscriptions s SET paused = true
        WHERE s.source = subscription.source AND s.consumer = subscription.consumer;
    END IF;
    RETURN FOUND AND (webhook._subscription(subscription.consumer, job_source)).source = subscription.source;
END
$$;

-- For a subscription that is no longer paused or ordered. Claims park again those that must wait.
CREATE OR REPLACE FUNCTION webhook._unpark(consumer text, source text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
#variable_conflict use_variable
BEGIN
    UPDATE webhook._jobs j SET next_attempt_at = j.created_at
    WHERE j.consumer = consumer COLLATE "C" AND j.next_attempt_at = 'infinity'
      AND (source IS NULL OR j.source = source COLLATE "C");
END
$$;

-- How an event that occurred at this time stands to the latest of its object that the consumer has completed.
CREATE OR REPLACE FUNCTION webhook._ordering(job webhook._jobs, occurred_at timestamptz) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    key bigint := hashtextextended(job.source || ':' || job.consumer || ':' || job.object_id, 0);
    latest timestamptz;
BEGIN
    IF job.object_id IS NULL OR occurred_at IS NULL THEN
        RETURN 'unknown';
    END IF;
    SELECT (SELECT e.occurred_at FROM webhook.events e WHERE e.source = job.source AND e.event_id = done.event_id) INTO latest
    FROM (SELECT o.event_id FROM webhook._jobs o
          WHERE hashtextextended(o.source || ':' || o.consumer || ':' || o.object_id, 0) = key AND o.state = 'done'
            AND o.source = job.source AND o.consumer = job.consumer AND o.object_id = job.object_id
          ORDER BY o.event_at DESC LIMIT 1) done;
    RETURN CASE WHEN NOT FOUND OR latest < occurred_at THEN 'current'
                WHEN latest = occurred_at THEN 'tied'
                WHEN latest > occurred_at THEN 'stale'
                ELSE 'unknown' END;
END
$$;
