-- Taking a guard off. The caller's own rights drop the triggers.
--
-- That locks the table until the commit, so the long DELETE of its ids comes first. Until the
-- commit the writers still see those ids, and the guard still holds.

-- Also takes what 0.1.0 left behind of its guards.
CREATE OR REPLACE FUNCTION webhook._clear_guard_ids(leaving uuid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    DELETE FROM webhook._guard_ids
    WHERE guard_id NOT IN (SELECT guard_id FROM webhook._guards WHERE guard_id <> leaving);
END
$$;

-- Forgets the guards whose triggers are gone.
CREATE OR REPLACE FUNCTION webhook._drop_stray_guards() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stray uuid;
BEGIN
    PERFORM webhook._check_rights();
    FOR stray IN SELECT guard_id FROM webhook._guards EXCEPT SELECT guard_id FROM webhook._anchored_guards LOOP
        PERFORM webhook._settle_backlog(stray);
        DELETE FROM webhook._guards WHERE guard_id = stray;
        DELETE FROM webhook._guard_ids WHERE guard_id = stray;
    END LOOP;
    DELETE FROM webhook._guard_absences WHERE guard_id NOT IN (SELECT guard_id FROM webhook._guards);
    DELETE FROM webhook._guard_repeats WHERE guard_id NOT IN (SELECT guard_id FROM webhook._guards);
    DELETE FROM webhook._guard_positions WHERE guard_id NOT IN (SELECT guard_id FROM webhook._guards);
    DELETE FROM webhook._guard_partitions WHERE guard_id NOT IN (SELECT guard_id FROM webhook._guards);
END
$$;

CREATE OR REPLACE FUNCTION webhook.unguard_table(tbl regclass) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    forget text := 'SELECT webhook._drop_stray_guards()';
    drops text;
BEGIN
    SELECT string_agg(format('DROP TRIGGER %I ON %s;', tgname, tbl), '') INTO drops FROM pg_trigger
    WHERE tgrelid = webhook._required('tbl', tbl)
      AND tgfoid IN ('webhook._guard_row'::regproc, 'webhook._guard_anchor'::regproc);
    -- Those of dropped tables, before anything is locked.
    PERFORM webhook._alter_briefly(tbl, forget);
    IF drops IS NULL THEN
        RETURN false;
    ELSIF EXISTS (SELECT FROM webhook.guarded_tables g WHERE g.tbl = tbl) THEN
        PERFORM webhook._set_guard_state((webhook._guard_of(tbl)).guard_id, 'leaving');
    END IF;
    PERFORM webhook._alter_briefly(tbl, drops || forget);
    RETURN true;
END
$$;
COMMENT ON FUNCTION webhook.unguard_table IS 'removes a guard; the ids it recorded stay in the ledger';
