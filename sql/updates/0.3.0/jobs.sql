DO $step$ BEGIN
-- include schema/jobs_attempts.sql
-- include schema/jobs_vacuum.sql
ALTER TABLE webhook._subscriptions ADD IF NOT EXISTS retry_for_seconds int NOT NULL DEFAULT 82800;
END $step$;
