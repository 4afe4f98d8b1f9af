CREATE TABLE IF NOT EXISTS wallets (
    customer text,
    currency text,
    -- It can go below zero: money may be spent before it is refunded or disputed.
    balance bigint NOT NULL,
    PRIMARY KEY (customer, currency)
);

-- Every payment of the account. One that is not a top-up has no customer here.
CREATE TABLE IF NOT EXISTS payments (
    id text PRIMARY KEY,
    customer text,
    currency text NOT NULL
);

CREATE TABLE IF NOT EXISTS entries (
    payment text NOT NULL REFERENCES payments,
    reason text NOT NULL,
    amount bigint NOT NULL,
    at timestamptz NOT NULL DEFAULT now()
);
