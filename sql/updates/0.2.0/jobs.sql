DO $step$ BEGIN
ALTER TABLE webhook._jobs ADD IF NOT EXISTS followed boolean;
ALTER TABLE webhook._jobs ALTER holds_object DROP NOT NULL, ALTER holds_object DROP DEFAULT;
DROP INDEX IF EXISTS webhook._jobs_due;
DROP INDEX IF EXISTS webhook._jobs_by_object;
-- include schema/jobs_indexes.sql

ALTER TABLE webhook._jobs DROP CONSTRAINT IF EXISTS _jobs_state;
-- include schema/jobs_states.sql

-- These now give other results.
DROP FUNCTION webhook._start_job, webhook._subscribed;
END $step$;
