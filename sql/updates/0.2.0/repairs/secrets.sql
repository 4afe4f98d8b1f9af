-- 0.1.0 kept a retired secret whole.

DO $$
BEGIN
    IF NOT webhook._is_worker() THEN
        PERFORM webhook._forget_retired(s.source)
        FROM unnest(ARRAY(SELECT DISTINCT source FROM webhook._secrets WHERE retired_at IS NOT NULL)) s (source);
    END IF;
END
$$;
