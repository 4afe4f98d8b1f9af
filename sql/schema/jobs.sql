-- Jobs.
--
--   pending -> running -> done
--      ^---------'  '---> dead -> cancelled, or pending again

CREATE TABLE webhook._jobs (
    source          text COLLATE "C" NOT NULL,
    event_id        text COLLATE "C" NOT NULL,
    consumer        text COLLATE "C" NOT NULL,
    state           text COLLATE "C" NOT NULL DEFAULT 'pending',
    attempts        int NOT NULL DEFAULT 0,
    object_id       text COLLATE "C",
    event_at        timestamptz NOT NULL,  -- when the event occurred or, failing that, arrived
    created_at      timestamptz NOT NULL,
    next_attempt_at timestamptz,           -- the end of the lease while running; NULL once finished
    finished_at     timestamptz,
    token_sha256    bytea,                 -- of the secret part of the receipt, while running
    holds_object    boolean,               -- NULL unless running: a false here would cost every row 8 bytes
    last_error      text,
    followed        boolean,               -- by parked jobs of its object: see jobs/turns.sql
    PRIMARY KEY (source, event_id, consumer)
);
ALTER TABLE webhook._jobs ALTER last_error SET STATISTICS 0;

CREATE INDEX _jobs_dead ON webhook._jobs (source, consumer) WHERE state = 'dead';
-- One job of an object at a time, even for a claimer whose snapshot is too old to know.
CREATE UNIQUE INDEX _jobs_one_per_object ON webhook._jobs (source, consumer, object_id)
WHERE holds_object;

CREATE TYPE webhook.job AS (
    receipt text, source text, event_id text, event_type text, object_id text,
    occurred_at timestamptz, raw bytea, payload jsonb, attempts int, idempotency_key uuid,
    ordering text
);
COMMENT ON TYPE webhook.job IS 'a claimed job: a row of claim_jobs, and the argument of a handler';
