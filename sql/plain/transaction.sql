-- What waits for the end of a transaction. It is kept in settings that are local to the transaction,
-- which a rollback to a savepoint undoes, and trigger `settle` acts on it.

CREATE OR REPLACE FUNCTION webhook._local(name text) RETURNS text
LANGUAGE sql STABLE RETURN nullif(current_setting('webhook_ledger.' || name, true), '');

-- Only from `off`: any other level is the operator's choice, and `on` would weaken `remote_apply`.
CREATE OR REPLACE FUNCTION webhook._turn_synchronous_commit_on() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN
        SET LOCAL synchronous_commit = on;
    END IF;
END
$$;

-- Has trigger `settle` fire at the commit, even for a caller who has made all constraints immediate.
CREATE OR REPLACE FUNCTION webhook._arm(task text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SET CONSTRAINTS webhook.settle DEFERRED;
    PERFORM set_config('webhook_ledger.armed', 'on', true), webhook._at_commit(task);
END
$$;

-- Makes this transaction commit synchronously. The setting is changed now, in case the trigger is
-- made to fire early, and again by the trigger, in case the caller changes it back.
CREATE OR REPLACE FUNCTION webhook._commit_durably() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhook._turn_synchronous_commit_on(), CASE WHEN webhook._local('armed') IS NULL THEN webhook._arm('0') END;
END
$$;

CREATE OR REPLACE FUNCTION webhook._write_counts() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    counts jsonb := webhook._local('counts');
BEGIN
    PERFORM set_config('webhook_ledger.counts', '', true);
    PERFORM webhook._add_tallies(
        array_agg(key::jsonb ->> 0), array_agg(key::jsonb ->> 1), array_agg((key::jsonb -> 2)::bigint),
        array_agg((value -> 0)::bigint), array_agg((value ->> 1)::timestamptz), 0, pg_backend_pid() % 64)
    FROM jsonb_each(counts);
END
$$;

CREATE OR REPLACE FUNCTION webhook._count(source text, kind text, secret_id bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    clock timestamptz := clock_timestamp();
    key text := jsonb_build_array(source, kind, coalesce(secret_id, 0), date_bin('1 hour', clock, 'epoch'));
    counts jsonb := coalesce(webhook._local('counts'), '{}');
BEGIN
    IF current_setting('transaction_read_only') = 'on' THEN
        RETURN;
    END IF;
    counts := counts || jsonb_build_object(key, jsonb_build_array(coalesce((counts -> key -> 0)::bigint, 0) + 1, clock));
    -- A load over many sources writes its counts as it goes, or it would be quadratic.
    IF length(set_config('webhook_ledger.counts', counts::text, true)) > 8192 THEN
        PERFORM webhook._write_counts();
    END IF;
    IF webhook._local('armed') IS NULL THEN
        PERFORM webhook._arm('0');
    END IF;
END
$$;

-- Makes the commit fail unless these events are confirmed too. The total goes into the trigger's task,
-- so a caller cannot escape by resetting the settings.
CREATE OR REPLACE FUNCTION webhook._await_confirmation(source text, events int) RETURNS void
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhook._arm(concat_ws(' ',
        set_config('webhook_ledger.awaited', (coalesce(webhook._local('awaited')::int, 0) + events)::text, true), source));
END
$$;

CREATE OR REPLACE FUNCTION webhook._confirm() RETURNS int
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    before int := coalesce(webhook._local('confirmed')::int, 0);
BEGIN
    RETURN set_config('webhook_ledger.confirmed', coalesce(webhook._local('awaited'), '0'), true)::int - before;
END
$$;

CREATE OR REPLACE FUNCTION webhook._settle_commit() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhook._turn_synchronous_commit_on(), set_config('webhook_ledger.armed', '', true);
    IF split_part(new.task, ' ', 1)::int > coalesce(webhook._local('confirmed')::int, 0) THEN
        PERFORM webhook._refuse_unconfirmed(substr(new.task, strpos(new.task, ' ') + 1));
    ELSIF webhook._local('counts') IS NOT NULL THEN
        PERFORM webhook._check_rights(), webhook._write_counts();
    END IF;
    RETURN NULL;
END
$$;
