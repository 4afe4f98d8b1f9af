DO $step$ BEGIN
-- include schema/providers.sql
-- include schema/requests.sql
END $step$;
