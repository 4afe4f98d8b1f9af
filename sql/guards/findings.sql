-- What doctor() says of guards.

CREATE OR REPLACE FUNCTION webhook._doctor_guards() RETURNS SETOF webhook._finding
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    start_over text := 'Call webhook.unguard_table(), then guard and import it again.';
BEGIN
    RETURN QUERY
    SELECT 'error', format('trigger %I on %s is missing', name, g.tbl), start_over
    FROM webhook._anchored_guards g, unnest('{held, insert, leave, update}'::text[]) job, concat('webhook_ledger_', job) name
    WHERE (job <> 'leave' OR g.repeat_when = 'in_table')
      AND NOT EXISTS (SELECT FROM pg_trigger t WHERE t.tgrelid = g.tbl AND t.tgname = name)
    UNION ALL
    SELECT 'error',
           format(CASE WHEN bool_or(t.tgname = 'webhook_ledger_guard' AND NOT EXISTS (SELECT FROM webhook._guards g
                                    WHERE position(convert_to(g.guard_id::text, 'UTF8') IN t.tgargs) = 1))
                       THEN '%s has the triggers of a guard that does not exist'
                       ELSE 'trigger webhook_ledger_guard on %s is missing' END, t.tgrelid::regclass),
           'Writes to it fail. ' || start_over
    FROM pg_trigger t
    WHERE t.tgfoid IN ('webhook._guard_row'::regproc, 'webhook._guard_anchor'::regproc) AND t.tgparentid = 0
      AND t.tgrelid NOT IN (SELECT tbl FROM webhook._anchored_guards)
    GROUP BY t.tgrelid
    UNION ALL
    SELECT 'error', format('partition %s of %s was attached, and has not been imported', leaf, g.tbl),
           format('Its ids can be repeated. Run CALL webhook.import_table(%L).', g.tbl)
    FROM webhook._anchored_guards g, webhook._unimported_partitions(g) leaf
    WHERE g.state <> 'observing'
    UNION ALL
    SELECT 'warning', format('the guard of %s has %s ids that are not in the ledger yet', g.tbl, count(DISTINCT b.id)),
           format('Run CALL webhook.import_table(%L), or enforce it.', g.tbl)
    FROM webhook._anchored_guards g JOIN webhook._guard_backlog b USING (guard_id)
    WHERE g.state <> 'observing' AND NOT webhook._has_id(g.guard_id, b.id)
    GROUP BY g.tbl;
END
$$;
