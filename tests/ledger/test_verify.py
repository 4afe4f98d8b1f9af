"""The functions that need no table, against Stripe's and Standard Webhooks' own libraries."""

import base64
import hmac
import json
import random
import time
from datetime import UTC, datetime

import pytest
import standardwebhooks
import stripe

from support.database import raises
from support.deliveries import NO_WORK, SECRET, event, signature

BODY = event("evt_1", note="caf\u00e9 \\")
VERIFY = "SELECT webhook.verify_webhook(%s, %s, %s)"
TRY = "SELECT * FROM webhook.try_ingest_event(%s, %s, %s)"


def mac(message):
    return hmac.digest(SECRET.encode(), message, "sha256")


def test_every_shape_verifies_for_anyone(bare):
    anyone, now = bare.role(), int(time.time())
    for sig in (
        signature(BODY),
        f"ts={now};h1={mac(b'%d:' % now + BODY).hex()}",
        f"sha256={mac(BODY).hex()}",
        mac(BODY).hex(),
        base64.b64encode(mac(BODY)).decode(),
    ):
        assert anyone.one(VERIFY, BODY, sig, SECRET) is True
        assert anyone.one(VERIFY, BODY + b" ", sig, SECRET) is False
        assert anyone.one(VERIFY, BODY, sig, SECRET + "x") is False


def test_it_is_false_and_never_null(bare):
    stale = signature(BODY, at=int(time.time()) - 400)
    for raw, sig in (
        (None, signature(BODY)),
        (BODY, None),
        (BODY, ""),
        (BODY, "t="),
        (BODY, stale),
    ):
        assert bare.one(VERIFY, raw, sig, SECRET) is False


def test_a_timed_signature_cannot_pass_as_a_body_signature(bare):
    disguised = b"1700000000." + BODY
    assert bare.one(VERIFY, disguised, mac(disguised).hex(), SECRET) is False


@pytest.mark.parametrize("secret", [None, ""])
def test_a_missing_secret_is_an_error(bare, secret):
    with raises("22023", "secret is NULL or empty"):
        bare.one(VERIFY, BODY, signature(BODY), secret)


def test_inspecting_tells_an_authentic_body_without_an_id_from_a_forgery(bare):
    inspect = "SELECT verified, reason FROM webhook.inspect_delivery('stripe', %s, %s, %s)"
    assert bare.row(inspect, b"{}", signature(b"{}"), SECRET) == (True, "no_event_id")
    assert bare.row(inspect, b"{}", signature(BODY), SECRET) == (False, "bad_signature")


def test_deliveries_signed_by_the_official_libraries_are_accepted(db):
    header = stripe.WebhookSignature.generate_signature_header(BODY.decode(), SECRET)
    assert db.row(TRY, "stripe", BODY, header).outcome == "accepted"

    secret, now = "whsec_" + base64.b64encode(b"k" * 24).decode(), datetime.now(UTC)
    db.sql("SELECT webhook.add_source('svix', 'standard_webhooks', %s, %s)", secret, NO_WORK)
    headers = {
        "webhook-id": "msg_1",
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": standardwebhooks.Webhook(secret).sign("msg_1", now, BODY.decode()),
    }
    verdict = db.row(TRY, "svix", BODY, json.dumps(headers))
    assert (verdict.outcome, verdict.event_id) == ("accepted", "msg_1")


def stripe_accepts(header):
    try:
        return stripe.WebhookSignature.verify_header(BODY.decode(), header, SECRET, 300)
    except stripe.SignatureVerificationError:
        return False


def test_we_agree_with_stripe_on_generated_headers(bare):
    rng, verdicts = random.Random(3), []
    inspect = "SELECT verified FROM webhook.inspect_delivery('stripe', %s, %s, %s)"
    for _ in range(1500):
        stamp, good = signature(BODY, at=int(time.time()) - rng.choice([0, 200, 400])).split(",")
        other = signature(BODY, "whsec_other").split(",")[1]
        items = [rng.choice([stamp] * 6 + ["t=", "t=x", "t=1", "T=1", "x=1"])]
        wrong = [other, good[:-1], good + "0", good.upper(), "v1=" + good[3:].upper(), "v1="]
        items += rng.choices([good] * 4 + wrong + ["v0=" + good[3:], "a=b"], k=rng.randrange(4))
        rng.shuffle(items)
        header = ",".join(items)
        verdicts.append(stripe_accepts(header))
        assert bare.one(inspect, BODY, header, SECRET) == verdicts[-1], header
    assert 200 < sum(verdicts) < 1300


def test_we_differ_from_stripe_on_future_times_and_spaces(bare):
    future, spaced = signature(BODY, at=int(time.time()) + 400), signature(BODY).replace(",", ", ")
    assert stripe_accepts(future) and not bare.one(VERIFY, BODY, future, SECRET)
    assert not stripe_accepts(spaced) and bare.one(VERIFY, BODY, spaced, SECRET)
