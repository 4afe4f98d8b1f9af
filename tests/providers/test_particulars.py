"""The second forms that some providers send, beside the one in the table."""

import hmac
import time

import pytest

from providers import signers
from providers.events import signed
from providers.keys import CERTIFICATE, P256, public_base64, public_pem
from providers.source import ACCEPTED
from providers.table import ISO, ROWS, WHEN, Delivery, cases, encode


@pytest.mark.parametrize(
    ("provider", "fields"),
    [
        ("stripe", {"id": "e", "type": "t", "created": ISO, "related_object": {"id": "o"}}),
        ("checkout_com", {"id": "e", "type": "t", "timestamp": ISO, "data": {"id": "o"}}),
        ("coinbase_cdp", {"eventId": "e", "eventType": "t", "updatedAt": ISO, "orderId": "o"}),
        (
            "paypal",
            {"id": "e", "event_type": "t", "create_time": ISO, "resource": {"dispute_id": "o"}},
        ),
    ],
)
def test_another_envelope_of_the_same_provider_is_read(new_source, provider, fields):
    source = new_source(provider)
    assert source.answer(signed(provider, fields)) == ACCEPTED
    assert source.events()[0][:4] == ("e", "t", "o", WHEN)


@pytest.mark.parametrize("form", ["{}", "sha256=" + "0" * 64 + ", sha256={}"])
def test_mollie_may_drop_its_prefix_or_send_two_signatures(new_source, form):
    body = ROWS["mollie"].deliver().body
    assert (
        new_source("mollie").answer(Delivery(body, form.format(signers.hex_mac(body)))) == ACCEPTED
    )


def test_acp_takes_upper_case_hex_but_not_a_signature_without_a_time(new_source):
    source, (body, headers) = new_source("acp"), ROWS["acp"].deliver()
    value = headers["Merchant-Signature"]
    assert source.answer(Delivery(body, value[:-64] + value[-64:].upper())) == ACCEPTED
    assert source.answer(Delivery(body, signers.hex_mac(body)))[1] == "malformed_signature"


@pytest.mark.parametrize(
    ("provider", "old", "new"), [("shopify", "X-", ""), ("standard_webhooks", "webhook-", "svix-")]
)
def test_headers_may_go_by_their_other_names(new_source, provider, old, new):
    source, (body, headers) = new_source(provider), ROWS[provider].deliver()
    renamed = {name.replace(old, new): value for name, value in headers.items()}
    assert source.answer(Delivery(body, renamed)) == ACCEPTED
    assert source.events()[0][:4] == source.row.event


def test_slacks_handshake_is_authentic_but_is_no_event(new_source):
    handshake = signed("slack", {"type": "url_verification", "challenge": "abc"})
    assert new_source("slack").answer(handshake) == ("rejected", "no_event_id")


def test_a_coinbase_cdp_body_without_an_id_needs_option_event_id(new_source):
    checkout = signed("coinbase_cdp", {"id": "co_1", "eventType": "checkout.payment.success"})
    assert new_source("coinbase_cdp").answer(checkout) == ("rejected", "no_event_id")
    source = new_source("coinbase_cdp", event_id=["/eventType", "/id"])
    assert source.answer(checkout) == ACCEPTED
    assert source.ids() == ["checkout.payment.success:co_1"]


def test_the_start_of_a_coinbase_cdp_body_cannot_move_into_a_header(new_source):
    source = new_source("coinbase_cdp", event_id="body_sha256")
    body, headers = signed("coinbase_cdp", {"amount": 1.5})
    moved, rest = body.split(b".")
    headers["x-event-id"] += "." + moved.decode()
    assert source.answer(Delivery(rest, headers)) == ("rejected", "unreadable_body")


def test_the_start_of_a_standard_webhooks_body_cannot_move_into_its_id(new_source):
    source, at = new_source("standard_webhooks"), int(time.time())
    body, headers = signed("standard_webhooks", {"customer_name": f"a.{at}.b"})
    moved, rest = body.split(b".%d." % at)
    headers["webhook-id"] += f".{headers['webhook-timestamp']}.{moved.decode()}"
    headers["webhook-timestamp"] = str(at)
    assert source.answer(Delivery(rest, headers)) == ("rejected", "unreadable_body")

    for message_id, body in [("with.dots", b"{}"), ("msg_1", b"not JSON")]:
        headers = signers.standard_webhooks(body, at, message_id)
        assert source.answer(Delivery(body, headers)) == ACCEPTED


@pytest.mark.parametrize(
    ("event_type", "entities", "expected"),
    [
        ("payment.downtime.started", ["payment.downtime"], "payment.downtime"),
        (
            "fund_account.validation.completed",
            ["fund_account.validation"],
            "fund_account.validation",
        ),
        ("product.route.activated", ["merchant_product"], "merchant_product"),
        ("payment.dispute.created", ["dispute", "payment"], "payment"),
        ("order.paid", ["payment", "order"], "order"),
    ],
)
def test_razorpays_object_is_the_first_word_of_the_type_or_else_the_first_entity(
    new_source, event_type, entities, expected
):
    source, payload = new_source("razorpay"), {name: {"entity": {"id": name}} for name in entities}
    source.call(source.row.deliver({"event": event_type, "contains": entities, "payload": payload}))
    assert source.events()[0].object_id == expected


@pytest.mark.parametrize(
    "provider", cases(["airwallex", "cashfree", "discord", "sendgrid", "zoom"])
)
def test_a_retry_may_keep_its_first_signature_for_days(new_source, provider):
    retry = ROWS[provider].deliver(at=int(time.time()) - 4 * 86400)
    assert new_source(provider).answer(retry) == ACCEPTED
    assert new_source(provider, tolerance_seconds=300).answer(retry)[1] == "timestamp_out_of_range"


@pytest.mark.parametrize("secret", ["polar_whs_Ab3" + "x" * 40, "whsec_" + "Ab3x" * 10 + "Ab3"])
def test_an_older_polar_secret_is_used_as_text(new_source, secret):
    body = ROWS["polar"].deliver().body
    headers = signers.standard_webhooks(body, int(time.time()), key=secret.encode())
    assert new_source("polar", secret).answer(Delivery(body, headers)) == ACCEPTED


def test_an_authorize_net_key_may_also_be_read_as_hex(new_source):
    body = ROWS["authorize_net"].deliver().body
    signature = hmac.digest(bytes.fromhex(signers.SECRET), body, "sha512").hex().upper()
    assert new_source("authorize_net").answer(Delivery(body, f"sha512={signature}")) == ACCEPTED


@pytest.mark.parametrize(
    ("provider", "secret"),
    [
        pytest.param("wise", public_base64(CERTIFICATE.key), id="wise"),
        pytest.param(
            "sendgrid", public_pem(P256), id="sendgrid", marks=cases(["sendgrid"])[0].marks
        ),
    ],
)
def test_a_public_key_may_come_with_or_without_its_pem_lines(new_source, provider, secret):
    assert new_source(provider, secret).answer(ROWS[provider].deliver()) == ACCEPTED


@pytest.mark.parametrize(("provider", "separator"), [("recurly", ","), ("revolut", ",v1=")])
def test_a_second_signature_may_follow_during_a_rotation(new_source, provider, separator):
    body, headers = ROWS[provider].deliver()
    name = list(headers)[-1]
    headers[name] = headers[name][:-64] + "0" * 64 + separator + headers[name][-64:]
    assert new_source(provider).answer(Delivery(body, headers)) == ACCEPTED


def test_the_older_quickbooks_body_is_refused_rather_than_merged(new_source):
    older = signed("quickbooks", {"eventNotifications": [{"realmId": "310"}]})
    assert new_source("quickbooks").answer(older) == ("rejected", "no_event_id")


def test_meta_is_verified_by_the_general_provider(new_source):
    source = new_source("hmac", signature_header="X-Hub-Signature-256", event_id="body_sha256")
    body = encode({"object": "page", "entry": [{"id": "1", "time": 1, "changes": []}]})
    headers = {"X-Hub-Signature-256": "sha256=" + signers.hex_mac(body)}
    assert source.answer(Delivery(body, headers)) == ACCEPTED
