-- Which consumer gets a job for which events.

CREATE OR REPLACE VIEW webhook.subscriptions AS
SELECT consumer, nullif(source, '') AS source, event_types, max_attempts, paused, ordered, created_at, notify, match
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

-- Changes to one consumer's subscriptions take turns. Each decides what to unpark from the subscription
-- that has governed a source so far, and another change could meanwhile put a different one in charge.
CREATE OR REPLACE FUNCTION webhook._lock_consumer(consumer text) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT pg_advisory_xact_lock(2003332165, 1024 + (hashtext(consumer COLLATE "C") & 255))
$$;

CREATE OR REPLACE FUNCTION webhook._type_patterns(event_types text[]) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF cardinality(event_types) NOT BETWEEN 1 AND 1000 OR EXISTS (
        SELECT FROM unnest(event_types) t WHERE t IS NULL OR t COLLATE "C" ~ $re$^$|^\s|\s$|\*.|,$re$
    ) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'event_types must be 1 to 1000 types, one to an element, without outer whitespace',
            HINT = 'A * can stand only at the end, as in ARRAY[''invoice.*'']. NULL means every type.';
    END IF;
    RETURN ARRAY(SELECT replace(regexp_replace(t COLLATE "C", $re$[\\%_]$re$, $re$\\\&$re$, 'g'), '*', '%')
                 FROM unnest(event_types) t);
END
$$;

-- The options with their defaults filled in.
CREATE OR REPLACE FUNCTION webhook._subscription_options(options jsonb) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chosen jsonb := '{"max_attempts": 20, "ordered": false, "paused": false, "notify": false, "match": null}';
    given record;
BEGIN
    FOR given IN SELECT * FROM jsonb_each(webhook._options(options)) LOOP
        IF NOT chosen ? given.key THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('unknown subscription option "%s"', given.key),
                HINT = 'Valid options are: max_attempts, ordered, paused, notify, match.';
        END IF;
        CONTINUE WHEN given.value = 'null';
        IF given.value::text !~ (CASE given.key WHEN 'max_attempts' THEN '^[1-9][0-9]{0,8}$' WHEN 'match' THEN '^[{]' ELSE '^(true|false)$' END)
           OR octet_length(given.value::text) > 8192
        THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('invalid value for option "%s"', given.key),
                HINT = 'max_attempts is a whole number from 1, and match a JSON object of at most 8 KiB. The others are '
                       'true or false, without quotes.';
        END IF;
        chosen := jsonb_set(chosen, ARRAY[given.key], given.value);
    END LOOP;
    RETURN chosen;
END
$$;

CREATE OR REPLACE FUNCTION webhook.subscribe(
    consumer text, source text, event_types text[] DEFAULT NULL, options jsonb DEFAULT '{}'
) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    scope text COLLATE "C";
    name text COLLATE "C";
    patterns text[];
    chosen jsonb;
    match jsonb;
    previous webhook._subscriptions;
BEGIN
    PERFORM webhook._check_rights();
    scope := CASE WHEN source IS NULL THEN '' ELSE (webhook._source(source)).source END;
    name := webhook._name('consumer', consumer);
    patterns := webhook._type_patterns(event_types);
    chosen := webhook._subscription_options(options);
    match := nullif(chosen -> 'match', 'null');
    PERFORM webhook._lock_consumer(name);
    previous := webhook._subscription(name, scope);
    IF previous.source IS DISTINCT FROM scope OR previous.match IS DISTINCT FROM match
       OR previous.event_types IS DISTINCT FROM event_types COLLATE "default"
    THEN
        -- Every event then commits either before us, for enqueue_jobs to find, or with its job.
        PERFORM webhook._hold_ingest(source);
        PERFORM webhook._source(source) WHERE source IS NOT NULL;
    END IF;
    -- Waits for a claim that is parking jobs under the subscription that has governed them so far.
    UPDATE webhook._subscriptions s SET paused = s.paused WHERE s.source = previous.source AND s.consumer = name
    RETURNING * INTO previous;

    INSERT INTO webhook._subscriptions
    VALUES (scope, name, event_types, patterns, (chosen -> 'max_attempts')::int, (chosen -> 'paused')::boolean,
            (chosen -> 'ordered')::boolean, now(), (chosen -> 'notify')::boolean, match)
    ON CONFLICT ON CONSTRAINT _subscriptions_pkey DO UPDATE SET
        event_types = excluded.event_types, type_patterns = excluded.type_patterns, max_attempts = excluded.max_attempts,
        paused = excluded.paused, ordered = excluded.ordered, notify = excluded.notify, match = excluded.match;
    IF previous.paused AND chosen @> '{"paused": false}' OR previous.ordered AND chosen @> '{"ordered": false}' THEN
        PERFORM webhook._unpark(name, source), webhook._wake(webhook._subscription(name, scope));
    END IF;
    RETURN previous.source IS DISTINCT FROM scope;
END
$$;
COMMENT ON FUNCTION webhook.subscribe IS
    'gives a consumer a job for each new matching event of a source, or with NULL of all; false if it replaced a subscription';

-- A hint with the statement that cancels the jobs that match `condition`. cancel_jobs takes a pending job
-- only by its id, so that nobody cancels a backlog by accident. The statement is a DO block, since
-- Citus would send a plain SELECT to a worker, with the call in it.
CREATE OR REPLACE FUNCTION webhook._cancel_hint(condition text) RETURNS text
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'Let them finish, or give up on them with: DO '
           || CASE strpos(condition, '$') WHEN 0 THEN format('%1$s %2$s %1$s', repeat('$', 2), body) ELSE quote_literal(body) END
    FROM format('DECLARE j record; BEGIN FOR j IN SELECT * FROM webhook.jobs WHERE %s AND state IN (''pending'', ''dead'') '
                'LOOP PERFORM webhook.cancel_jobs(j.consumer, j.source, j.event_id); END LOOP; END', condition) body
$$;

CREATE OR REPLACE FUNCTION webhook.unsubscribe(consumer text, source text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_custom_plan AS $$
#variable_conflict use_variable
DECLARE
    scope text COLLATE "C";
    name text COLLATE "C";
    others text[];
BEGIN
    PERFORM webhook._check_rights();
    scope := CASE WHEN source IS NULL THEN '' ELSE (webhook._source(source)).source END;
    name := webhook._required('consumer', consumer);
    PERFORM webhook._needs_read_committed('unsubscribe');
    PERFORM webhook._lock_consumer(name), webhook._hold_ingest(source);
    DELETE FROM webhook._subscriptions s WHERE s.source = scope AND s.consumer = name;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    -- The sources that have a subscription of their own.
    others := ARRAY(SELECT s.source FROM webhook._subscriptions s WHERE s.consumer = name AND source IS NULL);
    IF EXISTS (SELECT 1 FROM webhook._jobs j
               WHERE (source IS NULL OR j.source = scope) AND NOT j.source = ANY (others) AND j.consumer = name
                 AND (j.next_attempt_at IS NOT NULL OR j.state = 'dead'))
    THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = concat('consumer "', consumer, '" still has pending, running or dead jobs', ' for source "' || source || '"'),
            HINT = webhook._cancel_hint(format('consumer = %L AND ', name) || CASE WHEN source IS NOT NULL THEN format('source = %L', source)
                ELSE format('source NOT IN (SELECT source FROM webhook.subscriptions WHERE consumer = %L AND source IS NOT NULL)', name) END);
    END IF;
    RETURN true;
END
$$;
COMMENT ON FUNCTION webhook.unsubscribe IS 'ends a subscription that has no unfinished job';
