"""The changelog's steps, followed from 0.2.0."""

import json

import pytest

from providers.source import sig
from providers.table import ROWS
from support.database import raises
from support.deliveries import SECRET, call, deliver, event, signature
from support.jobs import claim, fail, ids, subscribe
from support.pages import blocks, run
from support.releases import BARE_UPDATE, UPDATE, create, version

WISE = ROWS["wise"]
TEST_EVENT = b'{"id": "test", "livemode": false}'


def from_wise(db, **changes):
    delivery = WISE.deliver(WISE.body | {"subscription_id": "your-subscription"} | changes)
    return db.row("SELECT * FROM webhook.receive('wise', %s, %s)", delivery.body, sig(delivery))


@pytest.fixture
def old(new_database):
    db = create(new_database(), "0.2.0")
    add = "SELECT webhook.add_source(%s, %s, %s, %s)"
    db.sql(add, "stripe", "stripe", SECRET, "{}")
    db.sql(add, "staging", "stripe", SECRET, "{}")
    db.sql(add, "copied", "stripe", "whsec_...", "{}")
    db.sql(add, "wise", "wise", WISE.secret, json.dumps({"event_id": "body_sha256"}))
    for consumer in ("reports", "payouts"):
        subscribe(db, consumer)
    subscribe(db, source="staging")
    subscribe(db, source="wise")
    deliver(db, event("old"))
    from_wise(db)
    for consumer in ("reports", "payouts"):
        fail(db, *claim(db, consumer=consumer))
    db.sql("UPDATE webhook._jobs SET created_at = now() - interval '2 days'")
    return db


def test_the_update_stops_and_names_the_sources_that_it_would_surprise(old):
    with raises("55000", '"stripe", "wise"') as caught:
        old.sql(BARE_UPDATE)
    assert "accept_defaults" in caught.value.diag.message_hint
    assert version(old) == "0.2.0"
    old.sql(UPDATE)
    with raises("WH500"):
        deliver(old, event("new"))


def test_after_the_steps_everything_carries_on(old):
    before, after = blocks("CHANGELOG.md", "sql")[:2]
    run(old, before)
    old.sql(BARE_UPDATE)
    assert from_wise(old, event_type="balances#credit").http_status == 503
    receive = "SELECT outcome FROM webhook.receive('staging', %s, %s)"
    assert old.one(receive, TEST_EVENT, signature(TEST_EVENT)) == "ignored"

    run(old, after)
    assert [old.one("SELECT webhook.retry_rejected(%s)", s) for s in ("wise", "staging")] == [1, 1]
    assert from_wise(old).outcome == "duplicate"
    with old.transaction():
        call(old, event("new"))
        assert old.one("SELECT webhook.once('credit', 'pi_1')")
        old.sql("SELECT webhook.confirm()")
    assert ids(claim(old, consumer="reports")) == ["old", "new"]
    assert ids(claim(old, consumer="payouts")) == ["new"]
    assert "placeholder" in old.one(
        "SELECT problem FROM webhook.doctor() WHERE problem ~ '^secret'"
    )
