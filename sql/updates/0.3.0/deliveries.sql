DO $step$ BEGIN
-- include schema/bookmarks.sql
-- include schema/deliveries_marks.sql
-- include schema/requests_kept.sql
-- include schema/results.sql
COMMENT ON COLUMN webhook.events.origin IS 'webhook, recovered, local or legacy';

-- Its condition has changed. The end of the update makes it again.
DROP TRIGGER IF EXISTS settle ON webhook._commits;
END $step$;
