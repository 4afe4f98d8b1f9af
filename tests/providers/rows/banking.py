"""Banks, transfers and accounting."""

from hashlib import sha256

from providers import signers
from providers.keys import (
    CERTIFICATE,
    OTHER_CERTIFICATE,
    public_pem,
)
from providers.rows.row import BY_DIGEST, ISO, NOTE, WHEN, ZONELESS, Row, encode
from providers.signers import plain_base64, plain_hex


def gocardless_event(event_id, **more):
    links = {"mandate": "MD1", "payment": "PM1"}
    kind = {"resource_type": "payments", "action": "confirmed"}
    return {"id": event_id, "created_at": ISO, "links": links} | kind | more


def quickbooks_event(event_id):
    entity = {"intuitaccountid": "310", "intuitentityid": "12"}
    return {"id": event_id, "type": "qbo.payment.created.v1", "time": ISO} | entity


def xero_event(resource_id):
    kind = {"eventCategory": "INVOICE", "eventType": "UPDATE"}
    return {"tenantId": "t1", "resourceId": resource_id, "eventDateUtc": ZONELESS} | kind


# The fields of the row's body that tell events apart.
WISE_FIELDS = [
    ("event_type", "transfers#state-change"),
    ("data", {"resource": {"id": 111}, "occurred_at": ISO}),
    *NOTE.items(),
]
WISE_DIGEST = sha256(b"".join(b"%s\0%s\0" % (k.encode(), encode(v)) for k, v in WISE_FIELDS))

ROWS = {
    "dwolla": Row(
        plain_hex("X-Request-Signature-SHA-256"),
        {"id": "d-1", "resourceId": "t-1", "topic": "transfer_completed", "created": ISO},
        ("d-1", "transfer_completed", "t-1", WHEN),
    ),
    "gocardless": Row(
        plain_hex("Webhook-Signature"),
        {"events": [gocardless_event("EV1")], "meta": {"webhook_id": "WB1"}},
        ("EV1", "payments.confirmed", "PM1", WHEN),
        retry={
            "events": [gocardless_event("EV0"), gocardless_event("EV1")],
            "meta": {"webhook_id": "WB2"},
        },
        batch=True,
    ),
    "increase": Row(
        signers.increase,
        {
            "id": "event_1",
            "type": "event",
            "category": "transaction.created",
            "associated_object_id": "transaction_1",
            "created_at": ISO,
        },
        ("event_1", "transaction.created", "transaction_1", WHEN),
        timed=True,
    ),
    "modern_treasury": Row(
        plain_hex("X-Signature"),
        {"event": "completed", "data": {"id": "po-1", "object": "payment_order"}},
        ("mt-1", "payment_order.completed", "po-1", WHEN),
        unsigned_headers={"X-Webhook-ID": "mt-1", "X-Topic": "payment_order", "X-Event-Time": ISO},
    ),
    "quickbooks": Row(
        plain_base64("intuit-signature"),
        [quickbooks_event("q-1")],
        ("q-1", "qbo.payment.created.v1", "310.12", WHEN),
        retry=[quickbooks_event("q-0"), quickbooks_event("q-1")],
        batch=True,
    ),
    "revolut": Row(
        signers.revolut,
        {"event": "ORDER_COMPLETED", "order_id": "o-1"},
        (None, "ORDER_COMPLETED", "o-1", None),
        options=BY_DIGEST,
        timed=True,
    ),
    "wise": Row(
        signers.wise,
        {
            "event_type": "transfers#state-change",
            "subscription_id": "s-1",
            "data": {"resource": {"id": 111}, "occurred_at": ISO},
        },
        (f"fields-{WISE_DIGEST.hexdigest()}", "transfers#state-change", "111", WHEN),
        retry={"sent_at": "2024-05-06T08:00:00Z"},
        options=BY_DIGEST | {"accounts": ["s-1"]},
        secret=public_pem(CERTIFICATE.key),
        wrong_secret=public_pem(OTHER_CERTIFICATE.key),
    ),
    "xero": Row(
        plain_base64("x-xero-signature"),
        {"events": [xero_event("r1")], "firstEventSequence": 2, "entropy": "AB"},
        (r"t1:INVOICE:UPDATE:r1:2024-05-06T07\:08\:09", "INVOICE.UPDATE", "r1", WHEN),
        retry={"events": [xero_event("r0"), xero_event("r1")], "entropy": "CD"},
        options={
            "event_id": [
                "/tenantId",
                "/eventCategory",
                "/eventType",
                "/resourceId",
                "/eventDateUtc",
            ]
        },
        batch=True,
    ),
}
