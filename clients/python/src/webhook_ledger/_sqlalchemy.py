"""Connections from an SQLAlchemy engine. The application's code gets a session."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from typing import Any

from sqlalchemy import Engine, QueuePool, event
from sqlalchemy.orm import Session

from ._database import Database, Lent, Link
from ._errors import LedgerError
from ._runtime import settled


class InSession(Lent):
    async def flush(self) -> None:
        await settled(self.connection.flush())


class Alchemy(Database):
    def __init__(
        self, engine: Any, scoped: Any, context: Callable[[], AbstractContextManager[object]] | None
    ) -> None:
        if engine.dialect.driver != "psycopg":
            raise LedgerError("the engine's URL must start with postgresql+psycopg://")
        self._engine, self._scoped, self._context = engine, scoped, context or nullcontext
        self.is_async = not isinstance(engine, Engine)

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[tuple[Any, Any]]:
        """SQLAlchemy's connection, and the driver's."""
        connection = await settled(self._engine.connect())
        raw = None
        try:
            pooled = connection.get_raw_connection() if self.is_async else connection.connection
            raw = (await settled(pooled)).driver_connection
            yield connection, raw
        finally:
            if raw and raw.closed:
                await settled(connection.invalidate())
            await settled(connection.close())

    @asynccontextmanager
    async def borrow(self) -> AsyncIterator[Link]:
        async with self._connect() as (_, raw):
            yield Link(raw)

    @asynccontextmanager
    async def lend(self) -> AsyncIterator[Lent]:
        async with self._connect() as (connection, raw), AsyncExitStack() as stack:
            await settled(connection.begin())
            session = self._session(connection)
            stack.push_async_callback(lambda: settled(session.close()))
            link = InSession(raw, session)
            blocking = connection.sync_connection if self.is_async else connection
            event.listen(blocking, "before_cursor_execute", lambda *_: link.refuse_if_ended())
            if self._scoped is not None:
                registry = self._scoped.registry
                if registry.has():
                    stack.callback(registry.set, registry())
                else:
                    stack.callback(registry.clear)
                registry.set(session)
            yield link

    def _session(self, connection: Any) -> Any:
        """Its commit() only flushes, and its rollback() ends the whole transaction."""
        if self.is_async:
            from sqlalchemy.ext.asyncio import AsyncSession

            return AsyncSession(
                connection, join_transaction_mode="rollback_only", expire_on_commit=False
            )
        return Session(connection, join_transaction_mode="rollback_only")

    async def prepare_for_worker(self, needed: int) -> None:
        pool = self._engine.pool
        overflow = getattr(pool, "_max_overflow", -1)
        if isinstance(pool, QueuePool) and overflow >= 0 and pool.size() + overflow < needed:
            raise LedgerError(
                f"this worker needs {needed} connections, or its leases could run out. "
                "Raise the engine's pool_size, or lower concurrency"
            )

    def around_job(self) -> AbstractContextManager[object]:
        return self._context()
