"""For an application's tests. With an AsyncLedger, await each of these."""

import json
from collections.abc import Coroutine, Mapping
from typing import Any, TypeVar, overload

from . import _receiving
from ._errors import LedgerError
from ._ledger import AsyncLedger, Ledger
from ._receiving import Answer
from ._runtime import run
from ._transaction import to_json

__all__ = ["deliver", "reset", "sign"]

T = TypeVar("T")
Extra = Mapping[str, str] | None


def _finish(ledger: Ledger | AsyncLedger, call: Coroutine[Any, Any, T]) -> Any:
    return call if isinstance(ledger, AsyncLedger) else run(call)


async def _sign(ledger: Ledger | AsyncLedger, source: str, raw: bytes, headers: Extra) -> Any:
    declared = ledger._declared.sources.get(source)
    if not declared or not declared.secrets:
        raise LedgerError(f"to sign for source {source!r}, declare it with a secret")
    options = to_json(declared.options | ({"headers": dict(headers)} if headers else {}))
    query = "SELECT webhook.sign_delivery(%s, %b, %s, %s::jsonb)"
    [[text]] = await ledger._database.sql(
        query, declared.provider, raw, declared.secrets[0], options
    )
    return json.loads(text)


@overload
def sign(ledger: Ledger, source: str, raw: bytes, headers: Extra = None) -> dict[str, str]: ...
@overload
def sign(
    ledger: AsyncLedger, source: str, raw: bytes, headers: Extra = None
) -> Coroutine[Any, Any, dict[str, str]]: ...
def sign(ledger: Ledger | AsyncLedger, source: str, raw: bytes, headers: Extra = None) -> Any:
    """The headers that the sender would send with this body, for a framework's test client."""
    return _finish(ledger, _sign(ledger, source, raw, headers))


@overload
def deliver(ledger: Ledger, source: str, body: object, headers: Extra = None) -> Answer: ...
@overload
def deliver(
    ledger: AsyncLedger, source: str, body: object, headers: Extra = None
) -> Coroutine[Any, Any, Answer]: ...
def deliver(ledger: Ledger | AsyncLedger, source: str, body: object, headers: Extra = None) -> Any:
    """Signs bytes, text or a JSON value with the declared secret, and receives it."""
    text = body if isinstance(body, bytes | str) else to_json(body)
    raw = text.encode() if isinstance(text, str) else text

    async def call() -> Answer:
        signed = await _sign(ledger, source, raw, headers)
        return await _receiving.receive(ledger._database, ledger._declared, source, raw, signed)

    return _finish(ledger, call())


@overload
def reset(ledger: Ledger, database: str) -> None: ...
@overload
def reset(ledger: AsyncLedger, database: str) -> Coroutine[Any, Any, None]: ...
def reset(ledger: Ledger | AsyncLedger, database: str) -> Any:
    """Forgets every event, job and key. It needs the owner, and the test database's name."""

    async def call() -> None:
        await ledger._database.sql("SELECT webhook.reset(%s)", database)

    return _finish(ledger, call())
