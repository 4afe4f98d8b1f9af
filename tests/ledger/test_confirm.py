"""Work that fails closed."""

import json

import pytest

from support.database import raises
from support.deliveries import add_stripe, call, deliver, event
from support.jobs import subscribe

CONFIRM = "SELECT webhook.confirm()"
WAYS = [call, deliver]


def set_confirm(db, value):
    db.sql("SELECT webhook.alter_source('stripe', %s)", json.dumps({"confirm": value}))


def recorded(db):
    return db.column("SELECT event_id FROM webhook.events ORDER BY 1")


@pytest.fixture
def app(db):
    set_confirm(db, True)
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
    db.sql("SELECT webhook.recover_event('stripe', %s)", event("recovered"))
    assert deliver(app, event("recovered")).outcome == "duplicate"
    assert deliver(app, event("forged"), secret="whsec_wrong").outcome == "rejected"
    assert deliver(app, event("a"), "other").outcome == "accepted"


@pytest.mark.native("the warning of an event that commits alone")
def test_an_event_that_commits_alone_is_warned_of_once(db):
    db.sql("CREATE TABLE work (n int)")
    app = db.another()
    for before, after in (("INSERT INTO work VALUES (1)", ""), ("", "DELETE FROM work")):
        with app.transaction():
            app.sql(before)
            call(app, event(f"{before}{after}"))
            app.sql(after)
    app.sql("BEGIN; SAVEPOINT s")
    call(app, event("undone"))
    app.sql("ROLLBACK TO s; COMMIT")
    deliver(app, event("by the function"))
    set_confirm(db, False)
    call(app, event("silenced"))
    set_confirm(db, None)
    subscribe(db, event_types=["wanted"])
    call(app, event("has a job", "wanted"))
    assert app.notices == []

    for event_id in "ab":
        call(app, event(event_id))
    assert app.notices == ['an event of source "stripe" commits with no work and no job']
