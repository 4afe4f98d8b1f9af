-- Providers, built in and defined. A user's own stays, should a later release build in its name.

-- A function, so that its reader needs no right on the table, however the tables are laid out.
CREATE OR REPLACE FUNCTION webhook._defined_providers() RETURNS SETOF webhook._providers
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT webhook._check_rights();
    SELECT * FROM webhook._providers
$$;

CREATE OR REPLACE VIEW webhook.providers AS
SELECT provider, false AS builtin, definition FROM webhook._defined_providers()
UNION ALL
SELECT key, true, value FROM jsonb_each(webhook._builtin_providers())
WHERE key NOT IN (SELECT provider FROM webhook._defined_providers());
COMMENT ON VIEW webhook.providers IS 'each provider and its definition';

CREATE OR REPLACE FUNCTION webhook._definition(provider text) RETURNS jsonb
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    definition jsonb;
BEGIN
    SELECT p.definition INTO definition FROM webhook._providers p WHERE p.provider = provider COLLATE "C";
    definition := coalesce(definition, webhook._builtin_providers() -> provider);
    IF definition IS NULL THEN
        -- The name is not quoted back: with swapped arguments it would be the secret.
        RAISE invalid_parameter_value USING
            MESSAGE = 'unknown provider',
            HINT = format('The view webhook.providers lists them, and webhook.define_provider() makes one. Built in are: %s.',
                          (SELECT string_agg(name, ', ' ORDER BY name COLLATE "C") FROM jsonb_object_keys(webhook._builtin_providers()) name));
    END IF;
    RETURN definition;
END
$$;

-- All of a definition that decides an event's id.
CREATE OR REPLACE FUNCTION webhook._id_rule(definition jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT jsonb_build_array(
        definition -> 'id', definition -> 'batch', definition -> 'batch_item', definition ? 'form',
        definition -> 'form' -> 'id', definition -> 'id_scope',
        CASE WHEN definition ? 'id_scope'
             THEN jsonb_build_array(definition -> 'type', definition -> 'form' -> 'type', definition -> 'suggested_id') END)
$$;

CREATE OR REPLACE FUNCTION webhook.define_provider(provider text, definition jsonb) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    name text COLLATE "C";
    checked jsonb;
    previous jsonb;
    known webhook._sources;
BEGIN
    PERFORM webhook._check_rights();
    name := webhook._name('provider', provider);
    checked := webhook._check_definition(definition);
    PERFORM webhook._check_algorithm(jsonb_build_object('definition', checked));
    SELECT p.definition INTO previous FROM webhook._providers p WHERE p.provider = name FOR UPDATE;
    IF NOT FOUND THEN
        IF webhook._builtin_providers() ? name THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('provider "%s" is built in', name), HINT = 'Give your definition another name.';
        END IF;
        INSERT INTO webhook._providers VALUES (name, checked) ON CONFLICT DO NOTHING;
        -- Whoever defined it meanwhile has now committed.
        RETURN FOUND OR webhook.define_provider(name, checked);
    ELSIF previous = checked THEN
        RETURN false;
    END IF;

    UPDATE webhook._providers p SET definition = checked WHERE p.provider = name;
    FOR known IN SELECT * FROM webhook._sources s WHERE s.provider = name LOOP
        IF webhook._id_rule(previous) <> webhook._id_rule(checked) THEN
            PERFORM webhook._needs_read_committed('changing how a provider makes its ids');
            PERFORM webhook._refuse_new_ids(known.source);
        END IF;
        IF previous ->> 'algorithm' !~ '^hmac' AND coalesce(checked ->> 'algorithm', 'hmac') ~ '^hmac' AND EXISTS (
            SELECT FROM webhook._secrets k WHERE k.source = known.source AND coalesce(k.retired_at > clock_timestamp(), true)
        ) THEN
            RAISE object_not_in_prerequisite_state USING
                MESSAGE = format('cannot change provider "%s" to an HMAC', name),
                DETAIL = format('Source "%s" has a public key, with which anyone could then sign.', known.source),
                HINT = 'Retire it first, with webhook.retire_secret().';
        END IF;
        PERFORM webhook._checked_endpoint(name, known.options, 'add');
    END LOOP;
    RETURN true;
END
$$;
COMMENT ON FUNCTION webhook.define_provider IS 'describes a sender that is not built in; false if nothing changed';
