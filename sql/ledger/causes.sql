-- The reason and the hint for each cause of a rejection. An edition gives only the cause, and the
-- facts that fill a hint's blanks. No hint quotes the headers: they may hold credentials.

CREATE OR REPLACE FUNCTION webhook._explain_cause(cause text) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    -- This is what a flood of forgeries asks for. PL/pgSQL sets the long expression up anew in each transaction.
    IF cause = 'mismatch' THEN
        RETURN ARRAY['bad_signature', '%s'];
    END IF;
    RETURN CASE cause
    WHEN 'stale' THEN ARRAY['timestamp_out_of_range', 'The signature is good, but its time is %s s in the %s and tolerance_seconds is %s. %s']
    WHEN 'unknown_source' THEN ARRAY['unknown_source',
        'No source has this name. Check its spelling and case, or create it with webhook.add_source().']
    WHEN 'local_source' THEN ARRAY['unknown_source', 'This source takes no deliveries, only events from webhook.emit().']
    WHEN 'source_paused' THEN ARRAY['source_paused',
        'The source is paused, and its provider should try again later. Resume it with '
        'webhook.alter_source(source, ''{"paused": false}'').']
    WHEN 'no_secret' THEN ARRAY['no_active_secret', 'The source has no active secret. Add one with webhook.add_secret().']
    WHEN 'unusable_secret' THEN ARRAY['no_active_secret', 'Secret %s cannot be used (%s). Restore its file, or add the right one and retire it.']
    WHEN 'no_accounts' THEN ARRAY['no_accounts',
        'This provider signs for all its customers with one key. List your own values of %s in option accounts, with '
        'webhook.alter_source(), and then call webhook.retry_rejected().']
    WHEN 'wrong_account' THEN ARRAY['wrong_account',
        'The provider signed this event for another customer: its %s is not in option accounts. If it is yours, add it with '
        'webhook.alter_source().']
    WHEN 'test_event' THEN ARRAY['test_event',
        'This is a test event, so it is not recorded. If this source is for tests, set its option test_mode to true, with '
        'webhook.alter_source() or where your client declares it.']
    WHEN 'live_event' THEN ARRAY['live_event',
        'This is a live event, and the source has option test_mode. Turn that off, with webhook.alter_source() or where your '
        'client declares it, or send live events to another source.']
    WHEN 'no_body' THEN ARRAY['unreadable_body', 'raw is NULL. Read the request''s bytes before a JSON middleware consumes them.']
    WHEN 'too_many_bytes' THEN ARRAY['body_too_large',
        'The body is %s bytes and max_body_bytes is %s. If the provider really sends this much, raise the option '
        'with webhook.alter_source().']

    WHEN 'sig_too_long' THEN ARRAY['malformed_signature', 'sig is over 64 KiB. Check that raw and sig are not swapped.']
    WHEN 'sig_not_pairs' THEN ARRAY['malformed_signature',
        'sig is a list, but not of name and value pairs, or is an object turned into text. Pass the headers as a '
        'JSON object: in JavaScript, JSON.stringify(request.headers).']
    WHEN 'sig_not_json' THEN ARRAY['malformed_signature',
        'sig starts with "{" but is not JSON. Serialise the headers with a JSON library: in Python, '
        'json.dumps(dict(request.headers)).']
    WHEN 'sig_empty_object' THEN ARRAY['missing_signature',
        'sig is an empty JSON object, which is how a Fetch Headers object serialises. Pass '
        'JSON.stringify(Object.fromEntries(request.headers)).']
    WHEN 'sig_too_many' THEN ARRAY['malformed_signature', 'sig holds more than 1000 headers.']
    WHEN 'sig_empty' THEN ARRAY['missing_signature', 'sig is empty. Pass the value of the %s header, or all headers as a JSON object.']
    WHEN 'no_signature_header' THEN ARRAY['missing_signature',
        'There is no %s header. Pass the headers under the names they were sent with, and check that no proxy drops this one.']
    WHEN 'no_needed_header' THEN ARRAY['missing_signature', '%s']

    WHEN 'bad_format' THEN ARRAY['malformed_signature',
        'The signature should look like %s. Pass the header''s value whole, without its name or quotes, and check '
        'the source''s provider.']
    WHEN 'unknown_shape' THEN ARRAY['malformed_signature',
        'The signature should be an HMAC-SHA256 as t=..,v1=<hex>, ts=..;h1=<hex>, sha256=<hex>, bare hex or bare base64.']
    WHEN 'disguised_time' THEN ARRAY['bad_signature',
        'The body opens with a timestamp and the signature has none, which is a timed signature in disguise. Pass '
        'the body and the header as they arrived.']
    WHEN 'bad_timestamp' THEN ARRAY['malformed_signature', '%s is not %s.']
    WHEN 'too_many_signed_headers' THEN ARRAY['malformed_signature', 'The signature names more than 32 headers.']
    WHEN 'no_signed_header' THEN ARRAY['missing_signature',
        'A header that the signature names in h= is missing. Pass all request headers as a JSON object in sig.']
    WHEN 'second_body' THEN ARRAY['bad_signature',
        'This transmission id has already come with another body, so one of the two is forged.']

    WHEN 'no_signed_object' THEN ARRAY['malformed_signature',
        'This provider signs inside a JSON object, and the body is not one, or is too intricate. Pass the raw body, and for '
        'SNS turn raw message delivery off.']
    WHEN 'no_items' THEN ARRAY['missing_signature', 'The body has no events at %s.']
    WHEN 'key_twice' THEN ARRAY['malformed_signature', 'The body gives a key twice, which this provider never does.']
    WHEN 'id_key_twice' THEN ARRAY['bad_event_id', 'The body gives a key twice, which this provider never does.']
    WHEN 'field_not_scalar' THEN ARRAY['malformed_signature', 'A signed field holds an object or a list.']
    WHEN 'signature_not_base64' THEN ARRAY['malformed_signature', 'The signature in the body is not base64.']
    WHEN 'adyen_unsigned' THEN ARRAY['missing_signature',
        'An item has no additionalData.hmacSignature. Generate an HMAC key for this webhook in Adyen''s Customer Area.']
    WHEN 'adyen_colon' THEN ARRAY['bad_signature', 'A signed field other than merchantReference holds a colon.']
    WHEN 'sns_unsigned' THEN ARRAY['missing_signature', 'The body has no Signature. Turn raw message delivery off for the subscription.']
    WHEN 'sns_version' THEN ARRAY['malformed_signature', 'SignatureVersion is neither 1 nor 2.']
    WHEN 'sns_type' THEN ARRAY['malformed_signature', 'Type is not one that SNS sends.']
    WHEN 'sns_field_missing' THEN ARRAY['malformed_signature', 'A field that SNS always signs is missing.']
    WHEN 'sns_line_break' THEN ARRAY['malformed_signature', 'A signed field other than Message holds a line break.']
    WHEN 'wrong_topic' THEN ARRAY['wrong_topic',
        'AWS signed this message for a topic that is not in option topic_arns. Any AWS customer can send one; if '
        'the topic is yours, add it with webhook.alter_source().']

    WHEN 'handshake' THEN ARRAY['no_event_id', 'This is a handshake, and no event. webhook.receive() answers it.']
    WHEN 'not_json' THEN ARRAY['unreadable_body', 'The body is not JSON. Set the provider to send JSON, and pass it uncompressed.']
    WHEN 'no_batch' THEN ARRAY['no_event_id', 'The body has no events at %s.']
    WHEN 'empty_batch' THEN ARRAY['no_event_id', 'The body has no events at %s. webhook.receive() answers that as a handshake.']
    WHEN 'batch_twice' THEN ARRAY['bad_event_id', 'The body gives a key twice on the way to its events at %s.']
    WHEN 'batch_too_large' THEN ARRAY['body_too_large', 'A batch may hold at most 10000 events.']
    WHEN 'id_not_chosen' THEN ARRAY['no_event_id', 'This provider sends no event id. Set option event_id to %s.']
    WHEN 'no_id' THEN ARRAY['no_event_id',
        'The body has no event id at %s. Check the source''s provider, or say where the id is with option event_id.']
    WHEN 'no_id_header' THEN ARRAY['no_event_id', '%s']
    WHEN 'no_id_to_recover' THEN ARRAY['no_event_id', 'The body has no id where a webhook has it. Pass that id as event_id.']
    WHEN 'one_id_for_many' THEN ARRAY['bad_event_id', 'One event_id was given for several events.']
    WHEN 'id_twice' THEN ARRAY['bad_event_id', 'The event id at %s is given twice.']
    WHEN 'id_not_scalar' THEN ARRAY['bad_event_id', 'The event id at %s is not a string or a number.']
    WHEN 'id_empty' THEN ARRAY['bad_event_id', 'The event id at %s is empty.']
    WHEN 'id_not_text' THEN ARRAY['bad_event_id', 'The event id at %s holds a zero character, a lone surrogate or invalid UTF-8.']
    WHEN 'id_length' THEN ARRAY['bad_event_id', 'The event id is %s bytes long. It must be 1 to 512.']
    WHEN 'bad_id_header' THEN ARRAY['bad_event_id', 'Header %s has two different values, or is not text.']
    END;
END
$$;

CREATE OR REPLACE FUNCTION webhook._mismatch_hint(definition jsonb) RETURNS text
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    options text;
BEGIN
    IF strpos(definition ->> 'signs', '{option') > 0 THEN
        options := array_to_string(webhook._signed_options(definition), ' and ');
    END IF;
    RETURN CASE
        WHEN definition ->> 'scheme' = 'adyen' THEN
            'An item''s signature does not match, so the whole delivery is rejected. Check the secret: after a '
            'rotation, older notifications are still signed with the old one.'
        WHEN definition ->> 'scheme' = 'sns' THEN
            'No registered certificate verifies this message. Check that its SigningCertURL is on '
            'https://sns.<region>.amazonaws.com/, download it yourself, register the PEM with '
            'webhook.add_secret(source, pem), and call webhook.retry_rejected().'
        WHEN definition -> 'key' ? 'certificate' THEN concat(
            'No registered certificate verifies this delivery. Pass the raw body, not re-serialised JSON',
            ', and check option ' || options, '. If the provider has a new certificate, download it yourself',
            ' from ' || (definition #>> '{certificate_url, hosts, 0}'), ' and register its PEM with webhook.add_secret().')
        WHEN options IS NOT NULL THEN
            'The signature does not match. Pass the raw body as bytes, not re-serialised JSON. Check the secret, '
            'and that option ' || options || ' is exactly as it is registered.'
        ELSE
            'The signature does not match. Pass the raw body as bytes, not re-serialised JSON or a string. '
            'Otherwise it is the wrong secret: each endpoint and mode has its own.'
    END;
END
$$;

-- Adds to an edition's facts those that the source's settings give.
CREATE OR REPLACE FUNCTION webhook._hint_facts(cause text, facts text[], endpoint jsonb, sig text) RETURNS text[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    definition jsonb := endpoint -> 'definition';
    gap numeric;
BEGIN
    IF cause = 'mismatch' THEN
        RETURN ARRAY[webhook._mismatch_hint(definition)];
    ELSIF cause = 'stale' THEN
        gap := facts[1]::numeric - facts[2]::numeric;
    END IF;
    RETURN CASE
        WHEN cause = 'stale' THEN ARRAY[
            abs(gap)::text, CASE WHEN gap < 0 THEN 'past' ELSE 'future' END, endpoint -> 'options' ->> 'tolerance_seconds',
            CASE WHEN abs(facts[1]::numeric / 1000 - facts[2]::numeric) < 31536000
                 THEN 'It is in milliseconds, where this provider writes seconds. Check the source''s provider, or '
                      'define one with timestamp_unit milliseconds.'
                 ELSE 'Check the database server''s clock for skew, and whether the delivery waited in a queue or is a replay.' END]
        WHEN cause IN ('sig_empty', 'no_signature_header') THEN ARRAY[
            coalesce(('[]' || (definition -> 'header')) ->> 0, endpoint -> 'options' ->> 'signature_header', 'x-signature')]
        WHEN cause IN ('no_needed_header', 'no_id_header') THEN ARRAY[format(
            CASE WHEN sig ~ $re$^[\s\uFEFF]*[[{]$re$ THEN 'There is no %s header. Check that no proxy drops it.'
                 ELSE 'This provider also needs its %s header. Pass all request headers as a JSON object in sig.' END, facts[1])]
        WHEN cause = 'bad_format' AND definition ->> 'scheme' = 'any_hmac' THEN '{"t=<Unix time>,v1=<hex>, or another common shape"}'
        WHEN cause = 'bad_format' THEN ARRAY[replace(replace(replace(
            coalesce(definition ->> 'format', '{signature}'), '{timestamp}', '<Unix time>'), '{signed_headers}', '<names>'),
            '{signature}', CASE definition ->> 'encoding' WHEN 'base64' THEN '<base64>' ELSE '<hex>' END)]
        WHEN cause = 'bad_timestamp' THEN ARRAY[
            coalesce('The value at ' || (definition ->> 'timestamp_pointer'), 'Header ' || (('[]' || (definition -> 'timestamp_header')) ->> 0)),
            CASE definition ->> 'timestamp_unit' WHEN 'rfc3339' THEN 'a time in RFC 3339'
                 ELSE 'a Unix time in ' || coalesce(definition ->> 'timestamp_unit', 'seconds') END]
        WHEN cause IN ('no_items', 'no_batch', 'empty_batch', 'batch_twice') THEN ARRAY[coalesce(nullif(definition ->> 'batch', ''), 'its root')]
        WHEN cause IN ('no_accounts', 'wrong_account') THEN ARRAY[definition ->> 'account']
        WHEN cause = 'id_not_chosen' THEN ARRAY[coalesce((definition -> 'suggested_id')::text, '"body_sha256", or a list of JSON pointers')]
        WHEN cause = 'unusable_secret' THEN ARRAY[facts[1], (webhook._explain_flaw(definition, facts[2])).problem]
        ELSE coalesce(facts, '{}')
    END;
END
$$;
