-- One delivery, from its bytes to its events: all of them or none.

-- The events of a batch. One that was `fetched` from an API may also be a single event, wrapped or not.
CREATE OR REPLACE FUNCTION webhook._split(definition jsonb, doc json, fetched boolean, OUT cause text, OUT items json[])
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wrapper text := definition ->> 'batch_item';
    list record := webhook._find(doc, definition ->> 'batch', true);
    size int := CASE json_typeof(list.value) WHEN 'array' THEN json_array_length(list.value) END;
    there record;
    item json;
BEGIN
    IF fetched AND doc IS NOT NULL THEN
        there := webhook._find(doc, coalesce(wrapper, definition ->> 'batch'), true);
        IF there.repeated THEN
            list := there;
        ELSIF json_typeof(there.value) = 'object' OR list.value IS NULL AND NOT list.repeated THEN
            items := ARRAY[CASE json_typeof(there.value) WHEN 'object' THEN there.value ELSE doc END];
            RETURN;
        END IF;
    END IF;
    cause := CASE WHEN doc IS NULL THEN 'not_json'
                  WHEN list.repeated THEN 'batch_twice'
                  WHEN size IS NULL THEN 'no_batch'
                  WHEN size > 10000 THEN 'batch_too_large'
                  WHEN size = 0 THEN 'empty_batch' END;
    IF cause IS NOT NULL THEN
        RETURN;
    END IF;
    FOR item IN SELECT json_array_elements(list.value) LOOP
        there := webhook._find(item, coalesce(wrapper, ''), true);
        cause := CASE WHEN there.repeated THEN 'batch_twice' WHEN there.value IS NULL THEN 'no_batch' END;
        EXIT WHEN cause IS NOT NULL;
        items := array_append(items, there.value);
    END LOOP;
END
$$;

-- Which of the definition's handshakes a body is, if any.
CREATE OR REPLACE FUNCTION webhook._handshake(handshakes jsonb, doc json) RETURNS int
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN min(h.place) - 1 FROM jsonb_array_elements(handshakes) WITH ORDINALITY h (handshake, place)
    WHERE NOT EXISTS (SELECT FROM jsonb_each_text(h.handshake -> 'when') w, webhook._find(doc, w.key, false) there
                      WHERE webhook._json_text(there.value) IS DISTINCT FROM w.value);
END
$$;

-- Identifies a body's events. `proof` says which key signed it. With `keys` instead, each event
-- carries its own signature, and with neither the body was fetched by a trusted caller.
CREATE OR REPLACE FUNCTION webhook._events(
    endpoint jsonb, raw bytea, headers jsonb, proof webhook._opened, keys bytea[], given_id text, given_type text
) RETURNS webhook._opened[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    definition jsonb := endpoint -> 'definition';
    form bytea := CASE WHEN definition ? 'form' THEN webhook._form_json(raw) END;
    doc json := CASE WHEN keys IS NULL THEN webhook._json(coalesce(form, raw)) ELSE webhook._unverified_json(raw) END;
    items json[] := ARRAY[doc];
    is_whole boolean := true;
    signers bigint[];
    batch record;
    item_bytes bytea;
    event webhook._opened;
    events webhook._opened[];
BEGIN
    IF definition ? 'handshakes' AND proof.secret_id IS NOT NULL AND length(raw) <= 65536 THEN
        proof.facts := ARRAY[webhook._handshake(definition -> 'handshakes', doc)];
        proof.cause := CASE WHEN proof.facts[1] IS NOT NULL THEN 'handshake' END;
    END IF;
    IF definition ? 'batch' AND proof.cause IS NULL THEN
        batch := webhook._split(definition, doc, fetched => proof.secret_id IS NULL AND keys IS NULL);
        items := batch.items;
        is_whole := items[1]::text = doc::text;
        -- Where the signatures are inside the items, a body without items has no signature.
        proof.cause := coalesce(CASE WHEN keys IS NOT NULL THEN
            '{"no_batch": "no_items", "empty_batch": "no_items", "not_json": "no_signed_object", "batch_twice": "key_twice"}'::jsonb
            ->> batch.cause END, batch.cause, CASE WHEN cardinality(items) > 1 AND given_id IS NOT NULL THEN 'one_id_for_many' END);
    END IF;
    IF proof.cause IS NOT NULL THEN
        RETURN ARRAY[proof];
    ELSIF keys IS NOT NULL THEN
        FOREACH doc IN ARRAY items LOOP
            event := CASE definition ->> 'scheme' WHEN 'adyen' THEN webhook._verify_adyen(doc, keys)
                          ELSE webhook._verify_sns(doc, endpoint -> 'options', keys) END;
            IF event.cause IS NOT NULL THEN
                RETURN ARRAY[event];
            END IF;
            signers := array_append(signers, event.secret_id);
        END LOOP;
    ELSIF form IS NOT NULL THEN
        definition := definition || (definition -> 'form');
    END IF;

    FOR place IN 1 .. cardinality(items) LOOP
        item_bytes := CASE WHEN NOT is_whole THEN webhook._json_bytes(items[place]) END;
        event := webhook._envelope(definition, endpoint -> 'options', coalesce(item_bytes, raw), items[place], headers, given_id, given_type);
        event.secret_id := coalesce(proof.secret_id, signers[place]);
        IF event.cause IS NOT NULL THEN
            RETURN ARRAY[event];
        END IF;
        event.item := item_bytes;
        event.transmission_id := proof.transmission_id;
        events := array_append(events, event);
    END LOOP;
    RETURN events;
END
$$;

-- Verifies a delivery against these keys, and identifies its events. Each secret_id is a place in `keys`.
CREATE OR REPLACE FUNCTION webhook._open_by(endpoint jsonb, keys bytea[], raw bytea, sig text, at timestamptz) RETURNS webhook._opened[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    scheme text := endpoint -> 'definition' ->> 'scheme';
    request record;
    value text;
    proof webhook._opened;
BEGIN
    IF scheme IN ('adyen', 'sns') THEN
        RETURN webhook._events(endpoint, raw, NULL, NULL, keys, NULL, NULL);
    END IF;
    request := webhook._parse_sig(sig);
    value := coalesce(request.value, webhook._header(request.headers, webhook._signature_headers(endpoint), false));
    IF request.cause IS NOT NULL OR value IS NULL OR value = '' THEN
        RETURN webhook._refusal(coalesce(request.cause, CASE value WHEN '' THEN 'sig_empty' ELSE 'no_signature_header' END));
    END IF;
    proof := CASE scheme WHEN 'any_hmac' THEN webhook._verify_shape(endpoint -> 'options', raw, value, keys, at)
                  ELSE webhook._verify_header(endpoint -> 'definition', endpoint -> 'options', raw, value, request.headers, keys, at) END;
    RETURN CASE WHEN proof.cause IS NULL THEN webhook._events(endpoint, raw, request.headers, proof, NULL, NULL, NULL) ELSE ARRAY[proof] END;
END
$$;

-- Verifies a delivery against the source's active secrets, and identifies its events.
CREATE OR REPLACE FUNCTION webhook._open(source text, raw bytea, sig text, at timestamptz, settings jsonb) RETURNS webhook._opened[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    clock timestamptz := clock_timestamp();
    stored record;
    read record;
    keys bytea[];
    secret_ids bigint[];
    unusable webhook._opened[];
    event webhook._opened;
    opened webhook._opened[];
BEGIN
    FOR stored IN
        SELECT k.secret_id, k.secret, k.path FROM webhook._secrets k
        WHERE k.source = _open.source AND (k.retired_at IS NULL OR k.retired_at > clock) ORDER BY k.secret_id DESC
    LOOP
        read := webhook._keys(settings -> 'definition', stored.secret, stored.path);
        IF read.flaw IS NULL THEN
            keys := keys || read.keys;
            secret_ids := secret_ids || array_fill(stored.secret_id, ARRAY[cardinality(read.keys)]);
        ELSE
            unusable := webhook._refusal('unusable_secret', stored.secret_id::text, read.flaw);
        END IF;
    END LOOP;
    IF keys IS NULL THEN
        RETURN coalesce(unusable, webhook._refusal('no_secret'));
    END IF;
    FOREACH event IN ARRAY webhook._open_by(settings, keys, raw, sig, at) LOOP
        event.secret_id := secret_ids[event.secret_id];
        opened := array_append(opened, event);
    END LOOP;
    -- The secret that cannot be used may be the right one, so the provider must try again.
    RETURN CASE WHEN event.cause = 'mismatch' THEN coalesce(unusable, opened) ELSE opened END;
END
$$;

-- Like _open, with one secret that the caller has.
CREATE OR REPLACE FUNCTION webhook._open_with(endpoint jsonb, secret text, raw bytea, sig text, at timestamptz) RETURNS webhook._opened[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN webhook._open_by(endpoint, coalesce((webhook._keys(endpoint -> 'definition', secret, NULL)).keys, '{}'), raw, sig, at);
END
$$;

-- Identifies an unsigned body that a trusted caller has. What the caller gives wins.
CREATE OR REPLACE FUNCTION webhook._identify(source text, raw bytea, event_id text, event_type text, settings jsonb) RETURNS webhook._opened[]
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    opened webhook._opened[] := webhook._events(settings, raw, NULL, NULL, NULL, event_id, event_type);
BEGIN
    RETURN CASE WHEN opened[1].cause IN ('no_id', 'no_id_header') THEN webhook._refusal('no_id_to_recover') ELSE opened END;
END
$$;
