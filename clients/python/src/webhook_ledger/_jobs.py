"""One job, from its claim to its end."""

import asyncio
import json
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, timedelta
from typing import Any

from ._database import Database, transaction
from ._declarations import Declarations, Handler
from ._errors import CommitUnknown, Conflict, Later, LedgerError, describe, log
from ._event import Event
from ._runtime import outcome
from ._transaction import begin

# JSON and times come in forms that no ORM's settings change.
CLAIM = """
    SELECT receipt, source, event_id, event_type, object_id, occurred_at AT TIME ZONE 'UTC', raw,
           payload::text, headers::text, attempts, ordering, idempotency_key::text
    FROM webhook.claim_raw_jobs(%s, %s::int, %s)"""
CLAIM_AGAIN = "SELECT current_setting('webhook_ledger.claim_again', true) = 'on'"
COMPLETE = "SELECT webhook.complete_job(%s)"
NO_HANDLER_WAIT = timedelta(minutes=1)


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return None


@dataclass
class Job:
    database: Database
    consumer: str
    receipt: str
    event: Event
    leased_at: float
    is_lost: bool = False
    is_postponed: bool = False
    _stage: str = "connecting"

    def __repr__(self) -> str:
        return f"the job of {self.consumer!r} for event {self.event.id!r} of {self.event.source!r}"

    async def _tell(self, query: str, *values: object) -> bool:
        """If the database cannot be told, the job's lease runs out, and it is tried again."""
        try:
            await self.database.sql(query, self.receipt, *values)
            return True
        except Conflict:
            self.is_lost = True
        except Exception as error:
            log.warning("%r is left to its lease: %s", self, describe(error))
        return False

    async def extend(self, lease: timedelta) -> bool:
        asked_at = time.monotonic()
        if is_extended := await self._tell("SELECT webhook.extend_lease(%s, %s)", lease):
            self.leased_at = asked_at
        return is_extended

    async def postpone(self, wait: timedelta = timedelta(0)) -> None:
        self.is_postponed = await self._tell("SELECT FROM webhook.postpone_job(%s, %s)", wait)

    async def run(self, declared: Declarations) -> bool:
        """Gives whether it completed the job."""
        handler = declared.handler(self.consumer, self.event.source, self.event.type or "")
        if handler is None:  # A newer deploy may have one.
            log.warning("%r has no handler for type %r, and is postponed", self, self.event.type)
            await self.postpone(NO_HANDLER_WAIT)
            return False
        try:
            with self.database.around_job():
                return await self._handle(handler)
        except Later as later:
            await self.postpone(later.wait)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if isinstance(error, asyncio.CancelledError) and self._is_being_cancelled():
                raise
            await self._end_badly(error, declared)
        return False

    def _is_being_cancelled(self) -> bool:
        """As opposed to a handler that awaited something which was cancelled."""
        task = asyncio.current_task() if self.database.is_async else None
        return bool(task and task.cancelling())

    async def _handle(self, handler: Handler) -> bool:
        if not handler.in_transaction:
            self._stage = "handling"
            await outcome(handler.function(self.event), self.database.is_async)
            is_done = await self._tell(COMPLETE)
            if self.is_lost:
                log.warning("%r outlived its lease, so its task may run again", self)
            return is_done
        async with begin(self.database) as tx:
            self._stage = "handling"
            await outcome(handler.function(self.event, tx), self.database.is_async)
            try:
                await tx._call(COMPLETE, self.receipt)
            except Conflict:
                self.is_lost = True
                raise
            self._stage = "committing"
        return True

    async def _end_badly(self, error: BaseException, declared: Declarations) -> None:
        event = self.event
        forms = [repr(event.raw), event.raw.decode(errors="replace")]
        with suppress(ValueError, RecursionError, TypeError):
            forms += [repr(event.body), json.dumps(event.body)]
        text = describe(error, [*forms, *map(str, event.headers.values()), *declared.secrets()])
        was_refused = isinstance(error, LedgerError) and not isinstance(error, CommitUnknown)
        if self.is_lost:
            log.warning("%r outlived its lease, and its work was rolled back", self)
        elif self._stage == "connecting":
            log.warning("%r could not start: %s", self, text)
            await self.postpone(timedelta(seconds=1))
        elif self._stage == "committing" and not was_refused:
            # To fail a job that is done would put its work in doubt.
            log.error("%r may have committed, and is left to its lease: %s", self, text)
        else:
            # Not exc_info, which would print each chained error's message with its values.
            frames = "".join(traceback.format_tb(error.__traceback__)).rstrip()
            log.error("%r failed on attempt %d: %s\n%s", self, event.attempts, text, frames)
            await self._tell("SELECT webhook.fail_job(%s, %s)", text)


async def claim(
    database: Database, consumer: str, batch: int, lease: timedelta, *, in_haste: bool
) -> tuple[list[Job], bool]:
    """Gives jobs whose claim has committed, and whether more may be due."""
    asked_at = time.monotonic()
    if in_haste:
        rows, has_more = await database.autocommit(CLAIM, consumer, batch, lease), True
    else:
        async with transaction(database.borrow) as link:
            rows = await link.sql(CLAIM, consumer, batch, lease)
            has_more = bool(rows or (await link.sql(CLAIM_AGAIN))[0][0])
    jobs = []
    for receipt, source, event_id, event_type, object_id, at, raw, payload, *rest in rows:
        headers, attempts, ordering, key = rest
        event = Event(
            source=source,
            id=event_id,
            type=event_type,
            object_id=object_id,
            occurred_at=at and at.replace(tzinfo=UTC),
            # There is no payload for a body that needs only parsing, or is too large for one.
            body=_parsed(payload or (raw or b"").decode("utf-8-sig", "replace")),
            raw=raw or b"",
            headers=json.loads(headers),
            attempts=attempts,
            ordering=ordering,
            idempotency_key=key,
        )
        jobs.append(Job(database, consumer, receipt, event, asked_at))
    return jobs, has_more
