"""Deliveries that senders really make, and that are easy to get wrong."""

import json
import time
from base64 import b64encode
from urllib.parse import urlencode

import pytest

from providers import signers
from providers.defined import mac, receive
from providers.source import ACCEPTED, DUPLICATE, Source
from providers.table import ROWS, Delivery, encode
from support import releases
from support.deliveries import deliver, event
from support.jobs import claim, complete, ids, subscribe

REPLAYED = ("duplicate", "replayed_body")


def signed(provider, body, headers=None):
    return Delivery(body, ROWS[provider].sign(body, int(time.time())) | (headers or {}))


def subscribed(source):
    subscribe(source.db, source.name, source.name)
    return source


def jobs(source):
    return claim(source.db, consumer=source.name)


def test_githubs_default_body_is_a_form_and_its_job_gets_the_object(new_source):
    github, body = subscribed(new_source("github")), b"payload=%7B%22ref%22%3A%22main%22%7D"
    headers = {"X-GitHub-Delivery": "d1", "X-GitHub-Event": "push"}
    assert github.answer(signed("github", body, headers)) == ACCEPTED
    assert [job.payload for job in jobs(github)] == [{"ref": "main"}]
    assert github.events()[0].raw == body


def test_github_repeats_a_membership_body_for_real(new_source):
    github = new_source("github")
    for kind, second in {"membership": ACCEPTED, "push": REPLAYED}.items():
        headers = [{"X-GitHub-Delivery": kind + n, "X-GitHub-Event": kind} for n in "12"]
        assert [github.answer(signed("github", b"{}", h)) for h in headers] == [ACCEPTED, second]


COMMAND = {"command": "/refund", "text": "42", "trigger_id": "1.2.b"}
BUTTON = {"type": "block_actions", "trigger_id": "1.2.b", "actions": [{"value": "a b&c"}]}


@pytest.mark.parametrize(
    ("form", "payload", "kind"),
    [(COMMAND, COMMAND, "/refund"), ({"payload": json.dumps(BUTTON)}, BUTTON, "block_actions")],
)
def test_slacks_commands_and_buttons_are_accepted_once(new_source, form, payload, kind):
    slack, delivery = subscribed(new_source("slack")), signed("slack", urlencode(form).encode())
    assert [slack.answer(delivery) for _ in range(2)] == [ACCEPTED, DUPLICATE]
    assert [(j.event_id, j.event_type, j.payload) for j in jobs(slack)] == [
        ("1.2.b", kind, payload)
    ]


def from_shopify(event_id, topic, body, shop="a.example"):
    headers = {"X-Shopify-Webhook-Id": event_id, "X-Shopify-Topic": topic}
    return signed("shopify", body, headers | {"X-Shopify-Shop-Domain": shop})


@pytest.mark.parametrize(
    ("topic", "body", "second"),
    [
        ("shop/redact", b'{"shop_id":7,"shop_domain":"a.example"}', ACCEPTED),
        ("orders/paid", b'{"id":1,"updated_at":"2024-05-06T07:08:09-04:00"}', REPLAYED),
        ("products/update", b'{"id":1,"updated_at":"2024-05-06T07:08:09-04:00"}', REPLAYED),
        ("orders/paid", b'{"id":1}', REPLAYED),
    ],
)
@pytest.mark.parametrize("shop", ["a.example", "b.example"])
def test_shopify_repeats_only_bodies_with_no_time(new_source, topic, body, second, shop):
    shopify = new_source("shopify")
    assert shopify.answer(from_shopify("1", topic, body)) == ACCEPTED
    assert shopify.answer(from_shopify("2", topic, body, shop)) == second
    assert shopify.answer(from_shopify("1", topic, body, shop)) == DUPLICATE


def test_one_shopify_body_from_two_shops_is_two_jobs_that_know_their_shop(new_source, ledger):
    shopify, body = subscribed(new_source("shopify")), b'{"locale":"fr-CA","published":true}'
    for shop in "ab":
        assert shopify.answer(from_shopify(shop, "locales/create", body, shop)) == ACCEPTED
    query = "SELECT webhook.event_headers(%s, %s) ->> 'x-shopify-shop-domain'"
    assert [ledger.one(query, job.source, job.event_id) for job in jobs(shopify)] == ["a", "b"]


@pytest.mark.parametrize("secret", ["whsec_" + signers.SECRET, "whsec_a-b", "polar_whs_abc"])
def test_polars_older_secrets_are_used_as_text(new_source, secret):
    body, at = b'{"type": "order.paid"}', int(time.time())
    signature = signers.base64_mac(b"m1.%d." % at + body, secret.encode())
    headers = {"webhook-id": "m1", "webhook-timestamp": at, "webhook-signature": f"v1,{signature}"}
    assert new_source("polar", secret).answer(Delivery(body, headers)) == ACCEPTED


def test_a_time_in_milliseconds_suits_workos_and_is_named_elsewhere(new_source):
    body, at = b'{"id": "e1"}', int(time.time() * 1000)
    delivery = Delivery(body, f"t={at}, v1={mac(b'%d.' % at + body)}")
    assert new_source("workos").answer(delivery) == ACCEPTED
    for provider in ("stripe", "hmac", "acp"):
        [verdict] = new_source(provider).verdicts(delivery)
        assert verdict.reason == "timestamp_out_of_range"
        assert "milliseconds" in verdict.hint
        assert "clock" not in verdict.hint


@pytest.mark.parametrize("provider", ["stripe", "github", "adyen", "sns", "paypal", "quickbooks"])
def test_a_body_left_in_base64_is_named(new_source, provider):
    source = new_source(provider)
    body, headers = source.row.deliver()
    [verdict] = source.verdicts(Delivery(b64encode(body), headers))
    assert verdict.outcome == "rejected"
    assert "isBase64Encoded" in verdict.hint


@pytest.mark.parametrize(
    "body",
    [b"{}", b'{ "a": 1}', b'{\n "a": 1}', b'{\r\n"a": 1}', b"[ {}]", b"[\n{}]", b"payload=1"],
)
def test_however_that_body_starts(new_source, body):
    [verdict] = new_source("stripe").verdicts(Delivery(b64encode(body), signed("stripe", body)[1]))
    assert "isBase64Encoded" in verdict.hint


@pytest.mark.parametrize("provider", ["xero", "gocardless"])
def test_an_empty_batch_is_a_handshake(new_source, ledger, provider):
    source = new_source(provider)
    answer = receive(ledger, source.name, *signed(provider, b'{"events": []}'))
    assert (answer.http_status, answer.outcome) == (200, "handshake")
    assert source.events() == []


@pytest.mark.parametrize(
    ("kind", "contains", "expected"),
    [
        ("order.paid", ["payment", "order"], "order_1"),
        ("payout.downtime.started", ["payout.downtime"], "payout.downtime_1"),
        (
            "fund_account.validation.completed",
            ["fund_account.validation"],
            "fund_account.validation_1",
        ),
        ("product.route.activated", ["merchant_product"], "merchant_product_1"),
        ("payment.dispute.created", ["payment", "dispute"], "payment_1"),
    ],
)
def test_razorpays_object_need_not_be_its_types_first_word(new_source, kind, contains, expected):
    razorpay = new_source("razorpay")
    entities = {name: {"entity": {"id": f"{name}_1"}} for name in contains}
    body = encode({"event": kind, "contains": contains, "payload": entities})
    razorpay.answer(signed("razorpay", body, {"x-razorpay-event-id": "e1"}))
    assert razorpay.events()[0].object_id == expected


def from_adyen(account, code="REPORT_AVAILABLE"):
    item = signers.adyen_item("batch_1.csv", eventCode=code, merchantAccountCode=account)
    return Delivery(encode({"notificationItems": [item]}))


def test_one_adyen_report_name_for_two_accounts_is_two_events(new_source):
    adyen = new_source("adyen")
    answers = [adyen.answer(from_adyen(account)) for account in ("ShopNL", "ShopDE") * 2]
    assert answers == [ACCEPTED, ACCEPTED, DUPLICATE, DUPLICATE]
    adyen.answer(from_adyen("ShopNL", "CAPTURE"))
    assert adyen.ids() == [
        "CAPTURE:batch_1.csv:true",
        "REPORT_AVAILABLE:batch_1.csv:true:ShopDE",
        "REPORT_AVAILABLE:batch_1.csv:true:ShopNL",
    ]


@pytest.mark.one_server
@pytest.mark.native("`CREATE EXTENSION` and `ALTER EXTENSION`")
@pytest.mark.parametrize("has_body", [True, False])
def test_an_adyen_report_that_0_1_0_stored_still_refuses_its_retry(new_database, has_body):
    db, old_id = releases.create(new_database(), "0.1.0"), "REPORT_AVAILABLE:batch_1.csv:true"
    adyen = Source(db, "adyen", confirm=None)
    assert adyen.answer(from_adyen("ShopNL")) == ACCEPTED
    assert adyen.ids() == [old_id]
    if not has_body:
        db.sql("SELECT webhook.erase_body(%s, %s)", adyen.name, old_id)
    db.sql("SET webhook_ledger.accept_defaults = on")
    db.sql(releases.UPDATE)
    db.sql("SELECT webhook.alter_source(%s, %s)", adyen.name, '{"confirm": false}')

    [retry] = adyen.verdicts(from_adyen("ShopNL"))
    assert (retry.outcome, retry.event_id) == ("duplicate", old_id)
    # Without the body nothing says whose report it was, and never twice comes first.
    assert adyen.answer(from_adyen("ShopDE")) == (ACCEPTED if has_body else DUPLICATE)


def test_an_event_time_in_milliseconds_orders_jobs(db):
    subscribe(db, ordered=True)
    for event_id, created in {"new": 1_700_000_000_900, "old": 1_700_000_000_100}.items():
        deliver(db, event(event_id, created=created))
    for expected in ("old", "new"):
        [job] = claim(db)
        assert job.event_id == expected
        complete(db, job)
    deliver(db, event("late", created=1_700_000_000_500))
    late = claim(db)
    assert ids(late) == ["late"]
    assert late[0].ordering == "stale"
