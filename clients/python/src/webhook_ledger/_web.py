"""`POST /<source>`, as an ASGI and as a WSGI application."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, MutableMapping
from http.client import responses
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from ._receiving import Answer

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


def _headers(answer: Answer) -> list[tuple[str, str]]:
    return [
        ("content-type", answer.content_type),
        ("content-length", str(len(answer.body.encode()))),
        # A handshake's answer repeats the sender's text.
        ("x-content-type-options", "nosniff"),
        *([("allow", "POST")] if answer.status == 405 else []),
    ]


async def _chunks(receive: Receive) -> AsyncIterator[bytes]:
    while (message := await receive())["type"] == "http.request":
        yield message.get("body", b"")
        if not message.get("more_body"):
            return
    raise ConnectionError("the sender hung up, or some middleware had already read the body")


class Asgi:
    """An object, since routers take a plain function for an endpoint that wants a request."""

    def __init__(self, deliver: Callable[[str, Any, Any], Awaitable[Answer]]) -> None:
        self._deliver = deliver

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        answer = Answer(405)
        if scope["method"] == "POST":
            source = scope["path"].removeprefix(scope.get("root_path", "")).strip("/")
            answer = await self._deliver(source, _chunks(receive), scope["headers"])
        headers = [(name.encode(), value.encode()) for name, value in _headers(answer)]
        await send({"type": "http.response.start", "status": answer.status, "headers": headers})
        await send({"type": "http.response.body", "body": answer.body.encode()})


class _Input:
    """A WSGI server's input may block if it is read past its length."""

    def __init__(self, environ: WSGIEnvironment) -> None:
        self._stream, self._is_terminated = (
            environ["wsgi.input"],
            environ.get("wsgi.input_terminated"),
        )
        length = environ.get("CONTENT_LENGTH", "")
        self._left = int(length) if length.isdecimal() and len(length) < 20 else 0

    def read(self, size: int) -> bytes:
        size = size if self._is_terminated else min(size, self._left)
        chunk: bytes = self._stream.read(size) if size else b""
        self._left -= len(chunk)
        return chunk


def wsgi(deliver: Callable[[str, Any, Any], Answer]) -> WSGIApplication:
    def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        answer = Answer(405)
        if environ["REQUEST_METHOD"] == "POST":
            path = environ.get("PATH_INFO", "").encode("latin-1").decode(errors="replace")
            headers = {
                name.removeprefix("HTTP_").replace("_", "-"): value
                for name, value in environ.items()
                if name.startswith(("HTTP_", "CONTENT_"))
            }
            answer = deliver(path.strip("/"), _Input(environ), headers)
        start_response(f"{answer.status} {responses.get(answer.status, '')}", _headers(answer))
        return [answer.body.encode()]

    return application
