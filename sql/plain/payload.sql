-- Bodies on their way to jsonb.

CREATE OR REPLACE FUNCTION webhook._exponent_digits(skeleton text) RETURNS numeric
LANGUAGE sql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(sum(('0' || left(m[1], 15))::numeric), 0) FROM regexp_matches(skeleton, '[eE][+-]?0*([0-9]+)', 'g') m
$$;

-- Whether a number may have an exponent of three digits or more. The match must end as a number
-- does, or many a hex id would pass for one.
CREATE OR REPLACE FUNCTION webhook._may_have_long_exponent(body text) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN body ~ $re$[0-9][eE][+-]?[0-9]{3,}(?:[],} \t\r\n]|$)$re$;

-- A body as text that jsonb can read, or NULL where it could not hold or print it.
CREATE OR REPLACE FUNCTION webhook._jsonb_text(raw bytea) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    body text;
BEGIN
    BEGIN
        body := convert_from(webhook._without_bom(raw), 'UTF8');
    EXCEPTION WHEN character_not_in_repertoire THEN
        IF position(decode('00', 'hex') IN raw) > 0 THEN
            RETURN NULL;
        END IF;
        body := webhook._lossy(webhook._without_bom(raw));
    END;
    -- jsonb prints 1e100000 in full, so a small body could outgrow the 1 GB that a row may send.
    IF (octet_length(body) > 500000 OR webhook._may_have_long_exponent(body)) AND webhook._exponent_digits(webhook._skeleton(raw)) > 16777216
       OR webhook._openings(body) > 2000 AND webhook._depth_bound(raw) > 2500
    THEN
        RETURN NULL;
    ELSIF position(E'\\\\u' IN raw) = 0 THEN
        RETURN body;
    END IF;
    -- Characters 1 and 2 mark the escapes to replace. A body that already has the first is not JSON.
    RETURN CASE WHEN strpos(body, chr(1)) = 0
                THEN regexp_replace(webhook._mark_escapes(body, '', chr(1), chr(2)), E'\001....\002', $re$\\ufffd$re$, 'g') END;
END
$$;

-- What a body would cost as a payload: see _job_payload. NULL if it is nested deeper than `depth`.
CREATE OR REPLACE FUNCTION webhook._weight(raw bytea, depth int) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    body text := encode(raw, 'escape');
    openings int := webhook._openings(body);
    weight bigint := length(raw) / 256;
    brackets text;
BEGIN
    -- A small body is far from any limit, even if what is in its strings is counted too.
    IF length(raw) > 65536 OR openings > depth OR webhook._may_have_long_exponent(body) THEN
        body := webhook._skeleton(raw);
        openings := webhook._openings(body);
        weight := div(length(raw) + webhook._exponent_digits(body), 256);
        IF webhook._depth_bound(raw) > depth + 500 THEN
            RETURN NULL;
        END IF;
        brackets := webhook._brackets(body);
        FOR level IN 1 .. depth LOOP
            EXIT WHEN strpos(brackets, '[]') = 0;
            brackets := replace(brackets, '[]', '');
        END LOOP;
        IF strpos(brackets, '[]') > 0 THEN
            RETURN NULL;
        END IF;
    END IF;
    RETURN weight + openings + octet_length(body) - octet_length(replace(body, ',', ''));
END
$$;

CREATE OR REPLACE FUNCTION webhook._percent_decode(encoded text) RETURNS bytea
LANGUAGE sql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(CASE WHEN place = 1 THEN convert_to(piece, 'UTF8')
                           WHEN piece ~ '^[0-9a-fA-F]{2}' THEN decode(left(piece, 2), 'hex') || convert_to(substr(piece, 3), 'UTF8')
                           ELSE convert_to('%' || piece, 'UTF8') END, '' ORDER BY place)
    FROM string_to_table(replace(encoded, '+', ' '), '%') WITH ORDINALITY pieces (piece, place)
$$;

-- A form as JSON: an object of its fields or, if its only field is `payload` and holds JSON, that.
-- NULL if the body is no form.
CREATE OR REPLACE FUNCTION webhook._form_json(raw bytea) RETURNS bytea
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    form text;
BEGIN
    IF encode(substr(raw, 1, 1), 'escape') !~ '^[A-Za-z0-9_%]' OR position(decode('00', 'hex') IN raw) > 0 THEN
        RETURN NULL;
    END IF;
    form := rtrim(convert_from(raw, 'LATIN1'), E' \t\n\f\r');
    IF form ~ '[^!-~]' OR strpos(form, '=') = 0 OR length(form) - length(replace(form, '&', '')) >= 1000 THEN
        RETURN NULL;
    ELSIF form ~ '^payload=([[{]|%[57][bB])[^&]*$' THEN
        RETURN webhook._percent_decode(substr(form, 9));
    END IF;
    form := regexp_replace(replace(replace(form, '"', '%22'), $x$\$x$, '%5C'), '%([01][0-9a-fA-F]|22|5[cC])', $re$\\u00\1$re$, 'g');
    RETURN webhook._percent_decode(format('{%s}', string_agg(
        format('"%s":"%s"', split_part(field, '=', 1), substr(field, strpos(field || '=', '=') + 1)), ',' ORDER BY place)))
    FROM string_to_table(form, '&') WITH ORDINALITY fields (field, place) WHERE field <> '';
END
$$;
