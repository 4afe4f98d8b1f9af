-- What the native edition keeps for the end of a transaction. The code is in src/pending.rs,
-- src/commit.rs, src/durable.rs and src/log.rs.

CREATE OR REPLACE FUNCTION webhook._commit_durably() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'commit_durably_wrapper';

CREATE OR REPLACE FUNCTION webhook._await_standbys() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'await_standbys_wrapper';

CREATE OR REPLACE FUNCTION webhook._count(source text, kind text, secret_id bigint) RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'count_wrapper';

CREATE OR REPLACE FUNCTION webhook._await_confirmation(source text, events int) RETURNS void
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'await_confirmation_wrapper';

CREATE OR REPLACE FUNCTION webhook._confirm() RETURNS int
LANGUAGE c AS 'MODULE_PATHNAME', 'confirm_wrapper';

-- Keeps the text of the current statement out of the log, should it raise.
CREATE OR REPLACE FUNCTION webhook._hide_statement() RETURNS void
LANGUAGE c PARALLEL SAFE AS 'MODULE_PATHNAME', 'hide_statement_wrapper';
