-- The times that providers write. A cast would also take 'now', and would depend on the session.

-- NULL outside the native edition's range, which is about the years 1 to 9999.
CREATE OR REPLACE FUNCTION webhook._from_micros(micros bigint) RETURNS timestamptz
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN micros BETWEEN -62135596800999999 AND 253402207200999999
            THEN to_timestamp(micros / 1000000) + micros % 1000000 * interval '1 microsecond' END;

-- From hh, hhmm or hhmmss with any fraction, with colons or without. A leap second is the one before it.
CREATE OR REPLACE FUNCTION webhook._clock_seconds(clock text) RETURNS numeric
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    clock := rpad(translate(clock, ',:', '.'), 16, '0');
    RETURN left(clock, 2)::int * 3600 + substr(clock, 3, 2)::int * 60 + least(substr(clock, 5, 2)::int, 59) + right(clock, 9)::int * 1e-9;
END
$$;

CREATE OR REPLACE FUNCTION webhook._rfc3339(written text, zoneless_is_utc boolean) RETURNS timestamptz
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fraction CONSTANT text := '(?:[.,][0-9]{1,9})?';
    offset_pattern text;
    part text[];
    day date;
BEGIN
    IF written ~ '^[12][0-9]{3}-[0-9]{2}-[0-9]{2}T(?:[01][0-9]|2[0-3])(?::[0-5][0-9]){2}(?:[.][0-9]{1,6})?(?:Z|[+-](?:0[0-9]|1[0-4]):[0-5][0-9])$' THEN
        RETURN written::timestamptz;
    END IF;

    -- The rest of ISO 8601, and RFC 9557's suffixes, which are ignored.
    offset_pattern := '[+-](?:[01][0-9]|2[0-5])';
    part := regexp_match(written, concat(
        '^(?:[+]00)?([0-9]{4})(-[0-9]{2}-[0-9]{2}|[0-9]{4})[Tt ]',
        '((?:[01][0-9]|2[0-3])(?::[0-5][0-9](?::(?:[0-5][0-9]|60)', fraction, ')?|[0-5][0-9](?:(?:[0-5][0-9]|60)', fraction, ')?)?)',
        '([Zz]|', offset_pattern, '(?::[0-5][0-9](?::[0-5][0-9]', fraction, ')?|[0-5][0-9](?:[0-5][0-9]', fraction, ')?)?)?(.*)$'));
    IF part IS NULL OR part[4] IS NULL AND (NOT zoneless_is_utc OR part[5] <> '') OR part[5] !~ concat(
        '^(?:[[]!?(?:', offset_pattern, '(?::?[0-5][0-9])?|[A-Za-z._][A-Za-z0-9._+-]*(?:/[A-Za-z._][A-Za-z0-9._+-]*)*)[]])?',
        '(?:[[][a-z_][a-z0-9_-]*=[A-Za-z0-9]+(?:-[A-Za-z0-9]+)*[]])*$')
    THEN
        RETURN NULL;
    END IF;
    day := make_date(coalesce(nullif(part[1]::int, 0), -1), left(replace(part[2], '-', ''), 2)::int, right(part[2], 2)::int);
    RETURN webhook._from_micros(trunc(1000000 * (
        extract(epoch FROM day) + webhook._clock_seconds(part[3])
        - CASE WHEN part[4] ~ '^[+-]' THEN (left(part[4], 1) || '1')::int * webhook._clock_seconds(substr(part[4], 2)) ELSE 0 END))::bigint);
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END
$$;

-- From RFC 3339, or from Unix time in whichever unit puts it between 1973 and 5138.
CREATE OR REPLACE FUNCTION webhook._moment(written text, zoneless_is_utc boolean) RETURNS timestamptz
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    number float8;
    micros bigint;
BEGIN
    IF written !~ '^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)?$' THEN
        RETURN webhook._rfc3339(written, zoneless_is_utc);
    END IF;
    number := written;
    micros := CASE WHEN abs(number) < 1e11 THEN number * 1e6 WHEN abs(number) < 1e14 THEN number * 1e3
                   WHEN abs(number) < 1e17 THEN number WHEN abs(number) < 1e20 THEN number / 1e3 END;
    RETURN webhook._from_micros(micros);
EXCEPTION WHEN numeric_value_out_of_range THEN
    -- Too large to be a time, or so small that it is zero.
    RETURN CASE WHEN written ~ '[eE]-' THEN 'epoch'::timestamptz END;
END
$$;
