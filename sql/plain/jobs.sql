-- The two calls that have a fast path in the native edition. Here they go straight to the rules.

CREATE FUNCTION webhook.claim_jobs(consumer text, max_jobs int DEFAULT 1, lease interval DEFAULT '1 minute')
RETURNS SETOF webhook.job
LANGUAGE plpgsql ROWS 10 SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rights_are_intact boolean := webhook._check_rights();
    clock timestamptz := clock_timestamp();
BEGIN
    RETURN QUERY SELECT * FROM webhook._claim_jobs(consumer, max_jobs, lease, clock, 0, 0);
END
$$;

CREATE FUNCTION webhook.complete_job(receipt text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    rights_are_intact boolean := webhook._check_rights();
BEGIN
    RETURN webhook._complete_job(receipt);
END
$$;
