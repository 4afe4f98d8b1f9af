"""Runs jobs.

Lanes take jobs from one queue, which any of them fills with a claim when it is empty. Beside them a
keeper extends the leases of all that is claimed, and a listener hears of new jobs. Each is a thread
under Ledger, and a task under AsyncLedger.
"""

import asyncio
import math
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from types import FrameType
from typing import Any

from ._database import Database, Link
from ._declarations import Declarations, covers
from ._errors import LedgerError, describe, log
from ._jobs import Job, claim
from ._runtime import AsyncBell, Bell, run
from ._transaction import refuse_nesting

SUBSCRIPTIONS = """SELECT consumer, source, event_types, notify FROM webhook.subscriptions
                   WHERE consumer = ANY (%s)"""
READS_COMMITTED = "SELECT current_setting('default_transaction_isolation') LIKE 'read %'"
# The classes of SQLSTATE that waiting can cure: a lost connection, a lack of room, a restart.
PASSING = ("08", "53", "57")
RETRY_SECONDS = 1.0
Part = Callable[[], Coroutine[Any, Any, None]]


class Worker:
    """With `poll` None it drains: it stops when nothing is due, or after `seconds`."""

    def __init__(
        self,
        database: Database,
        declared: Declarations,
        *,
        consumers: list[str] | None,
        concurrency: int,
        batch: int,
        lease: float,
        poll: float | None,
        seconds: float | None = None,
    ) -> None:
        known = {consumer for consumer, _ in declared.subscriptions}
        if not known:
            raise LedgerError("no handler is declared: import the module that has them first")
        if consumers is not None and not (consumers and known.issuperset(consumers)):
            raise ValueError(f"consumers must be a list of some of {sorted(known)}")
        if min(concurrency, lease, 1 if poll is None else poll) <= 0 or not 1 <= batch <= 1000:
            raise ValueError("concurrency, lease and poll must be positive, and batch 1 to 1000")
        self._database, self._declared, self._poll = database, declared, poll
        self._batch, self._lease = batch, timedelta(seconds=lease)
        self._deadline = math.inf if seconds is None else time.monotonic() + seconds
        # When each consumer is next worth a claim.
        self._due = dict.fromkeys(consumers or sorted(known), 0.0)
        self._queue: deque[Job] = deque()
        self._held: dict[str, Job] = {}
        self._put_off: set[str] = set()
        self._backlogged: set[str] = set()
        self._idle: set[int] = set()
        self._completed = [0] * concurrency
        bell = AsyncBell if database.is_async else Bell
        self._bells = [bell() for _ in range(concurrency)]
        self._keeper_bell, self._listener_bell = bell(), bell()
        self._lock = threading.Lock()
        self._is_stopping = self._is_finished = self._wants_notify = self._reads_committed = False
        self._crash: BaseException | None = None

    def stop(self) -> None:
        """Takes no lock, so that a signal handler may call it."""
        self._is_stopping = True
        for bell in (*self._bells, self._keeper_bell, self._listener_bell):
            bell.ring()

    async def run(self) -> int:
        """Gives the number of jobs that it completed."""
        refuse_nesting("work() or drain()")
        await self._database.prepare_for_worker(len(self._bells) + 2)
        await self._start()
        lanes: list[Part] = [partial(self._lane, number) for number in range(len(self._bells))]
        helpers: list[Part] = [self._keep_leases]
        if self._wants_notify and self._poll:
            helpers.append(self._listen)
        await (self._as_tasks if self._database.is_async else self._as_threads)(lanes, helpers)
        if self._crash:
            raise self._crash
        return sum(self._completed)

    async def _guarded(self, part: Part) -> None:
        try:
            await part()
        except BaseException as error:
            self._crash = self._crash or error
            self.stop()

    async def _as_threads(self, lanes: list[Part], helpers: list[Part]) -> None:
        def body(part: Part) -> None:
            with self._database.around_thread():
                run(self._guarded(part))

        def start(part: Part) -> threading.Thread:
            thread = threading.Thread(target=body, args=[part], name="webhook_ledger", daemon=True)
            thread.start()
            return thread

        helping, working = [*map(start, helpers)], [*map(start, lanes[1:])]
        try:
            # One lane stays in the caller's thread, which may have a test's transaction.
            await self._guarded(lanes[0])
            for thread in working:
                thread.join()
        finally:
            await self._finish()
        for thread in helping:
            thread.join()

    async def _as_tasks(self, lanes: list[Part], helpers: list[Part]) -> None:
        helping = asyncio.gather(*map(self._guarded, helpers))
        working = asyncio.gather(*map(self._guarded, lanes))
        try:
            await asyncio.shield(working)
        except asyncio.CancelledError:
            self.stop()
            await working  # A second cancellation reaches the handlers.
            raise
        finally:
            await self._finish()
            await helping

    async def _finish(self) -> None:
        self._is_finished = True
        self.stop()
        await self._give_back()

    async def _start(self) -> None:
        while not self._is_stopping:
            try:
                return await self._check_subscriptions()
            except LedgerError as error:
                if not self._poll or not (error.sqlstate or "08").startswith(PASSING):
                    raise
                log.warning("the worker waits for its database: %s", error)
                await self._bells[0].wait(RETRY_SECONDS)

    async def _check_subscriptions(self) -> None:
        rows = await self._database.sql(SUBSCRIPTIONS, [*self._due])
        self._wants_notify = any(row[3] for row in rows)
        [(self._reads_committed,)] = await self._database.sql(READS_COMMITTED)
        taken = {(consumer, source): types or ["*"] for consumer, source, types, _ in rows}
        missing = [
            f"{wanted} of source {source!r} for consumer {consumer!r}"
            for (consumer, source), subscription in self._declared.subscriptions.items()
            if consumer in self._due
            for patterns in [taken.get((consumer, source)) or taken.get((consumer, None), [])]
            for wanted in subscription.handlers
            if not any(covers(pattern, wanted) for pattern in patterns)
        ]
        if missing:
            message = f"no subscription takes {', '.join(missing)}. Call ledger.sync() first"
            raise LedgerError(message, "55000")

    def _wake(self, consumers: list[str], at: float) -> None:
        with self._lock:
            for consumer in consumers:
                self._due[consumer] = min(self._due[consumer], at)
        for number in [*self._idle]:
            self._bells[number].ring()

    def _take(self) -> Job | None:
        with suppress(IndexError):
            return self._queue.popleft()
        return None

    async def _lane(self, number: int) -> None:
        while not self._is_stopping and (now := time.monotonic()) < self._deadline:
            if job := self._take():
                self._completed[number] += await self._run(job)
                continue
            with self._lock:
                consumer = min(self._due, key=self._due.__getitem__)
                wait = self._due[consumer] - now
                if wait <= 0:
                    # Before the claim, so that a job announced during it is not overlooked.
                    self._due[consumer] = now + (self._poll or math.inf)
                elif self._queue:
                    continue
                else:
                    self._idle.add(number)
                    if not self._poll and len(self._idle) == len(self._bells):
                        break
            if wait <= 0:
                await self._claim(consumer)
            else:
                await self._bells[number].wait(min(wait, self._deadline - now, 3600))
                self._idle.discard(number)
        self.stop()

    async def _claim(self, consumer: str) -> None:
        try:
            # Under a backlog the connections are in constant use, and so known to be alive.
            in_haste = self._reads_committed and consumer in self._backlogged
            jobs, has_more = await claim(
                self._database, consumer, self._batch, self._lease, in_haste=in_haste
            )
        except Exception as error:
            self._backlogged.discard(consumer)
            is_race = isinstance(error, LedgerError) and error.sqlstate == "40001"
            if not is_race and not self._poll:
                raise
            if not is_race:
                log.warning("jobs of %r could not be claimed: %s", consumer, describe(error))
            self._wake([consumer], time.monotonic() + (0 if is_race else RETRY_SECONDS))
            return
        (self._backlogged.add if len(jobs) == self._batch else self._backlogged.discard)(consumer)
        # A drain would never end if it ran again what a handler had put off for a moment.
        repeats = [job for job in jobs if job.event.idempotency_key in self._put_off]
        for job in jobs:
            if job.event.idempotency_key not in self._put_off:
                self._held[job.receipt] = job
                self._queue.append(job)
        for job in repeats:
            await job.postpone()
        if has_more and not (repeats and len(repeats) == len(jobs)):
            self._wake([consumer], time.monotonic())

    async def _run(self, job: Job) -> bool:
        try:
            # After a stall the job may be another worker's, and a task cannot be rolled back.
            is_stale = time.monotonic() - job.leased_at > self._lease.total_seconds() * 2 / 3
            if job.is_lost or (is_stale and not await job.extend(self._lease)):
                return False
            is_done = await job.run(self._declared)
        finally:
            del self._held[job.receipt]
        if job.is_postponed and not self._poll:
            self._put_off.add(job.event.idempotency_key)
        # Its end may have let its object's next job go, and it may have emitted others.
        self._wake([job.consumer] if self._poll else [*self._due], time.monotonic())
        return is_done

    async def _give_back(self) -> None:
        while job := self._take():
            del self._held[job.receipt]
            await job.postpone()

    async def _keep_leases(self) -> None:
        third = self._lease.total_seconds() / 3
        while not self._is_finished:
            await self._keeper_bell.wait(third / 2)
            if self._is_stopping and not self._is_finished:
                await self._give_back()
            for job in [*self._held.values()]:
                is_ours = job.receipt in self._held and not job.is_lost
                if is_ours and time.monotonic() - job.leased_at > third:
                    await job.extend(self._lease)

    async def _listen(self) -> None:
        while not self._is_stopping:
            try:
                async with self._database.borrow() as link:
                    commit = "" if link.raw.autocommit else "; COMMIT"
                    await link.sql(f"LISTEN webhook_jobs{commit}")
                    self._wake([*self._due], 0)
                    while not self._is_stopping:
                        if heard := await _heard(link) & self._due.keys():
                            self._wake([*heard], time.monotonic())
                    await link.sql(f"UNLISTEN webhook_jobs{commit}")
            except Exception as error:
                log.warning("the worker only polls until it can listen: %s", describe(error))
                await self._listener_bell.wait(RETRY_SECONDS)


async def _heard(link: Link) -> set[str]:
    notifies = link.raw.notifies(timeout=0.2, stop_after=1)
    if isinstance(notifies, Iterator):
        return {each.payload for each in notifies}
    return {each.payload async for each in notifies}


@contextmanager
def stopped_by_signals(worker: Worker) -> Iterator[None]:
    """A second signal acts as it did before. A server that hosts the worker hears the first too."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}

    def restore() -> None:
        for number, handler in before.items():
            if signal.getsignal(number) is stop:
                signal.signal(number, handler or signal.SIG_DFL)

    def stop(number: int, frame: FrameType | None) -> None:
        restore()
        worker.stop()
        handler = before[signal.Signals(number)]
        if callable(handler) and handler is not signal.default_int_handler:
            handler(number, frame)

    for number in before:
        signal.signal(number, stop)
    try:
        yield
    finally:
        restore()
