"""One body of code serves both ledgers.

It is written as coroutines. Those of the blocking Ledger never suspend, since everything that they
await blocks instead, and so `run` can finish them with no event loop.
"""

import asyncio
import inspect
import queue
from collections.abc import Awaitable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from typing import Any, TypeVar, cast

T = TypeVar("T")


def run(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    coroutine.close()
    raise TypeError("this needs an event loop: use AsyncLedger")


@contextmanager
def entered(manager: AbstractAsyncContextManager[T]) -> Iterator[T]:
    """`run`, for a context manager."""
    value = run(manager.__aenter__())
    try:
        yield value
    except BaseException as error:
        if not run(manager.__aexit__(type(error), error, error.__traceback__)):
            raise
    else:
        run(manager.__aexit__(None, None, None))


async def settled(value: T | Awaitable[T]) -> T:
    """The result of a call that a driver offers in both forms."""
    return cast(T, await value if inspect.isawaitable(value) else value)


async def outcome(value: Any, is_async: bool) -> Any:
    """The result of the application's function. One that has not really run is refused."""
    if inspect.isawaitable(value) != is_async:
        if inspect.iscoroutine(value):
            value.close()
        raise TypeError("an async function needs AsyncLedger, and a plain one needs Ledger")
    result = await value if is_async else value
    if inspect.isgenerator(result) or inspect.iscoroutine(result):
        result.close()
        raise TypeError("it returned a generator or a coroutine, whose work has not been done")
    return result


class Bell:
    """Wakes one waiting thread, now or at its next wait. A signal handler may ring it."""

    def __init__(self) -> None:
        self._rings: queue.SimpleQueue[None] = queue.SimpleQueue()

    def ring(self) -> None:
        if self._rings.empty():
            self._rings.put(None)

    async def wait(self, seconds: float) -> None:
        with suppress(queue.Empty):
            self._rings.get(timeout=seconds)


class AsyncBell:
    """The same for a task. Any thread may ring it."""

    def __init__(self) -> None:
        self._loop, self._rung = asyncio.get_running_loop(), asyncio.Event()

    def ring(self) -> None:
        self._loop.call_soon_threadsafe(self._rung.set)

    async def wait(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._rung.wait()
        self._rung.clear()
