DO $step$ BEGIN
-- include schema/deliveries_marks.sql
-- include schema/requests_kept.sql

-- Its condition has changed. The end of the update makes it again.
DROP TRIGGER IF EXISTS settle ON webhook._commits;
END $step$;
