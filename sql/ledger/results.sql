-- A retried request gets its first answer.

-- Stored fingerprints outlive releases, so this must never change: the SHA-256 of jsonb's own text, less
-- the trailing zeros of each number. The pattern's first branch steps over strings.
CREATE OR REPLACE FUNCTION webhook.fingerprint(request jsonb) RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN encode(sha256(convert_to(regexp_replace(
        webhook._sized_json('request', request, 4194304) COLLATE "C",
        $re$("(?:[^"\\]|\\.)*")|([.][0-9]*[1-9])0+(?![0-9])|[.]0+(?![0-9])$re$, $re$\1\2$re$, 'g'), 'UTF8')), 'hex');
END
$$;
COMMENT ON FUNCTION webhook.fingerprint IS 'text for once() that is the same for equal JSON, however it was written';

CREATE OR REPLACE FUNCTION webhook.remember(action text, key text, result jsonb) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
#variable_conflict use_variable
DECLARE
    clock timestamptz := clock_timestamp();
    is_ours boolean;
BEGIN
    PERFORM webhook._check_rights();
    PERFORM webhook._sized('action', action, 256), webhook._sized('key', key, 2048), webhook._sized_json('result', result, 1048576);
    SELECT webhook._is_own_row(k.xmin) INTO is_ours FROM webhook.once_keys k WHERE k.action = action COLLATE "C" AND k.key = key COLLATE "C";
    IF is_ours IS NOT TRUE THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('this transaction did not take key "%s" of action "%s"', key, action),
            HINT = 'Call it after a webhook.once() that was true, between the same BEGIN and COMMIT.';
    END IF;
    INSERT INTO webhook._results VALUES (action, key, result, clock)
    ON CONFLICT ON CONSTRAINT _results_pkey DO UPDATE SET result = excluded.result;
    PERFORM webhook._vouch_for_keys();
END
$$;
COMMENT ON FUNCTION webhook.remember IS 'stores a result with a once key that this transaction took';

-- VOLATILE, so that in one statement with once() it sees the commit that once() waited for.
CREATE OR REPLACE FUNCTION webhook.recall(action text, key text) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
#variable_conflict use_variable
DECLARE
    result jsonb;
BEGIN
    PERFORM webhook._check_rights();
    PERFORM webhook._sized('action', action, 256), webhook._sized('key', key, 2048);
    SELECT r.result INTO result FROM webhook._results r WHERE r.action = action COLLATE "C" AND r.key = key COLLATE "C";
    RETURN result;
END
$$;
COMMENT ON FUNCTION webhook.recall IS 'the result that remember() stored, or NULL';
