"""Which deliveries are one event, and which events are about one object."""

import pytest

from providers.events import (
    lemon_squeezy,
    paystack,
    signed,
    stored_token,
    subscription_update,
    wise_credit,
    woocommerce,
)
from providers.source import ACCEPTED, DUPLICATE
from providers.table import ISO, WHEN
from support.jobs import claim, complete, subscribe

EARLIER, LATER = "2024-05-06T10:00:00Z", "2024-05-06T10:05:00Z"
DIFFERS = ("duplicate", "body_differs")


def orderings(source, *deliveries):
    """The `ordering` of each delivery's job, where each is completed before the next comes."""
    subscribe(source.db, source.name, source.name, ordered=True)
    found = []
    for delivery in deliveries:
        assert source.answer(delivery) == ACCEPTED
        [job] = claim(source.db, consumer=source.name)
        complete(source.db, job)
        found.append(job.ordering)
    return found


def objects(source, *deliveries):
    assert [source.answer(delivery) for delivery in deliveries] == [ACCEPTED] * len(deliveries)
    return {event.object_id for event in source.events()}


def test_an_older_lemon_squeezy_update_is_stale(new_source):
    updates = [subscription_update(updated_at=time) for time in (LATER, EARLIER)]
    assert orderings(new_source("lemon_squeezy"), *updates) == ["current", "stale"]


def test_a_lemon_squeezy_id_is_unique_only_within_its_type(new_source):
    both = lemon_squeezy("order_created", "orders"), subscription_update()
    assert objects(new_source("lemon_squeezy"), *both) == {"orders.7", "subscriptions.7"}


def test_two_lemon_squeezy_updates_in_one_second_are_two_events(new_source):
    source = new_source("lemon_squeezy")
    for attempt, expected in [(1, ACCEPTED), (2, DIFFERS)]:
        for status in ("active", "paused"):
            assert source.answer(subscription_update(status=status, attempt=attempt)) == expected


def test_a_lemon_squeezy_order_is_created_once_whatever_its_attributes(new_source):
    source = new_source("lemon_squeezy")
    orders = [lemon_squeezy("order_created", "orders", total=total) for total in (1, 2)]
    assert list(map(source.answer, orders)) == [ACCEPTED, DIFFERS]


def test_an_id_other_than_the_suggested_one_is_left_as_it_is(new_source):
    source = new_source("lemon_squeezy", event_id=["/meta/webhook_id"])
    source.answer(subscription_update())
    assert source.ids() == ["w1"]


@pytest.mark.parametrize("has_time_header", [True, False])
def test_an_older_shopify_app_subscription_update_is_stale(new_source, has_time_header):
    def update(time):
        headers = {"X-Shopify-Webhook-Id": time, "X-Shopify-Topic": "app_subscriptions/update"}
        headers |= {"X-Shopify-Triggered-At": time} if has_time_header else {}
        fields = {"admin_graphql_api_id": "gid://shopify/AppSubscription/1", "updated_at": time}
        return signed("shopify", {"app_subscription": fields}, headers)

    assert orderings(new_source("shopify"), update(LATER), update(EARLIER)) == ["current", "stale"]


@pytest.mark.parametrize(
    ("topic", "fields", "expected"),
    [
        ("orders/paid", {"id": 7, "admin_graphql_api_id": "gid"}, "7"),
        ("discounts/update", {"admin_graphql_api_id": "gid"}, "gid"),
        ("inventory_levels/disconnect", {"inventory_item_id": 7, "location_id": 8}, "7.8"),
        ("fulfillment_orders/cancelled", {"fulfillment_order": {"id": "gid"}}, "gid"),
        ("orders/edited", {"order_edit": {"id": 7, "order_id": 8}}, "7"),
        ("product_listings/add", {"product_listing": {"product_id": 7}}, "product_listings/7"),
    ],
)
def test_shopifys_object(new_source, topic, fields, expected):
    delivery = signed("shopify", fields, {"X-Shopify-Webhook-Id": "1", "X-Shopify-Topic": topic})
    assert objects(new_source("shopify"), delivery) == {expected}


@pytest.mark.parametrize(
    ("provider", "fields"),
    [
        ("paypal", {"resource": {"payout_item_id": "o"}}),
        ("paypal", {"resource": {"batch_header": {"payout_batch_id": "o"}}}),
        ("checkout_com", {"data": {"session_id": "o"}}),
        ("wise", {"data": {"transfer_id": "o"}}),
        ("paystack", {"data": {"customer_code": "o"}}),
        ("adyen_platform", {"data": {"cardOrderItemId": "o"}}),
        ("airwallex", {"data": {"transactionReference": {"depositId": "o"}}}),
        ("cashfree", {"data": {"subscription_details": {"cf_subscription_id": "o"}}}),
        ("fastspring", {"events": [{"id": "1", "data": {"order": "o", "subscription": "s"}}]}),
        ("fastspring", {"events": [{"id": "1", "data": {"subscription": {"id": "o"}}}]}),
        ("wise", {"data": {"incoming_transfer_id": "o"}}),
        ("workos", {"data": {"user_id": "o"}}),
        ("zoom", {"payload": {"object": {"call_id": "o"}}}),
    ],
)
def test_an_object_without_a_field_named_id(new_source, provider, fields):
    source = new_source(provider)
    assert objects(source, source.row.deliver(fields)) == {"o"}


def test_a_paystack_subscription_is_its_code_with_or_without_an_id(new_source):
    source = new_source("paystack")
    first = paystack("subscription.not_renew", id=3, subscription_code="SUB_1", updatedAt=ISO)
    second = paystack("subscription.disable", subscription_code="SUB_1")
    assert orderings(source, first, second) == ["current", "unknown"]
    assert {event[2:4] for event in source.events()} == {("SUB_1", WHEN), ("SUB_1", None)}


def test_a_paystack_id_is_unique_only_within_its_kind(new_source):
    types = ["charge.success", "charge.dispute.create", "transfer.success", "transfer.reversed"]
    deliveries = [paystack(name, id=7) for name in types]
    assert objects(new_source("paystack"), *deliveries) == {"7", "charge.dispute.7", "transfer.7"}


def test_an_adyen_token_that_another_payment_stores_is_another_event(new_source):
    source = new_source("adyen")
    answers = [source.answer(stored_token(payment)) for payment in ("P1", "P2") * 2]
    assert answers == [ACCEPTED, ACCEPTED, DUPLICATE, DUPLICATE]


def test_a_wise_retry_is_known_whenever_it_was_sent(new_source):
    source = new_source("wise")
    deliveries = wise_credit(), wise_credit(sent_at=LATER), wise_credit(amount=6)
    assert list(map(source.answer, deliveries)) == [ACCEPTED, DIFFERS, ACCEPTED]


def test_woocommerce_deletions_with_one_body_are_told_apart_by_topic(new_source):
    source = new_source("woocommerce")
    answers = [source.answer(woocommerce(t)) for t in ("order.deleted", "customer.deleted") * 2]
    assert answers == [ACCEPTED, ACCEPTED, DUPLICATE, DUPLICATE]


@pytest.mark.parametrize("topic", ["order.updated", "made_up.deleted"])
def test_a_woocommerce_deletion_cannot_come_back_under_another_kind_of_topic(new_source, topic):
    source = new_source("woocommerce")
    assert source.answer(woocommerce("order.deleted")) == ACCEPTED
    assert source.answer(woocommerce(topic)) == ("duplicate", "replayed_body")


def test_no_other_woocommerce_body_can_come_back_as_a_deletion(new_source):
    source = new_source("woocommerce")
    topics = "order.updated", "order.deleted"
    assert [source.answer(woocommerce(t, status="paid")) for t in topics] == [ACCEPTED, DUPLICATE]
