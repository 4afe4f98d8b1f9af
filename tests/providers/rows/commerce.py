"""Shops and subscription billing."""

from providers import signers
from providers.rows.row import BY_DIGEST, ISO, MILLISECONDS, WHEN, ZONELESS, Row
from providers.signers import plain_base64, plain_hex, timed_hex


def fastspring_event(event_id):
    return {
        "id": event_id,
        "type": "order.completed",
        "created": MILLISECONDS,
        "data": {"id": "o1"},
    }


ROWS = {
    "acp": Row(
        timed_hex("Merchant-Signature"),
        {"type": "order_create", "data": {"type": "order", "id": "ord_1"}},
        (None, "order_create", "ord_1", None),
        options=BY_DIGEST,
        timed=True,
    ),
    "fastspring": Row(
        plain_base64("X-FS-Signature"),
        {"events": [fastspring_event("fs1")]},
        ("fs1", "order.completed", "o1", WHEN),
        retry={"events": [fastspring_event("fs0"), fastspring_event("fs1")]},
        batch=True,
    ),
    "lemon_squeezy": Row(
        plain_hex("X-Signature"),
        {
            "meta": {"event_name": "order_created", "webhook_id": "w1"},
            "data": {"type": "orders", "id": "7", "attributes": {"updated_at": ISO}},
        },
        (r"order_created:7:2024-05-06T07\:08\:09Z", "order_created", "orders.7", WHEN),
        retry={"meta": {"event_name": "order_created", "webhook_id": "w2"}},
        options={"event_id": ["/meta/event_name", "/data/id", "/data/attributes/updated_at"]},
    ),
    "paddle": Row(
        signers.paddle,
        {
            "event_id": "evt_1",
            "notification_id": "ntf_1",
            "event_type": "transaction.paid",
            "occurred_at": "2024-05-06T07:08:09.123456Z",
            "data": {"id": "txn_1"},
        },
        ("evt_1", "transaction.paid", "txn_1", WHEN.replace(microsecond=123456)),
        retry={"notification_id": "ntf_2"},
        timed=True,
    ),
    "polar": Row(
        signers.standard_webhooks,
        {"type": "order.paid", "timestamp": ISO, "data": {"id": "o-1"}},
        ("msg_1", "order.paid", "o-1", WHEN),
        secret=f"whsec_{signers.SECRET}",
        timed=True,
    ),
    "recurly": Row(
        signers.recurly,
        {
            "id": "r1",
            "object_type": "payment",
            "event_type": "succeeded",
            "event_time": ISO,
            "uuid": "u1",
        },
        ("rec-1", "payment.succeeded", "u1", WHEN),
        unsigned_headers={"recurly-notification-id": "rec-1"},
        timed=True,
    ),
    "shopify": Row(
        signers.shopify,
        {"id": 820982911946154508, "financial_status": "paid"},
        ("shop-1", "orders/paid", "820982911946154508", WHEN),
        unsigned_headers={
            "X-Shopify-Webhook-Id": "shop-1",
            "X-Shopify-Topic": "orders/paid",
            "X-Shopify-Triggered-At": "2024-05-06T07:08:09.000000000Z",
            "X-Shopify-Shop-Domain": "shop.example",
            "X-Shopify-API-Version": "2025-10",
        },
    ),
    "woocommerce": Row(
        plain_base64("X-WC-Webhook-Signature"),
        {"id": 727, "status": "processing", "date_modified_gmt": ZONELESS},
        (None, "order.updated", "727", WHEN),
        unsigned_headers={"X-WC-Webhook-Topic": "order.updated"},
        options=BY_DIGEST,
    ),
}
