"""A section's server and databases, and the steps that the sections share."""

import random
from contextlib import ExitStack
from pathlib import Path

from bench import events
from bench.measure import timed
from support.cluster import Cluster
from support.database import wait_until
from support.deliveries import NO_WORK
from support.editions import EDITION

SETTINGS = {
    "shared_buffers": "1GB",
    "max_wal_size": "2GB",
    "fsync": "off",
    "jit": "off",
    "max_connections": 250,
    "max_parallel_workers_per_gather": 0,
}
BATCH = 5000  # Events to a set-based statement.
INGEST = """
    SELECT count(*) FROM batch, webhook.try_ingest_event(source, raw, {sig}) AS verdict
    WHERE verdict.outcome = %s"""


class Lab(ExitStack):
    """Use it in a `with` block."""

    def __init__(self, options):
        super().__init__()
        self.scale, self.rounds = options.scale, options.rounds
        self.random = random.Random(options.seed)
        self.charges = [events.charge(self.random) for _ in range(500)]
        self._ledgers = 0

    def __enter__(self):
        self.cluster = self.enter_context(Cluster(SETTINGS))
        self.admin = self.enter_context(self.cluster.database())
        return self

    def scaled(self, number, at_least=20):
        return max(at_least, round(number * self.scale))

    def set_fsync(self, value):
        self.cluster.configure({"fsync": value})
        self.admin.sql("SELECT pg_reload_conf()")
        wait_until(lambda: self.admin.one("SHOW fsync") == value)

    def ledger(self, sources=1, edition=EDITION):
        self._ledgers += 1
        name = f"bench_{self._ledgers}"
        self.admin.sql(f"CREATE DATABASE {name}")
        ledger = Ledger(self.enter_context(self.cluster.ledger(name, edition)), sources)
        ledger.use(self.charges)
        return ledger


class Ledger:
    """A database with the extension, the baselines, and a table `batch` of deliveries."""

    def __init__(self, db, sources):
        self.db, self.sources, self.size = db, sources, 0
        for script in ("fixtures.sql", "baselines.sql"):
            db.sql(Path(__file__).with_name(script).read_text())
        names = [f"source_{n}" for n in range(sources)]
        db.sql(
            "INSERT INTO endpoint_secrets SELECT s, secret_of(s) FROM unnest(%s::text[]) s", names
        )
        add = "SELECT webhook.add_source(source, 'stripe', secret, %s) FROM endpoint_secrets"
        db.sql(add, NO_WORK)
        db.sql("ANALYZE")

    def use(self, bodies):
        """Later batches are made of these, with fresh ids."""
        self.db.sql("TRUNCATE templates")
        with self.db.conn.cursor().copy("COPY templates FROM STDIN") as copy:
            for row in enumerate(bodies):
                copy.write_row(row)

    def refill(self, size):
        self.size = size
        marks = events.EVENT_ID, events.OBJECT_ID
        self.db.sql("CALL refill(%s, %s, %s, %s)", size, self.sources, *marks)
        # Sets the hint bits, so that the first contender does not pay for them.
        self.db.sql("SELECT sum(length(raw || '')) FROM batch")

    def rate(self, query, *params):
        """Rows of the batch per second. `query` counts those for which it did as expected."""
        seconds, count = timed(self.db.one, query, *params)
        if count != self.size:
            raise RuntimeError(f"only {count} of {self.size} rows went as expected in: {query}")
        return count / seconds

    def ingest(self, outcome="accepted", sig="sig"):
        return self.rate(INGEST.format(sig=sig), outcome)

    def ingest_new(self, size):
        self.refill(size)
        return self.ingest()

    def work_off(self, consumer, jobs, per_claim):
        """Jobs per second."""
        seconds, _ = timed(self.db.sql, "CALL work_off(%s, %s, %s)", consumer, jobs, per_claim)
        return jobs / seconds


def batches(total):
    return [min(BATCH, total - done) for done in range(0, total, BATCH)]
