"""The update beside other sessions."""

from functools import partial

import pytest

from support.database import raises, wait_until
from support.deliveries import add_stripe, call, deliver, event, take_key
from support.jobs import send, states, subscribe
from support.releases import RELEASES, UPDATE, create, version
from upgrade.in_use import assert_it_carries_on
from upgrade.traffic import Traffic, past_the_update


@pytest.mark.parametrize(
    "load", [{}, {"sources": 40, "receivers": 8, "work_seconds": 0.02}], ids=["quick", "crowded"]
)
def test_nothing_is_lost_or_doubled(used, release, load):
    with Traffic(used.db, **load) as traffic:
        used.db.sql(UPDATE)
    assert version(used.db) != release
    traffic.assert_each_once()
    assert_it_carries_on(used, used.db)


@pytest.mark.parametrize("ingest", [call, deliver])
def test_a_subscription_made_with_the_update_misses_no_job(new_database, ingest):
    earlier = create(new_database(), RELEASES[-1])
    add_stripe(earlier)
    app = earlier.role("ingest")
    send(app, "before")  # The backend now remembers that the source has no subscriber.
    with earlier.transaction():
        earlier.sql(UPDATE)
        waiting = app.blocked(lambda: past_the_update(lambda: ingest(app, event("during"))))
        subscribe(earlier)
    waiting.result()
    send(app, "after")
    assert states(earlier) == {"during": "pending", "after": "pending"}


def test_calls_that_began_in_the_old_code_end_well_or_can_be_made_again(used):
    db = used.db
    steps = [
        lambda app: deliver(app, event("new")).outcome == "accepted",
        lambda app: deliver(app, event("second", attempt=2)).reason == "body_differs",
        lambda app: deliver(app, event("x"), secret="whsec_other").reason == "bad_signature",
        lambda app: deliver(app, event("x"), "nowhere").reason == "unknown_source",
        lambda app: take_key(app, "a", "new"),
        lambda app: app.one("INSERT INTO orders VALUES ('o9', true) RETURNING paid"),
        lambda app: app.one("SELECT webhook.complete_job(%s)", used.running[0].receipt),
    ]
    apps = [db.another() for _ in steps]
    with db.transaction():
        db.sql(UPDATE)
        waiting = [
            app.blocked(partial(past_the_update, partial(step, app)))
            for app, step in zip(apps, steps, strict=True)
        ]
    assert [future.result() for future in waiting] == [True] * len(steps)


def test_it_gives_way_to_a_transaction_that_it_would_deadlock_with(used):
    app = used.db.another()
    with app.transaction():
        app.sql("SELECT webhook.once('a', 'first')")
        update = used.db.blocked(lambda: used.db.sql(UPDATE))
        send(app, "then")
    update.result()


def test_deliveries_go_on_while_it_waits_for_a_vacuum(used):
    vacuum, app = used.db.another(), used.db.another()
    with vacuum.transaction():
        vacuum.sql("LOCK webhook._jobs IN SHARE UPDATE EXCLUSIVE MODE")
        update = used.db.blocked(lambda: used.db.sql(UPDATE))
        send(app, "meanwhile")
        assert wait_until(lambda: app.one(app.IS_BLOCKED, used.db.pid))
    update.result()


def test_it_gives_up_after_lock_timeout_and_says_why(used, release):
    reader = used.db.another()
    used.db.sql("SET lock_timeout = '300ms'")
    with reader.transaction():
        reader.sql("SELECT FROM webhook.events")
        with raises("55P03", "pg_stat_activity"):
            used.db.sql(UPDATE)
    assert version(used.db) == release
