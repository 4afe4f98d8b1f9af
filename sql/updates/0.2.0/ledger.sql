DO $step$ BEGIN
-- include schema/ledger_indexes.sql

ALTER TABLE webhook._secrets ADD IF NOT EXISTS digest bytea;
END $step$;
