"""PayPal signs only a body's CRC32, so the ledger holds each transmission to its first body."""

import zlib

import pytest
from cryptography.hazmat.primitives import hashes

from providers import signers
from providers.keys import OTHER_CERTIFICATE
from providers.source import ACCEPTED, DUPLICATE, FORGED
from providers.table import Delivery
from support.database import raises

AT = 1_700_000_000
BODY = b'{"id": "WH-1", "amount": "1.00"}'


@pytest.fixture
def paypal(new_source):
    return new_source("paypal")


def with_the_same_crc(text):
    """`text`, then spaces and tabs that give it BODY's CRC32. A CRC is linear: solve for them."""

    def padded(tabs):
        return text + bytes(b" \t"[tabs >> place & 1] for place in range(64))

    def reduced(effect, tabs):
        for known_effect, known_tabs in basis:
            if effect ^ known_effect < effect:
                effect, tabs = effect ^ known_effect, tabs ^ known_tabs
        return effect, tabs

    basis, plain = [], zlib.crc32(padded(0))
    for place in range(64):
        basis.append(reduced(zlib.crc32(padded(1 << place)) ^ plain, 1 << place))
    body = padded(reduced(zlib.crc32(BODY) ^ plain, 0)[1])
    assert zlib.crc32(body) == zlib.crc32(BODY)
    return body


def transmission(number=0, body=BODY):
    return Delivery(body, signers.paypal(BODY, AT + number))


def forgery(number=0, event_id=b"WH-2"):
    return transmission(number, with_the_same_crc(b'{"id": "%s", "amount": "999.00"}' % event_id))


@pytest.mark.parametrize("event_id", [b"WH-1", b"WH-2"])
def test_a_transmission_is_never_taken_with_a_second_body(paypal, event_id):
    assert paypal.answer(transmission()) == ACCEPTED
    assert paypal.answer(forgery(0, event_id)) == FORGED
    assert paypal.answer(transmission()) == DUPLICATE
    assert (paypal.ids(), paypal.variants()) == (["WH-1"], [])


def test_the_transmission_of_a_retry_is_held_to_its_body_too(paypal):
    assert [paypal.answer(transmission(number)) for number in (0, 1)] == [ACCEPTED, DUPLICATE]
    assert paypal.answer(forgery(1)) == FORGED


def test_a_transmission_is_remembered_after_its_body_is_erased(paypal, ledger):
    paypal.answer(transmission())
    ledger.sql("SELECT webhook.erase_body(%s, 'WH-1')", paypal.name)
    assert paypal.answer(forgery()) == FORGED
    assert paypal.answer(transmission())[0] == "duplicate"


def test_a_second_body_waits_for_the_first_to_commit(paypal, ledger):
    with ledger.another() as other:
        with ledger.transaction():
            paypal.answer(transmission())
            second = other.blocked(lambda: paypal.verdicts(forgery(), other))
        assert [verdict.reason for verdict in second.result()] == ["bad_signature"]
    assert paypal.ids() == ["WH-1"]


def test_ingest_event_is_refused_since_its_errors_would_roll_that_memory_back(paypal):
    with raises("0A000", "webhook.receive()"):
        paypal.call(transmission())


def test_the_request_cannot_choose_sha1(paypal):
    headers = signers.paypal(BODY, AT, digest=hashes.SHA1) | {"PAYPAL-AUTH-ALGO": "SHA1withRSA"}
    assert paypal.answer(Delivery(BODY, headers)) == FORGED


def test_an_unknown_certificate_gets_a_hint(paypal):
    [verdict] = paypal.verdicts(Delivery(BODY, signers.paypal(BODY, AT, OTHER_CERTIFICATE)))
    assert verdict.reason == "bad_signature"
    assert "webhook.add_secret()" in verdict.hint
