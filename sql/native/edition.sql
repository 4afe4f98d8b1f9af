-- What this edition is.

CREATE OR REPLACE FUNCTION webhook.version() RETURNS TABLE (version text, edition text)
LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$ SELECT '@VERSION@', 'native' $$;

-- An extension's privileges come from its script, whatever a restore leaves out. So this edition has
-- nothing to check, and doctor() nothing to find.
CREATE OR REPLACE FUNCTION webhook._check_rights() RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS 'SELECT true';

CREATE OR REPLACE FUNCTION webhook._doctor_edition() RETURNS SETOF webhook._finding
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$ SELECT NULL::webhook._finding WHERE false $$;
