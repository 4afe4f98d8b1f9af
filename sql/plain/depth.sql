-- Deep nesting. PostgreSQL's parser recurses, and where the stack is not guarded it never returns.

CREATE OR REPLACE FUNCTION webhook._openings(body text) RETURNS int
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN octet_length(body) - octet_length(replace(replace(body, '[', ''), '{', ''));

-- For text in which no quote is escaped.
CREATE OR REPLACE FUNCTION webhook._without_strings(body text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN regexp_replace(body, '"[^"]*"?', '', 'g');

-- A body without its strings.
CREATE OR REPLACE FUNCTION webhook._skeleton(raw bytea) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN webhook._without_strings(replace(replace(encode(raw, 'escape'), $$\\\\$$, ''), $$\\"$$, ''));

-- A skeleton's brackets alone, all of them square.
CREATE OR REPLACE FUNCTION webhook._brackets(skeleton text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN replace(replace(regexp_replace(skeleton, '[^][{}]+', '', 'g'), '{', '['), '}', ']');

-- Whether a skeleton has more than 32 levels, or brackets that do not pair. Each pass takes off the innermost.
CREATE OR REPLACE FUNCTION webhook._is_deep(skeleton text) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    brackets text := webhook._brackets(skeleton);
BEGIN
    FOR pass IN 1 .. 32 LOOP
        brackets := replace(brackets, '[]', '');
    END LOOP;
    RETURN brackets <> '';
END
$$;

-- At least the depth, and at most 500 more.
CREATE OR REPLACE FUNCTION webhook._depth_bound(raw bytea) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    brackets bytea := convert_to(webhook._brackets(webhook._skeleton(raw)), 'UTF8');
    run text;
    depth bigint := 0;
    deepest bigint := 0;
BEGIN
    FOR at IN 1 .. length(brackets) BY 500 LOOP
        run := encode(substr(brackets, at, 500), 'escape');
        deepest := greatest(deepest, depth + webhook._openings(run));
        depth := depth + 2 * webhook._openings(run) - length(run);
    END LOOP;
    RETURN deepest;
END
$$;

-- Masks each of these characters as its byte.
CREATE OR REPLACE FUNCTION webhook._mask_each(body text, characters text) RETURNS text
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    one text;
BEGIN
    FOREACH one IN ARRAY string_to_array(characters, NULL) LOOP
        body := replace(body, one, concat(webhook._mask(), ascii(one) / 64, ascii(one) / 8 % 8, ascii(one) % 8));
    END LOOP;
    RETURN body;
END
$$;

-- Turns each value that is 100 levels down into a string, which _json_bytes turns back. No pointer
-- reaches so far. Those values must be JSON too, so each further 100 levels are parsed on their own.
CREATE OR REPLACE FUNCTION webhook._flatten(body text) RETURNS text
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    mask CONSTANT text := webhook._mask();
    cut CONSTANT text := mask || '|';
    flat text;
    layers_parse boolean;
BEGIN
    -- First the brackets inside strings go out of the way.
    body := replace(replace(body, $x$\\$x$, mask || 'b'), $x$\"$x$, mask || 'q');
    SELECT string_agg(CASE WHEN place % 2 = 0 AND part ~ '[][{}]' THEN webhook._mask_each(part, '[]{}') ELSE part END,
                      '"' ORDER BY place)
    INTO body FROM string_to_table(body, '"') WITH ORDINALITY parts (part, place);
    body := replace(replace(body, mask || 'b', $x$\\$x$), mask || 'q', $x$\"$x$);

    -- Then it is cut before each opening bracket and after each closing one.
    body := replace(replace(replace(replace(body, '[', cut || '['), '{', cut || '{'), ']', ']' || cut), '}', '}' || cut);
    WITH pieces AS (
        SELECT piece, place, opens, closes, sum(opens::int - closes::int) OVER (ORDER BY place) + closes::int AS depth
        FROM string_to_table(body, cut) WITH ORDINALITY p (piece, place),
             LATERAL (SELECT ascii(piece) IN (91, 123), right(piece, 1) IN (']', '}')) b (opens, closes)
    ), layers AS (
        SELECT depth / 100 - above AS layer,
               string_agg(CASE WHEN above = 1 THEN '[]' WHEN opens AND depth % 100 = 0 THEN ',' || piece ELSE piece END,
                          '' ORDER BY place) AS content
        FROM pieces, (VALUES (0), (1)) a (above) WHERE above = 0 OR opens AND depth % 100 = 0
        GROUP BY 1
    )
    SELECT (SELECT bool_and(CASE layer WHEN 0 THEN content ELSE '[0' || content || ']' END::json IS NOT NULL) FROM layers),
           (SELECT string_agg(concat(CASE WHEN opens AND depth = 100 THEN cut END, piece,
                                     CASE WHEN closes AND depth = 100 THEN cut END), '' ORDER BY place) FROM pieces)
    INTO layers_parse, flat;

    RETURN string_agg(CASE WHEN place % 2 = 1 THEN part
                           ELSE '"' || mask || '<' || webhook._mask_each(part, E'"\\\t\n\r') || mask || '>"' END, '' ORDER BY place)
    FROM string_to_table(flat, cut) WITH ORDINALITY parts (part, place);
END
$$;
