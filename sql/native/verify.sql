-- The functions that touch no table. The code is in src/verify.rs.

CREATE OR REPLACE FUNCTION webhook.verify_webhook(raw bytea, sig text, secret text) RETURNS boolean
LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'verify_webhook_wrapper';

CREATE OR REPLACE FUNCTION webhook.idempotency_key(action text, key text) RETURNS uuid
LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'idempotency_key_wrapper';

-- The headers that sign a body, given its others. NULL if that takes more than a shared secret.
CREATE OR REPLACE FUNCTION webhook._sign(endpoint jsonb, secret text, raw bytea, headers text, at timestamptz) RETURNS jsonb
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'sign_wrapper';

-- Those of these headers that sig has, under lower-case names.
CREATE OR REPLACE FUNCTION webhook._headers(sig text, names text[]) RETURNS jsonb
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'headers_wrapper';

-- A body as text that jsonb can read, or NULL where it could not hold or print it.
CREATE OR REPLACE FUNCTION webhook._jsonb_text(raw bytea) RETURNS text
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'jsonb_text_wrapper';

-- A form as JSON. NULL if the body is no form.
CREATE OR REPLACE FUNCTION webhook._form_json(raw bytea) RETURNS bytea
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'form_json_wrapper';

-- What a body would cost as a payload: see _job_payload. NULL if it is nested deeper than `depth`.
CREATE OR REPLACE FUNCTION webhook._weight(raw bytea, depth int) RETURNS bigint
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'weight_wrapper';
