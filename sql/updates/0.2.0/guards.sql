DO $step$ BEGIN
ALTER TABLE webhook._guard_absences REPLICA IDENTITY FULL;
ALTER TABLE webhook._guard_repeats REPLICA IDENTITY FULL;

CREATE TABLE IF NOT EXISTS webhook._guard_backlog (
    guard_id uuid NOT NULL,
    id       text COLLATE "C" NOT NULL,
    arrived  boolean NOT NULL,  -- false if the table held the row already
    seen_at  timestamptz NOT NULL
);
ALTER TABLE webhook._guard_backlog REPLICA IDENTITY FULL;

CREATE TABLE IF NOT EXISTS webhook._guard_partitions (
    guard_id   uuid NOT NULL,
    attachment text COLLATE "C" NOT NULL
);
ALTER TABLE webhook._guard_partitions REPLICA IDENTITY FULL;

-- 0.1.0 kept no note of the partitions that it imported, so doctor() takes them all on trust.
INSERT INTO webhook._guard_partitions
SELECT g.guard_id, format('%s/%s', t.tgrelid, t.oid)
FROM webhook._guards g
JOIN pg_catalog.pg_trigger t ON position(convert_to(g.guard_id::text, 'UTF8') IN t.tgargs) = 1
WHERE t.tgname = 'webhook_ledger_insert' AND t.tgparentid <> 0;
END $step$;
