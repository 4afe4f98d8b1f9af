"""Adyen signs eight fields of each item, and nothing else."""

import pytest

from providers.signers import adyen_item
from providers.source import ACCEPTED, FORGED
from providers.table import Delivery, encode
from support.database import raises


@pytest.fixture
def adyen(new_source):
    return new_source("adyen")


def batch(*items):
    return Delivery(encode({"notificationItems": items}))


def altered(item, **changes):
    return {"NotificationRequestItem": item["NotificationRequestItem"] | changes}


@pytest.mark.parametrize("position", range(3))
@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"amount": {"value": 999_999, "currency": "EUR"}}, "bad_signature"),
        ({"additionalData": {}}, "missing_signature"),
        ({"additionalData": {"hmacSignature": "?"}}, "malformed_signature"),
    ],
)
def test_one_forged_item_rejects_the_delivery(adyen, position, changes, reason):
    items = [adyen_item(name) for name in "ABC"]
    items[position] = altered(items[position], **changes)
    assert adyen.answer(batch(*items)) == ("rejected", reason)
    assert adyen.events() == []


def test_a_failure_and_a_later_success_are_two_events(adyen):
    adyen.verdicts(batch(adyen_item("A", success="false"), adyen_item("A")))
    assert adyen.ids() == ["CAPTURE:A:false", "CAPTURE:A:true"]


def test_a_payment_is_its_own_object_and_that_of_its_captures(adyen):
    payment = adyen_item("PAYMENT1", originalReference=None, eventCode="AUTHORISATION")
    adyen.verdicts(batch(payment, adyen_item("A")))
    assert [event.object_id for event in adyen.events()] == ["PAYMENT1"] * 2


@pytest.mark.parametrize(
    "changes",
    [{"success": True}, {"amount": {"value": "1250", "currency": "EUR"}}, {"reason": "unsigned"}],
)
def test_what_the_signature_cannot_see_never_makes_a_second_event(adyen, changes):
    assert adyen.answer(batch(adyen_item("A"))) == ACCEPTED
    assert adyen.answer(batch(altered(adyen_item("A"), **changes))) == ("duplicate", "body_differs")


def test_the_signed_text_cannot_be_cut_into_other_fields(adyen):
    recut = altered(
        adyen_item("A"),
        pspReference="A:PAYMENT1",
        originalReference="ShopEU",
        merchantAccountCode="order",
        merchantReference="7",
    )
    assert adyen.answer(batch(recut)) == FORGED


@pytest.mark.parametrize(
    ("key", "earlier"),
    [
        (b'"pspReference"', b'"pspReference": "B"'),
        (b'"value"', b'"\\u0076alue": 999999'),
        (b'"NotificationRequestItem"', b'"NotificationRequestItem": {}'),
        (b'"notificationItems"', b'"notificationItems": []'),
    ],
)
def test_a_repeated_key_is_refused(adyen, key, earlier):
    body = batch(adyen_item("A")).body.replace(key, earlier + b", " + key)
    assert adyen.answer(Delivery(body))[0] == "rejected"


@pytest.mark.parametrize("event_id", ["body_sha256", ["/pspReference", "/eventDate"]])
def test_an_id_cannot_be_taken_from_unsigned_bytes(new_source, event_id):
    with raises("22023", "does not sign"):
        new_source("adyen", event_id=event_id)
