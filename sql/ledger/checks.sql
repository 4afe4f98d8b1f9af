-- Argument checks that several subjects share. Each returns its argument or raises.

CREATE OR REPLACE FUNCTION webhook._required(what text, value anyelement) RETURNS anyelement
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF value IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s is NULL', what), HINT = 'Check where its value comes from.';
    END IF;
    RETURN value;
END
$$;

CREATE OR REPLACE FUNCTION webhook._sized(what text, value text, max_bytes int) RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF value IS NULL OR octet_length(value) = 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s is NULL or empty', what), HINT = 'Check where its value comes from.';
    ELSIF octet_length(value) > max_bytes THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s is too long', what),
            DETAIL = format('It is %s bytes, and the limit is %s.', octet_length(value), max_bytes),
            HINT = 'Use a shorter one, or a hash of it.';
    END IF;
    RETURN value;
END
$$;

-- As text. Its stored size is checked first, since that costs nothing.
CREATE OR REPLACE FUNCTION webhook._sized_json(what text, value jsonb, max_bytes int) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF pg_column_size(value) > 8::bigint * max_bytes + 64 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s is too long', what), DETAIL = format('The limit is %s bytes.', max_bytes),
            HINT = 'Keep it in a table of your own, and pass its id.';
    END IF;
    RETURN webhook._sized(what, value::text, max_bytes);
END
$$;

-- For a message: 1 job, or 2 jobs.
CREATE OR REPLACE FUNCTION webhook._counted(count bigint, noun text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT count::text || ' ' || noun || CASE count WHEN 1 THEN '' ELSE 's' END
$$;

-- The name of a new source or consumer.
CREATE OR REPLACE FUNCTION webhook._name(what text, value text) RETURNS text
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF webhook._sized(what, value, 128) COLLATE "C" ~ $re$^[ \u00A0\uFEFF]|[ \u00A0]$|[\u0001-\u001F]$re$ THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s has outer whitespace or a control character', what),
            HINT = 'Remove the space, line break or byte order mark that was copied with it.';
    END IF;
    RETURN value;
END
$$;

CREATE OR REPLACE FUNCTION webhook._options(options jsonb) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF jsonb_typeof(options) <> 'object' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'options must be a JSON object', HINT = 'For example: ''{"paused": true}''.';
    ELSIF octet_length(options::text) > 1048576 THEN
        RAISE invalid_parameter_value USING MESSAGE = 'options are over 1 MiB', HINT = 'Check that the arguments are in the right order.';
    END IF;
    RETURN coalesce(options, '{}');
END
$$;

-- For a body that anyone may pass, with no source to limit it. Reading one takes several times its size.
CREATE OR REPLACE FUNCTION webhook._readable(raw bytea) RETURNS bytea
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF length(raw) > 33554432 THEN
        RAISE program_limit_exceeded USING
            MESSAGE = 'raw is over 32 MiB', DETAIL = format('It is %s bytes.', length(raw)),
            HINT = 'Read a body of this size in your application.';
    END IF;
    RETURN raw;
END
$$;

-- For a call that waits for other transactions and must then see what they wrote.
CREATE OR REPLACE FUNCTION webhook._needs_read_committed(what text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE invalid_transaction_state USING
            MESSAGE = format('%s needs a READ COMMITTED transaction', what),
            HINT = 'Start it with BEGIN ISOLATION LEVEL READ COMMITTED.';
    END IF;
END
$$;

-- Gives a procedure that commits a clear error if it was called inside a transaction block.
--
-- PostgreSQL offers no way to ask, so the procedure tries COMMIT inside an exception block and passes
-- the error's message as `failure`. That COMMIT always fails, but with one of two messages: "not in a
-- subtransaction" if the procedure may otherwise commit, or "not here at all" if it may not. They
-- share a SQLSTATE and are translated. So this function, which may never commit, provokes the second
-- message and compares.
CREATE OR REPLACE FUNCTION webhook._needs_own_transaction(what text, failure text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    COMMIT;
EXCEPTION WHEN invalid_transaction_termination THEN
    IF failure = SQLERRM THEN
        RAISE invalid_transaction_termination USING
            MESSAGE = format('%s commits, so it cannot run inside a transaction block or a function', what),
            HINT = 'Send the CALL alone, with autocommit on.' || CASE what WHEN 'run_jobs' THEN
                ' Inside a test''s transaction, do what it does: SELECT webhook.complete_job(j.receipt), your_handler(j) '
                'FROM webhook.claim_jobs(consumer, 1000) j.' ELSE '' END;
    END IF;
END
$$;

-- Whether this transaction made a row that it can see. Subtransactions have later numbers.
CREATE OR REPLACE FUNCTION webhook._is_own_row(made_by xid) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    ours bigint := pg_current_xact_id()::text;
    later_by bigint := (made_by::text::bigint - ours) & 4294967295;
BEGIN
    IF later_by = 0 OR later_by > 2147483647 THEN
        RETURN later_by = 0;
    END IF;
    BEGIN
        RETURN pg_xact_status((ours + later_by)::text::xid8) = 'in progress';
    EXCEPTION WHEN invalid_parameter_value THEN
        -- A frozen row, from before the numbers went round.
        RETURN false;
    END;
END
$$;
