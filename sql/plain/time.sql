-- The times that providers write. A cast would also take 'now', and would depend on the session.

-- NULL outside the native edition's range, which is about the years 1 to 9999.
CREATE OR REPLACE FUNCTION webhook._from_micros(micros bigint) RETURNS timestamptz
LANGUAGE sql STABLE PARALLEL SAFE
RETURN CASE WHEN micros BETWEEN -62135596800999999 AND 253402207200999999
            THEN to_timestamp(micros / 1000000) + micros % 1000000 * interval '1 microsecond' END;

-- From hh, hhmm or hhmmss with any fraction, with colons or without. A leap second is the one before it.
CREATE OR REPLACE FUNCTION webhook._clock_nanos(clock text) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    clock := rpad(translate(clock, ',:', '.'), 16, '0');
    RETURN (left(clock, 2)::bigint * 3600 + substr(clock, 3, 2)::int * 60 + least(substr(clock, 5, 2)::int, 59)) * 1000000000
           + right(clock, 9)::int;
END
$$;

-- RFC 3339 and the rest of ISO 8601. It captures nothing, since that makes a match many times dearer.
CREATE OR REPLACE FUNCTION webhook._time_pattern() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN replace(replace(replace(
    '^(?:[+]00)?[0-9]{4}(?:-[0-9]{2}-[0-9]{2}|[0-9]{4})[Tt ]'
    || '(?:[01][0-9]|2[0-3])(?::<mm>(?::(?:<mm>|60)<fraction>)?|<mm>(?:(?:<mm>|60)<fraction>)?)?'
    || '(?:(?:[Zz]|<offset>(?::<mm>(?::<mm><fraction>)?|<mm>(?:<mm><fraction>)?)?)'
    -- RFC 9557's suffixes may follow a zone.
    || '(?:[[]!?(?:<offset>(?::?<mm>)?|[A-Za-z._][A-Za-z0-9._+-]*(?:/[A-Za-z._][A-Za-z0-9._+-]*)*)[]])?'
    || '(?:[[][a-z_][a-z0-9_-]*=[A-Za-z0-9]+(?:-[A-Za-z0-9]+)*[]])*)?$',
    '<mm>', '[0-5][0-9]'), '<fraction>', '(?:[.,][0-9]{1,9})?'), '<offset>', '[+-](?:[01][0-9]|2[0-5])');

-- NULL for text that is no such time. Suffixes in brackets are ignored.
CREATE OR REPLACE FUNCTION webhook._rfc3339(written text, zoneless_is_utc boolean) RETURNS timestamptz
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    day int;  -- as yyyymmdd
    zone text;
    nanos bigint;
    micros bigint;
BEGIN
    IF written !~ webhook._time_pattern() THEN
        RETURN NULL;
    END IF;
    written := split_part(CASE WHEN written ^@ '+' THEN substr(written, 4) ELSE written END, '[', 1);
    day := left(replace(written, '-', ''), 8);
    written := substr(ltrim(written, '0123456789-'), 2);
    zone := ltrim(written, '0123456789:.,');
    nanos := webhook._clock_nanos(left(written, length(written) - length(zone)));
    IF length(zone) > 1 THEN
        nanos := nanos - (left(zone, 1) || '1')::int * webhook._clock_nanos(substr(zone, 2));
    ELSIF zone = '' AND NOT zoneless_is_utc THEN
        RETURN NULL;
    END IF;
    -- ISO 8601's year 0 is PostgreSQL's 1 BC.
    micros := div(extract(epoch FROM make_date(coalesce(nullif(day / 10000, 0), -1), day / 100 % 100, day % 100)) * 1e9 + nanos, 1000);
    RETURN webhook._from_micros(micros);
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END
$$;

-- From RFC 3339, or from Unix time in whichever unit puts it between 1973 and 5138.
CREATE OR REPLACE FUNCTION webhook._moment(written text, zoneless_is_utc boolean) RETURNS timestamptz
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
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
