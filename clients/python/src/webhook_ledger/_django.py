"""Connections from Django. The application's code runs in `atomic`, so the ORM takes part."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from typing import Any

from django.db import connections, transaction
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.views.decorators.csrf import csrf_exempt

from ._database import LATCH, SWALLOWED, UNLATCH, Database, Lent, Link
from ._errors import LedgerError, plain_errors
from ._receiving import Answer


def _driver(wrapper: Any) -> Any:
    _forget_if_broken(wrapper)
    wrapper.ensure_connection()
    return wrapper.connection


def _forget_if_broken(wrapper: Any) -> None:
    if getattr(wrapper.connection, "closed", False) and not wrapper.in_atomic_block:
        wrapper.close()


def _is_in_test_case(wrapper: Any) -> bool:
    """TestCase's transaction stands in for the database. Django marks it for durable blocks."""
    return any(block._from_testcase for block in wrapper.atomic_blocks)


def _is_in_transaction(wrapper: Any) -> bool:
    return wrapper.in_atomic_block or not wrapper.settings_dict["AUTOCOMMIT"]


class Atomic(Lent):
    async def begin(self) -> None:
        self._block = ExitStack()
        with plain_errors():
            self._block.enter_context(transaction.atomic(self.connection.alias))
        await self.sql(LATCH)

    async def flush(self) -> None:
        if self.connection.needs_rollback:  # Leaving the block would roll back without a word.
            raise LedgerError(SWALLOWED)

    async def commit(self) -> None:
        await self.sql(UNLATCH)
        with plain_errors():
            self._block.close()

    async def rollback(self) -> None:
        self._block.__exit__(LedgerError, LedgerError("rolled back"), None)


class Django(Database):
    def __init__(self, alias: str) -> None:
        self._alias = alias

    @asynccontextmanager
    async def borrow(self) -> AsyncIterator[Link]:
        wrapper = connections[self._alias]
        if _is_in_test_case(wrapper) or not _is_in_transaction(wrapper):
            yield Link(_driver(wrapper), nested=wrapper.in_atomic_block)
            return
        another = connections.create_connection(self._alias)
        try:
            yield Link(_driver(another))
        finally:
            another.close()

    @asynccontextmanager
    async def lend(self) -> AsyncIterator[Lent]:
        wrapper = connections[self._alias]
        link = Atomic(_driver(wrapper), wrapper)

        def checked(execute: Callable[..., Any], *arguments: Any) -> Any:
            link.refuse_if_ended()
            return execute(*arguments)

        with wrapper.execute_wrapper(checked):
            yield link

    async def prepare_for_worker(self, needed: int) -> None:
        wrapper = connections[self._alias]
        if _is_in_transaction(wrapper) and not _is_in_test_case(wrapper):
            raise LedgerError(
                "jobs cannot run inside another transaction. Leave the atomic block, or mark "
                "the view with transaction.non_atomic_requests"
            )

    @contextmanager
    def around_job(self) -> Iterator[None]:
        for wrapper in connections.all(initialized_only=True):
            _forget_if_broken(wrapper)
        yield

    @contextmanager
    def around_thread(self) -> Iterator[None]:
        try:
            yield
        finally:
            connections.close_all()


def view(receive: Callable[[str, Any, Any], Answer]) -> Callable[..., HttpResponse]:
    def webhook(request: HttpRequest, source: str) -> HttpResponse:
        if request.method != "POST":
            return HttpResponseNotAllowed(["POST"])
        answer = receive(source, request, request.headers)
        return HttpResponse(answer.body, content_type=answer.content_type, status=answer.status)

    for alias in connections:
        transaction.non_atomic_requests(alias)(webhook)
    webhook.login_required = False  # type: ignore[attr-defined]
    return csrf_exempt(webhook)
