-- What guards need beyond the shared SQL.

-- Only ever locked. Writers who let a repeat through share it, and enforce_table waits for them.
CREATE OR REPLACE VIEW webhook._guard_gate AS SELECT;

CREATE OR REPLACE FUNCTION webhook._wait_for_repeats() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhook._check_rights();
    LOCK webhook._guard_gate IN SHARE MODE;
END
$$;

-- An insert that conflicts with a newer row raises 40001. It must not wait long for an open change:
-- unguard_table makes one, and then waits for the table's writers.
CREATE OR REPLACE FUNCTION webhook._refuse_stale_guard(guard_id uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' AS $$
#variable_conflict use_variable
BEGIN
    INSERT INTO webhook._guards (guard_id, repeat_when) VALUES (guard_id, '') ON CONFLICT DO NOTHING;
    RAISE SQLSTATE 'WH000';
EXCEPTION
    WHEN SQLSTATE 'WH000' THEN
        RETURN;
    WHEN lock_not_available THEN
        RAISE serialization_failure USING
            MESSAGE = 'could not serialize access due to a concurrent change of a guard', HINT = 'Retry the transaction.';
END
$$;

-- A writer's snapshot may be older than the guard or than enforce_table.
CREATE OR REPLACE FUNCTION webhook._current_guard(tbl oid, guard_id uuid, hold boolean) RETURNS text
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    settings text;
BEGIN
    IF hold THEN
        LOCK webhook._guard_gate IN ROW EXCLUSIVE MODE;
    END IF;
    settings := webhook._guard_settings(tbl, guard_id);
    IF (hold OR settings IS NULL) AND webhook._has_old_snapshot()
       AND (settings::webhook._anchored_guards).state IS DISTINCT FROM 'enforcing' THEN
        PERFORM webhook._refuse_stale_guard(guard_id);
    END IF;
    RETURN settings;
END
$$;

-- A user's condition with every name in full, and its columns qualified by `alias`. PostgreSQL judges
-- it as that of a partial index on an empty copy of the table, and prints it back. All of that is
-- then rolled back. Names are looked up with the caller's search_path, so this pins none until then.
CREATE OR REPLACE FUNCTION webhook._condition(tbl regclass, only_when text, alias text) RETURNS text
LANGUAGE plpgsql STRICT AS $$
DECLARE
    copy pg_catalog.text := (SELECT pg_catalog.format('pg_temp.%I', c.relname) FROM pg_catalog.pg_class c
                             WHERE c.oid OPERATOR(pg_catalog.=) tbl);
    unread refcursor;
    printed pg_catalog.text;
BEGIN
    IF copy IS NULL THEN
        RAISE undefined_table USING MESSAGE = pg_catalog.format('no table has oid %s', tbl), HINT = 'Pass the table''s name.';
    END IF;
    BEGIN
        EXECUTE pg_catalog.format('CREATE TABLE %s (LIKE %s)', copy, (pg_catalog.pg_identify_object(1259, tbl, 0)).identity);
        -- A cursor takes one statement only, and this one is never run.
        OPEN unread FOR EXECUTE (SELECT pg_catalog.format('SELECT FROM %s WHERE %s', copy, only_when));
        CLOSE unread;
        BEGIN
            EXECUTE pg_catalog.format('CREATE INDEX ON %s ((1)) WHERE %s', copy, only_when);
        EXCEPTION WHEN syntax_error THEN
            RAISE invalid_cursor_definition;
        END;
        SET LOCAL search_path = pg_catalog, pg_temp;
        PERFORM pg_catalog.set_config('datestyle', 'ISO', true), pg_catalog.set_config('intervalstyle', 'postgres', true),
                pg_catalog.set_config('extra_float_digits', '3', true), pg_catalog.set_config('standard_conforming_strings', 'on', true);
        -- With a second table in the query, every column is printed with its table's alias.
        EXECUTE (SELECT pg_catalog.format(
                     'CREATE FUNCTION pg_temp.webhook_condition() RETURNS SETOF int
                      BEGIN ATOMIC SELECT 1 FROM %s %s, (SELECT) other WHERE %s; END',
                     copy, alias, coalesce(pg_catalog.pg_get_expr(i.indpred, i.indrelid), 'true'))
                 FROM pg_catalog.pg_index i WHERE i.indrelid OPERATOR(pg_catalog.=) pg_catalog.to_regclass(copy));
        printed := pg_catalog.substring(
            pg_catalog.pg_get_function_sqlbody(pg_catalog.to_regprocedure('pg_temp.webhook_condition()')),
            $re$\) other\s+WHERE (.*);\s+END\Z$re$);
        RAISE SQLSTATE 'WH000';
    EXCEPTION
        WHEN SQLSTATE 'WH000' THEN
            RETURN printed;
        WHEN invalid_cursor_definition THEN
            RAISE invalid_parameter_value USING
                MESSAGE = 'only_when must be a single condition', HINT = 'For example: status = ''paid''.';
        WHEN invalid_object_definition OR feature_not_supported THEN
            IF pg_catalog.texticregexeq(only_when, $re$\m(select|values|table)\M$re$) THEN
                RAISE;
            END IF;
            RAISE invalid_parameter_value USING
                MESSAGE = 'only_when must depend on the row alone',
                HINT = 'Use the table''s own columns, and immutable functions, default arguments and casts, as in the '
                       'condition of a partial index.';
    END;
END
$$;
