-- Which consumer gets a job for which events.

CREATE OR REPLACE VIEW webhook.subscriptions AS
SELECT consumer, nullif(source, '') AS source, event_types, max_attempts, paused, ordered, created_at, notify, match,
       retry_for_seconds
FROM webhook._subscriptions;
COMMENT ON VIEW webhook.subscriptions IS 'each consumer of each source, with its options; source is NULL for every source';

-- The subscription that governs a consumer's jobs of one source, if there is one.
CREATE OR REPLACE FUNCTION webhook._subscription(consumer text, source text) RETURNS webhook._subscriptions
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    known webhook._subscriptions;
BEGIN
    SELECT * INTO known FROM webhook._subscriptions s
    WHERE s.source = source COLLATE "C" AND s.consumer = consumer COLLATE "C";
    IF NOT FOUND THEN
        SELECT * INTO known FROM webhook._subscriptions s WHERE s.source = '' AND s.consumer = consumer COLLATE "C";
    END IF;
    RETURN known;
END
$$;

CREATE OR REPLACE FUNCTION webhook._refuse_consumer(consumer text, source text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RAISE undefined_object USING
        MESSAGE = format('consumer "%s" is not subscribed to %s', webhook._required('consumer', consumer),
                         coalesce('source "' || source || '"', 'any source')),
        HINT = 'The view webhook.subscriptions lists them, and webhook.subscribe() makes one.';
END
$$;

-- The subscription for a call that makes jobs. It is read as ingest reads it: as it is committed now,
-- and so that nobody can end it before we commit.
CREATE OR REPLACE FUNCTION webhook._subscription_in_use(consumer text, source text) RETURNS webhook._subscriptions
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    known webhook._subscriptions;
BEGIN
    PERFORM webhook._source_in_use(source);
    SELECT * INTO known FROM unnest(webhook._subscribers(source)) s WHERE s.consumer = consumer COLLATE "C";
    IF NOT FOUND THEN
        PERFORM webhook._refuse_consumer(consumer, source);
    END IF;
    RETURN known;
END
$$;

CREATE OR REPLACE FUNCTION webhook._type_patterns(event_types text[]) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF cardinality(event_types) NOT BETWEEN 1 AND 1000 OR EXISTS (
        SELECT FROM unnest(event_types) t WHERE t IS NULL OR octet_length(t) > 65536 OR t COLLATE "C" ~ $re$^$|^\s|\s$|\*.|,$re$
    ) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'event_types must be 1 to 1000 types of up to 64 KiB, one to an element, without outer whitespace',
            HINT = 'A * can stand only at the end, as in ARRAY[''invoice.*'']. NULL means every type.';
    END IF;
    RETURN ARRAY(SELECT replace(regexp_replace(t COLLATE "C", $re$[\\%_]$re$, $re$\\\&$re$, 'g'), '*', '%')
                 FROM unnest(event_types) t);
END
$$;
