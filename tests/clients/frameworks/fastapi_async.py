"""FastAPI with asyncio and SQLAlchemy, whose worker runs inside the server."""

import asyncio
import os
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import FastAPI, Header, Request, Response
from sqlalchemy import text
from sqlalchemy.ext.asyncio import create_async_engine

from webhook_ledger import AsyncLedger

engine = create_async_engine(os.environ["DATABASE_URL"].replace(":", "+psycopg:", 1))
ledger = AsyncLedger.from_sqlalchemy(engine)
ledger.source("stripe")


@ledger.on("stripe", "payment_intent.succeeded", consumer="credit")
async def credit(event, tx):
    await tx.connection.execute(text("INSERT INTO effects VALUES (:id)"), {"id": event.id})
    await tx.connection.commit()
    if event.body.get("fail"):
        raise RuntimeError("asked to fail")


@asynccontextmanager
async def lifespan(_):
    worker = asyncio.create_task(ledger.work(poll=0.05, concurrency=2))
    yield
    ledger.stop()
    await worker
    await engine.dispose()


app = FastAPI(lifespan=lifespan)
app.mount("/consumed", ledger.asgi())


@app.middleware("http")
async def consume(request, call_next):
    if request.url.path.startswith("/consumed"):
        async for _ in request.stream():
            pass
    return await call_next(request)


@app.post("/webhooks/{source}")
async def webhook(source: str, request: Request):
    answer = await ledger.receive(source, request.stream(), request.headers)
    return Response(answer.body, answer.status, media_type=answer.content_type)


@app.post("/parsed/stripe")
async def parsed(body: dict, request: Request):
    return Response(status_code=(await ledger.receive("stripe", body, request.headers)).status)


@app.post("/orders")
async def order(idempotency_key: Annotated[str, Header()]):
    async def work(tx):
        cursor = await tx.execute("INSERT INTO effects VALUES ('order') RETURNING random()")
        return await cursor.fetchone()

    return await ledger.idempotent("order", "ann", idempotency_key, {}, work)
