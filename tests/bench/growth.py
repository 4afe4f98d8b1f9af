"""Sections about what happens as the tables grow."""

import os
from functools import partial
from itertools import count
from statistics import median

from bench import cpu, events
from bench.lab import batches
from bench.measure import Sampler, side_by_side, timed, watch_memory

SUBSCRIBE = "SELECT webhook.subscribe(%s, 'source_0', %s)"
SCHEMA_SIZE = """
    SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
    WHERE relnamespace = 'webhook'::regnamespace AND relkind = 'r'"""

SOME_OBJECTS = """
    SELECT object_id FROM webhook.events
    WHERE source = 'source_0' AND event_id > 'evt_' || md5(%s::text) ORDER BY event_id LIMIT %s"""
TRACE = "SELECT count(*) FROM unnest(%s::text[]) id, webhook.trace(id)"


def million(lab, report):
    """A ledger of a million events, each with a finished job."""
    rows = lab.scaled(1_000_000, at_least=1000)
    large, small = lab.ledger(), lab.ledger()
    samples = _fill(large, rows)
    _fill(small, rows // 10)
    lab.admin.sql("CHECKPOINT")

    ledger_size = large.db.one("SELECT pg_total_relation_size('webhook.events')")
    report.figure("Space per event, indexes included", ledger_size / rows, "bytes", 2400, ",.0f")
    rest = (large.db.one(SCHEMA_SIZE) - ledger_size) / rows
    report.figure("Further space for its job", rest, "bytes", 295, ",.0f")
    health = [timed(large.db.sql, "SELECT * FROM webhook.health")[0] for _ in range(lab.rounds)]
    report.figure(f"`SELECT * FROM webhook.health` at {rows:,} rows", median(health) * 1000, "ms")
    report.memory(f"{rows:,} events ingested, claimed and completed", samples)

    # Small rounds, which leave the smaller ledger near its size. The first makes the second's jobs.
    size = rows // 500
    steps = {
        "Ingest in bulk": lambda ledger: ledger.ingest_new(size),
        "Claim with complete": lambda ledger: ledger.work_off("worker", size, 10),
        "Ingest with a commit each": partial(_commit_each, lab, size // 2),
    }
    for name, step in steps.items():
        rates = side_by_side(lab, {ledger: partial(step, ledger) for ledger in (large, small)})
        report.ratio(f"{name} at {rows:,} rows", rates[large], f"{rows // 10:,}", rates[small], 0.8)

    def traces(ledger):
        objects = ledger.db.column(SOME_OBJECTS, lab.random.random(), size)
        return len(objects) / timed(ledger.db.sql, TRACE, objects)[0]

    rates = side_by_side(lab, {ledger: partial(traces, ledger) for ledger in (large, small)})
    report.ratio(f"`trace` at {rows:,} rows", rates[large], f"{rows // 10:,}", rates[small], 0.5)

    small.db.sql("CALL webhook.purge_bodies('0')")
    small.db.sql("VACUUM FULL")
    for name, table in {"a purged event": "events", "its job": "_jobs"}.items():
        each = f"SELECT pg_total_relation_size('webhook.{table}') / count(*) FROM webhook.{table}"
        report.figure(f"Space for {name}, compacted", small.db.one(each), "bytes", form=",.0f")

    unswept = lab.ledger()
    unswept.db.sql("ALTER TABLE webhook._jobs SET (autovacuum_enabled = off)")
    _fill(unswept, rows // 10, vacuums=False)
    each = unswept.db.one("SELECT pg_total_relation_size('webhook._jobs')") / (rows // 10)
    report.figure("Space for a job, with no vacuum until the end", each, "bytes", form=",.0f")


def _commit_each(lab, size, ledger):
    """Events for each second of the backend's CPU."""
    return 1e6 / cpu.microseconds(partial(cpu.ingest, cpu.OURS), lab, ledger, size)


def _fill(ledger, rows, vacuums=True):
    """Gives samples of the backend's memory meanwhile."""
    ledger.db.sql(SUBSCRIBE, "worker", None)
    with watch_memory(ledger.db) as samples:
        for size in batches(rows):
            ledger.ingest_new(size)
            ledger.work_off("worker", size, 1000)
            # As autovacuum would have, had these jobs come at a real pace.
            if vacuums:
                ledger.db.sql("VACUUM webhook._jobs")
    ledger.db.sql("VACUUM ANALYZE")
    return samples


def backlog(lab, report):
    """Claiming beside another consumer's backlog, on the same source."""
    waiting, size = lab.scaled(200_000), lab.scaled(1000)
    beside, alone = lab.ledger(), lab.ledger()
    beside.db.sql(SUBSCRIBE, "absent", ["invoice.paid"])
    for ledger in (beside, alone):
        ledger.db.sql(SUBSCRIBE, "worker", ["charge.succeeded"])
        ledger.use([events.small("invoice.paid")])
        for older in batches(waiting):
            ledger.ingest_new(older)
        ledger.use(lab.charges)
        ledger.db.sql("VACUUM ANALYZE")

    def work(ledger):
        ledger.ingest_new(size)
        return ledger.work_off("worker", size, 1)

    rates = side_by_side(lab, {ledger: partial(work, ledger) for ledger in (beside, alone)})
    name = f"Claim of one job, with complete, beside {waiting:,} waiting"
    report.ratio(name, rates[beside], "no backlog", rates[alone], 0.8)


def forgeries(lab, report):
    """A flood of forgeries, half of them to made-up sources, with a commit each."""
    db, number = lab.ledger().db, lab.scaled(1_000_000)
    size = partial(db.one, "SELECT pg_database_size(current_database())")
    before = size()
    with watch_memory(db) as samples:
        # In several calls: until a procedure returns, PostgreSQL keeps 24 bytes for each commit
        # that wrote anything, be it a plain INSERT.
        for deliveries in batches(number):
            db.sql("CALL forge(%s, %s)", deliveries, lab.charges[0].encode())
    report.figure(f"Growth of the database after {number:,}", (size() - before) / 1e6, "MB", 10)
    report.memory(f"{number:,} forgeries", samples)


def migrate(lab, report):
    """Importing the ids of a table that is being written to, with fsync on."""
    rows = lab.scaled(1_000_000, at_least=1000)
    tenth, _, _ = _import(lab, rows // 10)
    seconds, samples, waits = _import(lab, rows)
    report.figure(f"`import_table` of {rows:,} rows", seconds, "s", 60, ".2f")
    report.figure(f"`import_table` of {rows // 10:,} rows", tenth, "s", form=".2f")
    report.figure("Time per row, larger over smaller", seconds / tenth / 10, "x", 1.5, ".2f")
    report.figure(f"Longest of {len(waits):,} concurrent writes", max(waits) * 1000, "ms", 1000)
    report.memory("the larger import", samples)


def _import(lab, rows):
    lab.set_fsync("off")
    db = lab.ledger().db
    db.sql("CREATE TABLE orders (id bigserial PRIMARY KEY, event_id text, amount int)")
    # One row in a hundred repeats the id of the row before it.
    db.sql(
        """INSERT INTO orders (event_id, amount)
           SELECT 'evt_' || left(md5((i - (i %% 100 = 0)::int)::text), 24), i %% 9000
           FROM generate_series(1, %s) AS i""",
        rows,
    )
    db.sql("VACUUM ANALYZE orders")
    db.sql("CHECKPOINT")
    # Or the kernel would write all that back while the writer waits for its own commits.
    os.sync()
    lab.set_fsync("on")
    writer, numbers = db.another(), count()

    def write():
        insert = "INSERT INTO orders (event_id, amount) VALUES (%s, 1)"
        return timed(writer.sql, insert, f"evt_live_{next(numbers)}")[0]

    with Sampler(write, interval=0.005) as waits:
        db.sql("SELECT webhook.guard_table('orders', 'event_id', 'in_table', 'source_0')")
        with watch_memory(db) as samples:
            seconds, _ = timed(db.sql, "CALL webhook.import_table('orders')")
    recorded = db.one("SELECT count(*) FROM webhook.events")
    if recorded < rows - rows // 100:
        raise RuntimeError(f"the import recorded only {recorded} ids")
    return seconds, samples, waits
