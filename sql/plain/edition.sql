-- What this edition is, and the native routines that it has nothing for.

CREATE OR REPLACE FUNCTION webhook.version() RETURNS TABLE (version text, edition text)
LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$ SELECT '@VERSION@', 'sql' $$;

CREATE OR REPLACE FUNCTION webhook.distribute() RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE feature_not_supported USING
        MESSAGE = 'the SQL edition cannot be sharded', HINT = 'Move the ledger to the native edition first.';
END
$$;
COMMENT ON FUNCTION webhook.distribute IS 'shards the ledger in the native edition; refused here';

-- A duplicate waits for the standbys when its count commits.
CREATE OR REPLACE FUNCTION webhook._await_standbys() RETURNS void LANGUAGE sql RETURN ''::void;

CREATE OR REPLACE FUNCTION webhook._hide_statement() RETURNS void LANGUAGE sql PARALLEL SAFE RETURN ''::void;

CREATE OR REPLACE FUNCTION webhook._drop_guard_owner() RETURNS regrole LANGUAGE sql STABLE RETURN NULL::regrole;
