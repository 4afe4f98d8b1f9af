-- Telling a row that moves to another partition from a second row.
--
-- Triggers see a move as a DELETE and, next, an INSERT. Only the command that wrote the two tells it
-- from a real DELETE and INSERT. A setting carries the first to the second: one for each depth of
-- triggers, since a user's own may write the table in between.

CREATE OR REPLACE FUNCTION webhook._note_departure(guard_id uuid, id text, leaf oid, is_own boolean, deleted_in cid)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    place tid;
BEGIN
    -- On a row that this transaction made, cmax is no command's number. A new row's cmin is, and
    -- every later statement has a higher one.
    IF is_own THEN
        INSERT INTO webhook._guard_absences VALUES (guard_id, '') RETURNING ctid, cmin INTO place, deleted_in;
        DELETE FROM webhook._guard_absences WHERE ctid = place;
    END IF;
    PERFORM set_config('webhook_ledger.moving_' || pg_trigger_depth(), ARRAY[
        guard_id::text, id, extract(epoch FROM statement_timestamp())::text, leaf::text, deleted_in::text]::text, true);
END
$$;

CREATE OR REPLACE FUNCTION webhook._has_moved(guard_id uuid, id text, leaf oid, changed_by xid, made_in cid) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    setting text := 'webhook_ledger.moving_' || pg_trigger_depth();
    departure text[] := nullif(current_setting(setting, true), '');
BEGIN
    IF departure IS NULL THEN
        RETURN false;
    END IF;
    PERFORM set_config(setting, '', true);
    RETURN departure[1:3] = ARRAY[guard_id::text, id, extract(epoch FROM statement_timestamp())::text]
           AND departure[4]::oid <> leaf
           -- If a user's trigger has changed the new row already, its cmin is lost.
           AND (made_in::text::bigint <= departure[5]::bigint OR changed_by <> '0');
END
$$;
