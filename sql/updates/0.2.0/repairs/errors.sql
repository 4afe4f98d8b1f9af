-- 0.1.0 kept a job's error, which may quote the body, when it cleared that body.

DO $$
BEGIN
    IF NOT webhook._is_worker() THEN
        UPDATE webhook._jobs j SET last_error = NULL FROM webhook.events e
        WHERE j.last_error IS NOT NULL AND e.source = j.source AND e.event_id = j.event_id AND e.raw IS NULL;
    END IF;
END
$$;
