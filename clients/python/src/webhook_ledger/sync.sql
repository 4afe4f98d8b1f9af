-- Installs or updates the ledger, and adds one application's sources, subscriptions and roles.
-- Run it as the ledger's owner, as often as you like. It is one statement, and it holds no secret:
-- give each source its own with webhook.add_secret(), or with ledger.sync().

DO $sync$
DECLARE
    plan CONSTANT jsonb := $plan$@PLAN@$plan$;
    installed text;
    wanted record;
    known record;
    changes jsonb;
    types text[];
    notes text[] := '{}';
    note text;
BEGIN
    -- The lock that the SQL edition's file takes, so that deploys of any client take turns.
    PERFORM pg_catalog.pg_advisory_xact_lock(2003332166, -1);
    SELECT extversion INTO installed FROM pg_catalog.pg_extension WHERE extname = 'webhook_ledger';
    IF NOT FOUND THEN
        BEGIN
            EXECUTE $edition$@EDITION@$edition$;
        EXCEPTION WHEN object_not_in_prerequisite_state THEN
            IF SQLERRM NOT LIKE '%newer than this file' THEN
                RAISE;
            END IF;
        END;
        SELECT version INTO installed FROM webhook.version();
    END IF;
    IF string_to_array(installed, '.')::int[] < string_to_array(plan ->> 'version', '.')::int[] THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('the extension is at %s, and this client needs %s', installed, plan ->> 'version'),
            HINT = 'Install its package, and run ALTER EXTENSION webhook_ledger UPDATE.';
    ELSIF installed <> plan ->> 'version' THEN
        notes := notes || format('The ledger stays at %s, which is newer than this client.', installed);
    END IF;

    FOR wanted IN SELECT * FROM jsonb_to_recordset(plan -> 'sources') AS s (source text, provider text, options jsonb) LOOP
        changes := CASE WHEN wanted.options @> '{"paused": true}' THEN wanted.options ELSE wanted.options - 'paused' END;
        SELECT * INTO known FROM webhook.sources s WHERE s.source = wanted.source;
        IF known.provider IS DISTINCT FROM wanted.provider THEN
            PERFORM webhook.add_source(wanted.source, wanted.provider, NULL, changes);
        ELSIF jsonb_strip_nulls(known.options || changes) <> known.options THEN
            PERFORM webhook.alter_source(wanted.source, changes);
        END IF;
        IF known.options @> '{"paused": true}' THEN
            notes := notes || format('Source "%s" stays paused.', wanted.source);
        END IF;
    END LOOP;

    FOR wanted IN
        SELECT * FROM jsonb_to_recordset(plan -> 'subscriptions') AS s (consumer text, source text, types text[], options jsonb)
    LOOP
        changes := CASE WHEN wanted.options @> '{"paused": true}' THEN wanted.options ELSE wanted.options - 'paused' END;
        -- A subscription to every source governs this one, until there is one that names it.
        SELECT * INTO known FROM webhook.subscriptions s
        WHERE s.consumer = wanted.consumer AND (s.source = wanted.source OR s.source IS NULL) ORDER BY s.source NULLS LAST LIMIT 1;
        IF NOT FOUND THEN
            PERFORM webhook.subscribe(wanted.consumer, wanted.source, wanted.types, changes);
            CONTINUE;
        END IF;
        types := CASE WHEN known.event_types IS NOT NULL THEN
            known.event_types || ARRAY(SELECT t FROM unnest(wanted.types) t WHERE t <> ALL (known.event_types)) END;
        IF types IS DISTINCT FROM known.event_types OR known.source IS NULL AND to_jsonb(known) || changes <> to_jsonb(known) THEN
            PERFORM webhook.subscribe(wanted.consumer, wanted.source, types,
                (to_jsonb(known) - '{consumer, source, event_types, created_at}'::text[]
                                 - CASE WHEN known.source IS NULL THEN '' ELSE 'paused' END) || changes);
        ELSIF to_jsonb(known) || changes <> to_jsonb(known) THEN
            PERFORM webhook.alter_subscription(wanted.consumer, wanted.source, changes);
        END IF;
        notes := notes || ARRAY(
            SELECT format('Consumer "%s" still takes %s from source "%s", which is not declared here.', wanted.consumer, t, wanted.source)
            FROM unnest(coalesce(known.event_types, '{*}')) t WHERE t <> ALL (wanted.types));
        IF known.paused THEN
            notes := notes || format('Consumer "%s" stays paused for source "%s".', wanted.consumer, wanted.source);
        END IF;
    END LOOP;
    notes := notes || ARRAY(
        SELECT format('Consumer "%s" stays subscribed to source "%s", and has no handler here.', s.consumer, s.source)
        FROM webhook.subscriptions s JOIN jsonb_to_recordset(plan -> 'sources') AS d (source text) ON d.source = s.source
        WHERE NOT plan -> 'subscriptions' @> jsonb_build_array(jsonb_build_object('consumer', s.consumer, 'source', s.source))
        ORDER BY 1);

    PERFORM webhook.grant_access(quote_ident(r.key)::regrole, level)
    FROM jsonb_each(plan -> 'roles') r, jsonb_array_elements_text(r.value) level;

    FOREACH note IN ARRAY notes LOOP
        RAISE NOTICE '%', note;
    END LOOP;
    PERFORM set_config('webhook_ledger_client.notes', to_jsonb(notes)::text, true);
END
$sync$;
