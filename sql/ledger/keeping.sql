-- Keeping rejected deliveries, so that one that a new secret or option would cure is not lost.
--
-- Anyone can send these. So keeping one takes a fixed number of index probes and waits for no lock,
-- and there are bounds on each source's share, on the total, and on the rate of writing.

-- Where a delivery says that its certificate is. That is a stranger's text, which a script will trust,
-- so it is NULL unless it is on exactly the right host.
CREATE OR REPLACE FUNCTION webhook._certificate_url(settings jsonb, raw bytea, sig text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rule jsonb := settings -> 'definition' -> 'certificate_url';
    hosts jsonb := rule -> 'hosts';
    url text COLLATE "C";
    message jsonb;
    topic text[];
BEGIN
    IF rule IS NOT NULL THEN
        url := webhook._headers(sig, ARRAY[rule ->> 'header']) ->> lower((rule ->> 'header') COLLATE "C");
    ELSIF settings -> 'definition' ->> 'scheme' = 'sns' THEN
        message := (webhook._job_payload(raw)).payload;
        url := message ->> 'SigningCertURL';
        hosts := NULL;
        topic := string_to_array(message ->> 'TopicArn', ':');
        IF settings -> 'options' -> 'topic_arns' ? (message ->> 'TopicArn') AND topic[4] COLLATE "C" ~ '^[a-z]+(-[a-z]+)+-[0-9]+$' THEN
            hosts := to_jsonb(concat('sns.', topic[4], '.amazonaws.com', CASE topic[2] WHEN 'aws-cn' THEN '.cn' END));
        END IF;
    END IF;
    RETURN CASE WHEN length(url) <= 512 AND hosts ? substring(url FROM '^https://([^/]+)(?:/[A-Za-z0-9][A-Za-z0-9._-]*)+$') THEN url END;
END
$$;

-- As much of sig as judging the delivery again will read.
CREATE OR REPLACE FUNCTION webhook._scheme_headers(settings jsonb, sig text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    definition jsonb := settings -> 'definition';
    names text[] := webhook._strings(jsonb_build_array(
        definition -> 'header', definition -> 'timestamp_header', settings -> 'options' -> 'keep_headers',
        CASE definition ->> 'scheme' WHEN 'any_hmac' THEN coalesce(settings -> 'options' ->> 'signature_header', 'x-signature') END));
BEGIN
    IF sig !~ $re$^[\s\uFEFF]*[[{]$re$ THEN
        RETURN CASE WHEN octet_length(sig) <= 65536 AND coalesce(definition ->> 'scheme', '') NOT IN ('adyen', 'sns') THEN sig END;
    END IF;
    names := names || ARRAY(SELECT unnest(string_to_array(m[1], '|')) FROM regexp_matches(definition::text, '[{"]header:([^"}]+)', 'g') m);
    IF definition ->> 'format' ~ 'signed_headers' THEN
        names := names || ARRAY(
            SELECT name FROM regexp_split_to_table(
                substring(webhook._headers(sig, webhook._strings(definition -> 'header'))::text FROM '[",; ]h *=([^",;=]*)'), ' +') name
            WHERE name !~* 'authorization|cookie' LIMIT 32);
    END IF;
    RETURN nullif(webhook._headers(sig, names), '{}');
END
$$;

-- Whether a change of secrets or options could get a delivery with this cause accepted.
CREATE OR REPLACE FUNCTION webhook._is_curable(cause text, settings jsonb, raw bytea, sig text) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- These are decided before the signature is read. With no key, a well-formed one gives a mismatch.
    IF cause IN ('source_paused', 'no_accounts', 'no_secret', 'unusable_secret') THEN
        cause := (coalesce(webhook._body_refusal(settings, raw), webhook._open_with(settings, '', raw, sig, clock_timestamp())))[1].cause;
    END IF;
    RETURN cause = ANY ('{mismatch, stale, wrong_topic, wrong_account, test_event, live_event, not_json, id_not_chosen, no_id,
                          no_id_header, id_twice, id_not_scalar, id_empty, id_not_text, id_length, bad_id_header}');
END
$$;

-- Whether the server may write this much now: a leaky bucket, which holds 64 MB and drains 1 MB a second,
-- that is a byte in each microsecond. A busy source may fill only half, so a flood leaves room for others.
CREATE OR REPLACE FUNCTION webhook._may_keep(source text, size int, bytes_before bigint) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    capacity CONSTANT bigint := 64000000;
    clock timestamptz := clock_timestamp();
    micros bigint := 1000000 * extract(epoch FROM clock);
    level bigint := nextval('webhook._keeping_paid_at') - micros;
    a_minute_ago bigint;
BEGIN
    -- Far over the brim, it was set by a clock that was ahead of this one.
    level := size + CASE WHEN level BETWEEN 0 AND 2 * capacity THEN level ELSE 0 END;
    IF level > capacity / 2 THEN
        SELECT r.bytes_before INTO a_minute_ago FROM webhook._rejected r
        WHERE r.source = source AND r.received_at > clock - interval '1 minute' AND r.bytes_before IS NOT NULL
        ORDER BY r.received_at LIMIT 1;
        IF level > capacity OR bytes_before IS NULL OR bytes_before - a_minute_ago > 262144 THEN
            RETURN false;
        END IF;
    END IF;
    PERFORM setval('webhook._keeping_paid_at', micros + level);
    RETURN true;
END
$$;

-- Drops and counts a source's oldest rejections, up to the last that is known to be short of either mark.
-- Those that another transaction is dropping are passed over.
CREATE OR REPLACE FUNCTION webhook._drop_rejected(source text, rows_before bigint, bytes_before bigint) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = 1 AS $$
#variable_conflict use_variable
DECLARE
    cutoff timestamptz;
    oldest record;
BEGIN
    SELECT r.received_at INTO cutoff FROM webhook._rejected r
    WHERE r.source = source AND r.rows_before >= rows_before AND r.bytes_before >= bytes_before ORDER BY r.received_at LIMIT 1;
    cutoff := coalesce(cutoff, 'infinity');
    SELECT r.received_at INTO cutoff FROM webhook._rejected r
    WHERE r.source = source AND r.received_at < cutoff AND r.rows_before IS NOT NULL ORDER BY r.received_at DESC LIMIT 1;
    IF NOT FOUND THEN
        RETURN;
    END IF;
    FOR oldest IN
        SELECT r.received_at, r.id FROM webhook._rejected r WHERE r.source = source AND r.received_at <= cutoff FOR UPDATE SKIP LOCKED
    LOOP
        DELETE FROM webhook._rejected r WHERE r.source = source AND r.received_at = oldest.received_at AND r.id = oldest.id;
        PERFORM webhook._count(source, 'dropped', NULL);
    END LOOP;
EXCEPTION WHEN lock_not_available OR deadlock_detected OR serialization_failure THEN
    -- The next rejection will see to them.
    NULL;
END
$$;

-- Brings the total of all sources back to 256 MiB. The source that has just added to it gives up all
-- but its latest 4 MiB first. Then the others give up half each, the largest first.
CREATE OR REPLACE FUNCTION webhook._trim_rejected(adder text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off AS $$
DECLARE
    one record;
    excess bigint;
    share bigint;
BEGIN
    IF NOT pg_try_advisory_xact_lock(2003332165, -2) THEN
        RETURN;
    END IF;
    PERFORM webhook._reach_shards();
    FOR one IN
        SELECT r.source::text, sum(r.bytes) AS bytes, coalesce(min(r.bytes_before), 0) AS oldest, sum(sum(r.bytes)) OVER () AS total
        FROM webhook._rejected r GROUP BY r.source ORDER BY r.source = adder DESC, 2 DESC
    LOOP
        excess := coalesce(excess, one.total - 268435456);
        EXIT WHEN excess <= 0;
        share := least(excess, CASE one.source WHEN adder THEN one.bytes - 4194304 ELSE one.bytes / 2 END);
        CONTINUE WHEN share <= 0;
        PERFORM webhook._drop_rejected(one.source, 0, one.oldest + share);
        excess := excess - share;
    END LOOP;
END
$$;

-- Keeps a rejected or ignored delivery, if its call will commit and it could be cured.
CREATE OR REPLACE FUNCTION webhook._keep_rejected(entry text, settings jsonb, raw bytea, sig text, cause text, verdict webhook._verdict)
RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
#variable_conflict use_variable
DECLARE
    most int := settings #> '{options, keep_rejected}';
    is_serializable boolean := current_setting('transaction_isolation') = 'serializable';
    source text;
    headers text;
    size int;
    rows_before bigint;
    bytes_before bigint;
    clock timestamptz;
    url text;
    id uuid := gen_random_uuid();
BEGIN
    IF (entry IN ('receive', 'function') AND most > 0) IS NOT TRUE THEN
        RETURN;
    ELSIF current_setting('transaction_read_only') = 'on' OR NOT webhook._is_curable(cause, settings, raw, sig) THEN
        RETURN;
    END IF;
    source := settings ->> 'source';
    headers := webhook._scheme_headers(settings, sig);
    -- However small its body, a row costs about this much.
    size := greatest(length(raw) + coalesce(octet_length(headers), 0), 1024);
    -- Under SERIALIZABLE, two calls that each read the list and add to it would fail each other with 40001.
    -- There most calls only add, and about one for each 256 KiB counts what they added, and drops the excess.
    IF NOT is_serializable OR random() * 262144 < size THEN
        -- From the latest few, and not the last alone: those that were written at once did not count each other.
        SELECT coalesce(max(latest.rows), 0), coalesce(max(latest.bytes), 0) INTO rows_before, bytes_before
        FROM (SELECT coalesce(r.rows_before, 0) + count(*) OVER since AS rows, coalesce(r.bytes_before, 0) + sum(r.bytes) OVER since AS bytes
              FROM (SELECT r.received_at, r.bytes, r.rows_before, r.bytes_before FROM webhook._rejected r
                    WHERE r.source = source ORDER BY r.received_at DESC LIMIT CASE WHEN is_serializable THEN 4096 ELSE 32 END) r
              WINDOW since AS (ORDER BY r.received_at DESC ROWS UNBOUNDED PRECEDING)) latest;
    END IF;
    IF NOT webhook._may_keep(source, size, bytes_before) THEN
        PERFORM webhook._count(source, 'dropped', NULL);
        RETURN;
    END IF;

    clock := clock_timestamp();
    url := webhook._certificate_url(settings, raw, sig);
    INSERT INTO webhook._rejected
    VALUES (source, clock, id, size, verdict.reason, url, headers, raw, verdict.hint, entry,
            rows_before, bytes_before);
    PERFORM webhook._commit_durably();
    IF rows_before IS NOT NULL THEN
        PERFORM webhook._drop_rejected(source, rows_before + 1 - most, bytes_before + size - 67108864);
    END IF;
    -- Adding up the total reads every row, so it is done about once for each 4 MiB that is written.
    IF random() * 4194304 < size THEN
        PERFORM webhook._trim_rejected(source);
    END IF;
END
$$;
