"""Work that fails closed."""

import json

import pytest

from support.database import raises
from support.deliveries import add_stripe, call, deliver, event, signature
from support.jobs import subscribe

CONFIRM = "SELECT webhook.confirm()"
WAYS = [call, deliver]


def set_confirm(db, value):
    db.sql("SELECT webhook.alter_source('stripe', %s)", json.dumps({"confirm": value}))


def recover(db, body):
    db.sql("SELECT webhook.recover_event('stripe', %s)", body)


def receive(db, body):
    db.sql("SELECT * FROM webhook.receive('stripe', %s, %s)", body, signature(body))


def recorded(db):
    return db.column("SELECT event_id FROM webhook.events ORDER BY 1")


@pytest.fixture(params=[None, True])
def app(db, request):
    set_confirm(db, request.param)
    return db.role("ingest")


@pytest.mark.parametrize("jobs", [False, True])
@pytest.mark.parametrize("ingest", WAYS)
def test_an_event_commits_only_if_confirm_came_after(db, app, ingest, jobs):
    if jobs:
        subscribe(db)
    with raises("WH500", "webhook.confirm()"):
        ingest(app, event("a"))
    with raises("WH500"), app.transaction():
        assert app.one(CONFIRM) == 0
        ingest(app, event("a"))
    with raises("WH500"), app.transaction():
        ingest(app, event("a"))
        app.sql(CONFIRM)
        ingest(app, event("b"))
    assert recorded(db) == db.sql("SELECT FROM webhook.jobs") == []

    with app.transaction():
        ingest(app, event("a"))
        ingest(app, event("b"))
        assert [app.one(CONFIRM) for _ in "12"] == [2, 0]
    assert recorded(db) == ["a", "b"]


@pytest.mark.parametrize("ingest", WAYS)
def test_a_rollback_to_a_savepoint_undoes_either_call(db, app, ingest):
    app.sql("BEGIN; SAVEPOINT s")
    ingest(app, event("undone"))
    app.sql("ROLLBACK TO s; COMMIT")

    app.sql("BEGIN")
    ingest(app, event("a"))
    app.sql(f"SAVEPOINT s; {CONFIRM}; SAVEPOINT inner_one; RELEASE inner_one; ROLLBACK TO s")
    with raises("WH500"):
        app.sql("COMMIT")

    app.sql("BEGIN; SAVEPOINT s")
    ingest(app, event("b"))
    app.sql("RELEASE s; SAVEPOINT t")
    assert app.one(CONFIRM) == 1
    app.sql("RELEASE t; COMMIT")
    assert recorded(db) == ["b"]


def test_nothing_but_confirm_confirms(db, app):
    for trick in ("RESET ALL", f"SAVEPOINT s; {CONFIRM}; ROLLBACK TO s"):
        with raises("WH500"), app.transaction():
            call(app, event("a"))
            app.sql(trick)
    with raises("WH500"), app.transaction():
        call(app, event("a"))
        assert db.one(CONFIRM) == 0
    assert recorded(db) == []


def test_a_caller_that_checks_its_constraints_early_can_still_confirm(db, app):
    with app.transaction():
        app.sql("SET CONSTRAINTS ALL IMMEDIATE")
        call(app, event("a"))
        assert app.one(CONFIRM) == 1
    assert recorded(db) == ["a"]


@pytest.mark.one_server
def test_a_prepared_transaction_needs_it_too(app):
    app.sql("BEGIN")
    call(app, event("a"))
    with raises("WH500"):
        app.sql("PREPARE TRANSACTION 'unconfirmed'")


def test_only_a_new_event_of_such_a_source_needs_it(db, app):
    add_stripe(db, "other")
    with db.transaction():
        recover(db, event("recovered"))
        assert db.one(CONFIRM) == 1
    assert deliver(app, event("recovered")).outcome == "duplicate"
    assert deliver(app, event("forged"), secret="whsec_wrong").outcome == "rejected"
    assert deliver(app, event("a"), "other").outcome == "accepted"


@pytest.mark.parametrize("subscription", ["none", "to it", "to every source", "to another type"])
@pytest.mark.parametrize("option", [None, True, False])
def test_which_calls_need_it(db, option, subscription):
    set_confirm(db, option)
    if subscription != "none":
        source = None if subscription == "to every source" else "stripe"
        subscribe(db, "c", source, ["other"] if subscription == "to another type" else None)
    for way in (call, deliver, recover, receive):
        name = way.__name__
        is_spared = way is receive and subscription != "none"
        if option or (option is None and not is_spared):
            with raises("WH500", "option confirm to false"):
                way(db, event(name))
            assert name not in recorded(db)
            with db.transaction():
                way(db, event(name))
                db.sql(CONFIRM)
        else:
            way(db, event(name))
        assert name in recorded(db)
    assert db.notices == []
