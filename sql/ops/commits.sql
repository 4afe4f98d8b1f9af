-- Work that waits for the commit.

-- Sets off the deferred triggers of table _commits, which read `task`. The row itself is not needed.
CREATE OR REPLACE FUNCTION webhook._at_commit(task text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    place tid;
BEGIN
    INSERT INTO webhook._commits VALUES (task) RETURNING ctid INTO place;
    DELETE FROM webhook._commits WHERE ctid = place;
END
$$;

CREATE OR REPLACE FUNCTION webhook._finish_update() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhook._check_rights();
    PERFORM webhook._shard_update(), webhook._renew_grants();
    IF webhook._is_in_use() THEN
        PERFORM webhook._make_drop_guard();
    END IF;
    RETURN NULL;
END
$$;
