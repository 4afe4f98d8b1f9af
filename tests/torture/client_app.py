"""The simulator's application on the Python client: a receiver if given a port, else a worker."""

import json
import os
import random
import sys
from functools import partial

import uvicorn
from starlette.routing import Mount, Router

from webhook_ledger import Later, Ledger

ledger = Ledger(os.environ["DATABASE_URL"])


def handle(consumer, event, tx):
    payment = event.body["data"]["object"]
    if consumer != "checkouts" or tx.once("book", payment["payment"], str(payment["amount"])):
        job = [consumer, json.dumps(event.body), event.attempts, event.ordering]
        tx.execute("SELECT work_in('python', %s, %s, %s, %s)", job)
    luck = random.random()
    if luck < 0.01 and event.attempts == 1:
        raise RuntimeError("the handler failed")
    if luck > 0.99:
        raise Later(0.1)


if sys.argv[1:]:
    uvicorn.run(
        Router([Mount("/webhooks", ledger.asgi())]), port=int(sys.argv[1]), log_level="error"
    )
else:
    for source, consumer, types in json.loads(os.environ["SUBSCRIPTIONS"]):
        ledger.on(source, *types, consumer=consumer)(partial(handle, consumer))
    ledger.work(concurrency=4, lease=2, poll=0.1)
