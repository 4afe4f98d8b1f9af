"""FastAPI with blocking code, and one path whose body a middleware consumes."""

import os
from typing import Annotated

from fastapi import FastAPI, Header, Request, Response

from webhook_ledger import Ledger

ledger = Ledger(os.environ["DATABASE_URL"])
ledger.source("stripe")
app = FastAPI()
app.mount("/webhooks", ledger.asgi())
app.mount("/consumed", ledger.asgi())


@ledger.on("stripe", "payment_intent.succeeded", consumer="credit")
def credit(event, tx):
    tx.execute("INSERT INTO effects VALUES (%s)", [event.id])
    if event.body.get("fail"):
        raise RuntimeError("asked to fail")


@app.middleware("http")
async def consume(request, call_next):
    if request.url.path.startswith("/consumed"):
        async for _ in request.stream():
            pass
    return await call_next(request)


@app.post("/parsed/stripe")
def parsed(body: dict, request: Request):
    return Response(status_code=ledger.receive("stripe", body, request.headers).status)


@app.post("/orders")
def order(idempotency_key: Annotated[str, Header()]):
    def work(tx):
        return tx.execute("INSERT INTO effects VALUES ('order') RETURNING random()").fetchone()

    return ledger.idempotent("order", "ann", idempotency_key, {}, work)


if __name__ == "__main__":
    ledger.work(poll=0.05)
