"""Deliveries in the shapes that some senders publish, with only the fields that matter here."""

import time

from providers.signers import adyen_item
from providers.table import ISO, ROWS, Delivery, encode


def signed(provider, fields, headers=None):
    body = encode(fields)
    return Delivery(body, (headers or {}) | ROWS[provider].sign(body, int(time.time())))


def lemon_squeezy(name, kind, attempt=1, **attributes):
    """Each attempt has an id and signed links of its own."""
    attributes = {"updated_at": ISO, "urls": {"portal": f"/p?expires={attempt}"}} | attributes
    meta = {"event_name": name, "webhook_id": f"w{attempt}"}
    data = {"type": kind, "id": "7", "attributes": attributes}
    return signed("lemon_squeezy", {"meta": meta, "data": data})


def subscription_update(**attributes):
    return lemon_squeezy("subscription_updated", "subscriptions", **attributes)


def paystack(name, **data):
    return signed("paystack", {"event": name, "data": data})


def stored_token(payment):
    item = adyen_item("TOKEN", eventCode="RECURRING_CONTRACT", originalReference=payment)
    return Delivery(encode({"notificationItems": [item]}))


def wise_credit(sent_at=ISO, subscription="s-1", **data):
    data = {"resource": {"id": 111}, "amount": 5, "occurred_at": ISO} | data
    envelope = {"subscription_id": subscription, "event_type": "balances#credit"}
    return signed("wise", {"data": data} | envelope | {"sent_at": sent_at})


def woocommerce(topic, **fields):
    return signed("woocommerce", {"id": 7} | fields, {"X-WC-Webhook-Topic": topic})


def revolut(name="SUBSCRIPTION_OVERDUE"):
    return signed("revolut", {"event": name, "subscription_id": "sub-1"})


def grow_older(db, source, by):
    """Moves back the time at which a source's events were recorded."""
    with db.transaction():
        db.sql("ALTER TABLE webhook.events DISABLE TRIGGER keep_values")
        older = "SELECT received_at - %s::interval, source, event_id FROM webhook.events"
        move = "UPDATE webhook.events SET received_at = %s WHERE source = %s AND event_id = %s"
        for row in db.sql(f"{older} WHERE source = %s", by, source):
            db.sql(move, *row)
        db.sql("ALTER TABLE webhook.events ENABLE ALWAYS TRIGGER keep_values")
