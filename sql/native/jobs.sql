-- The two busiest calls of a worker. The code is in src/jobs/, and what that leaves undone it hands
-- to _claim_jobs or _complete_job.

CREATE FUNCTION webhook.claim_jobs(consumer text, max_jobs int DEFAULT 1, lease interval DEFAULT '1 minute')
RETURNS SETOF webhook.job
LANGUAGE c ROWS 10 SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME', 'claim_jobs';

CREATE FUNCTION webhook.complete_job(receipt text) RETURNS boolean
LANGUAGE c SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS 'MODULE_PATHNAME', 'complete_job';
