"""The application that conftest.py describes, on the Python client.

Usage: python_app.py sync|async COMMAND
"""

import asyncio
import json
import logging
import os
import re
import signal
import socket
import sys
import time
from inspect import isawaitable

from webhook_ledger import AsyncLedger, Conflict, Expired, InFlight, Later, Ledger

IS_ASYNC = sys.argv[1] == "async"
APP = json.loads(os.environ["APP"])
ledger = (AsyncLedger if IS_ASYNC else Ledger)(os.environ["DATABASE_URL"])


def say(value):
    os.write(1, json.dumps(value).encode() + b"\n")


def calls(step, event, tx):
    """Does one step, up to the call that may need awaiting. Gives that call's result."""
    match step:
        case ["insert", what]:
            return tx.execute("INSERT INTO effects (what) VALUES (%s)", [what])
        case ["sql", statement, *values]:
            return tx.execute(re.sub(r"\$\d", "%s", statement), values or None)
        case ["once", action, key]:
            return tx.once(action, key)
        case ["emit", event_type, key, body]:
            return tx.emit(event_type, key, body)
        case ["raise", message]:
            raise RuntimeError(message)
        case ["later", seconds]:
            raise Later(seconds)
        case ["say", value]:
            return say(value)
        case ["pause"]:
            return (asyncio.sleep if IS_ASYNC else time.sleep)(0.01)
        case ["kill"]:
            return os.kill(os.getpid(), signal.SIGKILL)
        case ["describe"]:
            seen = {name: getattr(event, name) for name in event.__slots__}
            at = event.occurred_at.timestamp()
            return say(seen | {"raw": event.raw.decode(), "occurred_at": at})
    raise AssertionError(step)


async def perform(steps, event, tx):
    for step in steps:
        match step:
            case ["first", inner]:
                await perform([inner] if event.attempts == 1 else [], event, tx)
            case ["swallow", inner]:
                try:
                    await perform([inner], event, tx)
                except Exception:
                    continue
            case ["wait", path]:
                while not os.path.exists(path):
                    await perform([["pause"]], event, tx)
            case _:
                result = calls(step, event, tx)
                if isawaitable(result):
                    result = await result
                if step[0] == "once" and not result:
                    return


def blocking(coroutine):
    """Under Ledger, no step suspends."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    raise AssertionError("it suspended")


async def handle_async(event, tx=None):
    await perform(event.body.get("steps", []), event, tx)


def handle(event, tx=None):
    blocking(handle_async(event, tx))


async def api(path, fields):
    async def work(tx):
        await perform(fields["steps"], None, tx)
        return fields.get("result")

    try:
        if path == "/idempotent":
            names = [fields[name] for name in ("action", "scope", "key", "request")]
            if IS_ASYNC:
                return 200, {"result": await ledger.idempotent(*names, work)}
            return 200, {"result": ledger.idempotent(*names, lambda tx: blocking(work(tx)))}
        if IS_ASYNC:
            async with ledger.transaction() as tx:
                await work(tx)
        else:
            with ledger.transaction() as tx:
                blocking(work(tx))
        return 200, {}
    except (Conflict, InFlight, Expired) as error:
        return 409, {"error": type(error).__name__}
    except Exception as error:
        return 500, {"error": str(error)}


def serve_asgi():
    import uvicorn
    from starlette.responses import JSONResponse
    from starlette.routing import Mount, Route, Router

    async def endpoint(request):
        status, answer = await api(request.url.path, await request.json())
        return JSONResponse(answer, status)

    app = Router([Mount("/webhooks", ledger.asgi()), Route("/{_}", endpoint, methods=["POST"])])
    listener = socket.create_server(("127.0.0.1", 0))
    say(listener.getsockname()[1])
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def serve_wsgi():
    from werkzeug import Request, Response
    from werkzeug.middleware.dispatcher import DispatcherMiddleware
    from werkzeug.serving import make_server

    @Request.application
    def endpoint(request):
        status, answer = blocking(api(request.path, request.json))
        return Response(json.dumps(answer), status)

    app = DispatcherMiddleware(endpoint, {"/webhooks": ledger.wsgi()})
    server = make_server("127.0.0.1", 0, app, threaded=True)
    say(server.server_port)
    server.serve_forever()


logging.basicConfig(level=logging.INFO)
for name, source in APP["sources"].items():
    ledger.source(name, secret=source["secret"], **source["options"])
for each in APP["handlers"]:
    declare = getattr(ledger, each["kind"])
    declare(each["source"], each["types"], consumer=each["consumer"], **each["options"])(
        handle_async if IS_ASYNC else handle
    )

finish = asyncio.run if IS_ASYNC else lambda result: result
settings = {name: APP[name] for name in ("concurrency", "batch", "lease")}
match sys.argv[2]:
    case "sync":
        say(finish(ledger.sync(roles=APP["roles"])))
    case "work":
        finish(ledger.work(**settings, poll=APP["poll"]))
    case "drain":
        say(finish(ledger.drain(APP["seconds"], **settings)))
    case "serve":
        (serve_asgi if IS_ASYNC else serve_wsgi)()
