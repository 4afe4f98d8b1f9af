"""A retired secret stays retired, and is forgotten."""

import pytest

from support.database import raises
from support.deliveries import SECRET, add_stripe, deliver, event

ADD = "SELECT webhook.add_secret('stripe', %s)"
RETIRE = "SELECT webhook.retire_secret('stripe', 1, now() + %s::interval)"
REVIVE = "SELECT webhook.revive_secret('stripe', %s)"


def is_stored(db):
    return SECRET in str(db.sql("SELECT * FROM webhook._secrets"))


def test_a_set_up_script_does_not_bring_it_back_and_revive_secret_does(db):
    admin = db.role("admin")
    admin.sql(RETIRE, "0")
    assert not is_stored(db)
    with raises("55000", "revive_secret"):
        admin.sql(ADD, SECRET)
    assert add_stripe(admin) is False
    assert admin.notices == ['secret 1 of source "stripe" is retired, and stays so']
    assert deliver(db, event("a")).reason == "no_active_secret"

    with raises("42704", "never had"):
        admin.sql(REVIVE, "whsec_other")
    assert admin.one(REVIVE, SECRET) == admin.one(ADD, SECRET) == 1
    assert deliver(db, event("a")).outcome == "accepted"


def test_adding_one_whose_retirement_is_ahead_changes_nothing(db):
    at = db.one(RETIRE, "1 hour")
    assert db.one(ADD, SECRET) == 1
    assert db.sql("SELECT secret_id, retired_at FROM webhook.secrets") == [(1, at)]


def test_one_that_retired_by_the_clock_is_reported_and_then_forgotten(db):
    finding = "SELECT problem FROM webhook.doctor() WHERE problem LIKE 'retired%'"
    db.sql(RETIRE, "1 hour")
    db.sql("UPDATE webhook._secrets SET retired_at = now() - interval '1 s'")
    assert db.column(finding) == ['retired secret 1 of source "stripe" is still stored']
    db.sql("CALL webhook.purge_bodies('1 year')")
    assert not is_stored(db) and db.column(finding) == []
    with raises("55000", "retired"):
        db.sql(ADD, SECRET)


def test_a_sequence_that_has_started_again_gives_no_id_twice(db):
    db.sql(ADD, "whsec_2")
    db.sql("SELECT setval('webhook._secret_ids', 1, false)")
    assert [db.one(ADD, f"whsec_{n}") for n in (3, 4)] == [3, 4]


PLACEHOLDERS = [
    "...",
    "…",
    "${STRIPE_SECRET}",
    "<your secret>",
    "undefined",
    "NULL",
    "None",
    "changeMe",
]


@pytest.mark.parametrize("prefix", ["", "whsec_"])
@pytest.mark.parametrize("text", PLACEHOLDERS)
def test_a_placeholder_is_no_secret(db, prefix, text):
    for query in (
        "add_source('new', 'stripe', %s)",
        "add_secret('stripe', %s)",
        "verify_webhook('a', 'b', %s)",
    ):
        with raises("22023", "placeholder"):
            db.sql(f"SELECT webhook.{query}", prefix + text)


@pytest.mark.parametrize("secret", ["whsec_a...b", "x${y}", "a<b>", "nonesuch", "whsec_null1"])
def test_a_real_secret_may_hold_such_marks(db, secret):
    db.sql("SELECT webhook.add_secret('stripe', %s)", secret)
    assert deliver(db, event("a"), secret=secret).outcome == "accepted"


def test_a_placeholder_that_is_already_stored_stops_verifying(db):
    db.sql("UPDATE webhook._secrets SET secret = 'whsec_...'")
    verdict = deliver(db, event("a"), secret="whsec_...")
    assert (verdict.http_status, verdict.reason) == (503, "no_active_secret")
    assert "placeholder" in str(db.sql("SELECT * FROM webhook.doctor() WHERE severity = 'error'"))
