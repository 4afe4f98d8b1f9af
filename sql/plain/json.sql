-- Reading JSON that PostgreSQL's parser would refuse. It still does all the parsing.
--
-- What it cannot take is first masked with U+FDD0, a noncharacter: a byte that is not UTF-8 as that
-- and three octal digits, and an escape of zero or of a lone surrogate as that and (its four
-- digits). A real U+FDD0 is masked too, so the exact bytes can always be had back.

CREATE OR REPLACE FUNCTION webhook._mask() RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN E'\uFDD0';

-- Puts `before` and `after` round the digits of each escape that text cannot hold, or that is of `also`.
CREATE OR REPLACE FUNCTION webhook._mark_escapes(body text, also text, before text, after text) RETURNS text
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    odd CONSTANT text := '0000|d[89a-f][0-9a-f]{2}' || also;
BEGIN
    IF body !~* format($re$\\u(?:%s)$re$, odd) THEN
        RETURN body;
    END IF;
    -- Good escapes are matched too, so that they are stepped over. Nothing else leaves the marks empty.
    RETURN replace(regexp_replace(
        body, format($re$(\\\\|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})|\\u(%s)$re$,
                     '0000|[dD][89a-fA-F][0-9a-fA-F]{2}' || also),
        $re$\1$re$ || before || $re$\2$re$ || after, 'g'), before || after, '');
END
$$;

CREATE OR REPLACE FUNCTION webhook._mask_bytes(bytes bytea) RETURNS text
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    mask CONSTANT text := $x$\357\267\220$x$;
    opening CONSTANT text := chr(171);
    closing CONSTANT text := chr(187);
    marked text := replace(webhook._octal(bytes), mask, format('%1$s357%1$s267%1$s220', opening));
BEGIN
    marked := regexp_replace(marked, format($re$(%s)|\\([23][0-7][0-7])$re$, webhook._utf8_pattern(false)),
                             $re$\1$re$ || opening || $re$\2$re$ || closing, 'g');
    marked := replace(replace(replace(marked, opening || closing, ''), closing, ''), opening, mask);
    RETURN convert_from(decode(marked, 'escape'), 'UTF8');
END
$$;

-- NULL if the body is not JSON.
CREATE OR REPLACE FUNCTION webhook._json(raw bytea) RETURNS json
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    body text;
BEGIN
    BEGIN
        body := convert_from(webhook._without_bom(raw), 'UTF8');
    EXCEPTION WHEN character_not_in_repertoire THEN
        NULL;
    END;
    IF body IS NULL OR strpos(body, webhook._mask()) > 0 THEN
        body := webhook._mask_bytes(webhook._without_bom(raw));
    END IF;
    IF strpos(body, $x$\u$x$) > 0 THEN
        body := webhook._mark_escapes(body, '|[fF][dD][dD]0', webhook._mask() || '(', ')');
    END IF;
    IF webhook._openings(body) > 1000 AND webhook._depth_bound(raw) > 1000 THEN
        body := webhook._flatten(body);
    END IF;
    RETURN body::json;
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END
$$;

-- The same for text that anyone may have sent, so the work must stay small. It is also NULL for more than
-- 32 levels; over 64 KiB, if a byte needs masking; and over 256 KiB, if an escape does or it is not mostly strings.
CREATE OR REPLACE FUNCTION webhook._unverified_json(raw bytea) RETURNS json
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    small CONSTANT int := 262144;
    body text;
    unescaped text;
BEGIN
    IF length(raw) > 65536 THEN
        body := convert_from(webhook._without_bom(raw), 'UTF8');
    END IF;
    IF strpos(body, webhook._mask()) > 0 THEN
        RETURN NULL;
    ELSIF length(raw) <= small THEN
        IF webhook._openings(encode(raw, 'escape')) > 32 AND webhook._is_deep(webhook._skeleton(raw)) THEN
            RETURN NULL;
        END IF;
        RETURN webhook._json(raw);
    END IF;
    unescaped := replace(replace(body, $x$\\$x$, ''), $x$\"$x$, '');
    IF octet_length(unescaped) - octet_length(replace(unescaped, '"', '')) > small / 2 OR unescaped ~ $re$\\u[fF][dD][dD]0$re$ THEN
        RETURN NULL;
    END IF;
    unescaped := webhook._without_strings(unescaped);
    IF octet_length(unescaped) > small OR webhook._is_deep(unescaped) THEN
        RETURN NULL;
    END IF;
    -- Looking for a key reads every string, and raises for an escape that text cannot hold.
    PERFORM body::json -> '';
    RETURN body::json;
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END
$$;

-- The bytes that a value had in the body.
CREATE OR REPLACE FUNCTION webhook._json_bytes(value json) RETURNS bytea
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    mask CONSTANT text := webhook._mask();
    body text := value;
BEGIN
    IF strpos(body, mask) = 0 THEN
        RETURN convert_to(body, 'UTF8');
    END IF;
    body := replace(replace(body, '"' || mask || '<', ''), mask || '>"', '');
    body := regexp_replace(body, mask || '[(](....)[)]', $re$\\u\1$re$, 'g');
    RETURN decode(replace(replace(body, $x$\$x$, $x$\\$x$), mask, $x$\$x$), 'escape');
END
$$;

-- A string's content, or a number as it was written. A lone surrogate gives bytes that are not UTF-8.
CREATE OR REPLACE FUNCTION webhook._scalar(value json) RETURNS bytea
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    content text := CASE WHEN json_typeof(value) IN ('string', 'number') THEN value #>> '{}' END;
BEGIN
    IF content IS NULL OR strpos(content, webhook._mask()) = 0 THEN
        RETURN convert_to(content, 'UTF8');
    END IF;
    RETURN string_agg(
        CASE WHEN place = 1 THEN convert_to(piece, 'UTF8')
             WHEN unit IS NULL THEN decode($x$\$x$ || left(piece, 3), 'escape') || convert_to(substr(piece, 4), 'UTF8')
             WHEN unit = 0 THEN decode('00', 'hex') || convert_to(substr(piece, 7), 'UTF8')
             ELSE substr(int4send(14712960 + (unit >> 12 << 16) + (((unit >> 6) & 63) << 8) + (unit & 63)), 2)
                  || convert_to(substr(piece, 7), 'UTF8') END, '' ORDER BY place)
    FROM string_to_table(content, webhook._mask()) WITH ORDINALITY pieces (piece, place),
         LATERAL (SELECT CASE WHEN place > 1 AND piece ^@ '(' THEN ('x' || substr(piece, 2, 4))::bit(16)::int END) u (unit);
END
$$;

-- The same as text, with U+FFFD for what text cannot hold.
CREATE OR REPLACE FUNCTION webhook._json_text(value json) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN json_typeof(value) NOT IN ('string', 'number') THEN NULL
            WHEN strpos(value::text, webhook._mask()) = 0 THEN value #>> '{}'
            ELSE webhook._lossy(webhook._scalar(value)) END;

-- The same, but NULL if it is empty, and with a boolean as its word.
CREATE OR REPLACE FUNCTION webhook._json_word(value json) RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE json_typeof(value) WHEN 'boolean' THEN value::text ELSE nullif(webhook._json_text(value), '') END;

-- Follows a JSON pointer. Of a repeated key the last value counts. Only if `careful` does it find
-- out whether one on the path is repeated. Given the root's members, it need not parse the root again.
CREATE OR REPLACE FUNCTION webhook._find(
    doc json, pointer text, careful boolean, names text[] DEFAULT NULL, members json[] DEFAULT NULL,
    OUT value json, OUT repeated boolean
) LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    token text;
    places int[];
BEGIN
    value := doc;
    repeated := false;
    FOREACH token IN ARRAY (string_to_array(pointer, '/'))[2:] LOOP
        token := replace(replace(token, '~1', '/'), '~0', '~');
        IF names IS NULL AND careful AND json_typeof(value) = 'object' THEN
            SELECT array_agg(m.key), array_agg(m.value) INTO names, members FROM json_each(_find.value) m WHERE m.key = token;
            names := coalesce(names, '{}');
        END IF;
        IF names IS NOT NULL THEN
            places := array_positions(names, token);
            repeated := repeated OR cardinality(places) > 1;
            value := members[places[cardinality(places)]];
            names := NULL;
        ELSE
            value := CASE WHEN json_typeof(value) = 'object' THEN value -> token
                          WHEN token ~ '^(0|[1-9][0-9]{0,8})$' THEN value -> token::int END;
        END IF;
    END LOOP;
END
$$;
