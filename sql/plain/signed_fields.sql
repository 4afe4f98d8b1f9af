-- Signatures that travel in the body, which therefore cannot be trusted yet: Adyen's and SNS's.

-- The bytes at each pointer: NULL where it is absent or null. A repeated key is refused, since two
-- readers could take different values from it.
CREATE OR REPLACE FUNCTION webhook._signed_fields(doc json, pointers text[], id_keys text[], OUT cause text, OUT fields bytea[])
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names text[] := '{}';
    members json[];
    found_there record;
    pointer text;
BEGIN
    IF json_typeof(doc) = 'object' THEN
        SELECT coalesce(array_agg(m.key), '{}'), array_agg(m.value) INTO names, members FROM json_each(doc) m;
    ELSIF json_typeof(doc) IS DISTINCT FROM 'array' OR json_array_length(doc) > 1 THEN
        names := NULL;
    END IF;
    IF names IS NULL OR cardinality(names) > 1000 THEN
        cause := 'no_signed_object';
        RETURN;
    END IF;
    SELECT CASE WHEN name = ANY (id_keys) THEN 'id_key_twice' ELSE 'key_twice' END INTO cause
    FROM unnest(names) name GROUP BY name HAVING count(*) > 1 ORDER BY name COLLATE "C" LIMIT 1;

    FOREACH pointer IN ARRAY pointers LOOP
        EXIT WHEN cause IS NOT NULL;
        found_there := webhook._find(doc, pointer, true, names, members);
        cause := CASE WHEN found_there.repeated THEN 'key_twice'
                      WHEN json_typeof(found_there.value) IN ('object', 'array') THEN 'field_not_scalar' END;
        fields := array_append(fields, CASE json_typeof(found_there.value) WHEN 'boolean' THEN convert_to(found_there.value::text, 'UTF8')
                                            ELSE webhook._scalar(found_there.value) END);
    END LOOP;
END
$$;

-- Gives a cause, or the place of the key that signed as secret_id.
CREATE OR REPLACE FUNCTION webhook._verify_adyen(item json, keys bytea[]) RETURNS webhook._opened
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    pointers CONSTANT text[] := webhook._signed_pointers('adyen');
    read record := webhook._signed_fields(item, array_prepend('/additionalData/hmacSignature', pointers), '{eventCode, pspReference, success}');
    signature bytea := webhook._decode('base64', encode(read.fields[1], 'escape'));
    message bytea;
    proof webhook._opened;
BEGIN
    proof.cause := CASE WHEN read.cause IS NOT NULL THEN read.cause WHEN read.fields[1] IS NULL THEN 'adyen_unsigned'
                        WHEN signature IS NULL THEN 'signature_not_base64' END;
    FOR place IN 1 .. cardinality(pointers) LOOP
        -- Adyen joins the fields without escaping. If a colon could stand in more than one of them,
        -- a signed item could be cut up differently and come back under a new id.
        IF pointers[place] <> '/merchantReference' AND position(':' IN read.fields[place + 1]) > 0 THEN
            proof.cause := coalesce(proof.cause, 'adyen_colon');
        END IF;
        message := coalesce(message || ':', '') || coalesce(read.fields[place + 1], '');
    END LOOP;
    IF proof.cause IS NULL THEN
        proof.secret_id := webhook._signer('hmac_sha256', keys, message, ARRAY[signature]);
        proof.cause := CASE WHEN proof.secret_id IS NULL THEN 'mismatch' END;
    END IF;
    RETURN proof;
END
$$;

CREATE OR REPLACE FUNCTION webhook._verify_sns(doc json, options jsonb, keys bytea[]) RETURNS webhook._opened
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    pointers CONSTANT text[] :=
        '{/Signature, /SignatureVersion, /Message, /MessageId, /Subject, /SubscribeURL, /Timestamp, /Token, /TopicArn, /Type}';
    read record := webhook._signed_fields(doc, pointers, '{MessageId}');
    signature bytea := webhook._decode('base64', encode(read.fields[1], 'escape'));
    algorithm text := CASE read.fields[2] WHEN '1' THEN 'rsa_sha1' WHEN '2' THEN 'rsa_sha256' END;
    unsigned text[] := CASE WHEN read.fields[10] = 'Notification' THEN '{SubscribeURL, Token}'::text[]
                            WHEN read.fields[10] IN ('SubscriptionConfirmation', 'UnsubscribeConfirmation') THEN '{Subject}' END;
    line_end CONSTANT bytea := decode('0a', 'hex');
    name text;
    message bytea := '';
    proof webhook._opened;
BEGIN
    proof.cause := CASE WHEN read.cause IS NOT NULL THEN read.cause WHEN read.fields[1] IS NULL THEN 'sns_unsigned'
                        WHEN algorithm IS NULL THEN 'sns_version' WHEN unsigned IS NULL THEN 'sns_type' END;
    FOR place IN 3 .. 10 LOOP
        name := substr(pointers[place], 2);
        CONTINUE WHEN name = ANY (unsigned) OR name = 'Subject' AND read.fields[place] IS NULL;
        -- Fields are signed as lines. If more than one could hold a line break, a signed message
        -- could be cut up differently and come back under a new id.
        proof.cause := coalesce(proof.cause, CASE
            WHEN read.fields[place] IS NULL THEN 'sns_field_missing'
            WHEN name <> 'Message' AND position(line_end IN read.fields[place]) > 0 THEN 'sns_line_break' END);
        message := message || convert_to(name, 'UTF8') || line_end || read.fields[place] || line_end;
    END LOOP;
    proof.cause := coalesce(proof.cause, CASE WHEN signature IS NULL THEN 'signature_not_base64' END);
    IF proof.cause IS NULL THEN
        proof.secret_id := webhook._signer(algorithm, keys, message, ARRAY[signature]);
        proof.cause := CASE WHEN proof.secret_id IS NULL THEN 'mismatch'
                            WHEN NOT options -> 'topic_arns' ? webhook._lossy(read.fields[9]) THEN 'wrong_topic' END;
    END IF;
    IF proof.cause IS NOT NULL THEN
        proof.secret_id := NULL;
    END IF;
    RETURN proof;
END
$$;
