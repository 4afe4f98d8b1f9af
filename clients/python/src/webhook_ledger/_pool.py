"""The client's own pool. It opens at its first use, in each process and each event loop."""

import asyncio
import os
import threading
import weakref
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import TupleRow
from psycopg_pool import AsyncConnectionPool, ConnectionPool, PoolTimeout

from ._database import Database, Lent, Link
from ._errors import LedgerError
from ._runtime import settled

WAIT_SECONDS = 5
# Unless the URL says otherwise, a server that has silently gone is noticed within about a minute.
TIMEOUTS = {
    "connect_timeout": WAIT_SECONDS,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "tcp_user_timeout": 60_000,
}


class Watched:
    """Calls `check` before anything is sent: psycopg does all its work through `wait`."""

    check: Callable[[], None] | None = None

    def wait(self, *args: Any, **options: Any) -> Any:
        if self.check:
            self.check()
        return super().wait(*args, **options)  # type: ignore[misc]


class Connection(Watched, psycopg.Connection[TupleRow]):
    pass


class AsyncConnection(Watched, psycopg.AsyncConnection[TupleRow]):
    pass


def _close_if_ours(pool: ConnectionPool[Any], pid: int) -> None:
    if os.getpid() == pid:  # A forked child shares its parent's sockets.
        pool.close(timeout=0.1)


class Pool(Database):
    def __init__(self, url: str, size: int, *, is_async: bool) -> None:
        if not isinstance(url, str):
            raise TypeError(f"the database's URL must be a string, not {type(url).__name__}")
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error:
            # The driver's message quotes the URL, with its password.
            raise LedgerError(
                "the database's URL is not valid. Write postgresql://USER:PASSWORD@HOST/NAME, "
                "with any special character percent-encoded"
            ) from None
        self._options = {**TIMEOUTS, **given, "autocommit": True, "prepare_threshold": None}
        self._size, self._reserved, self.is_async = size, 0, is_async
        self._pools: dict[object, Any] = {}
        self._closers: set[asyncio.Task[None]] = set()
        self._lock = threading.Lock()

    def _owner(self) -> object:
        return asyncio.get_running_loop() if self.is_async else os.getpid()

    async def _pool(self) -> Any:
        owner = self._owner()
        with self._lock:
            if owner not in self._pools:
                self._pools[owner] = self._make(owner)
            pool = self._pools[owner]
        if pool.closed:
            await settled(pool.open())
        return pool

    def _make(self, owner: object) -> Any:
        settings: dict[str, Any] = {
            "kwargs": self._options,
            "min_size": 0,
            "max_size": self._size + self._reserved,
            "timeout": WAIT_SECONDS,
            # Backing off for longer would keep it away from a server that has come back.
            "reconnect_timeout": WAIT_SECONDS,
            "open": False,
        }
        if self.is_async:
            async_pool = AsyncConnectionPool(connection_class=AsyncConnection, **settings)
            closer = asyncio.create_task(self._close_with_loop(owner, async_pool))
            self._closers.add(closer)
            closer.add_done_callback(self._closers.discard)
            return async_pool
        pool = ConnectionPool(connection_class=Connection, **settings)
        weakref.finalize(self, _close_if_ours, pool, os.getpid())
        return pool

    async def _close_with_loop(self, owner: object, pool: AsyncConnectionPool[Any]) -> None:
        """`asyncio.run` cancels this as it ends."""
        try:
            await asyncio.Event().wait()
        finally:
            if self._pools.get(owner) is pool:
                del self._pools[owner]
            await pool.close(timeout=0.1)

    async def _take(self) -> tuple[Any, Any]:
        pool = await self._pool()
        try:
            return pool, await settled(pool.getconn())
        except PoolTimeout:
            raise LedgerError(
                f"no connection came within {WAIT_SECONDS} seconds. Either all are in use, or the "
                "database cannot be reached, and logger psycopg.pool says why"
            ) from None

    @asynccontextmanager
    async def borrow(self) -> AsyncIterator[Link]:
        pool, raw = await self._take()
        try:
            yield Link(raw)
        finally:
            await settled(pool.putconn(raw))

    @asynccontextmanager
    async def lend(self) -> AsyncIterator[Lent]:
        pool, raw = await self._take()
        link = Lent(raw, raw)
        raw.check = link.refuse_if_ended
        try:
            yield link
        finally:
            raw.check = None
            await settled(pool.putconn(raw))

    async def autocommit(self, query: str, *values: object) -> Sequence[TupleRow]:
        async with self.borrow() as link:
            return await link.sql(query, *values)

    async def prepare_for_worker(self, needed: int) -> None:
        if needed > self._reserved:
            self._reserved = needed
            await settled((await self._pool()).resize(0, self._size + needed))

    async def close(self) -> None:
        if pool := self._pools.pop(self._owner(), None):
            await settled(pool.close())
        for closer in [each for each in self._closers if each.get_loop() is self._owner()]:
            closer.cancel()
