"""One careless statement or setting must not cost the ledger."""

import re

import pytest

from support.database import raises
from support.deliveries import SECRET, deliver, event, take_key
from support.jobs import claim, fail, send, subscribe

TABLES = """SELECT oid::regclass::text FROM pg_class
            WHERE relnamespace = 'webhook'::regnamespace AND relkind = 'r'"""


@pytest.mark.one_server
@pytest.mark.native("surviving `DROP OWNED`")
@pytest.mark.parametrize("use", ["add_source('s', 'hmac')", "once('a', 'k')"])
def test_a_ledger_in_use_is_dropped_only_with_cascade(new_database, use):
    db = new_database()
    installer = db.role()
    db.sql(f"ALTER ROLE {installer.user} SUPERUSER")
    installer.sql("CREATE EXTENSION webhook_ledger")
    installer.sql(f"SELECT webhook.{use}, webhook.confirm()")
    assert db.sql("SELECT * FROM webhook.drop_guard") == []
    for statement in (f"DROP OWNED BY {installer.user}", "DROP EXTENSION webhook_ledger"):
        with raises("2BP01", "drop_guard"):
            db.sql(statement)
    db.sql(f"DROP OWNED BY {installer.user} CASCADE")


def test_the_first_keys_wait_for_nobody(bare):
    first = bare.another()
    first.sql("BEGIN; SELECT webhook.once('a', '1')")
    assert take_key(bare, "a", "2")
    first.sql("ROLLBACK")
    assert take_key(bare, "a", "3")
    assert bare.one("SELECT to_regclass('webhook.drop_guard')")


def test_no_table_can_be_truncated(db):
    for table in db.column(TABLES):
        with raises("42501", "TRUNCATE is not allowed"):
            db.sql(f"TRUNCATE {table}")


def test_no_routine_depends_on_standard_conforming_strings(db):
    bodies = "SELECT proname, prosrc FROM pg_proc WHERE pronamespace = 'webhook'::regnamespace"
    quoted = re.compile(r"--[^\n]*|(\$\w+\$).*?\1|\bE'(?:\\.|''|[^'])*'|('(?:''|[^'])*')", re.S)
    for name, body in db.sql(bodies):
        assert not [text for _, text in quoted.findall(body) if "\\" in text], name

    old = db.another()
    old.sql("SET standard_conforming_strings = off")
    subscribe(old, "cs", event_types=["s_\\.*"])
    for kind in ("s_\\.x", "sx\\.x"):
        deliver(old, event(kind, kind))
    assert old.column("SELECT event_id FROM webhook.jobs") == ["s_\\.x"]


def test_revoking_a_level_that_a_role_lacks_takes_nothing(db):
    role = db.role()
    db.sql(f"GRANT SELECT ON webhook.events TO {role.user}")
    assert db.one("SELECT webhook.revoke_access(%s::regrole, 'read')", role.user) is False
    assert role.sql("SELECT * FROM webhook.events") == []


def test_a_purge_clears_the_errors_that_may_quote_a_body(db):
    subscribe(db, max_attempts=1)
    send(db, "cancelled", "dead")
    for job in claim(db):
        fail(db, job, "cannot write to ada@example.com")
    db.sql("SELECT webhook.cancel_jobs('c', 'stripe', 'cancelled')")
    db.sql("CALL webhook.purge_bodies('0')")
    assert db.column("SELECT event_id FROM webhook.jobs WHERE last_error IS NOT NULL") == ["dead"]


def test_a_long_statement_judges_a_signature_by_the_clock(db):
    db.sql("""SELECT webhook.alter_source('stripe', '{"tolerance_seconds": 1}')""")
    late = """SELECT v.outcome FROM pg_sleep(2.1) nap, convert_to(nap || '{"id": 1}', 'UTF8') raw,
              webhook.try_ingest_event('stripe', raw,
                  webhook.sign_delivery('stripe', raw, %s, at => clock_timestamp())) v"""
    assert db.one(late, SECRET) == "accepted"
