"""The shop's receiver, and the page that Stripe sends a customer back to."""

import os
from typing import Annotated

import httpx
from fastapi import FastAPI, Query
from shop import ledger, top_up

app = FastAPI()
app.mount("/webhooks", ledger.asgi())


@app.get("/thanks")
def thanks(payment_intent: Annotated[str, Query(pattern=r"^pi_\w+$")]) -> dict[str, bool]:
    """Credits the wallet without waiting for the webhook. Anyone can call it, so it asks Stripe."""
    api = os.getenv("STRIPE_API_URL", "https://api.stripe.com")
    key = {"Authorization": f"Bearer {os.environ['STRIPE_API_KEY']}"}
    reply = httpx.get(f"{api}/v1/payment_intents/{payment_intent}", headers=key)
    if not reply.is_success or reply.json()["status"] != "succeeded":
        return {"paid": False}
    with ledger.transaction() as tx:
        top_up(tx, reply.json())
    return {"paid": True}
