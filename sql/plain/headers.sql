-- The sig argument: one header's value, or all of a request's headers as JSON.

-- Gives the cause of its refusal, or the one value, or each header's values joined by ", ".
CREATE OR REPLACE FUNCTION webhook._parse_sig(sig text, OUT cause text, OUT value text, OUT headers jsonb)
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    doc json;
    names text[];
    members json[];
    is_list boolean;
    all_pairs boolean := true;
BEGIN
    IF octet_length(sig) > 65536 THEN
        cause := 'sig_too_long';
        RETURN;
    END IF;
    value := webhook._trim(ltrim(coalesce(sig, ''), E'\uFEFF'));
    is_list := value ^@ '[';
    IF NOT is_list AND NOT value ^@ '{' THEN
        RETURN;
    END IF;

    -- The usual headers are one flat object, and are spared the cost of measuring their depth.
    doc := CASE WHEN webhook._openings(value) = 1 THEN webhook._json(convert_to(value, 'UTF8'))
                ELSE webhook._unverified_json(convert_to(value, 'UTF8')) END;
    value := NULL;
    IF is_list THEN
        SELECT array_agg(webhook._json_text(p.name)), array_agg(p.member),
               bool_and(webhook._json_text(p.name) IS NOT NULL AND p.member IS NOT NULL AND coalesce(pair -> 2, pair -> '2') IS NULL)
        INTO names, members, all_pairs
        FROM json_array_elements(doc) pair,
             LATERAL (SELECT coalesce(pair -> 0, pair -> 'name'), coalesce(pair -> 1, pair -> 'value')) p (name, member);
    ELSE
        SELECT array_agg(h.key), array_agg(h.value) INTO names, members FROM json_each(doc) h;
    END IF;
    cause := CASE WHEN cardinality(names) > 1000 THEN 'sig_too_many'
                  WHEN is_list AND all_pairs IS NOT TRUE THEN 'sig_not_pairs'
                  WHEN doc IS NULL THEN 'sig_not_json'
                  WHEN names IS NULL THEN 'sig_empty_object' END;
    IF cause IS NULL THEN
        headers := webhook._join_headers(names, members);
    END IF;
END
$$;

-- An object by lower-case name, where CGI's HTTP_X_Y is x-y. Blank values are left out.
CREATE OR REPLACE FUNCTION webhook._join_headers(names text[], members json[]) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    blank CONSTANT text := E' \t\n\f\r';
    name text;
    member json;
    value text;
    place int := 0;
    known text[] := '{}';
    joined text[] := '{}';
    slot int;
BEGIN
    FOREACH member IN ARRAY members LOOP
        place := place + 1;
        name := names[place];
        name := lower(CASE WHEN name ^@ 'HTTP_' THEN replace(substr(name, 6), '_', '-') ELSE name END COLLATE "C");
        value := nullif(btrim(webhook._json_text(member), blank), '');
        IF json_typeof(member) = 'array' THEN
            SELECT string_agg(nullif(btrim(webhook._json_text(item), blank), ''), ', ') INTO value
            FROM json_array_elements(member) item WHERE json_array_length(member) <= 1000;
        END IF;
        CONTINUE WHEN value IS NULL;
        slot := coalesce(array_position(known, name), cardinality(known) + 1);
        known[slot] := name;
        joined[slot] := concat_ws(', ', joined[slot], value);
    END LOOP;
    RETURN jsonb_object(known, joined);
END
$$;

-- A definition's one name or list of names, as an array. No name holds a comma, a space or what JSON escapes.
CREATE OR REPLACE FUNCTION webhook._names(names jsonb) RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN string_to_array(translate(names::text, '[]" ', ''), ',');

-- The first of these headers that is there. With `one_thing`, a header sent twice alike ("a, a") gives "a".
CREATE OR REPLACE FUNCTION webhook._header(headers jsonb, names text[], one_thing boolean DEFAULT true) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name text;
    value text;
BEGIN
    FOREACH name IN ARRAY names LOOP
        value := headers ->> lower(name COLLATE "C");
        EXIT WHEN value IS NOT NULL;
    END LOOP;
    RETURN CASE WHEN one_thing AND split_part(value, ', ', 1) = ALL (string_to_array(value, ', '))
                THEN split_part(value, ', ', 1) ELSE value END;
END
$$;

-- Those of these headers that sig has, under lower-case names.
CREATE OR REPLACE FUNCTION webhook._headers(sig text, names text[]) RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    headers jsonb := (webhook._parse_sig(sig)).headers;
    name text;
    wanted jsonb := '{}';
BEGIN
    FOREACH name IN ARRAY array_remove(names, NULL) LOOP
        wanted := wanted || jsonb_build_object(lower(name COLLATE "C"), webhook._header(headers, ARRAY[name]));
    END LOOP;
    RETURN jsonb_strip_nulls(wanted);
END
$$;
