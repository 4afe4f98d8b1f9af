"""The `tx` that the application's code is given, and `idempotent`."""

import json
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from contextvars import ContextVar
from datetime import date
from decimal import Decimal
from typing import Any, Generic, cast
from uuid import UUID

import psycopg
from psycopg.abc import Params, Query
from psycopg.rows import TupleRow
from typing_extensions import TypeVar

from ._database import Database, Lent, transaction
from ._errors import Conflict, Expired, InFlight, LedgerError
from ._runtime import outcome, run, settled

C = TypeVar("C", default=Any)
T = TypeVar("T")
Key = str | int | UUID
LOCAL_SOURCE = "app"
RIVAL_WAIT = "2s"

_current: ContextVar[Lent | None] = ContextVar("webhook_ledger_transaction", default=None)


def to_json(value: object) -> str:
    def as_text(other: object) -> str:
        if isinstance(other, UUID | Decimal):
            return str(other)
        if isinstance(other, date):
            return other.isoformat()
        raise TypeError(f"a value of type {type(other).__name__} is not JSON")

    return json.dumps(value, default=as_text, allow_nan=False)


def _key(name: str, value: object) -> str:
    """A missing id must not become the key "None", which every such call would share."""
    if isinstance(value, bool) or not isinstance(value, Key) or value == "":
        given = "an empty string" if value == "" else type(value).__name__
        raise ValueError(f"{name} must be a string, an integer or a UUID, not {given}")
    return str(value)


class _Tx(Generic[C]):
    def __init__(self, link: Lent) -> None:
        self._link = link
        self._unfinished = 0

    @property
    def connection(self) -> C:
        """The psycopg connection, SQLAlchemy session or Django connection of this transaction."""
        return cast(C, self._open().connection)

    def _open(self) -> Lent:
        if not self._link.is_open:
            raise LedgerError("this tx has ended: use it only in the block or handler that got it")
        return self._link

    async def _execute(self, query: Query, params: Params | None) -> Any:
        await self._open().ready()
        return await settled(self._link.cursor().execute(query, params, prepare=False))

    async def _call(self, query: str, *values: object) -> TupleRow:
        await self._open().ready()
        [row] = await self._link.sql(query, *values)
        return row

    async def _once(self, action: str, key: Key, fingerprint: str | None) -> bool:
        query = "SELECT webhook.once(%s, %s, %s)"
        return bool((await self._call(query, action, _key("key", key), fingerprint))[0])

    async def _emit(self, event_type: str, key: Key, body: object) -> bool:
        values = LOCAL_SOURCE, event_type, _key("key", key), to_json({} if body is None else body)
        return bool((await self._call("SELECT webhook.emit(%s, %s, %s, %s::jsonb)", *values))[0])


class Tx(_Tx[C]):
    """An open transaction. The ledger commits it, and nothing else can."""

    def execute(self, query: Query, params: Params | None = None) -> psycopg.Cursor[TupleRow]:
        """Runs a statement, with psycopg's placeholders, and gives its cursor."""
        return cast(psycopg.Cursor[TupleRow], run(self._execute(query, params)))

    def once(self, action: str, key: Key, fingerprint: str | None = None) -> bool:
        """True the first time for an action and key. Another fingerprint raises Conflict."""
        return run(self._once(action, key, fingerprint))

    def emit(self, event_type: str, key: Key, body: object = None) -> bool:
        """Records an event of source "app", unless it has this type and key already."""
        return run(self._emit(event_type, key, body))


class AsyncTx(_Tx[C]):
    """The same as Tx. If a call is never awaited, nothing commits."""

    def execute(
        self, query: Query, params: Params | None = None
    ) -> Coroutine[Any, Any, psycopg.AsyncCursor[TupleRow]]:
        return self._counted(lambda: self._execute(query, params))

    def once(
        self, action: str, key: Key, fingerprint: str | None = None
    ) -> Coroutine[Any, Any, bool]:
        return self._counted(lambda: self._once(action, key, fingerprint))

    def emit(self, event_type: str, key: Key, body: object = None) -> Coroutine[Any, Any, bool]:
        return self._counted(lambda: self._emit(event_type, key, body))

    def _counted(self, call: Callable[[], Coroutine[Any, Any, T]]) -> Coroutine[Any, Any, T]:
        """`if tx.once(...)` without `await` would be true every time."""

        async def awaited() -> T:
            try:
                return await call()
            finally:
                self._unfinished -= 1

        self._unfinished += 1
        return awaited()


def refuse_nesting(what: str) -> None:
    if (link := _current.get()) and link.is_open:
        raise LedgerError(
            f"{what} was called inside a transaction of the ledger, and would commit apart "
            "from it. Pass on the tx that you have"
        )


@asynccontextmanager
async def begin(database: Database) -> AsyncIterator[Any]:
    """Gives a Tx or an AsyncTx."""
    refuse_nesting("transaction() or idempotent()")
    async with transaction(database.lend) as link:
        tx: _Tx = AsyncTx(link) if database.is_async else Tx(link)
        link.is_open = True
        # It is never reset: a framework may end a block in another context than it began in.
        _current.set(link)
        try:
            yield tx
            if tx._unfinished:
                raise LedgerError("a call on tx was not awaited, so nothing was committed")
            await link.ready()
        finally:
            link.is_open = False


async def idempotent(
    database: Database, action: str, scope: Key, key: Key, request: object, work: Callable[..., Any]
) -> Any:
    names = action, _key("scope", scope), _key("key", key)
    named = "%s, jsonb_build_array(%s::text, %s::text)::text"
    set_wait = "SELECT set_config('lock_timeout', %s, true)"
    has_begun = False

    async def attempt() -> Any:
        nonlocal has_begun
        async with begin(database) as tx:
            [usual_wait] = await tx._call("SELECT current_setting('lock_timeout')")
            await tx._call(set_wait, RIVAL_WAIT)
            once = f"SELECT webhook.once({named}, webhook.fingerprint(%s::jsonb))"
            [is_first] = await tx._call(once, *names, to_json(request))
            await tx._call(set_wait, usual_wait)
            has_begun = True
            if is_first:
                result = to_json(await outcome(work(tx), database.is_async))
                await tx._call(f"SELECT webhook.remember({named}, %s::jsonb)", *names, result)
            # The first caller too gets the result as it is stored, so that all get the same.
            [stored] = await tx._call(f"SELECT webhook.recall({named})::text", *names)
            if stored is None:
                raise Expired(f"{action!r} was done for this key, and its result has been purged")
            return json.loads(stored)

    try:
        try:
            return await attempt()
        except LedgerError as error:
            # Above READ COMMITTED, only a new transaction can see what a rival has just committed.
            if has_begun or error.sqlstate != "40001":
                raise
        return await attempt()
    except LedgerError as error:
        if not has_begun and error.sqlstate in ("55P03", "40001"):
            raise InFlight(f"{action!r} is still running for this key", error.sqlstate) from None
        if not has_begun and error.sqlstate == "WH409":
            raise Conflict(f"this key was used for another {action!r} request", "WH409") from None
        raise
