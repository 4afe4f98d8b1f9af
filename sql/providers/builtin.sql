-- The build puts every file of providers/ in here, under its name. Provider `local` has no
-- deliveries, and so nothing to define: see ledger/emit.sql.

CREATE OR REPLACE FUNCTION webhook._builtin_providers() RETURNS jsonb
LANGUAGE sql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
SELECT $json$ {"local": {"local": true},
-- include providers
}$json$::jsonb
$$;
