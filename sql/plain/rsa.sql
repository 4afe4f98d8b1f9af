-- RSA signatures (PKCS #1 v1.5), which pgcrypto cannot verify. All of this is public: no secret passes here.

-- The elements inside a DER sequence, each with its tag and length. Raises if they do not add up.
CREATE OR REPLACE FUNCTION webhook._der_children(content bytea) RETURNS bytea[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    children bytea[] := '{}';
    size int;
BEGIN
    WHILE content <> '' LOOP
        size := CASE get_byte(content, 1)
            WHEN 129 THEN 3 + get_byte(content, 2)
            WHEN 130 THEN 4 + 256 * get_byte(content, 2) + get_byte(content, 3)
            ELSE 2 + get_byte(content, 1) END;
        IF get_byte(content, 1) = 128 OR get_byte(content, 1) > 130 OR size > length(content) OR cardinality(children) = 16 THEN
            RAISE data_exception;
        END IF;
        children := children || substr(content, 1, size);
        content := substr(content, size + 1);
    END LOOP;
    RETURN children;
END
$$;

-- An element's content, or NULL if it has another tag.
CREATE OR REPLACE FUNCTION webhook._der_content(element bytea, tag int) RETURNS bytea
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN get_byte(element, 0) = tag THEN substr(element, 3 + greatest(get_byte(element, 1) - 128, 0)) END;

-- What is inside the one sequence that these bytes are.
CREATE OR REPLACE FUNCTION webhook._der_sequence(der bytea) RETURNS bytea[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN cardinality(webhook._der_children(der)) = 1 THEN webhook._der_children(webhook._der_content(der, 48)) END;

CREATE OR REPLACE FUNCTION webhook._big_number(bytes bytea) RETURNS numeric
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    number numeric := 0;
BEGIN
    FOR at IN 0 .. length(bytes) - 1 LOOP
        number := number * 256 + get_byte(bytes, at);
    END LOOP;
    RETURN number;
END
$$;

-- The modulus and exponent in a SubjectPublicKeyInfo, or NULL unless it holds a sound RSA key.
CREATE OR REPLACE FUNCTION webhook._rsa_key(der bytea) RETURNS bytea[]
LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    info bytea[];
    numbers bytea[];
    modulus bytea;
    exponent bytea;
BEGIN
    info := webhook._der_sequence(der);
    numbers := webhook._der_sequence(substr(webhook._der_content(info[2], 3), 2));
    modulus := ltrim(webhook._der_content(numbers[1], 2), decode('00', 'hex'));
    exponent := webhook._der_content(numbers[2], 2);
    RETURN CASE WHEN info[1] = decode('300d06092a864886f70d0101010500', 'hex')
                     AND length(modulus) BETWEEN 128 AND 1024 AND get_byte(modulus, length(modulus) - 1) % 2 = 1
                     AND length(exponent) <= 5 AND webhook._big_number(exponent) BETWEEN 3 AND 8589934591
                     AND webhook._big_number(exponent) % 2 = 1
                THEN ARRAY[modulus, exponent] END;
EXCEPTION WHEN data_exception THEN
    RETURN NULL;
END
$$;

CREATE OR REPLACE FUNCTION webhook._certificate(der bytea, OUT public_key bytea, OUT expires_at timestamptz)
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fields bytea[];
    expiry bytea;
    written text;
BEGIN
    fields := webhook._der_sequence((webhook._der_sequence(der))[1]);
    IF get_byte(fields[1], 0) = 160 THEN
        fields := fields[2:];
    END IF;
    expiry := (webhook._der_sequence(fields[4]))[2];
    written := encode(substr(expiry, 3), 'escape');
    -- A UTCTime has two digits for the year.
    IF get_byte(expiry, 0) = 23 THEN
        written := CASE WHEN written COLLATE "C" < '50' THEN '20' ELSE '19' END || written;
    END IF;
    expires_at := coalesce(webhook._rfc3339(overlay(written PLACING 'T' FROM 9 FOR 0), false), 'infinity');
    public_key := fields[6];
EXCEPTION WHEN data_exception THEN
    NULL;
END
$$;

-- Builds the whole block that the signature must open to, and compares. It never parses what it opened to.
CREATE OR REPLACE FUNCTION webhook._rsa_matches(key bytea[], hash text, digest bytea, signature bytea) RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    size int := length(key[1]);
    tail bytea := decode(CASE hash WHEN 'sha1' THEN '003021300906052b0e03021a05000414'
                                   WHEN 'sha256' THEN '003031300d060960864801650304020105000420'
                                   WHEN 'sha512' THEN '003051300d060960864801650304020305000440' END, 'hex') || digest;
    modulus numeric := webhook._big_number(key[1]);
    exponent bigint := webhook._big_number(key[2]);
    square numeric;
    opened numeric := 1;
BEGIN
    IF length(signature) <> size OR signature >= key[1] THEN
        RETURN false;
    END IF;
    square := webhook._big_number(signature);
    LOOP
        IF exponent % 2 = 1 THEN
            opened := opened * square % modulus;
        END IF;
        exponent := exponent / 2;
        EXIT WHEN exponent = 0;
        square := square * square % modulus;
    END LOOP;
    RETURN opened = webhook._big_number(decode('0001' || repeat('ff', size - 2 - length(tail)), 'hex') || tail);
END
$$;
