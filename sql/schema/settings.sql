-- What an administrator sets up. Secrets are checked in code, since a failed CHECK would log the row.

CREATE TABLE webhook._sources (
    source          text COLLATE "C" PRIMARY KEY,
    provider        text NOT NULL,
    options         jsonb NOT NULL,
    initial_options jsonb NOT NULL,  -- so that a setup script can be run again after alter_source
    created_at      timestamptz NOT NULL
);

CREATE SEQUENCE webhook._secret_ids;

CREATE TABLE webhook._secrets (
    source     text COLLATE "C" NOT NULL,
    secret_id  bigint NOT NULL,
    secret     text COLLATE "C",
    path       text COLLATE "C",
    created_at timestamptz NOT NULL,
    retired_at timestamptz,
    digest     bytea,  -- all that is kept of a retired secret
    PRIMARY KEY (source, secret_id)
);
ALTER TABLE webhook._secrets ALTER secret SET STATISTICS 0;

CREATE TABLE webhook._subscriptions (
    source        text COLLATE "C" NOT NULL,  -- '' for every source
    consumer      text COLLATE "C" NOT NULL,
    event_types   text[],
    type_patterns text[],  -- the same, for LIKE
    max_attempts  int NOT NULL,
    paused        boolean NOT NULL,
    ordered       boolean NOT NULL,
    created_at    timestamptz NOT NULL,
    notify        boolean NOT NULL DEFAULT false,
    match         jsonb,
    retry_for_seconds int NOT NULL DEFAULT 82800,
    PRIMARY KEY (source, consumer)
);
CREATE INDEX _subscriptions_of_consumer ON webhook._subscriptions (consumer, source);
