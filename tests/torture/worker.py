"""A worker that books the payments of jobs, and now and then fails, rolls back or stalls."""

import time
from collections import deque
from contextlib import suppress
from datetime import timedelta

import psycopg

from torture.client import Client, Interrupted
from torture.plan import CONSUMERS, ORDERED

LEASE = timedelta(seconds=1)
CLAIM = """
    SELECT receipt, event_id, attempts, payload::text AS payload,
           note('claimed', %(consumer)s, event_id, attempts, ordering, %(asked_ns)s)
    FROM webhook.claim_jobs(%(consumer)s, %(most)s, %(lease)s)"""
WORK = "SELECT work(%(consumer)s, %(payload)s, %(attempts)s);"
COMPLETE = "SELECT webhook.complete_job(%(receipt)s);"
FAIL = """
    SELECT webhook.fail_job(%(receipt)s, 'the bank is down', '10 ms');
    SELECT note('failed', %(consumer)s, %(event_id)s, %(attempts)s)"""
FIELDS = ("receipt", "event_id", "attempts", "payload")


class Worker(Client):
    """The first three serve every consumer. The rest crowd the ordered ones."""

    role = "worker"

    def work(self):
        self._stalled = deque()
        consumers = list(CONSUMERS) if self.number < 3 else ORDERED
        while not self.board.finished.value:
            while self._stalled and self._stalled[0][0] < time.monotonic():
                self._handle(self._complete, self._stalled.popleft()[1])
            with suppress(Interrupted):
                self._poll(self.random.choice(consumers))

    def _claim(self, consumer):
        most = self.random.choice((1, 20, 250)) if consumer in ORDERED else 20
        ask = {"consumer": consumer, "most": most, "lease": LEASE, "asked_ns": time.monotonic_ns()}
        rows = self.sql(self.begin() + CLAIM, ask)
        self.sql("COMMIT")
        return [dict(zip(FIELDS, row, strict=False), consumer=consumer) for row in rows]

    def _poll(self, consumer):
        if self.number == 0 and self.random.random() < 0.2:
            self.sql("CALL webhook.run_jobs(%s, %s)", [consumer, f"handle_{consumer}"])
            return
        jobs = self._claim(consumer)
        for job in jobs:
            luck = self.random.random()
            if luck < 0.02:
                # Either side of the lease's end, so that some race with the next claim.
                stall = LEASE.total_seconds() * self.random.uniform(0.9, 1.5)
                self._stalled.append((time.monotonic() + stall, job))
                self.counts["stalled jobs"] += 1
            else:
                self._handle(self._fail if luck < 0.04 else self._complete, job)
        if not jobs:
            self.pause(0.05)

    def _handle(self, step, job):
        """Retries with the same receipt, even when the last try may have committed."""
        while not self.board.finished.value:
            try:
                return step(job)
            except Interrupted:
                continue
            except psycopg.Error as error:
                if error.sqlstate != "WH409":
                    raise
                self.counts["stale receipts"] += 1
                return

    def _complete(self, job):
        self.sql(self.begin() + self.random.choice((WORK + COMPLETE, COMPLETE + WORK)), job)
        if self.random.random() < 0.02:
            self.sql("ROLLBACK")
            self.counts["rollbacks"] += 1
            raise Interrupted
        self.sql("COMMIT")

    def _fail(self, job):
        self.sql(self.begin() + FAIL, job)
        self.sql("COMMIT")
        self.counts["failed jobs"] += 1
