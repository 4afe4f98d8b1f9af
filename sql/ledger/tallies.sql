-- Counting duplicates and rejections. Each edition gathers them until the transaction commits:
-- updating a row for each call would be quadratic in a long transaction, and would hold that row's
-- lock for as long as the caller's own work takes.

-- Each committing transaction has a slot to itself, so none waits. Above READ COMMITTED, updating a
-- row that is newer than our snapshot raises 40001, so such a transaction starts from the slot of
-- its own backend. A count is never worth failing a payment for: on any error it is dropped.
CREATE OR REPLACE FUNCTION webhook._add_tallies(
    sources text[], kinds text[], secret_ids bigint[], calls bigint[], last_ats timestamptz[],
    server int, backend int
) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' AS $$
#variable_conflict use_variable
DECLARE
    slot_locks CONSTANT int := 2003332164;
    max_backends CONSTANT int := 262144;
    slot int := CASE current_setting('transaction_isolation') WHEN 'read committed' THEN 0 ELSE backend + 1 END;
    hour timestamptz;
    ring int;
BEGIN
    PERFORM webhook._reach_shards();
    FOR attempt IN 1 .. 1000 LOOP
        BEGIN
            IF pg_try_advisory_xact_lock(slot_locks, slot) THEN
                FOR i IN 1 .. cardinality(sources) LOOP
                    hour := date_bin('1 hour', last_ats[i], 'epoch');
                    ring := date_part('epoch', hour)::bigint / 3600 % CASE kinds[i] WHEN 'duplicate' THEN 24 ELSE 168 END;
                    INSERT INTO webhook._tallies AS t
                    VALUES (sources[i], kinds[i], secret_ids[i], server, slot, ring, hour, calls[i], last_ats[i])
                    ON CONFLICT ON CONSTRAINT _tallies_pkey DO UPDATE SET
                        calls = excluded.calls + CASE WHEN t.hour = excluded.hour THEN t.calls ELSE 0 END,
                        hour = excluded.hour,
                        last_at = greatest(t.last_at, excluded.last_at);
                END LOOP;
                RETURN;
            END IF;
        EXCEPTION
            WHEN serialization_failure THEN
                EXIT WHEN attempt >= 16;
            WHEN OTHERS THEN
                RAISE LOG 'webhook_ledger dropped the counts of one transaction: % (%)', SQLERRM, SQLSTATE;
                EXIT;
        END;
        slot := slot + max_backends;
    END LOOP;
END
$$;
