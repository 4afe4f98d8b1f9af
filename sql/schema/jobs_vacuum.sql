-- Each claim steps over the dead index entries of the jobs that have finished since the last vacuum.
-- By default that comes after a share of all rows has changed, and skips the indexes if few pages have.
-- Finished jobs are kept for good, so either rule would make it ever rarer.

ALTER TABLE webhook._jobs SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, vacuum_index_cleanup = on);
