DO $step$ BEGIN
-- include schema/commits.sql
END $step$;
