"""Receivers and workers that keep going while a ledger is updated."""

import threading
from collections import Counter
from functools import partial
from itertools import count

import psycopg

from support.database import wait_until
from support.deliveries import SECRET, call, deliver, event, signature
from support.jobs import claim, complete, subscribe
from support.releases import confirm

CREDIT = "INSERT INTO credits VALUES (%s, %s, %s)"
CONSUMERS = {"any_order": False, "one_by_one": True}


def past_the_update(work):
    """A call that began in the old code may meet the new, fail, and change nothing."""
    try:
        return work()
    except psycopg.Error as error:
        # On Citus it may also lose a deadlock with the update.
        is_passing = error.sqlstate.startswith(("42", "40P01"))
        if not is_passing and "cache lookup failed for function" not in str(error):
            raise
    return work()


class Traffic:
    """It runs during its `with` block. Any other error that a receiver sees fails the test."""

    def __init__(self, db, sources=4, receivers=2, work_seconds=0):
        self.db, self.work_seconds = db, work_seconds
        self.sources = [f"shop_{n}" for n in range(sources)]
        for source in self.sources:
            db.sql("SELECT webhook.add_source(%s, 'stripe', %s)", source, SECRET)
            for consumer, ordered in CONSUMERS.items():
                subscribe(db, consumer, source, ordered=ordered)
        db.sql("CREATE TABLE credits (way text, source text, event_id text)")
        db.sql("GRANT INSERT ON credits TO PUBLIC")
        self.sent, self.worked, self.worker_errors = [], Counter(), []
        self._numbers, self._ended = count(), threading.Event()
        app = db.role("ingest", "work")
        self._tasks = [(self._receive, app.another(), n % 2) for n in range(receivers)]
        self._tasks += [(self._work, app.another(), consumer) for consumer in CONSUMERS]

    def __enter__(self):
        self._futures = [
            task[1].start(lambda task=task: self._repeat(*task)) for task in self._tasks
        ]
        try:
            self._flow()
        except BaseException:
            self._ended.set()
            raise
        return self

    def __exit__(self, error, *_):
        try:
            if not error:
                self._flow()
        finally:
            self._ended.set()
            for future in self._futures:
                future.result()

    def _flow(self):
        """Waits until everyone has got some more done."""
        sent, worked = len(self.sent), self.worked.copy()
        wait_until(
            lambda: (
                any(future.done() for future in self._futures)
                or (len(self.sent) > sent + 20 and len(self.worked - worked) == len(CONSUMERS))
            )
        )

    def _repeat(self, step, *arguments):
        while not self._ended.is_set():
            step(*arguments)

    def _receive(self, db, by_procedure):
        number = next(self._numbers)
        source, event_id = self.sources[number % len(self.sources)], f"live_{number}"
        body = event(event_id, id=f"pi_{number // 10}")

        def credit():
            with db.transaction():
                if by_procedure:
                    call(db, body, source)
                else:
                    assert deliver(db, body, source).outcome == "accepted"
                assert db.one("SELECT webhook.once('credit', %s)", event_id)
                db.sql(CREDIT, "ingest", source, event_id)
                self._ended.wait(self.work_seconds)
                confirm(db)

        past_the_update(credit)
        self.sent.append((source, event_id))
        # With the source as a literal, the plan is made once and kept.
        again = event(event_id, attempt=2)
        query = f"SELECT webhook.try_ingest_event('{source}', %s, %s)"
        assert "body_differs" in past_the_update(lambda: db.one(query, again, signature(again)))

    def _work(self, db, consumer):
        try:
            jobs = claim(db, 10, consumer=consumer)
        except psycopg.Error as error:
            # A claim that began in the old code may call a routine that the update has dropped.
            self.worker_errors.append((consumer, error))
            assert [name for name, _ in self.worker_errors].count(consumer) == 1, self.worker_errors
            return True
        for job in jobs:
            past_the_update(partial(self._book, db, consumer, job))
            self.worked[consumer] += 1
        if not jobs:
            self._ended.wait(0.01)
        return bool(jobs)

    def _book(self, db, consumer, job):
        with db.transaction():
            complete(db, job)
            db.sql(CREDIT, consumer, job.source, job.event_id)

    def assert_each_once(self):
        for consumer in CONSUMERS:
            while self._work(self.db, consumer):
                pass
        sent = Counter(self.sent)
        for table in ("events", "variants"):
            query = f"SELECT source, event_id FROM webhook.{table} WHERE source = ANY (%s)"
            assert Counter(self.db.sql(query, self.sources)) == sent
        for way in ("ingest", *CONSUMERS):
            query = "SELECT source, event_id FROM credits WHERE way = %s"
            assert Counter(self.db.sql(query, way)) == sent
        counted = "SELECT sum(accepted_24h) FROM webhook.health WHERE source = ANY (%s)"
        assert self.db.one(counted, self.sources) == len(self.sent)
