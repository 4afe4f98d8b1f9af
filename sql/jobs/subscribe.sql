-- Making, changing and ending subscriptions.

-- The options with their defaults filled in.
CREATE OR REPLACE FUNCTION webhook._subscription_options(options jsonb) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chosen jsonb := '{"max_attempts": 20, "ordered": false, "paused": false, "notify": false, "match": null,
                      "retry_for_seconds": 82800}';
    given record;
BEGIN
    FOR given IN SELECT * FROM jsonb_each(webhook._options(options)) LOOP
        IF NOT chosen ? given.key THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('unknown subscription option "%s"', given.key),
                HINT = 'Valid options are: max_attempts, ordered, paused, notify, match, retry_for_seconds.';
        END IF;
        CONTINUE WHEN given.value = 'null';
        IF given.value::text !~ (CASE given.key WHEN 'max_attempts' THEN '^[1-9][0-9]{0,8}$' WHEN 'match' THEN '^[{]'
                                               WHEN 'retry_for_seconds' THEN '^[0-9]{1,9}$' ELSE '^(true|false)$' END)
           OR octet_length(given.value::text) > 8192
        THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('invalid value for option "%s"', given.key),
                HINT = 'max_attempts is a whole number from 1, retry_for_seconds one from 0, and match a JSON object of at most '
                       '8 KiB. The others are true or false, without quotes.';
        END IF;
        chosen := jsonb_set(chosen, ARRAY[given.key], given.value);
    END LOOP;
    RETURN chosen;
END
$$;

-- Writes a subscription, given all its options. The caller has locked the consumer. `scope` is the
-- source, or '' for every source.
CREATE OR REPLACE FUNCTION webhook._put_subscription(consumer text, scope text, event_types text[], options jsonb) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    source text := nullif(scope, '');
    patterns text[] := webhook._type_patterns(event_types);
    wanted webhook._subscriptions := jsonb_populate_record(NULL::webhook._subscriptions, options);
    previous webhook._subscriptions := webhook._subscription(consumer, scope);
BEGIN
    IF previous.source IS DISTINCT FROM scope OR previous.match IS DISTINCT FROM wanted.match
       OR previous.event_types IS DISTINCT FROM event_types COLLATE "default"
    THEN
        -- Every event then commits either before us, for enqueue_jobs to find, or with its job.
        PERFORM webhook._hold_ingest(source);
        PERFORM webhook._source(source) WHERE source IS NOT NULL;
    END IF;
    -- Waits for a claim that is parking jobs under the subscription that has governed them so far.
    UPDATE webhook._subscriptions s SET paused = s.paused WHERE s.source = previous.source AND s.consumer = previous.consumer;

    INSERT INTO webhook._subscriptions
    VALUES (scope, consumer, event_types, patterns, wanted.max_attempts, wanted.paused, wanted.ordered, now(), wanted.notify, wanted.match,
            wanted.retry_for_seconds)
    ON CONFLICT ON CONSTRAINT _subscriptions_pkey DO UPDATE SET
        event_types = excluded.event_types, type_patterns = excluded.type_patterns, max_attempts = excluded.max_attempts,
        paused = excluded.paused, ordered = excluded.ordered, notify = excluded.notify, match = excluded.match,
        retry_for_seconds = excluded.retry_for_seconds;
    IF previous.paused AND NOT wanted.paused OR previous.ordered AND NOT wanted.ordered THEN
        PERFORM webhook._unpark(consumer, source), webhook._wake(webhook._subscription(consumer, scope));
    END IF;
END
$$;

-- The subscription to exactly this source, or with NULL to every source, once the consumer is locked. If
-- there is none, only its source is set.
CREATE OR REPLACE FUNCTION webhook._subscription_to_change(consumer text, source text) RETURNS webhook._subscriptions
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    scope text COLLATE "C" := CASE WHEN source IS NULL THEN '' ELSE (webhook._source(source)).source END;
    known webhook._subscriptions;
BEGIN
    -- Changes to one consumer's subscriptions take turns. Each decides what to unpark from the subscription
    -- that has governed a source so far, and another change could meanwhile put a different one in charge.
    PERFORM pg_advisory_xact_lock(2003332165, 1024 + (hashtext(webhook._required('consumer', consumer) COLLATE "C") & 255));
    SELECT * INTO known FROM webhook._subscriptions s WHERE s.source = scope AND s.consumer = consumer COLLATE "C";
    RETURN CASE WHEN FOUND THEN known ELSE jsonb_populate_record(known, jsonb_build_object('source', scope)) END;
END
$$;

CREATE OR REPLACE FUNCTION webhook.subscribe(
    consumer text, source text, event_types text[] DEFAULT NULL, options jsonb DEFAULT '{}'
) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known webhook._subscriptions;
BEGIN
    PERFORM webhook._check_rights();
    known := webhook._subscription_to_change(webhook._name('consumer', consumer), source);
    -- A deploy that runs this again must not end a pause.
    options := jsonb_build_object('paused', known.paused) || webhook._options(options);
    PERFORM webhook._put_subscription(consumer, known.source, event_types, webhook._subscription_options(options));
    RETURN known.consumer IS NULL;
END
$$;
COMMENT ON FUNCTION webhook.subscribe IS
    'gives a consumer a job for each new matching event of a source, or with NULL of all; false if it replaced a subscription';

CREATE OR REPLACE FUNCTION webhook.alter_subscription(consumer text, source text, options jsonb) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known webhook._subscriptions;
BEGIN
    PERFORM webhook._check_rights();
    known := webhook._subscription_to_change(consumer, source);
    IF known.consumer IS NULL THEN
        RAISE undefined_object USING
            MESSAGE = format('consumer "%s" has no subscription that names %s', left(consumer, 128), coalesce('source "' || source || '"', 'every source')),
            HINT = 'Give the source as the view webhook.subscriptions shows it, with NULL for every source. webhook.subscribe() makes one.';
    END IF;
    options := webhook._subscription_options(
        (to_jsonb(known) - '{source, consumer, event_types, type_patterns, created_at}'::text[]) || webhook._options(options));
    PERFORM webhook._put_subscription(consumer, known.source, known.event_types, options);
    RETURN options;
END
$$;
COMMENT ON FUNCTION webhook.alter_subscription IS 'merges options into a subscription, as to pause it; null gives one its default';

-- A hint with the statement that cancels the jobs that match `condition`, each by its id. It is a DO block,
-- since Citus would send a plain SELECT to a worker, with the call in it.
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
    name text COLLATE "C" := consumer;
    others text[];
BEGIN
    PERFORM webhook._check_rights();
    scope := (webhook._subscription_to_change(consumer, source)).source;
    PERFORM webhook._needs_read_committed('unsubscribe');
    PERFORM webhook._hold_ingest(source);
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
    DELETE FROM webhook._doubts d WHERE (source IS NULL OR d.source = scope) AND NOT d.source = ANY (others) AND d.consumer = name;
    RETURN true;
END
$$;
COMMENT ON FUNCTION webhook.unsubscribe IS 'ends a subscription that has no unfinished job';
