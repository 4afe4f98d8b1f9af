"""What 0.2.0 stored for the senders whose ids or objects are now read differently."""

import pytest

from providers.events import (
    grow_older,
    lemon_squeezy,
    paystack,
    revolut,
    stored_token,
    subscription_update,
    wise_credit,
    woocommerce,
)
from providers.source import ACCEPTED, Source
from support.editions import EDITION
from support.jobs import claim, complete, subscribe
from support.pages import blocks
from support.releases import UPDATE, as_owner, create

BLOCKS = blocks("docs/upgrading.md", "pgsql")
[STEP] = [block for block in BLOCKS if "lemon_squeezy" in block]
[ACCOUNTS] = [block for block in BLOCKS if "accounts" in block]
LATER = "2024-05-07T00:00:00Z"


@pytest.fixture
def db(new_database):
    return create(new_database(), "0.2.0")


def old_source(db, provider):
    """With the id that 0.2.0 suggested, and without the option that it did not know."""
    return Source(db, provider, accounts=None)


def erase_bodies(source):
    for event_id in source.ids():
        source.db.sql("SELECT webhook.erase_body(%s, %s)", source.name, event_id)


def follow_the_step(db):
    db.sql(as_owner(STEP) if EDITION == "sql" else STEP)


def work(db):
    """Does the due jobs, keyed on their objects. Gives the objects that were acted on."""
    acted = []
    while jobs := claim(db):
        for job in jobs:
            with db.transaction():
                if db.one("SELECT webhook.once('act', %s)", job.object_id):
                    acted.append(job.object_id)
                complete(db, job)
    return sorted(acted)


# A stored delivery, its retries, another event, and whether the body is needed to tell that one.
CHANGED_IDS = {
    "adyen": (stored_token("P1"), [], stored_token("P2"), False),
    "lemon_squeezy": (
        subscription_update(),
        [subscription_update(attempt=2)],
        subscription_update(status="paused"),
        True,
    ),
    "wise": (wise_credit(), [wise_credit(sent_at=LATER)], wise_credit(amount=6), True),
    "woocommerce": (woocommerce("order.deleted"), [], woocommerce("customer.deleted"), False),
}


@pytest.mark.parametrize("has_body", [True, False])
@pytest.mark.parametrize("provider", CHANGED_IDS)
def test_a_stored_id_still_refuses_its_retries(db, provider, has_body):
    source, (first, retries, other, needs_body) = old_source(db, provider), CHANGED_IDS[provider]
    assert source.answer(first) == ACCEPTED
    [old_id] = source.ids()
    if not has_body:
        erase_bodies(source)
    db.sql(UPDATE)
    if provider == "wise":
        assert source.receive(first).http_status == 503
        db.sql(ACCOUNTS.replace("wise", source.name).replace("your subscription id", "s-1"))

    for retry in [first, *retries]:
        [verdict] = source.verdicts(retry)
        assert (verdict.outcome, verdict.event_id) == ("duplicate", old_id)
    # Where nothing is left to tell them apart, never twice comes first.
    assert source.answer(other)[0] == ("accepted" if has_body or not needs_body else "duplicate")
    assert source.answer(first)[0] == "duplicate"


def test_a_stored_body_that_repeats_is_new_only_after_a_day(db):
    source = old_source(db, "revolut")
    assert source.answer(revolut()) == ACCEPTED
    db.sql(UPDATE)
    assert source.answer(revolut())[0] == "duplicate"
    grow_older(db, source.name, "30 days")
    assert source.answer(revolut()) == ACCEPTED


@pytest.mark.parametrize("has_body", [True, False])
def test_the_step_keeps_once_keys_good(db, has_body):
    store, bank = old_source(db, "lemon_squeezy"), old_source(db, "paystack")
    subscribe(db, source=None, ordered=True)
    store.answer(lemon_squeezy("order_created", "orders"))
    bank.answer(paystack("charge.success", id=1))
    bank.answer(paystack("transfer.success", id=2))
    assert work(db) == ["1", "2", "7"]
    if not has_body:
        erase_bodies(store)
        erase_bodies(bank)
    bank.answer(paystack("subscription.not_renew", id=3, subscription_code="SUB_3"))
    assert work(db) == ["3"]
    bank.answer(paystack("transfer.success", id=4))

    with db.transaction():
        db.sql(UPDATE)
        follow_the_step(db)
    follow_the_step(db)

    assert [event.object_id for event in store.events()] == ["orders.7"]
    store.answer(lemon_squeezy("order_refunded", "orders"))
    store.answer(subscription_update())
    bank.answer(paystack("charge.success", id=1, fees=5))
    for number in (2, 4):
        bank.answer(paystack("transfer.reversed", id=number))
    bank.answer(paystack("subscription.disable", subscription_code="SUB_3"))
    assert work(db) == ["subscriptions.7", "transfer.4"]
    assert db.sql("SELECT FROM webhook.doctor() WHERE problem ~ 'trigger'") == []


def test_the_step_frees_a_job_that_waited_for_another_object(db):
    store = old_source(db, "lemon_squeezy")
    subscribe(db, source=store.name, ordered=True)
    store.answer(lemon_squeezy("order_created", "orders"))
    store.answer(subscription_update())
    [running] = claim(db)
    assert claim(db) == []
    with db.transaction():
        db.sql(UPDATE)
        follow_the_step(db)
    assert work(db) == ["subscriptions.7"]
    complete(db, running)
