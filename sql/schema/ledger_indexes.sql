-- How the views find events.

-- The views count accepted events from this index, so ingest updates no counter.
CREATE INDEX IF NOT EXISTS events_by_secret ON webhook.events (source, secret_id, received_at)
WHERE origin <> 'legacy';
-- By a hash, which keeps it small enough to stay in memory.
CREATE INDEX IF NOT EXISTS events_by_object ON webhook.events (hashtext(object_id)) WHERE object_id IS NOT NULL;
-- View health counts events with an index-only scan of events_by_secret, which must visit the table
-- for every page that no vacuum has marked all-visible yet. So vacuum after fewer inserts.
ALTER TABLE webhook.events SET (autovacuum_vacuum_insert_scale_factor = 0.01);
