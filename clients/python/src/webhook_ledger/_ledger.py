"""Ledger and AsyncLedger."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncIterable, Awaitable, Callable, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, overload
from wsgiref.types import WSGIApplication

import psycopg
from psycopg.rows import TupleRow

from . import _deploy, _receiving, _web
from ._database import Database
from ._declarations import Declarations, Handler, Source
from ._deploy import Roles
from ._event import Event
from ._pool import Pool
from ._receiving import Answer, Body, Headers
from ._runtime import entered, run
from ._transaction import AsyncTx, C, Key, Tx, begin, idempotent
from ._worker import Worker, stopped_by_signals

if TYPE_CHECKING:
    from django.db.backends.base.base import BaseDatabaseWrapper
    from django.http import HttpResponse
    from sqlalchemy import Connection, Engine
    from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession, async_scoped_session
    from sqlalchemy.orm import Session, scoped_session

    Migrating = psycopg.Connection[Any] | Connection | BaseDatabaseWrapper

F = TypeVar("F", bound=Callable[..., object])
OnFunction = TypeVar("OnFunction", bound=Callable[[Event, Any], object])
TaskFunction = TypeVar("TaskFunction", bound=Callable[[Event], object])


class _Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._declared = Declarations()
        self._workers: set[Worker] = set()

    @classmethod
    def _on(cls, database: Database) -> Any:
        ledger = cls.__new__(cls)
        _Ledger.__init__(ledger, database)
        return ledger

    def source(
        self,
        name: str,
        *,
        secret: str | Sequence[str | None] | EllipsisType | None = ...,
        provider: str | None = None,
        **options: object,
    ) -> None:
        """Declares a sender. `provider` defaults to the name. Only sync() needs the secret."""
        given = [] if secret is ... or secret is None else secret
        secrets = [each for each in ([given] if isinstance(given, str) else given) if each]
        if not all(isinstance(each, str) for each in secrets):
            raise TypeError("secret must be a string, or a list of them")
        self._declared.add_source(
            name, Source(provider or name, secrets, secret is not ..., options)
        )

    def on(
        self, source: str, *types: str | Sequence[str], consumer: str, **options: object
    ) -> Callable[[OnFunction], OnFunction]:
        """Declares `handler(event, tx)`, whose work commits with its job or not at all.

        A type may end in `*`. Jobs belong to `consumer`, so keep that name from deploy to deploy.
        """
        return self._decorator(source, types, consumer, options, in_transaction=True)

    def task(
        self, source: str, *types: str | Sequence[str], consumer: str, **options: object
    ) -> Callable[[TaskFunction], TaskFunction]:
        """Declares `handler(event)`, which runs with no transaction open, and at least once."""
        return self._decorator(source, types, consumer, options, in_transaction=False)

    def _decorator(
        self,
        source: str,
        types: Sequence[str | Sequence[str]],
        consumer: str,
        options: dict[str, object],
        *,
        in_transaction: bool,
    ) -> Callable[[F], F]:
        names = [name for each in types for name in ([each] if isinstance(each, str) else each)]

        def declare(function: F) -> F:
            if inspect.iscoroutinefunction(function) and not self._database.is_async:
                raise TypeError("an async handler needs AsyncLedger")
            if inspect.isfunction(function) and self._database.is_async:
                inner = inspect.unwrap(function)
                if not any(map(inspect.iscoroutinefunction, (function, inner))):
                    raise TypeError("a handler of AsyncLedger must be async")
            try:
                wanted = ["event", "tx"] if in_transaction else ["event"]
                inspect.signature(function, follow_wrapped=False).bind(*wanted)
            except TypeError:
                raise TypeError(f"this handler must take ({', '.join(wanted)})") from None
            handler = Handler(function, in_transaction)
            self._declared.add_handler(consumer, source, names, options, handler)
            return function

        return declare

    def sql(self, *, roles: Roles | None = None) -> str:
        """What sync() runs, less the secrets, as one statement for a migration's file."""
        return _deploy.script(self._declared, roles)

    def stop(self) -> None:
        """Does to this ledger's running workers what SIGTERM would. Any thread may call it."""
        for worker in [*self._workers]:
            worker.stop()

    async def _sync(self, url: str | None, roles: Roles | None) -> list[str]:
        if url is None:
            return await _deploy.sync(self._database.borrow, self._declared, roles)
        owner = Pool(url, 1, is_async=self._database.is_async)
        try:
            return await _deploy.sync(owner.borrow, self._declared, roles)
        finally:
            await owner.close()

    async def _work(self, **settings: Any) -> int:
        worker = Worker(self._database, self._declared, **settings)
        self._workers.add(worker)
        try:
            with stopped_by_signals(worker) if settings["poll"] else nullcontext():
                return await worker.run()
        finally:
            self._workers.discard(worker)


class Ledger(_Ledger, Generic[C]):
    """For blocking code. It connects only when it is first used, and threads may share it."""

    def __init__(
        self: Ledger[psycopg.Connection[TupleRow]], url: str, *, pool_size: int = 10
    ) -> None:
        super().__init__(Pool(url, pool_size, is_async=False))

    @classmethod
    def from_sqlalchemy(
        cls,
        engine: Engine,
        *,
        session: scoped_session[Any] | None = None,
        context: Callable[[], AbstractContextManager[object]] | None = None,
    ) -> Ledger[Session]:
        """`tx.connection` is a Session, which the scoped `session` then stands for too.

        Each job runs inside `context()`, such as Flask's `app.app_context`.
        """
        from ._sqlalchemy import Alchemy

        if engine.dialect.is_async:
            raise TypeError("an async engine needs AsyncLedger")
        ledger: Ledger[Session] = cls._on(Alchemy(engine, session, context))
        return ledger

    @classmethod
    def from_django(cls, alias: str = "default") -> Ledger[BaseDatabaseWrapper]:
        """Handlers run in `atomic(alias)`, so whatever the ORM does there commits with the job."""
        from ._django import Django

        ledger: Ledger[BaseDatabaseWrapper] = cls._on(Django(alias))
        return ledger

    def sync(
        self, connection: Migrating | str | None = None, *, roles: Roles | None = None
    ) -> list[str]:
        """Installs or updates the ledger, and adds what is declared. Gives what it left alone.

        It needs the ledger's owner, whose URL, or a migration's connection, may be given.
        """
        if connection is None or isinstance(connection, str):
            return run(self._sync(connection, roles))
        return _deploy.sync_in_migration(connection, self._declared, roles)

    def receive(self, source: str, body: Body, headers: Headers) -> Answer:
        """Records a delivery, from its exact bytes or its stream. It commits, and never raises."""
        return run(_receiving.receive(self._database, self._declared, source, body, headers))

    def asgi(self) -> _web.Asgi:
        """Serves `POST /<source>`, and waits for the database in a thread."""

        def receive(source: str, raw: bytes, headers: Headers) -> Answer:
            with self._database.around_thread():
                return self.receive(source, raw, headers)

        async def deliver(source: str, chunks: AsyncIterable[bytes], headers: Headers) -> Answer:
            try:
                raw = await _receiving.read_async(chunks, self._declared.max_body_bytes(source))
            except Exception as error:
                return _receiving.failed(source, error)
            return await asyncio.to_thread(receive, source, raw, headers)

        return _web.Asgi(deliver)

    def wsgi(self) -> WSGIApplication:
        """Serves `POST /<source>`."""
        return _web.wsgi(self.receive)

    def django_view(self) -> Callable[..., HttpResponse]:
        """For `path("webhooks/<source>", ledger.django_view())`."""
        from ._django import view

        return view(self.receive)

    def work(
        self,
        *,
        consumers: list[str] | None = None,
        concurrency: int = 1,
        batch: int = 10,
        lease: float = 60,
        poll: float = 1,
    ) -> None:
        """Runs jobs until SIGTERM or SIGINT, `concurrency` at a time. Times are in seconds."""
        shared = {"consumers": consumers, "concurrency": concurrency, "batch": batch}
        run(self._work(**shared, lease=lease, poll=poll))

    def drain(
        self,
        seconds: float | None = None,
        *,
        consumers: list[str] | None = None,
        concurrency: int = 1,
        batch: int = 10,
        lease: float = 60,
    ) -> int:
        """Runs what is due, starting nothing after `seconds`. Gives how many jobs it completed."""
        shared = {"consumers": consumers, "concurrency": concurrency, "batch": batch}
        return run(self._work(**shared, lease=lease, poll=None, seconds=seconds))

    def transaction(self) -> AbstractContextManager[Tx[C]]:
        """A `tx` outside any job, for a `with` block. It commits if the block ends well."""
        return entered(begin(self._database))

    def idempotent(
        self, action: str, scope: Key, key: Key, request: object, work: Callable[[Tx[C]], object]
    ) -> Any:
        """Runs `work(tx)` once for the caller `scope` and its `key`, and gives its JSON result.

        Raises Conflict for another `request`, InFlight while a rival runs, and Expired once the
        result is purged. A failure stores nothing.
        """
        return run(idempotent(self._database, action, scope, key, request, work))

    def close(self) -> None:
        """Closes the ledger's own pool, if it has one."""
        run(self._database.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncLedger(_Ledger, Generic[C]):
    """The same as Ledger, for asyncio."""

    def __init__(
        self: AsyncLedger[psycopg.AsyncConnection[TupleRow]], url: str, *, pool_size: int = 10
    ) -> None:
        super().__init__(Pool(url, pool_size, is_async=True))

    @classmethod
    def from_sqlalchemy(
        cls, engine: AsyncEngine, *, session: async_scoped_session[Any] | None = None
    ) -> AsyncLedger[AsyncSession]:
        from ._sqlalchemy import Alchemy

        if not engine.dialect.is_async:
            raise TypeError("a blocking engine needs Ledger")
        ledger: AsyncLedger[AsyncSession] = cls._on(Alchemy(engine, session, None))
        return ledger

    @overload
    def sync(
        self, connection: str | None = None, *, roles: Roles | None = None
    ) -> Coroutine[Any, Any, list[str]]: ...

    @overload
    def sync(self, connection: Migrating, *, roles: Roles | None = None) -> list[str]: ...

    def sync(
        self, connection: Migrating | str | None = None, *, roles: Roles | None = None
    ) -> Coroutine[Any, Any, list[str]] | list[str]:
        """Await it, unless it is given a migration's connection: migrations are blocking code."""
        if connection is None or isinstance(connection, str):
            return self._sync(connection, roles)
        return _deploy.sync_in_migration(connection, self._declared, roles)

    async def receive(
        self, source: str, body: bytes | AsyncIterable[bytes], headers: Headers
    ) -> Answer:
        return await _receiving.receive(self._database, self._declared, source, body, headers)

    def asgi(self) -> _web.Asgi:
        return _web.Asgi(self.receive)

    async def work(
        self,
        *,
        consumers: list[str] | None = None,
        concurrency: int = 1,
        batch: int = 10,
        lease: float = 60,
        poll: float = 1,
    ) -> None:
        """Cancelling it stops it as SIGTERM does."""
        shared = {"consumers": consumers, "concurrency": concurrency, "batch": batch}
        await self._work(**shared, lease=lease, poll=poll)

    async def drain(
        self,
        seconds: float | None = None,
        *,
        consumers: list[str] | None = None,
        concurrency: int = 1,
        batch: int = 10,
        lease: float = 60,
    ) -> int:
        shared = {"consumers": consumers, "concurrency": concurrency, "batch": batch}
        return await self._work(**shared, lease=lease, poll=None, seconds=seconds)

    def transaction(self) -> AbstractAsyncContextManager[AsyncTx[C]]:
        return begin(self._database)

    async def idempotent(
        self,
        action: str,
        scope: Key,
        key: Key,
        request: object,
        work: Callable[[AsyncTx[C]], Awaitable[object]],
    ) -> Any:
        return await idempotent(self._database, action, scope, key, request, work)

    async def close(self) -> None:
        await self._database.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
