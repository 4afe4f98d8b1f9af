-- The build puts every file of providers/ in here, under its name.

CREATE OR REPLACE FUNCTION webhook._builtin_providers() RETURNS jsonb
LANGUAGE sql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
SELECT $json$ {
-- include providers
}$json$::jsonb
$$;
