"""What a job costs the server: beside a hand-written queue, in order, and among many sources."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from bench import events
from bench.measure import commit, cpu_seconds, side_by_side

SUBSCRIBE = "SELECT webhook.subscribe('worker', source, NULL, %s) FROM webhook.sources"
# The payload comes as text, which costs the server the same and spares the client.
CLAIM = "SELECT receipt, payload::text FROM webhook.claim_jobs('worker')"
CLAIM_RAW = "SELECT receipt, payload::text, raw FROM webhook.claim_raw_jobs('worker')"
COMPLETE = "SELECT webhook.complete_job(%s)"
BATCH = 50
CLAIM_BATCH = "SELECT receipt, payload::text FROM webhook.claim_jobs('worker', %s)"
COMPLETE_BATCH = "SELECT webhook.complete_job(receipt) FROM unnest(%s::text[]) receipt"

FILL_BY_HAND = """
    WITH added AS (INSERT INTO plain_jobs (source, event_id) SELECT source, event_id FROM batch)
    SELECT count(*) FROM batch WHERE pgcrypto_ingest(source, raw, sig) = 'accepted'"""
CLAIM_BY_HAND = """
    UPDATE plain_jobs j SET state = 'running', attempts = attempts + 1, run_at = now() + '1 minute'
    FROM jsonb_events e
    WHERE j.id = (SELECT id FROM plain_jobs WHERE state <> 'done' AND run_at <= now()
                  ORDER BY run_at LIMIT 1 FOR UPDATE SKIP LOCKED)
      AND e.source = j.source AND e.event_id = j.event_id
    RETURNING j.id, e.payload::text"""
COMPLETE_BY_HAND = "UPDATE plain_jobs SET state = 'done' WHERE id = %s"

# The same queue, if it kept the signed bytes as the ledger does.
FILL_WITH_BYTES = FILL_BY_HAND.replace(
    "pgcrypto_ingest(source, raw, sig) = 'accepted'", "unverified_ingest(source, event_id, raw)"
)
CLAIM_WITH_BYTES = CLAIM_BY_HAND.replace("jsonb_events", "raw_events").replace(
    "e.payload", "convert_from(e.raw, 'UTF8')::jsonb"
)

# The least that statements can do with our tables: no routine, subscription, receipt or budget.
BARE_CLAIM = """
    UPDATE webhook._jobs j
    SET state = 'running', attempts = attempts + 1, next_attempt_at = now() + '1 minute',
        token_sha256 = ''
    FROM webhook.events e
    WHERE j.ctid = (SELECT ctid FROM webhook._jobs
                    WHERE consumer = 'worker' AND next_attempt_at <= now()
                    ORDER BY next_attempt_at LIMIT 1 FOR UPDATE SKIP LOCKED)
      AND e.source = j.source AND e.event_id = j.event_id
    RETURNING j.event_id, convert_from(e.raw, 'UTF8')::jsonb::text"""
BARE_COMPLETE = """
    UPDATE webhook._jobs
    SET state = 'done', next_attempt_at = NULL, finished_at = now(), token_sha256 = NULL
    WHERE source = 'source_0' AND event_id = %s AND consumer = 'worker'"""


def work(claim, complete, cursor):
    """Whether there was a job."""
    if job := commit(claim, None, cursor):
        commit(complete, job[:1], cursor)
    return bool(job)


def must_work(claim, complete, cursor):
    if not work(claim, complete, cursor):
        raise RuntimeError("the jobs ran out")


def ours(_, ledger, count, statements=(CLAIM, COMPLETE)):
    ledger.db.sql(SUBSCRIBE, None)
    ledger.db.sql("SET enable_seqscan = off")
    ledger.ingest_new(count)
    return [partial(must_work, *statements)] * count


floor = partial(ours, statements=(BARE_CLAIM, BARE_COMPLETE))


def work_batch(size, cursor):
    receipts = [receipt for receipt, _ in cursor.execute(CLAIM_BATCH, (size,))]
    if len(receipts) != size:
        raise RuntimeError("the jobs ran out")
    cursor.execute(COMPLETE_BATCH, (receipts,))


def in_batches(lab, ledger, count):
    ours(lab, ledger, count)
    return [partial(work_batch, min(BATCH, count - done)) for done in range(0, count, BATCH)]


def by_hand(_, ledger, count, fill=FILL_BY_HAND, claim=CLAIM_BY_HAND):
    ledger.db.sql("SET enable_seqscan = off")
    ledger.refill(count)
    ledger.rate(fill)
    return [partial(must_work, claim, COMPLETE_BY_HAND)] * count


by_hand_with_bytes = partial(by_hand, fill=FILL_WITH_BYTES, claim=CLAIM_WITH_BYTES)


def _drain(ledger, workers, jobs):
    """The microseconds of all backends for each claim, with its completion if it got a job."""
    ledger.ingest_new(jobs)
    done, deadline = [], time.monotonic() + 600

    def run(worker):
        claims, cursor = 0, worker.conn.cursor()
        while len(done) < jobs:
            claims += 1
            if work(CLAIM, COMPLETE, cursor):
                done.append(worker)
            elif time.monotonic() > deadline:
                raise RuntimeError("the queue has stopped")
            else:
                time.sleep(0.05)
        return claims

    before = sum(cpu_seconds(worker.pid) for worker in workers)
    with ThreadPoolExecutor(len(workers)) as pool:
        claims = sum(pool.map(run, workers))
    return (sum(cpu_seconds(worker.pid) for worker in workers) - before) * 1e6 / claims


def ordered(lab, report):
    """Server CPU for ordered claims."""
    ledgers = {name: lab.ledger() for name in ("unordered", "many objects", "one object")}
    ledgers["one object"].use([body.replace(events.OBJECT_ID, "ch_1") for body in lab.charges])
    for name, ledger in ledgers.items():
        ledger.db.sql(SUBSCRIBE, json.dumps({"ordered": name != "unordered"}))
    for number in (1, 8, 64):
        crews = {name: [ledgers[name].db.another() for _ in range(number)] for name in ledgers}
        jobs = lab.scaled(1000)
        costs = side_by_side(lab, {n: partial(_drain, ledgers[n], crews[n], jobs) for n in ledgers})
        for name in ("many objects", "one object"):
            what = f"Ordered, {name}, {number} worker{'s' * (number > 1)}"
            report.cost(what, costs[name], "unordered", costs["unordered"], 2)
        for crew in crews.values():
            for worker in crew:
                worker.close()


def tenants(lab, report):
    """Server CPU for a claim among many sources, each with a subscription."""
    many, size = lab.scaled(20_000), lab.scaled(500)
    ledgers = {number: lab.ledger(number) for number in (many, 1)}
    for ledger in ledgers.values():
        ledger.db.sql(SUBSCRIBE, None)
        ledger.db.sql("ANALYZE")

    def idle(ledger):
        before, cursor = cpu_seconds(ledger.db.pid), ledger.db.conn.cursor()
        for _ in range(size):
            work(CLAIM, COMPLETE, cursor)
        return (cpu_seconds(ledger.db.pid) - before) * 1e6 / size

    def busy(ledger):
        return _drain(ledger, [ledger.db], size)

    for name, step in {"An empty claim": idle, "A claim and its completion": busy}.items():
        costs = side_by_side(lab, {n: partial(step, ledger) for n, ledger in ledgers.items()})
        report.cost(f"{name}, {many:,} sources", costs[many], "one source", costs[1], 2)
