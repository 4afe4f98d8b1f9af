DO $step$ BEGIN
-- include schema/deliveries.sql
END $step$;
