-- Says which event a body is: its id, type, object and time.
--
-- `names` and `members` are those of the root, which is then parsed only once.

-- A field as a list of choices, and a choice as a list of places.
CREATE OR REPLACE FUNCTION webhook._listed(value jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN coalesce(value -> 'join', '[]' || value, '[]');

-- The first choice that the delivery has, with a join's parts between dots.
CREATE OR REPLACE FUNCTION webhook._read_field(field jsonb, doc json, names text[], members json[], headers jsonb, event_type text)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    places jsonb;
    place text;
    blank text;
    value json;
    part text;
    joined text;
BEGIN
    field := coalesce('[]' || field, '[]');
    FOR choice IN 0 .. jsonb_array_length(field) - 1 LOOP
        places := webhook._listed(field -> choice);
        FOR step IN 0 .. jsonb_array_length(places) - 1 LOOP
            place := places ->> step;
            IF strpos(place, '{') > 0 THEN
                blank := substring(place FROM '[{](.*)[}]');
                part := CASE blank WHEN 'type_word' THEN split_part(event_type, '.', 1)
                                   WHEN 'type_word_singular' THEN regexp_replace(split_part(event_type, '.', 1), 's$', '')
                                   ELSE webhook._read_field(to_jsonb(blank), doc, names, members, NULL, NULL) END;
                place := replace(place, '{' || blank || '}', replace(replace(part, '~', '~0'), '/', '~1'));
            END IF;
            IF place ^@ '/' THEN
                value := (webhook._find(doc, place, false, names, members)).value;
                part := nullif(webhook._json_text(value), '');
            ELSE
                part := webhook._header(headers, string_to_array(substr(place, 8), '|'));
            END IF;
            joined := CASE step WHEN 0 THEN part ELSE joined || '.' || part END;
        END LOOP;
        EXIT WHEN joined IS NOT NULL;
    END LOOP;
    RETURN joined;
END
$$;

-- Gives a cause, or an id, or neither if the delivery has none there. An id is never repaired: two
-- ids could become one. Adyen signs true and "true" alike, hence `booleans`.
CREATE OR REPLACE FUNCTION webhook._id_part(
    place text, raw bytea, doc json, names text[], members json[], headers jsonb, booleans boolean, OUT cause text, OUT id text
) LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    there record;
BEGIN
    IF place ^@ '/' THEN
        there := webhook._find(doc, place, true, names, members);
        id := webhook._json_text(there.value);
        IF there.repeated THEN
            cause := 'id_twice';
        ELSIF id = '' THEN
            cause := 'id_empty';
        ELSIF strpos(id, E'\uFFFD') > 0 THEN
            cause := CASE WHEN convert_to(id, 'UTF8') <> webhook._scalar(there.value) THEN 'id_not_text' END;
        ELSIF id IS NULL THEN
            id := CASE WHEN booleans AND json_typeof(there.value) = 'boolean' THEN there.value::text END;
            cause := CASE WHEN doc IS NULL THEN 'not_json' WHEN id IS NULL AND json_typeof(there.value) <> 'null' THEN 'id_not_scalar' END;
        END IF;
    ELSIF place = 'body_sha256' THEN
        id := 'sha256:' || encode(sha256(raw), 'hex');
    ELSE
        id := webhook._header(headers, string_to_array(substr(place, 8), '|'));
        cause := CASE WHEN strpos(id, ', ') > 0 OR strpos(id, E'\uFFFD') > 0 THEN 'bad_id_header' END;
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION webhook._read_id(field jsonb, raw bytea, doc json, names text[], members json[], headers jsonb, booleans boolean)
RETURNS webhook._opened
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    places jsonb;
    place text;
    part record;
    lacking text[];
    event webhook._opened;
BEGIN
    field := coalesce('[]' || field, '[]');
    <<choices>>
    FOR choice IN 0 .. jsonb_array_length(field) - 1 LOOP
        places := webhook._listed(field -> choice);
        FOR step IN 0 .. jsonb_array_length(places) - 1 LOOP
            place := places ->> step;
            part := webhook._id_part(place, raw, doc, names, members, headers, booleans);
            IF part.cause IS NOT NULL OR part.id IS NULL THEN
                place := CASE WHEN place ^@ 'header:' THEN split_part(substr(place, 8), '|', 1) ELSE place END;
                IF part.cause IS NOT NULL THEN
                    RETURN (webhook._refusal(part.cause, place))[1];
                END IF;
                lacking := array_append(lacking, place);
                CONTINUE choices;
            END IF;
            event.event_id := CASE WHEN places -> 1 IS NULL THEN part.id
                                   ELSE concat(CASE WHEN step > 0 THEN event.event_id || ':' END, webhook._escape_part(part.id)) END;
        END LOOP;
        RETURN event;
    END LOOP;
    RETURN (CASE WHEN lacking IS NULL THEN webhook._refusal('id_not_chosen')
                 WHEN lacking[1] ^@ '/' THEN webhook._refusal('no_id', array_to_string(lacking, ' or '))
                 ELSE webhook._refusal('no_id_header', lacking[1]) END)[1];
END
$$;

-- The text that an id_scope's `add` or `use` stands for, or NULL if the event has none. The ledger
-- stores the digest as an id, so its recipe must never change.
CREATE OR REPLACE FUNCTION webhook._scope_part(part jsonb, doc json, names text[], members json[], event_type text, booleans boolean)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    zero CONSTANT bytea := decode('00', 'hex');
    there record;
BEGIN
    IF part = '"type"' THEN
        RETURN event_type;
    ELSIF jsonb_typeof(part) = 'string' THEN
        there := webhook._id_part(part #>> '{}', NULL, doc, names, members, NULL, booleans);
        RETURN CASE WHEN there.cause IS NULL THEN there.id END;
    END IF;
    doc := (webhook._find(doc, part ->> 'fields', false, names, members)).value;
    RETURN 'fields-' || encode(sha256(string_agg(
        webhook._scalar(to_json(m.key)) || zero || webhook._json_bytes(m.value) || zero, '' ORDER BY m.ordinality)), 'hex')
    FROM json_each(CASE json_typeof(doc) WHEN 'object' THEN doc END) WITH ORDINALITY m
    WHERE (part -> 'except' ? m.key) IS NOT TRUE;
END
$$;

-- The names of the signed header, if `signs` has exactly one. With two, characters could move from
-- one to the other under the same signature, so neither value is fixed.
CREATE OR REPLACE FUNCTION webhook._fixed_header(signs text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN strpos(signs, '{signed_headers}') = 0 AND cardinality(string_to_array(signs, '{header:')) = 2
            THEN split_part(split_part(signs, '{header:', 2), '}', 1) END;

-- Whether text could have moved between the body and a signed header under the same signature. That
-- leaves a JSON body broken, so only other bodies need the test. Where "id.time.body" is signed, such
-- a move leaves a dot in the id.
CREATE OR REPLACE FUNCTION webhook._body_is_blurred(signs text, headers jsonb) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fixed text := webhook._fixed_header(signs);
    separator text := substring(signs FROM '^[{]header:[^}]+[}]([^{])[^{]*[{]timestamp[}]');
BEGIN
    IF fixed IS NOT NULL AND separator IS NOT NULL THEN
        RETURN strpos(webhook._header(headers, string_to_array(fixed, '|')), separator) > 0;
    END IF;
    RETURN strpos(signs, '{body}') > 0 AND signs ~ '[{](header:|signed_headers)';
END
$$;

-- `doc` is NULL for a body that is not JSON. `fields` is the definition, as it applies to this body.
CREATE OR REPLACE FUNCTION webhook._envelope(
    fields jsonb, options jsonb, raw bytea, doc json, headers jsonb, given_id text, given_type text
) RETURNS webhook._opened
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    chosen jsonb := options -> 'event_id';
    id_field jsonb := CASE jsonb_typeof(chosen) WHEN 'array' THEN jsonb_build_object('join', chosen) ELSE coalesce(chosen, fields -> 'id') END;
    is_adyen boolean := fields ->> 'scheme' = 'adyen';
    names text[];
    members json[];
    scope jsonb;
    part text;
    mark json;
    event webhook._opened;
BEGIN
    IF json_typeof(doc) = 'object' THEN
        SELECT array_agg(m.key), array_agg(m.value) INTO names, members FROM json_each(doc) m;
    ELSIF doc IS NULL AND webhook._body_is_blurred(fields ->> 'signs', headers) THEN
        RETURN (webhook._refusal('not_json'))[1];
    END IF;
    IF given_id IS NULL THEN
        event := webhook._read_id(id_field, raw, doc, names, members, headers, is_adyen);
        IF event.cause IS NOT NULL THEN
            RETURN event;
        END IF;
    ELSE
        event.event_id := given_id;
    END IF;

    event.event_type := coalesce(given_type, webhook._read_field(fields -> 'type', doc, names, members, headers, NULL));
    IF fields ? 'id_scope' AND given_id IS NULL AND (chosen IS NULL OR chosen = fields -> 'suggested_id') THEN
        FOR scope IN SELECT jsonb_array_elements('[]' || (fields -> 'id_scope')) LOOP
            IF scope ? 'sole_key' THEN
                CONTINUE WHEN names IS DISTINCT FROM ARRAY[scope ->> 'sole_key'];
                -- A bare body's type is part of its id, and must not make a replay of it look new.
                event.replay_digest := sha256(decode('00', 'hex') || raw);
            END IF;
            CONTINUE WHEN scope ? 'types' AND (scope -> 'types' ? event.event_type) IS NOT TRUE;
            part := webhook._scope_part(coalesce(scope -> 'add', scope -> 'use'), doc, names, members, event.event_type, is_adyen);
            CONTINUE WHEN part IS NULL;
            event.former_id := event.event_id;
            event.event_id := CASE WHEN scope ? 'add' THEN event.event_id || ':' || webhook._escape_part(part) ELSE part END;
            EXIT;
        END LOOP;
    END IF;
    IF octet_length(event.event_id) NOT BETWEEN 1 AND 512 THEN
        RETURN (webhook._refusal('id_length', octet_length(event.event_id)::text))[1];
    END IF;

    event.object_id := webhook._read_field(fields -> 'object', doc, names, members, headers, event.event_type);
    IF fields ? 'object_prefixes' THEN
        SELECT prefix INTO part FROM jsonb_array_elements_text(fields -> 'object_prefixes') prefix WHERE event.event_type ^@ prefix LIMIT 1;
        event.object_id := coalesce(part, '') || event.object_id;
    END IF;
    IF octet_length(event.object_id) > 512 THEN
        event.object_id := NULL;
    END IF;
    event.occurred_at := webhook._moment(webhook._read_field(fields -> 'time', doc, names, members, headers, NULL),
                                         fields @> '{"time_is_utc": true}');
    IF fields ? 'mode' THEN
        mark := (webhook._find(doc, fields #>> '{mode, at}', false, names, members)).value;
        event.mode := webhook._json_word(mark);
    END IF;
    IF fields ? 'account' THEN
        mark := (webhook._find(doc, fields ->> 'account', false, names, members)).value;
        event.account := webhook._json_word(mark);
    END IF;
    IF strpos(id_field::text, '"header:') > 0 THEN
        -- An id from a header that is not signed can be changed, so a replay must be known by its body.
        IF jsonb_path_exists(id_field, 'strict $.** ? (@ starts with "header:" && @ != $signed)',
                             jsonb_build_object('signed', concat('header:', webhook._fixed_header(fields ->> 'signs'))))
        THEN
            -- The ledger stores this digest, so its recipe must never change.
            event.replay_digest := sha256(convert_to(coalesce(event.event_type, ''), 'UTF8') || decode('00', 'hex') || raw);
        END IF;
    END IF;
    RETURN event;
END
$$;
