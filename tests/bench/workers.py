"""Whole workers beside their peers: from a job that is due to its committed UPDATE."""

import time
from functools import partial
from statistics import median

from bench import peers, queue
from bench.cpu import EDITIONS
from bench.measure import cpu_seconds, side_by_side, timed
from support.database import wait_until

OURS = {
    "Node client": "node_worker.js",
    "Python client": "python_worker.py",
    "Bare calls from Node": "node_floor.js",
}
TABLES = """CREATE TABLE effects (id text PRIMARY KEY, done_at timestamptz);
            CREATE VIEW inputs AS SELECT convert_from(raw, 'UTF8')::json AS event FROM batch"""
# The first tenth warms the program up.
RATE = """SELECT (count(*) - 1) / extract(epoch FROM max(done_at) - min(done_at))::float
          FROM (SELECT done_at FROM effects ORDER BY 1 OFFSET %s) counted"""
BACKENDS = "SELECT pid FROM pg_stat_activity WHERE datname = %s AND pid <> pg_backend_pid()"
NO_CHECK_OF_RIGHTS = """CREATE OR REPLACE FUNCTION webhook._check_rights() RETURNS boolean
                        LANGUAGE sql IMMUTABLE RETURN true"""


def with_effects(ledger):
    ledger.db.sql(TABLES)
    return ledger


def work_off(lab, ledger, batch, name, *arguments):
    """Jobs per second, and the server's microseconds for each."""
    db, jobs = ledger.db, lab.scaled(2000, at_least=200)
    ledger.refill(jobs)
    db.sql("TRUNCATE effects; INSERT INTO effects SELECT event_id FROM batch")
    if name in OURS.values():
        db.sql(queue.SUBSCRIBE, None)
        ledger.ingest()
    else:
        with peers.running(peers.program(name, "fill"), db, batch=batch) as filler:
            filler.wait()
            filler.check()
    db.sql("VACUUM ANALYZE")

    def is_done():
        time.sleep(0.1)
        worker.check()
        return db.one("SELECT count(done_at) FROM effects") == jobs

    with peers.running(peers.program(name, *arguments), db, batch=batch) as worker:
        wait_until(is_done, seconds=300)
        cpu = sum(map(cpu_seconds, db.column(BACKENDS + " AND usename IS NOT NULL", db.name)))
    return db.one(RATE, jobs // 10), cpu * 1e6 / jobs


def workers(lab, report):
    """Workers with four jobs at once and one UPDATE for each, with fsync on."""
    peers.install()
    lab.set_fsync("on")
    contenders = {}

    def add(label, edition, *how):
        contenders[label] = partial(work_off, lab, with_effects(lab.ledger(edition=edition)), *how)

    for batch in (1, 50):
        for edition, called in EDITIONS.items():
            for client, name in OURS.items():
                add(f"{client}, {called} edition, claims of {batch}", edition, batch, name)
        add(f"pg-boss, claims of {batch}", "native", batch, "pg_boss.js")
        add(f"graphile-worker, claims of {batch}", "native", batch, "graphile.js")
    add("pg-boss, one transaction for 50", "native", 50, "pg_boss.js", "together")
    add("procrastinate", "native", 1, "procrastinate_worker.py")

    results = side_by_side(lab, contenders)
    rates = {label: [rate for rate, _ in rounds] for label, rounds in results.items()}
    for batch in (1, 50):
        for called in EDITIONS.values():
            node, python, floor = (
                f"{client}, {called} edition, claims of {batch}" for client in OURS
            )
            for label, peer, target in [
                (node, f"pg-boss, claims of {batch}", 1),
                (floor, f"pg-boss, claims of {batch}", None),
                (node, f"graphile-worker, claims of {batch}", None),
                *[(node, "pg-boss, one transaction for 50", None)] * (batch == 50),
                (python, "procrastinate", 1.5),
            ]:
                report.ratio(label, rates[label], peer, rates[peer], target)
    for label, rounds in results.items():
        report.figure(
            f"Server CPU for a job: {label}", median(c for _, c in rounds), "µs", form=",.0f"
        )


def pgmq(lab, report):
    """Claim and complete, one at a time from one connection, with fsync on."""
    lab.set_fsync("on")
    jobs, theirs = lab.scaled(500), lab.ledger()
    theirs.db.sql(peers.pgmq_sql())
    theirs.db.sql("SELECT pgmq.create('q')")

    def rate(ledger, claim, complete):
        def one_by_one():
            for _ in range(jobs):
                ledger.db.sql(complete, ledger.db.row(claim)[0])

        return jobs / timed(one_by_one)[0]

    def by_pgmq():
        theirs.refill(jobs)
        theirs.db.sql("SELECT count(*) FROM batch, pgmq.send('q', webhook.payload(raw))")
        read = "SELECT msg_id, message::text FROM pgmq.read('q', 60, 1)"
        return rate(theirs, read, "SELECT pgmq.archive('q', %s::bigint)")

    def by_us(ledger, claim, complete=queue.COMPLETE):
        ledger.db.sql(queue.SUBSCRIBE, None)
        ledger.ingest_new(jobs)
        return rate(ledger, claim, complete)

    ours = {
        f"`{name}` and `complete_job`, {called} edition": partial(
            by_us, lab.ledger(edition=edition), claim
        )
        for name, claim in {"claim_jobs": queue.CLAIM, "claim_raw_jobs": queue.CLAIM_RAW}.items()
        for edition, called in EDITIONS.items()
    }
    bare, unchecked = lab.ledger(), lab.ledger(edition="sql")
    unchecked.db.sql(NO_CHECK_OF_RIGHTS)
    bare.db.sql("SET enable_seqscan = off")  # as the ledger's routines do for themselves
    floors = {
        "`claim_raw_jobs`, SQL edition, with no check of privileges": partial(
            by_us, unchecked, queue.CLAIM_RAW
        ),
        "Two bare UPDATEs of our tables": partial(
            by_us, bare, queue.BARE_CLAIM, queue.BARE_COMPLETE
        ),
    }
    rates = side_by_side(lab, ours | floors | {"pgmq": by_pgmq})
    for work in ours | floors:
        target = 1 if work in ours else None
        report.ratio(work, rates[work], "pgmq's `read` and `archive`", rates["pgmq"], target)
