-- The native side of ingest. The code is in src/open.rs and src/source.rs.
--
-- _open and _identify find the source in the backend's cache. Only the SQL edition reads `settings`.

-- A source's _settings as they are committed now. From here on, _hold_ingest waits for this transaction.
CREATE OR REPLACE FUNCTION webhook._use_source(source text) RETURNS jsonb
LANGUAGE c AS 'MODULE_PATHNAME', 'use_source_wrapper';

-- A source's subscriptions, those newer than the caller's snapshot too.
CREATE OR REPLACE FUNCTION webhook._subscribers(source text) RETURNS webhook._subscriptions[]
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'subscribers_wrapper';

-- Verifies a delivery against the source's active secrets, and identifies its events.
CREATE OR REPLACE FUNCTION webhook._open(source text, raw bytea, sig text, at timestamptz, settings jsonb) RETURNS webhook._opened[]
LANGUAGE c AS 'MODULE_PATHNAME', 'open_wrapper';

-- Identifies an unsigned body that a trusted caller has. What the caller gives wins.
CREATE OR REPLACE FUNCTION webhook._identify(source text, raw bytea, event_id text, event_type text, settings jsonb)
RETURNS webhook._opened[]
LANGUAGE c AS 'MODULE_PATHNAME', 'identify_wrapper';

-- Like _open, with one secret that the caller has, whose id is then 0.
CREATE OR REPLACE FUNCTION webhook._open_with(endpoint jsonb, secret text, raw bytea, sig text, at timestamptz)
RETURNS webhook._opened[]
LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'open_with_wrapper';

-- The hex HMAC of a text under one of a source's secrets.
CREATE OR REPLACE FUNCTION webhook._hmac_of(source text, secret_id bigint, text text) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'hmac_of_wrapper';
