-- Reading a user's table, always with the caller's own rights.

CREATE OR REPLACE FUNCTION webhook._user_column(tbl regclass, column_name name) RETURNS pg_catalog.pg_attribute
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    attribute pg_attribute;
BEGIN
    PERFORM webhook._required('tbl', tbl), webhook._required('id_column', column_name);
    SELECT * INTO attribute FROM pg_attribute a WHERE a.attrelid = tbl AND a.attname = column_name AND a.attnum > 0;
    IF NOT FOUND THEN
        RAISE undefined_column USING
            MESSAGE = format('column "%s" of %s does not exist', column_name, tbl),
            HINT = 'Give the name in its exact case, without double quotes.';
    END IF;
    RETURN attribute;
END
$$;

-- With row_security off, a policy that would hide rows raises an error instead.
CREATE OR REPLACE FUNCTION webhook._audit(tbl regclass, id_column name, amount_column name, condition text)
RETURNS TABLE (id text, copies bigint, excess_amount numeric)
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET row_security = off SET standard_conforming_strings = on AS $$
DECLARE
    amount text := 'NULL';
BEGIN
    PERFORM webhook._user_column(tbl, id_column);
    IF amount_column IS NOT NULL THEN
        amount := format('new.%I', (webhook._user_column(tbl, amount_column)).attname);
    END IF;
    RETURN QUERY EXECUTE format(
        'SELECT new.%1$I::text COLLATE "C", count(*), sum(%2$s::numeric) - max(%2$s::numeric)
         FROM %3$s new WHERE new.%1$I IS NOT NULL AND (%4$s)
         GROUP BY 1 HAVING count(*) > 1 ORDER BY 1',
        id_column, amount, tbl, coalesce(condition, 'true'));
END
$$;

-- No search_path of its own: only_when means what it would in the caller's own query.
CREATE OR REPLACE FUNCTION webhook.audit_table(
    tbl regclass, id_column name, amount_column name DEFAULT NULL, only_when text DEFAULT NULL
) RETURNS TABLE (id text, copies bigint, excess_amount numeric)
LANGUAGE sql STABLE AS $$
    SELECT * FROM webhook._audit(tbl, id_column, amount_column, webhook._condition(tbl, only_when, 'new'))
$$;
COMMENT ON FUNCTION webhook.audit_table IS 'each id that a table holds more than once, and the excess amount';
