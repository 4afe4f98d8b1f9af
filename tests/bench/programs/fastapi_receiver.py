"""A receiver as Stripe's and FastAPI's docs have it, with an INSERT that makes it idempotent."""

import os
from contextlib import asynccontextmanager

import stripe
import uvicorn
from fastapi import FastAPI, Request, Response
from psycopg_pool import AsyncConnectionPool

INSERT = """INSERT INTO jsonb_events (source, event_id, event_type, payload)
            VALUES ('stripe', %s, %s, %s) ON CONFLICT DO NOTHING"""
pool = AsyncConnectionPool(
    os.environ["DATABASE_URL"], min_size=8, open=False, kwargs={"autocommit": True}
)


@asynccontextmanager
async def lifespan(_):
    async with pool:
        yield


app = FastAPI(lifespan=lifespan)


@app.post("/webhooks/{source}")
async def receive(request: Request):
    body, signature = await request.body(), request.headers["stripe-signature"]
    event = stripe.Webhook.construct_event(body, signature, os.environ["SECRET"])
    async with pool.connection() as connection:
        await connection.execute(INSERT, [event.id, event.type, body.decode()])
    return Response()


uvicorn.run(app, port=int(os.environ["PORT"]))
