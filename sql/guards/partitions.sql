-- Which partitions came with rows that no trigger saw.
--
-- It is judged from the catalog. doctor() has the owner's rights, and merely to plan a query on a
-- user's table would run that user's functions with them.

-- Names a partition's present stay in its table: attaching it again makes a new trigger.
CREATE OR REPLACE FUNCTION webhook._attachment(leaf regclass) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT format('%s/%s', tgrelid, oid) FROM pg_trigger
            WHERE tgrelid = leaf AND tgname = 'webhook_ledger_insert' AND tgparentid <> 0);
END
$$;

-- The table has no key, so that no writer waits here.
CREATE OR REPLACE FUNCTION webhook._note_covered(guard_id uuid, leaf regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO webhook._guard_partitions
    SELECT guard_id, attachment FROM webhook._attachment(leaf) attachment WHERE attachment IS NOT NULL
    EXCEPT SELECT * FROM webhook._guard_partitions;
END
$$;

-- A row in the very first place shows that its partition was empty, unless a vacuum freed that place.
CREATE OR REPLACE FUNCTION webhook._note_first_row(guard_id uuid, leaf regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    INSERT INTO webhook._guard_partitions
    SELECT guard_id, attachment FROM pg_class c, webhook._attachment(leaf) attachment
    WHERE c.oid = leaf AND c.reltuples <= 0 AND attachment IS NOT NULL;
END
$$;

CREATE OR REPLACE FUNCTION webhook._unimported_partitions(guard webhook._anchored_guards) RETURNS SETOF regclass
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    first_made oid;
    last_made oid;
BEGIN
    SELECT min(oid), max(oid) INTO first_made, last_made FROM pg_trigger
    WHERE tgrelid = guard.tbl AND tgfoid = 'webhook._guard_row'::regproc;
    RETURN QUERY
    WITH suspect AS MATERIALIZED (
        SELECT t.tgrelid::regclass AS leaf
        FROM pg_trigger t JOIN pg_class c ON c.oid = t.tgrelid AND c.relkind = 'r'
        WHERE t.tgname = 'webhook_ledger_insert' AND t.tgparentid <> 0
          AND position(convert_to(guard.guard_id::text, 'UTF8') IN t.tgargs) = 1
          AND NOT EXISTS (SELECT FROM webhook._guard_partitions p
                          WHERE p.guard_id = guard.guard_id AND p.attachment = webhook._attachment(c.oid))
          -- It was there when guard_table or a restore made the triggers: its copies are among them.
          AND NOT EXISTS (SELECT FROM pg_trigger copied
                          WHERE copied.tgrelid = c.oid AND copied.oid BETWEEN first_made AND last_made)
          -- It was created under a parent with the triggers. ATTACH rewrites the row of every column
          -- but the system's, so they would not come from one command.
          AND NOT (c.oid > t.tgparentid AND EXISTS (
              SELECT FROM pg_attribute own JOIN pg_attribute fixed ON fixed.attrelid = c.oid AND fixed.attname = 'ctid'
              WHERE own.attrelid = c.oid AND own.attinhcount > 0 AND own.xmin = fixed.xmin AND own.cmin = fixed.cmin))
    )
    SELECT leaf FROM suspect WHERE pg_relation_size(leaf) > 0;
END
$$;
