"""Transactions on a psycopg connection, whoever lends it: our pool, SQLAlchemy or Django."""

import time
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    nullcontext,
    suppress,
)
from typing import Any, TypeVar

import psycopg
from psycopg.pq import TransactionStatus
from psycopg.rows import TupleRow, tuple_row

from ._errors import CommitUnknown, LedgerError, plain_errors
from ._runtime import settled

# COMMIT must first run the query of every cursor WITH HOLD, and this one's fails. So until the
# client closes it, the server refuses to commit, by whatever driver, ORM or statement it is asked.
LATCH = (
    "DECLARE webhook_ledger_latch NO SCROLL CURSOR WITH HOLD FOR SELECT pg_catalog.current_setting("
    "'webhook_ledger: do not commit here, since the ledger does that when your code returns')"
)
UNLATCH = "CLOSE webhook_ledger_latch"
ENDED = "the transaction was ended by a commit or a rollback, which only the ledger may do"
SWALLOWED = (
    "an SQL error was caught and not raised again, so nothing was committed. "
    "To go on after an error, run its statement in a savepoint"
)


class Link:
    """A connection, for a transaction of the client's own. If `nested`, that is a savepoint."""

    def __init__(self, raw: Any, *, nested: bool = False) -> None:
        if not isinstance(raw, psycopg.Connection | psycopg.AsyncConnection):
            raise LedgerError(
                "the ledger needs the psycopg 3 driver. In a URL, write postgresql+psycopg://"
            )
        self.raw: psycopg.Connection[Any] | psycopg.AsyncConnection[Any] = raw
        self.nested = nested

    def cursor(self) -> Any:
        """Binds on the server and gives tuples, whatever the connection's own cursors do."""
        if isinstance(self.raw, psycopg.Connection):
            return psycopg.Cursor(self.raw, row_factory=tuple_row)
        return psycopg.AsyncCursor(self.raw, row_factory=tuple_row)

    async def sql(self, query: str, *values: object) -> Sequence[TupleRow]:
        cursor = self.cursor()
        with plain_errors():
            # A prepared statement would be missing from the next connection that a pooler lends.
            await settled(cursor.execute(query, values or None, prepare=False))
            return await settled(cursor.fetchall()) if cursor.pgresult.nfields else []

    async def begin(self) -> None:
        if self.nested:
            await self.sql("SAVEPOINT webhook_ledger")
        else:
            # Above this level, racing copies and racing claims would fail each other.
            verb = "BEGIN" if self.raw.autocommit else "SET TRANSACTION"
            await self.sql(f"{verb} ISOLATION LEVEL READ COMMITTED")

    async def commit(self) -> None:
        await self.sql("RELEASE webhook_ledger" if self.nested else "COMMIT")

    async def rollback(self) -> None:
        if self.nested:
            await self.sql("ROLLBACK TO webhook_ledger; RELEASE webhook_ledger")
        else:
            await settled(self.raw.rollback())


class Lent(Link):
    """A transaction that the application's code runs in, through `connection`."""

    def __init__(self, raw: Any, connection: Any) -> None:
        super().__init__(raw)
        self.connection = connection
        self.is_open = False

    def refuse_if_ended(self) -> None:
        """Runs before each of the application's statements, which might otherwise commit alone."""
        if self.is_open and self.raw.pgconn.transaction_status == TransactionStatus.IDLE:
            raise LedgerError(ENDED)

    async def begin(self) -> None:
        await self.sql(f"BEGIN; {LATCH}" if self.raw.autocommit else LATCH)

    async def flush(self) -> None:
        """Sends whatever an ORM has kept back."""

    async def ready(self) -> None:
        """Raises unless the transaction can go on."""
        self.refuse_if_ended()
        if self.raw.pgconn.transaction_status == TransactionStatus.INERROR:
            raise LedgerError(SWALLOWED)
        await self.flush()

    async def commit(self) -> None:
        # In a transaction that was rolled back and begun again, there is no latch to close.
        await self.sql(f"{UNLATCH}; COMMIT")


L = TypeVar("L", bound=Link)


@asynccontextmanager
async def transaction(acquire: Callable[[], AbstractAsyncContextManager[L]]) -> AsyncIterator[L]:
    """Commits if its block ends well. Raises CommitUnknown where it cannot tell that it did."""
    give_up_at = time.monotonic() + 1
    while True:
        async with AsyncExitStack() as stack:
            with plain_errors():
                link = await stack.enter_async_context(acquire())
            stage = "begin"
            try:
                await link.begin()
                stage = "work"
                yield link
                stage = "commit"
                await link.commit()
                return
            except BaseException as error:
                is_lost = isinstance(error, Exception) and link.raw.closed
                with suppress(Exception):
                    await link.rollback()
                if is_lost and stage == "commit":
                    raise CommitUnknown(
                        "the connection broke during COMMIT, which may have happened"
                    ) from None
                # A pool's connection may have died while it was idle. Nothing has run on it.
                if not (is_lost and stage == "begin" and time.monotonic() < give_up_at):
                    raise


class Database(ABC):
    """Where connections come from."""

    is_async = False

    @abstractmethod
    def borrow(self) -> AbstractAsyncContextManager[Link]:
        """A connection that is in nobody's transaction."""

    @abstractmethod
    def lend(self) -> AbstractAsyncContextManager[Lent]:
        """The connection that the application's own statements use."""

    async def sql(self, query: str, *values: object) -> Sequence[TupleRow]:
        """One statement, between a BEGIN and a COMMIT of its own."""
        async with transaction(self.borrow) as link:
            return await link.sql(query, *values)

    async def autocommit(self, query: str, *values: object) -> Sequence[TupleRow]:
        """The same in one round trip, where that can be had: at the default isolation level, and
        with no second try if the connection has died."""
        return await self.sql(query, *values)

    async def prepare_for_worker(self, needed: int) -> None:
        """Makes room for a worker that needs this many connections, or refuses it."""
        return

    def around_job(self) -> AbstractContextManager[object]:
        return nullcontext()

    def around_thread(self) -> AbstractContextManager[object]:
        return nullcontext()

    async def close(self) -> None:
        return
