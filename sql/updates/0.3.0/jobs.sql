DO $step$ BEGIN
-- include schema/jobs_vacuum.sql
END $step$;
