"""Stripe deliveries, signed here so that the extension never marks its own work."""

import hmac
import json
import time

SECRET = "whsec_test_only"
# The options of a source whose events may commit alone, for tests that are about something else.
NO_WORK = '{"confirm": false}'


def add_stripe(db, source="stripe"):
    return db.one("SELECT webhook.add_source(%s, 'stripe', %s, %s)", source, SECRET, NO_WORK)


def event(event_id, event_type="payment_intent.succeeded", *, created=1_700_000_000, **fields):
    """An event's body. `fields` make up its object, whose id is `pi_1` unless they give one."""
    data = {"object": {"id": "pi_1"} | fields}
    body = {"id": event_id, "type": event_type, "created": created, "data": data}
    return json.dumps(body).encode()


def signature(body, secret=SECRET, at=None):
    at = int(time.time()) if at is None else at
    return f"t={at},v1={hmac.digest(secret.encode(), b'%d.' % at + body, 'sha256').hex()}"


def deliver(db, body, source="stripe", secret=SECRET):
    """The verdict of `try_ingest_event` on a well-signed delivery."""
    query = "SELECT * FROM webhook.try_ingest_event(%s, %s, %s)"
    return db.row(query, source, body, signature(body, secret))


def call(db, body, source="stripe", secret=SECRET):
    db.sql("CALL webhook.ingest_event(%s, %s, %s)", source, body, signature(body, secret))


def take_key(db, action, key, fingerprint=None):
    """`once` with no work, which needs BEGIN and COMMIT."""
    with db.transaction():
        return db.one("SELECT webhook.once(%s, %s, %s)", action, key, fingerprint)
