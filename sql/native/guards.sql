-- What guards need beyond SQL. The code is in src/condition.rs, src/guard.rs and src/lock.rs.

CREATE OR REPLACE FUNCTION webhook._condition(tbl regclass, only_when text, "row" text) RETURNS text
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'condition_wrapper';

CREATE OR REPLACE FUNCTION webhook._current_guard(tbl oid, guard_id uuid, hold boolean) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'current_guard_wrapper';

CREATE OR REPLACE FUNCTION webhook._wait_for_repeats() RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'wait_for_repeats_wrapper';
