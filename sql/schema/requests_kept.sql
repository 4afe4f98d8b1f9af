-- What bounds the kept rejections: see ledger/keeping.sql.

ALTER TABLE webhook._rejected
    ADD IF NOT EXISTS hint text,
    ADD IF NOT EXISTS entry text,                              -- the call that it came by; NULL if 0.2.0 kept it
    ADD IF NOT EXISTS rows_before bigint DEFAULT 0,            -- how many its source had kept before it, if it counted,
    ADD IF NOT EXISTS bytes_before bigint DEFAULT 0;           -- and how much, those since dropped included

-- A time, in microseconds. It is a sequence since that can be set with no lock and no snapshot.
CREATE SEQUENCE IF NOT EXISTS webhook._keeping_paid_at;
