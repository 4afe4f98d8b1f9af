"""The application's own events."""

import json

import pytest

from support.database import raises
from support.deliveries import event, signature
from support.jobs import claim, complete, ids, subscribe


def emit(db, key="k", body=None, event_type="due", source="app"):
    query = "SELECT webhook.emit(%s, %s, %s, %s)"
    return db.one(query, source, event_type, key, json.dumps(body or {}))


def counts(db):
    return [db.one(f"SELECT count(*) FROM webhook.{name}") for name in ("events", "jobs")]


@pytest.fixture
def app(db):
    db.sql("SELECT webhook.add_source('app', 'local')")
    subscribe(db, source="app", event_types=["due*"])
    return db.role("work")


def test_an_event_comes_with_its_jobs_and_needs_no_confirm(db, app):
    assert [emit(app, "a:b\\", {"n": 1}) for _ in "12"] == [True, False]
    row = db.row("SELECT *, now() - occurred_at < '1 minute' AS is_recent FROM webhook.events")
    assert (row.event_id, row.event_type, row.object_id) == ("due:a\\:b\\\\", "due", "a:b\\")
    assert (row.origin, row.secret_id, row.is_recent) == ("local", None, True)
    assert [job.payload for job in claim(app)] == [{"n": 1}]
    assert emit(app, "b", event_type="due:a") and emit(app, "a:b")
    assert db.sql("SELECT * FROM webhook.doctor() WHERE problem ~ '\"app\"'") == []


def test_another_body_is_a_conflict_and_the_same_json_is_not(db, app):
    emit(app, body={"a": 1, "b": 2})
    assert emit(app, body={"b": 2.0, "a": 1}) is False
    with raises("WH409", "another body"):
        emit(app, body={"a": 1, "b": 3})
    assert counts(db) == [1, 1]


def test_eight_racing_emits_give_one_event_and_one_set_of_jobs(db, app):
    subscribe(db, "other", None)
    won = app.race(8, lambda racer, _: [emit(racer, str(key)) for key in range(20)])
    assert [sum(tries) for tries in zip(*won, strict=True)] == [1] * 20
    assert counts(db) == [20, 40]


def test_a_rollback_leaves_nothing_and_a_rival_then_wins(db, app):
    app.sql("BEGIN")
    emit(app)
    rival = db.blocked(lambda: emit(db, body={"by": "rival"}))
    app.sql("ROLLBACK")
    assert rival.result() is True
    assert [job.payload for job in claim(app)] == [{"by": "rival"}]


def test_it_counts_as_the_work_of_a_key(app):
    query = "SELECT webhook.emit('app', 'due', 'k') WHERE (SELECT webhook.once('a', 'k'))"
    assert [app.column(query) for _ in "12"] == [[True], []]


def test_signed_and_local_sources_are_kept_apart(db, app):
    subscribe(db)
    with raises("22023", "only signed events"):
        emit(app, source="stripe")
    body = event("a")
    for query in ("receive('app', %s, %s)", "try_ingest_event('app', %s, %s)"):
        assert db.one(f"SELECT http_status FROM webhook.{query}", body, signature(body)) == 404
    assert db.one("SELECT http_status FROM webhook.recover_event('app', %s, 'id')", body) == 404
    for query in ("add_secret('app', 's')", "add_source('other', 'local', 's')"):
        with raises("22023", "no secret"):
            db.sql(f"SELECT webhook.{query}")
    assert counts(db) == [0, 0] and db.sql("TABLE webhook.rejected_deliveries") == []


@pytest.mark.parametrize(
    ("sqlstate", "arguments"),
    [
        ("55000", "'app', 'typo', 'k'"),
        ("42704", "'ap', 'due', 'k'"),
        ("22023", "NULL, 'due', 'k'"),
        ("22023", "'app', NULL, 'k'"),
        ("22023", "'app', 'due', ''"),
        ("22023", "'app', 'due', repeat(':', 300)"),
        ("22023", "'app', 'due', 'k', NULL"),
        ("22023", "'app', 'due', 'k', to_jsonb(repeat('x', 4 << 20))"),
    ],
)
def test_a_bad_call_writes_nothing(db, app, sqlstate, arguments):
    with raises(sqlstate) as caught:
        app.sql(f"SELECT webhook.emit({arguments})")
    assert caught.value.diag.message_hint and counts(db) == [0, 0]


def test_these_events_are_like_any_others(db, app):
    subscribe(db, source="app", ordered=True, match={"ok": True})
    for event_type in ("booked", "paid"):
        emit(app, body={"ok": True}, event_type=event_type)
    with raises("55000", "no subscription"):
        emit(app, "unmatched")
    for expected in ("booked:k", "paid:k"):
        [job] = claim(app)
        assert (job.event_id, job.ordering) == (expected, "current")
        complete(app, job)
    assert db.column("SELECT what FROM webhook.trace('k')").count("job done") == 2
    assert db.one("SELECT webhook.replay_jobs('c', 'app', event_id => 'paid:k')") == 1
    jobs = claim(app)
    assert ids(jobs) == ["paid:k"]
    complete(app, *jobs)

    db.sql("CALL webhook.purge_bodies('0')")
    assert emit(app, event_type="paid") is False
    db.sql("""SELECT webhook.alter_source('app', '{"paused": true}')""")
    with raises("55000", "paused"):
        emit(app, "later")
    db.sql("CALL webhook.remove_source('app')")
    assert counts(db) == [0, 0]
