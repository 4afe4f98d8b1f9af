-- The first answer to a request, kept with its once key.

CREATE TABLE IF NOT EXISTS webhook._results (
    action     text COLLATE "C" NOT NULL,
    key        text COLLATE "C" NOT NULL,
    result     jsonb NOT NULL,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (action, key)
);
CREATE INDEX IF NOT EXISTS _results_by_age ON webhook._results (created_at);
-- Kept out of pg_statistic, where no purge could reach them.
ALTER TABLE webhook._results ALTER result SET STATISTICS 0;
