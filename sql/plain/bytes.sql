-- Between bytes and text. These work on encode(..., 'escape'), where any byte is text that a
-- regular expression can read.

-- With every backslash the start of three octal digits.
CREATE OR REPLACE FUNCTION webhook._octal(bytes bytea) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN replace(encode(bytes, 'escape'), $$\\$$, $$\134$$);

-- Matches, in _octal, one UTF-8 character of several bytes. With `or_part`, also what there is of one.
CREATE OR REPLACE FUNCTION webhook._utf8_pattern(or_part boolean) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN replace(replace(
    $re$\\3(?:[0][2-7]|[1-3][0-7])C$re$
    || $re$|(?:\\340\\2[4-7][0-7]|\\355\\2[0-3][0-7]|\\3(?:[4][1-7]|5[0-467])C)D$re$
    || $re$|(?:\\360\\2[2-7][0-7]|\\364\\2[01][0-7]|\\36[1-3]C)DD$re$,
    'D', CASE WHEN or_part THEN '(?:' || 'C)?' ELSE 'C' END), 'C', $re$\\2[0-7][0-7]$re$);

-- With U+FFFD for each zero byte and each run that is not UTF-8.
CREATE OR REPLACE FUNCTION webhook._lossy(bytes bytea) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    replacement CONSTANT text := $x$\357\277\275$x$;
    -- Two characters that _octal never gives. They go round each good character, and each bad run is left out.
    opening CONSTANT text := chr(171);
    closing CONSTANT text := chr(187);
    marked text;
BEGIN
    marked := regexp_replace(
        webhook._octal(bytes),
        format($re$(%s)|%s|\\[23][0-7][0-7]|\\000$re$, webhook._utf8_pattern(false), webhook._utf8_pattern(true)),
        opening || $re$\1$re$ || closing, 'g');
    marked := replace(replace(replace(marked, opening || closing, replacement), opening, ''), closing, '');
    RETURN convert_from(decode(marked, 'escape'), 'UTF8');
END
$$;

CREATE OR REPLACE FUNCTION webhook._without_bom(bytes bytea) RETURNS bytea
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE substr(bytes, 1, 3) WHEN decode('efbbbf', 'hex') THEN substr(bytes, 4) ELSE bytes END;

-- All that Unicode calls white space.
CREATE OR REPLACE FUNCTION webhook._white_space() RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN E' \t\n\013\f\r\u0085\u00A0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200A\u2028\u2029\u202F\u205F\u3000';

CREATE OR REPLACE FUNCTION webhook._trim(value text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN btrim(value, webhook._white_space());

-- NULL for text that is not in this encoding, or is empty. It never raises, since the text may be a secret.
CREATE OR REPLACE FUNCTION webhook._decode(encoding text, value text) RETURNS bytea
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN encoding = 'base64' THEN
        CASE WHEN value ~ '^(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{4}|[A-Za-z0-9+/][AQgw]={0,2}|[A-Za-z0-9+/]{2}[AEIMQUYcgkosw048]=?)$'
             THEN decode(rpad(value, (length(value) + 3) / 4 * 4, '='), 'base64') END
    WHEN value ~ CASE encoding WHEN 'lower_hex' THEN '^(?:[0-9a-f]{2})+$' ELSE '^(?:[0-9a-fA-F]{2})+$' END
        THEN decode(value, 'hex')
END;

CREATE OR REPLACE FUNCTION webhook._crc32(bytes bytea) RETURNS bigint
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- A copy, or each get_byte might fetch it from its table again.
    data bytea := bytes || '';
    remainders bigint[] := array_fill(0::bigint, '{256}', '{0}');
    crc bigint;
BEGIN
    FOR byte IN 1 .. 255 LOOP
        crc := byte;
        FOR bit IN 1 .. 8 LOOP
            crc := (crc >> 1) # (3988292384 * (crc & 1));
        END LOOP;
        remainders[byte] := crc;
    END LOOP;
    crc := 4294967295;
    FOR at IN 0 .. length(data) - 1 LOOP
        crc := (crc >> 8) # remainders[(crc & 255) # get_byte(data, at)];
    END LOOP;
    RETURN crc # 4294967295;
END
$$;
