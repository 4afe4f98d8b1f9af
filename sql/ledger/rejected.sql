-- Keeping rejected deliveries, so that one that a new certificate or secret would cure is not lost.

CREATE OR REPLACE VIEW webhook.rejected_deliveries AS
SELECT source, received_at, reason, raw, certificate_url FROM webhook._rejected;
COMMENT ON VIEW webhook.rejected_deliveries IS 'the latest rejected deliveries of each source that keeps them; anyone may have sent these';

-- The address is a stranger's text that a script will trust, so it must be on exactly the right host.
CREATE OR REPLACE FUNCTION webhook._certificate_url(settings jsonb, raw bytea, sig text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rule jsonb := settings -> 'definition' -> 'certificate_url';
    hosts jsonb := rule -> 'hosts';
    url text COLLATE "C" := webhook._headers(sig, ARRAY[rule ->> 'header']) ->> lower((rule ->> 'header') COLLATE "C");
    message jsonb;
    topic text[];
BEGIN
    IF settings -> 'definition' ->> 'scheme' = 'sns' THEN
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

-- A source's rejections take turns, so that its caps hold under a flood; above READ COMMITTED, to
-- within one for each caller. Keeping one is not worth failing the rest of its transaction.
CREATE OR REPLACE FUNCTION webhook._keep_rejected(settings jsonb, raw bytea, sig text, reason text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '500ms' AS $$
#variable_conflict use_variable
DECLARE
    max_bytes CONSTANT int := 67108864;
    source text := settings ->> 'source';
    most int := settings -> 'options' -> 'keep_rejected';
    kept_sig text := webhook._scheme_headers(settings, sig);
    url text := webhook._certificate_url(settings, raw, sig);
    size int := length(raw) + coalesce(octet_length(kept_sig), 0);
    clock timestamptz := clock_timestamp();
    id uuid := gen_random_uuid();
    cutoff timestamptz;
BEGIN
    IF size > max_bytes THEN
        RETURN;
    END IF;
    PERFORM pg_advisory_xact_lock(2003332165, hashtext(source) & 1023), webhook._commit_durably();
    SELECT older.received_at INTO cutoff
    FROM (SELECT r.received_at, count(*) OVER newer AS place, sum(r.bytes) OVER newer AS total
          FROM webhook._rejected r WHERE r.source = source WINDOW newer AS (ORDER BY r.received_at DESC)) older
    WHERE older.place >= most OR older.total > max_bytes - size ORDER BY older.received_at DESC LIMIT 1;
    IF FOUND THEN
        DELETE FROM webhook._rejected r WHERE r.source = source AND r.received_at <= cutoff;
    END IF;
    INSERT INTO webhook._rejected VALUES (source, clock, id, size, reason, url, kept_sig, raw);
EXCEPTION WHEN lock_not_available OR deadlock_detected OR serialization_failure THEN
    NULL;
END
$$;

-- Records one event of a kept delivery, unless it would get no job: nobody would then do its work,
-- and the sender's own retry would be a duplicate. Gives the outcome, or NULL.
CREATE OR REPLACE FUNCTION webhook._retry_event(settings jsonb, raw bytea, sig text, event webhook._opened) RETURNS text
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
#variable_conflict use_variable
DECLARE
    source text := settings ->> 'source';
    outcome text;
BEGIN
    outcome := (webhook._settle('retry', settings, raw, sig, ARRAY[event]))[1].outcome;
    PERFORM FROM webhook._jobs j WHERE j.source = source AND j.event_id = event.event_id LIMIT 1;
    IF outcome = 'rejected' OR outcome = 'accepted' AND NOT FOUND THEN
        RAISE SQLSTATE 'WH000';
    END IF;
    RETURN outcome;
EXCEPTION WHEN SQLSTATE 'WH000' THEN
    RETURN NULL;
END
$$;

CREATE OR REPLACE FUNCTION webhook.retry_rejected(source text) RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
#variable_conflict use_variable
DECLARE
    name text COLLATE "C";
    settings jsonb;
    kept webhook._rejected;
    opened webhook._opened[];
    outcomes text[];
    made bigint := 0;
BEGIN
    PERFORM webhook._check_rights();
    name := (webhook._source(source)).source;
    settings := webhook._use_source(name);
    IF settings -> 'options' @> '{"confirm": true}' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('source "%s" has option confirm', name),
            DETAIL = 'Its receiver does work that recording an event from here would skip.',
            HINT = 'Have the provider send these again.';
    END IF;
    FOR kept IN SELECT * FROM webhook._rejected r WHERE r.source = name ORDER BY r.received_at LOOP
        opened := webhook._judge(settings, kept.raw, kept.sig, kept.received_at);
        CONTINUE WHEN opened[1].cause NOT IN ('handshake', 'empty_batch');
        outcomes := ARRAY(SELECT webhook._retry_event(settings, kept.raw, kept.sig, opened[place])
                          FROM unnest(webhook._in_order_of_id(opened)) place WHERE opened[1].cause IS NULL);
        made := made + cardinality(array_positions(outcomes, 'accepted'));
        IF array_position(outcomes, NULL) IS NULL THEN
            DELETE FROM webhook._rejected r WHERE r.source = name AND r.received_at = kept.received_at AND r.id = kept.id;
        END IF;
    END LOOP;
    RETURN made;
END
$$;
COMMENT ON FUNCTION webhook.retry_rejected IS
    'judges a source''s kept deliveries again, with today''s secrets; gives the number of new events';
