"""How long an update of the extension holds up ingest."""

import os
from itertools import count

from bench.lab import batches
from bench.measure import Sampler, timed
from support.deliveries import add_stripe, deliver, event
from support.releases import RELEASES, UPDATE, early_indexes, is_installed

# Straight into the tables, which is many times faster than ingest and leaves the same rows.
FILL = """
    WITH added AS (
        INSERT INTO webhook.events
            (source, event_id, event_type, object_id, occurred_at, received_at,
             origin, secret_id, raw)
        SELECT 'stripe', 'evt_' || left(md5(i::text), 24), 'charge.succeeded',
               'ch_' || left(md5((-i / 3)::text), 24), clock_timestamp(), clock_timestamp(),
               'webhook', 1, raw
        FROM generate_series(%s::int, %s::int) i JOIN bodies ON n = i %% 500
        RETURNING source, event_id, object_id, received_at AS at
    )
    INSERT INTO webhook._jobs
        (source, event_id, consumer, state, attempts, object_id, event_at, created_at, finished_at)
    SELECT source, event_id, 'worker', 'done', 1, object_id, at, at, at FROM added"""


def update(lab, report):
    """Updating a ledger of a million events, each with a finished job, with fsync on."""
    release, rows = RELEASES[-1], lab.scaled(1_000_000, at_least=1000)
    if not is_installed(lab.admin, release):
        report.text(f"Skipped: {release} is not built, for want of the git history.")
        return
    db = lab.enter_context(lab.cluster.database())
    _fill(lab, db, release, rows)
    receiver, numbers = db.another(), count()

    def ingest():
        seconds, verdict = timed(deliver, receiver, event(f"live_{next(numbers)}"))
        if verdict.outcome != "accepted":
            raise RuntimeError(f"a delivery was not accepted: {verdict}")
        return seconds

    def measure(name, *statements):
        with Sampler(ingest, interval=0.005) as waits:
            seconds = sum(timed(db.sql, statement)[0] for statement in statements)
        report.figure(name, seconds, "s", form=".2f")
        report.figure("Longest delivery meanwhile", max(waits), "s", form=".2f")

    # Rolled back, so that the same ledger can be updated again.
    measure(f"Update of {rows:,} events from {release}", "BEGIN", UPDATE, "ROLLBACK")
    if indexes := early_indexes(db):
        measure(f"Building its {len(indexes)} indexes concurrently", *indexes)
        measure("Update after that", UPDATE)


def _fill(lab, db, release, rows):
    db.sql(f"CREATE EXTENSION webhook_ledger VERSION '{release}'")
    add_stripe(db)
    db.sql("SELECT webhook.subscribe('worker', 'stripe')")
    db.sql("CREATE TABLE bodies (n int PRIMARY KEY, raw bytea)")
    db.sql("ALTER TABLE bodies ALTER raw SET STORAGE PLAIN")
    for number, body in enumerate(lab.charges):
        db.sql("INSERT INTO bodies VALUES (%s, %s)", number, body.encode())
    done = 0
    for size in batches(rows):
        db.sql(FILL, done, done + size - 1)
        done += size
    db.sql("VACUUM ANALYZE")
    db.sql("CHECKPOINT")
    os.sync()
    lab.set_fsync("on")
