-- When a job's attempts were made, and how the last one ended.

ALTER TABLE webhook._jobs
    ADD IF NOT EXISTS attempt_at timestamptz,        -- when its latest attempt began
    ADD IF NOT EXISTS first_attempt_at timestamptz,  -- when the first of those before that one began: see _first_attempt
    ADD IF NOT EXISTS completed_with bytea,          -- the start of token_sha256, once it is done
    ADD IF NOT EXISTS postponed_at timestamptz;      -- since when its attempts have only postponed it

-- Done jobs that their own worker then reported as failed.
CREATE TABLE IF NOT EXISTS webhook._doubts (
    source     text COLLATE "C" NOT NULL,
    event_id   text COLLATE "C" NOT NULL,
    consumer   text COLLATE "C" NOT NULL,
    doubted_at timestamptz NOT NULL,
    PRIMARY KEY (source, event_id, consumer)
);
