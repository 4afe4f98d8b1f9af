DO $step$ BEGIN
ALTER TABLE webhook._subscriptions ADD IF NOT EXISTS notify boolean NOT NULL DEFAULT false, ADD IF NOT EXISTS match jsonb;
DROP INDEX IF EXISTS webhook._subscriptions_by_consumer;
CREATE INDEX IF NOT EXISTS _subscriptions_of_consumer ON webhook._subscriptions (consumer, source);
END $step$;
