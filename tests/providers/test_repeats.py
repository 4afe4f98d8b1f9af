"""A body that truly repeats is a new event once a day has passed."""

import pytest

from providers.events import grow_older, revolut
from providers.source import ACCEPTED, DUPLICATE
from support.jobs import subscribe


def known(source, since, delivery=None):
    assert source.answer(delivery or revolut()) == ACCEPTED
    grow_older(source.db, source.name, since)
    return source


def test_each_month_is_a_new_event_and_its_retries_are_not(new_source):
    source = new_source("revolut")
    for _ in range(3):
        assert [source.answer(revolut()) for _ in range(2)] == [ACCEPTED, DUPLICATE]
        grow_older(source.db, source.name, "30 days")
    first = source.ids()[0]
    assert source.ids() == [first, f"{first}:2", f"{first}:3"]


def test_the_day_counts_from_the_last_that_was_recorded(new_source):
    source = known(known(new_source("revolut"), "30 days"), "23 hours")
    [verdict] = source.verdicts(revolut())
    assert (verdict.outcome, verdict.event_id) == ("duplicate", source.ids()[1])
    grow_older(source.db, source.name, "1 hour")
    assert source.answer(revolut()) == ACCEPTED


def test_it_repeats_after_its_body_is_erased(new_source, ledger):
    source = known(new_source("revolut"), "30 days")
    ledger.sql("SELECT webhook.erase_body(%s, %s)", source.name, *source.ids())
    assert source.answer(revolut()) == ACCEPTED


def test_racing_copies_agree_on_the_counter(new_source, ledger):
    source = known(new_source("revolut"), "30 days")
    verdicts = ledger.race(8, lambda db, _: source.verdicts(revolut(), db)[0])
    assert sorted(verdict.outcome for verdict in verdicts) == ["accepted"] + ["duplicate"] * 7
    assert {verdict.event_id for verdict in verdicts} == {source.ids()[1]}


def test_a_type_that_moves_money_never_repeats(new_source):
    source = known(new_source("revolut"), "30 days", revolut("ORDER_COMPLETED"))
    assert source.answer(revolut("ORDER_COMPLETED")) == DUPLICATE


def test_nothing_repeats_where_one_signature_could_last_a_day(new_source):
    source = known(new_source("revolut", tolerance_seconds=43_200), "30 days")
    assert source.answer(revolut()) == DUPLICATE


def test_a_recovery_is_no_repeat(new_source, ledger):
    source = known(new_source("revolut"), "30 days")
    recover = "SELECT outcome FROM webhook.recover_event(%s, %s)"
    assert ledger.one(recover, source.name, revolut().body) == "duplicate"


@pytest.mark.one_server
@pytest.mark.parametrize(("kept_for", "made"), [("0", 1), ("30 days", 0)])
def test_a_kept_rejection_is_judged_by_when_it_came(new_source, ledger, kept_for, made):
    source = new_source("revolut", "the-wrong-secret")
    subscribe(ledger, source.name, source.name)
    assert source.receive(revolut()).reason == "bad_signature"
    ledger.sql("SELECT webhook.add_secret(%s, %s)", source.name, source.row.secret)
    known(source, "30 days")
    at = ledger.one("SELECT extract(epoch FROM now() - %s::interval)::bigint", kept_for)
    ledger.sql(
        "UPDATE webhook._rejected SET received_at = to_timestamp(%s), sig = webhook.sign_delivery("
        "'revolut', raw, %s, at => to_timestamp(%s)) WHERE source = %s",
        *(at, source.row.secret, at, source.name),
    )
    assert ledger.one("SELECT webhook.retry_rejected(%s)", source.name) == made
    kept = "SELECT FROM webhook.rejected_deliveries WHERE source = %s"
    assert ledger.sql(kept, source.name) == []
