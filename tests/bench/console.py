"""How long the console's pages take on a large ledger."""

import subprocess
import time
from statistics import median

from bench.measure import timed
from cli.program import TARGET, Program
from support.database import wait_until
from support.deliveries import SECRET
from support.pages import ROOT

# Straight into the tables, which is many times faster than ingest and leaves the same rows. They
# all came within a day, and half belong to one source. One job in fifty is unfinished.
FILL = """
    WITH added AS (
        INSERT INTO webhook.events (source, event_id, event_type, object_id, occurred_at,
                                    received_at, origin, secret_id, raw)
        SELECT source, 'evt_' || i, 'charge.succeeded', 'ch_' || i / 3, at,
               at, 'webhook', secret_id, (SELECT raw FROM bodies WHERE n = i %% 500)
        FROM (SELECT i, 'source_' || i %% 2 * (i / 2 %% %(sources)s::int) AS source,
                     now() - interval '23 hours' * (1 - i::float / %(events)s::int) AS at
              FROM generate_series(1, %(events)s::int) i) e
        JOIN webhook._secrets USING (source) ORDER BY i
        RETURNING source, event_id, object_id, received_at AS at
    )
    INSERT INTO webhook._jobs (source, event_id, consumer, state, attempts, object_id, event_at,
                               created_at, next_attempt_at, finished_at, last_error)
    SELECT source, event_id, 'worker', coalesce(('{dead, pending}'::text[])[lot + 1], 'done'),
           1, object_id, at, at, CASE lot WHEN 1 THEN at END, CASE WHEN lot <> 1 THEN at END,
           CASE WHEN lot < 2 THEN 'no wallet for ' || object_id END
    FROM added, abs(hashtext(event_id) %% 100) lot"""
FORGE = """
    SELECT count(*) FROM webhook.sources, webhook.receive(source, '{"id": "forged"}',
        format('t=%s,v1=%s', extract(epoch FROM now())::int, repeat('0', 64)))"""
PAGES = {
    "Overview": "/",
    "Overview, of some sources": "/?source=source_1&page=1",
    "Search for a payment": "/search?q=ch_7",
    "Search for a text in every body": "/search?q=succeeded",
    "Search for a text in no body": "/search?q=nowhere",
    "A source's events": "/events?source=source_0",
    "Event": "/event?source=source_0&id=evt_2",
    "Jobs": "/jobs",
    "A consumer's jobs": "/jobs?consumer=worker",
    "Dead jobs with one error": "/jobs?consumer=worker&status=dead&error=no+wallet+for+%23",
    "Rejections": "/rejections",
    "Kept deliveries": "/rejected?source=source_0",
    "Checks": "/checks",
}


def console(lab, report):
    """The console's pages, at a million events and 20,000 sources."""
    subprocess.run([ROOT / "scripts/cli", "build", "release"], check=True)
    time_pages(lab, report, fill(lab, lab.scaled(1_000_000, at_least=1000), lab.scaled(20_000)))


def time_pages(lab, report, db):
    with Program(db.role("admin"), TARGET / "cli/webhook-ledger").listen("console") as server:

        def load(path):
            seconds, answer = timed(server.get, path)
            if answer.status != 200:
                raise RuntimeError(f"{path} answered {answer.status}: {answer.text}")
            return 1000 * seconds

        def is_counted():
            time.sleep(0.1)
            return "Still counting" not in server.get("/").text + server.get("/checks").text

        seconds, _ = timed(wait_until, is_counted, 600)
        report.figure("The first charts and checks, which are made in the background", seconds, "s")
        for name, path in PAGES.items():
            report.figure(name, median(load(path) for _ in range(lab.rounds)), "ms", 500, ",.0f")


def fill(lab, events, sources):
    db = lab.enter_context(lab.cluster.ledger())
    # A transaction can lock only so many sources.
    for start in range(0, sources, 1000):
        db.sql(
            """SELECT webhook.add_source('source_' || n, 'stripe', %s),
                      webhook.subscribe('worker', 'source_' || n)
               FROM generate_series(%s::int, %s::int) n""",
            *(SECRET, start, min(start + 1000, sources) - 1),
        )
    db.sql("CREATE TABLE bodies (n int PRIMARY KEY, raw bytea)")
    db.sql("ALTER TABLE bodies ALTER raw SET STORAGE PLAIN")
    for number, body in enumerate(lab.charges):
        db.sql("INSERT INTO bodies VALUES (%s, %s)", number, body.encode())
    db.sql("ANALYZE")
    db.conn.execute(FILL, {"events": events, "sources": sources})
    db.sql(FORGE)
    db.sql("VACUUM ANALYZE")
    return db
