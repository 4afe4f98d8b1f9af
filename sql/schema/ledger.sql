-- The ledger and the tables beside it.
--
-- Every key starts with the source, so that the tables can be sharded on it. Keys compare byte for
-- byte. There are no foreign keys: pg_restore -j loads an extension's tables in any order.

CREATE TABLE webhook.events (
    source      text COLLATE "C" NOT NULL,
    event_id    text COLLATE "C" NOT NULL,
    event_type  text,
    object_id   text COLLATE "C",
    occurred_at timestamptz,
    received_at timestamptz NOT NULL,
    origin      text NOT NULL,
    secret_id   bigint,
    raw         bytea,
    PRIMARY KEY (source, event_id)
);
CREATE INDEX events_with_bodies ON webhook.events (source, received_at) WHERE raw IS NOT NULL;
COMMENT ON TABLE webhook.events IS 'the ledger: one row for each event, kept for good';
COMMENT ON COLUMN webhook.events.object_id IS 'what the event is about, such as a payment';
COMMENT ON COLUMN webhook.events.occurred_at IS 'the time that the provider gave';
COMMENT ON COLUMN webhook.events.origin IS 'webhook, recovered, local or legacy';
COMMENT ON COLUMN webhook.events.secret_id IS 'the secret that verified it';
COMMENT ON COLUMN webhook.events.raw IS 'the exact bytes; NULL if legacy, purged or erased';

CREATE TABLE webhook.variants (
    source      text COLLATE "C" NOT NULL,
    event_id    text COLLATE "C" NOT NULL,
    raw         bytea NOT NULL,
    variant     int NOT NULL,
    claimed_id  text COLLATE "C" NOT NULL,
    received_at timestamptz NOT NULL,
    secret_id   bigint,
    PRIMARY KEY (source, event_id, variant)
);
COMMENT ON TABLE webhook.variants IS 'up to 10 other authentic deliveries of each event';
COMMENT ON COLUMN webhook.variants.claimed_id IS 'the id it came under; not event_id if replayed';

-- Stands in for the id where that travels unsigned. The digest is of the type and the body.
CREATE TABLE webhook._body_digests (
    source   text COLLATE "C" NOT NULL,
    digest   bytea NOT NULL,
    event_id text COLLATE "C" NOT NULL,
    PRIMARY KEY (source, digest)
);

-- PayPal signs only a CRC32 of the body, so each transmission is tied to its first body.
CREATE TABLE webhook._transmissions (
    source          text COLLATE "C" NOT NULL,
    transmission_id text COLLATE "C" NOT NULL,
    body_sha256     bytea NOT NULL,
    PRIMARY KEY (source, transmission_id)
);

-- Bodies stay in their row while they fit, which saves a TOAST index entry each. The text columns
-- must be MAIN too, or PostgreSQL moves them out of the row before it compresses the body.
-- Bodies are kept out of pg_statistic, where erase_body could not reach them.
ALTER TABLE webhook.events
    ALTER source SET STORAGE MAIN, ALTER event_id SET STORAGE MAIN, ALTER event_type SET STORAGE MAIN,
    ALTER object_id SET STORAGE MAIN, ALTER origin SET STORAGE MAIN,
    ALTER raw SET STORAGE MAIN, ALTER raw SET STATISTICS 0;
ALTER TABLE webhook.variants
    ALTER source SET STORAGE MAIN, ALTER event_id SET STORAGE MAIN, ALTER claimed_id SET STORAGE MAIN,
    ALTER raw SET STORAGE MAIN, ALTER raw SET STATISTICS 0;

DO $$
BEGIN
    IF (SELECT 'lz4' = ANY (enumvals) FROM pg_settings WHERE name = 'default_toast_compression') THEN
        ALTER TABLE webhook.events ALTER raw SET COMPRESSION lz4;
        ALTER TABLE webhook.variants ALTER raw SET COMPRESSION lz4;
    END IF;
END
$$;

CREATE TABLE webhook.once_keys (
    action      text COLLATE "C" NOT NULL,
    key         text COLLATE "C" NOT NULL,
    fingerprint text COLLATE "C",
    created_at  timestamptz NOT NULL,
    PRIMARY KEY (action, key)
);
COMMENT ON TABLE webhook.once_keys IS 'every key that once() has returned true for, kept for good';
