-- Counts of verdicts. Hours go round a ring, so the table never needs cleaning: a day of
-- duplicates, a week of rejections.

CREATE TABLE webhook._tallies (
    source    text COLLATE "C" NOT NULL,  -- '' for every unknown source
    kind      text COLLATE "C" NOT NULL,  -- duplicate, dropped, or a rejection's reason
    secret_id bigint NOT NULL,            -- 0 if none matched
    server    int NOT NULL,               -- slots are locks on one server, and Citus has several
    slot      int NOT NULL,
    ring      int NOT NULL,
    hour      timestamptz NOT NULL,
    calls     bigint NOT NULL,
    last_at   timestamptz NOT NULL,
    PRIMARY KEY (source, kind, secret_id, server, slot, ring)
) WITH (fillfactor = 50);
