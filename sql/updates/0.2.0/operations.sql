DO $step$ BEGIN
-- include schema/history.sql
-- include schema/removals.sql
-- include schema/trace.sql
END $step$;
