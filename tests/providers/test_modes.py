"""Authentic events that are not for this source: tests, and other customers' events."""

import pytest

from providers.events import wise_credit
from providers.rows.commerce import fastspring_event
from providers.source import ACCEPTED
from providers.table import ROWS, Delivery
from support.database import raises

IGNORED = (200, "ignored", "test_event")


def nested(provider, key, **mark):
    return {key: ROWS[provider].body[key] | mark}


# What makes a row's event a test, and what marks it as live.
MARKS = {
    "adyen_platform": [{"environment": name} for name in ("test", "live")],
    "fastspring": [{"events": [fastspring_event("1") | {"live": live}]} for live in (False, True)],
    "klarna": [nested("klarna", "metadata", live=live) for live in (False, True)],
    "lemon_squeezy": [nested("lemon_squeezy", "meta", test_mode=test) for test in (True, False)],
    "modern_treasury": [nested("modern_treasury", "data", live_mode=on) for on in (False, True)],
    "mollie": [{"_embedded": {"entity": {"mode": name}}} for name in ("test", "live")],
    "paddle": [{"event_id": "ntfsimevt_1"}, None],
    "paystack": [nested("paystack", "data", domain=name) for name in ("test", "live")],
    "stripe": [{"livemode": live} for live in (False, True)],
}


def told(source, changes):
    answer = source.receive(source.row.deliver(changes))
    return answer.http_status, answer.outcome, answer.reason


def test_every_mark_is_listed_here(ledger):
    query = "SELECT provider FROM webhook.providers WHERE builtin AND definition ? 'mode'"
    assert set(ledger.column(query)) == set(MARKS)


@pytest.mark.parametrize("provider", MARKS)
def test_a_live_source_ignores_a_test_event(new_source, provider):
    source, (test, live) = new_source(provider), MARKS[provider]
    assert told(source, test) == IGNORED
    assert source.events() == []
    assert told(source, live) == (200, "accepted", None)


@pytest.mark.parametrize("provider", MARKS)
def test_a_test_source_takes_it_and_puts_off_a_live_one(new_source, provider):
    source, (test, live) = new_source(provider, test_mode=True), MARKS[provider]
    if live:
        assert told(source, live) == (503, "rejected", "live_event")
        assert source.events() == []
    assert told(source, test) == (200, "accepted", None)


@pytest.mark.parametrize("test_mode", [False, True])
@pytest.mark.parametrize("changes", [{}, {"livemode": None}, {"livemode": {"a": False}}])
def test_either_kind_takes_a_body_without_the_mark(new_source, test_mode, changes):
    assert told(new_source("stripe", test_mode=test_mode), changes) == (200, "accepted", None)


def test_ingest_event_raises_for_a_test_event_and_names_the_option(new_source):
    source = new_source("stripe")
    with raises("WH422", "test_mode"):
        source.call(source.row.deliver({"livemode": False}))


def test_the_live_events_of_a_batch_are_taken(new_source):
    source = new_source("fastspring")
    events = [fastspring_event(name) | {"live": name == "b"} for name in "abc"]
    verdicts = source.verdicts(source.row.deliver({"events": events}))
    assert [verdict.outcome for verdict in verdicts] == ["ignored", "accepted", "ignored"]
    assert source.ids() == ["b"]
    assert told(source, {"events": events})[:2] == (200, "duplicate")


def test_a_forged_test_event_is_rejected_and_not_ignored(new_source):
    source = new_source("stripe", "whsec_another")
    assert told(source, {"livemode": False}) == (400, "rejected", "bad_signature")


def test_a_wise_source_must_list_its_accounts(new_source):
    with raises("22023", "/subscription_id"):
        new_source("wise", accounts=None)


@pytest.mark.parametrize("subscription", ["s-2", "", None, ["s-1"]])
def test_another_wise_customers_event_is_refused(new_source, subscription):
    source = new_source("wise")
    answer = source.receive(wise_credit(subscription=subscription))
    assert (answer.http_status, answer.reason) == (400, "wrong_account")
    assert source.answer(wise_credit()) == ACCEPTED


@pytest.mark.parametrize("headers", [None, {"Content-Type": "application/x-www-form-urlencoded"}])
def test_mollies_classic_webhook_is_named(new_source, headers):
    source = new_source("mollie")
    answer = source.receive(Delivery(b"id=tr_d0b0E3EA3v", headers))
    assert (answer.http_status, answer.reason) == (400, "missing_signature")
    assert "classic webhook" in answer.hint
    assert "classic webhook" not in source.receive(Delivery(b"{}", headers)).hint
