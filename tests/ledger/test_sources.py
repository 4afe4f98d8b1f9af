"""Sources, secrets, and how soon a change is seen."""

import os
import shutil
from functools import partial

import pytest

from support.cluster import server_directory
from support.database import raises
from support.deliveries import NO_WORK, SECRET, deliver, event
from support.editions import past_an_old_snapshot

ADD = "SELECT webhook.add_source(%s, %s, %s, %s)"
ADD_FILE = "SELECT webhook.add_secret('stripe', path => %s)"


def test_the_same_call_again_changes_nothing_even_after_later_changes(db):
    db.sql("""SELECT webhook.alter_source('stripe', '{"tolerance_seconds": 60}')""")
    db.sql("SELECT webhook.retire_secret(source, secret_id) FROM webhook.secrets")
    settings = "SELECT s, k FROM webhook.sources s, webhook.secrets k"
    before = db.sql(settings)
    assert db.one(ADD, "stripe", "stripe", SECRET, NO_WORK) is False
    assert db.sql(settings) == before


def test_another_call_for_the_same_name_is_refused(db):
    for provider, secret, options in (
        ("hmac", SECRET, NO_WORK),
        ("stripe", "whsec_other", NO_WORK),
        ("stripe", SECRET, '{"paused": true}'),
    ):
        with raises("42710", "already exists"):
            db.sql(ADD, "stripe", provider, secret, options)


def test_first_sources_can_be_added_at_the_same_time(bare):
    assert all(bare.race(4, lambda db, n: db.one(ADD, f"s{n}", "hmac", SECRET, "{}")))


def test_bad_settings_are_refused_without_showing_the_secret(bare):
    for arguments, text in (
        (("s", "strype", "hunter2", "{}"), "standard_webhooks, stripe"),
        (("s", "hunter2", "stripe", "{}"), "unknown provider"),
        (("s", "stripe", "hunter2", '{"tolerance": 1}'), "tolerance_seconds"),
        (("s", "stripe", "hunter2", '{"paused": "yes"}'), "true or false"),
        (("s", "stripe", "hunter2", "[]"), "JSON object"),
        (("s", "stripe", "", "{}"), "empty"),
        (("s", "stripe", "hunter2\n", "{}"), "whitespace"),
        (("s", "stripe", "\ufeffhunter2", "{}"), "byte order mark"),
        (("s", "stripe", "sk_live_hunter2", "{}"), "API key"),
        (("s", "standard_webhooks", "whsec_hunter2!", "{}"), "base64"),
        (("s ", "stripe", "hunter2", "{}"), "whitespace"),
        (("s" * 129, "stripe", "hunter2", "{}"), "128"),
    ):
        with raises("22023", text) as caught:
            bare.sql(ADD, *arguments)
        assert "hunter2" not in f"{caught.value}{caught.value.diag.context}"
    assert bare.sql("SELECT * FROM webhook.sources") == []


def test_options_merge_and_null_unsets_one(db):
    alter = "SELECT webhook.alter_source('stripe', %s)"
    db.sql(alter, '{"paused": true, "confirm": null}')
    assert db.one(alter, '{"tolerance_seconds": 9}') == {"paused": True, "tolerance_seconds": 9}
    assert db.one(alter, '{"paused": null}') == {"tolerance_seconds": 9}
    with raises("42704", '"strype" does not exist'):
        db.sql("SELECT webhook.alter_source('strype', '{}')")


def test_ids_cannot_change_once_there_is_an_event_even_one_in_flight(db):
    admin = db.another()
    db.sql("BEGIN")
    deliver(db, event("evt_1"))
    alter = """SELECT webhook.alter_source('stripe', '{"event_id": "body_sha256"}')"""
    altering = admin.blocked(lambda: admin.sql(alter))
    db.sql("COMMIT")
    with raises("55000", "derives its ids"):
        altering.result()


def test_rotation(db):
    old = db.one("SELECT secret_id FROM webhook.secrets")
    new = db.one("SELECT webhook.add_secret('stripe', 'whsec_new')")
    assert db.one("SELECT webhook.add_secret('stripe', 'whsec_new')") == new
    db.sql("SELECT webhook.retire_secret('stripe', %s, now() + '1 hour')", old)
    assert deliver(db, event("a")).outcome == "accepted"
    matched = "SELECT secret_id FROM webhook.secrets WHERE last_matched_at IS NOT NULL"
    assert db.column(matched) == [old]
    assert deliver(db, event("a"), secret="whsec_new").outcome == "duplicate"

    db.sql("SELECT webhook.retire_secret('stripe', %s)", old)
    db.sql("SELECT webhook.retire_secret('stripe', %s, 'infinity')", old)
    assert deliver(db, event("b")).reason == "bad_signature"
    assert "whsec" not in str(db.sql("SELECT * FROM webhook.secrets"))


def test_a_scheduled_retirement_happens_with_no_further_call(db):
    db.sql("SELECT webhook.retire_secret(source, secret_id, now() + '1s') FROM webhook.secrets")
    deliver(db, event("a"))
    db.sql("SELECT pg_sleep_until(retired_at + '10ms') FROM webhook.secrets")
    assert deliver(db, event("b")).reason == "no_active_secret"


@pytest.mark.parametrize("isolation", ["READ COMMITTED", "REPEATABLE READ", "SERIALIZABLE"])
def test_a_change_reaches_an_open_transaction_at_once(db, isolation):
    app = db.role("ingest")
    app.sql(f"BEGIN ISOLATION LEVEL {isolation}")
    assert deliver(app, event("a")).outcome == "accepted"
    db.sql("""SELECT webhook.alter_source('stripe', '{"paused": true}')""")
    again = partial(deliver, app, event("b"))
    assert past_an_old_snapshot(app, again).reason == "source_paused"
    db.sql("""SELECT webhook.alter_source('stripe', '{"paused": false}')""")
    db.sql("SELECT webhook.retire_secret(source, secret_id) FROM webhook.secrets")
    assert past_an_old_snapshot(app, again).reason == "no_active_secret"


def test_a_rolled_back_secret_is_forgotten(db):
    db.sql("BEGIN; SAVEPOINT s; SELECT webhook.add_secret('stripe', 'whsec_new')")
    assert deliver(db, event("a"), secret="whsec_new").outcome == "accepted"
    db.sql("ROLLBACK TO s")
    assert deliver(db, event("a"), secret="whsec_new").reason == "bad_signature"


@pytest.fixture
def file():
    folder = server_directory()
    yield folder / "secret"
    shutil.rmtree(folder)


@pytest.mark.parametrize("form", ["%s", "%s\n", "%s\r\n", "\ufeff%s\r\n"])
@pytest.mark.native("secret files")
def test_a_secret_file_as_editors_save_it(db, file, form):
    file.write_bytes((form % "whsec_file").encode())
    db.sql(ADD_FILE, str(file))
    assert deliver(db, event("a"), secret="whsec_file").outcome == "accepted"
    assert "whsec_file" not in db.cluster.tool("pg_dump", db.dsn).stdout


@pytest.mark.native("secret files")
def test_a_secret_file_can_be_replaced_and_gives_503_while_it_is_missing(db, file):
    file.write_text("whsec_one")
    db.sql(ADD_FILE, str(file))
    assert deliver(db, event("a"), secret="whsec_one").outcome == "accepted"
    file.unlink()
    assert deliver(db, event("b"), secret="whsec_two")[1:3] == (503, "no_active_secret")
    assert deliver(db, event("c")).outcome == "accepted"
    assert "unreadable" in str(db.sql("SELECT * FROM webhook.doctor() WHERE severity = 'error'"))
    file.write_text("whsec_two")
    assert deliver(db, event("b"), secret="whsec_two").outcome == "accepted"
    assert deliver(db, event("d"), secret="whsec_one").reason == "bad_signature"


@pytest.mark.native("secret files")
def test_a_file_that_cannot_hold_a_secret_is_refused(db, file):
    def refused(path, why):
        with raises("22023", why):
            db.sql(ADD_FILE, str(path))

    refused("secret", "not absolute")
    refused(file, "No such file")
    for content, why in (
        (b"\n", "empty"),
        (b"x" * 70_000, "64 KiB"),
        ("x".encode("utf-16"), "UTF"),
    ):
        file.write_bytes(content)
        refused(file, why)
    file.unlink()
    os.mkfifo(file)
    refused(file, "regular file")


@pytest.mark.native("secret files")
def test_a_secret_file_needs_the_right_to_read_files(db, file):
    file.write_text("whsec_file")
    admin = db.role("admin")
    with raises("42501", "pg_read_server_files"):
        admin.sql(ADD_FILE, str(file))
    with raises("42501", "pg_read_server_files"), db.transaction():
        db.sql(f"SET ROLE {admin.user}")
        db.sql(ADD_FILE, str(file))
    db.sql(f"GRANT pg_read_server_files TO {admin.user}")
    assert admin.one(ADD_FILE, str(file)) > 0
