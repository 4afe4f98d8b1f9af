"""One delivery: read its body, pass it to `webhook.receive`, commit, and only then answer."""

import asyncio
import json
import re
from collections.abc import AsyncIterable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from ._database import Database
from ._declarations import Declarations
from ._errors import LedgerError, describe, log

RECEIVE = """SELECT http_status, content_type, body, outcome, reason, hint
             FROM webhook.receive(%s, %b, %s)"""
SILENCE_SECONDS = 10
CONSUMED = (
    "the request's body is gone: some middleware has probably read or parsed it. "
    "Put the webhook's route before that middleware, or pass the bytes that it read"
)


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class HasItems(Protocol):
    def items(self) -> Iterable[tuple[str, Any]]: ...


Body = bytes | bytearray | memoryview | Readable
Headers = HasItems | Iterable[tuple[str, str]] | Iterable[tuple[bytes, bytes]]


@dataclass(frozen=True, slots=True)
class Answer:
    """Send the first three to the sender, as they are. The others are for you alone."""

    status: int
    content_type: str = "text/plain"
    body: str = ""
    outcome: str = "rejected"
    """`accepted`, `duplicate`, `handshake`, `ignored`, `rejected` or `error`."""
    reason: str | None = None
    hint: str | None = None


def header_pairs(headers: Headers) -> list[tuple[str, Any]]:
    def text(value: Any) -> Any:
        return value.decode("latin-1") if isinstance(value, bytes) else value

    if isinstance(headers, str | bytes) or headers is None:
        raise LedgerError("pass all of the request's headers, as a mapping or as pairs")
    pairs = headers.items() if hasattr(headers, "items") else headers
    return [(text(name).lower(), text(value)) for name, value in pairs]


def read(body: Body, limit: int) -> bytes:
    """Stops one byte past the limit."""
    if isinstance(body, bytes | bytearray | memoryview):
        return bytes(body[: limit + 1])
    if isinstance(body, str | Mapping | list) or not hasattr(body, "read"):
        raise LedgerError(
            f"the body is of type {type(body).__name__}, so it has already been parsed or decoded. "
            "A signature covers the exact bytes: pass those, or the request's stream"
        )
    raw = bytearray()
    while len(raw) <= limit and (chunk := body.read(min(65536, limit + 1 - len(raw)))):
        raw += chunk
    return bytes(raw)


async def read_async(chunks: AsyncIterable[bytes], limit: int) -> bytes:
    raw, source = bytearray(), aiter(chunks)
    try:
        while len(raw) <= limit:
            async with asyncio.timeout(SILENCE_SECONDS):
                raw += await anext(source)
    except StopAsyncIteration:
        pass
    except TimeoutError:
        # A server sends a body only once, and lets a second reader wait for ever.
        raise LedgerError("the sender stalled" if raw else CONSUMED) from None
    return bytes(raw)


def failed(source: str, error: Exception, private: Iterable[str] = ()) -> Answer:
    hint = describe(error, private)
    log.error("a delivery to %.130r failed, and gets 500: %s", source, hint)
    return Answer(500, outcome="error", hint=hint)


async def receive(
    database: Database, declared: Declarations, source: str, body: Any, headers: Headers
) -> Answer:
    try:
        pairs, limit = header_pairs(headers), declared.max_body_bytes(source)
        if database.is_async and isinstance(body, AsyncIterable):
            raw = await read_async(body, limit)
        else:
            raw = read(body, limit)
        if not raw and dict(pairs).get("content-length") not in (None, "", "0"):
            raise LedgerError(CONSUMED)
        if len(raw) > limit:
            hint = f"It is over {limit} bytes. Declare a larger max_body_bytes for the source."
            answer = Answer(413, reason="body_too_large", hint=hint)
        else:
            # PostgreSQL's text cannot hold these, and so no source's name does.
            name = re.sub("[\0\ud800-\udfff]", "\ufffd", source)
            [row] = await database.sql(RECEIVE, name, raw, json.dumps(pairs))
            answer = Answer(*row)
    except Exception as error:
        return failed(source, error, declared.secrets())
    if answer.outcome in ("rejected", "ignored"):
        what = answer.outcome, answer.reason, answer.hint
        log.warning("a delivery to %.130r was %s (%s): %s", source, *what)
    return answer
