-- Work that fails closed: an event of a source with option `confirm` commits only after confirm().

-- For an event that ingest_event has accepted.
CREATE OR REPLACE FUNCTION webhook._expect_work(source text, event_id text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
BEGIN
    PERFORM FROM webhook._jobs j WHERE j.source = source AND j.event_id = event_id LIMIT 1;
    IF NOT FOUND THEN
        PERFORM webhook._warn_if_alone(source);
    END IF;
END
$$;

-- Each edition calls this as a transaction commits with an event that still waits.
CREATE OR REPLACE FUNCTION webhook._refuse_unconfirmed(source text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE SQLSTATE 'WH500' USING
        MESSAGE = format('an event of source %s was not confirmed, so nothing is committed', to_json(source)),
        DETAIL = 'The source has option confirm, and webhook.confirm() did not follow in this transaction.',
        HINT = 'Answer 500. Ingest, do the work and then call webhook.confirm(), all in one transaction: '
               'not under autocommit, and on one connection.';
END
$$;

CREATE OR REPLACE FUNCTION webhook.confirm() RETURNS int
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhook._check_rights();
    RETURN webhook._confirm();
END
$$;
COMMENT ON FUNCTION webhook.confirm IS
    'says that the work for this transaction''s new events is done; gives their number';
