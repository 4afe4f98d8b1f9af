"""Who can do what, and what nobody can."""

import pytest

from support.database import raises
from support.deliveries import SECRET, deliver, event
from support.editions import EDITION, install, installer

EVERYONE = {
    "verify_webhook",
    "inspect_delivery",
    "sign_delivery",
    "payload",
    "fingerprint",
    "version",
}
ONCE = {"once", "idempotency_key", "confirm"}
JOBS = {"claim_jobs", "complete_job", "fail_job", "postpone_job", "extend_lease", "run_jobs"}
CALLS = {
    "ingest": {"ingest_event", "try_ingest_event", "receive"} | ONCE,
    "work": {"emit", "remember", "recall", "event_headers", "claim_raw_jobs"} | JOBS | ONCE,
    "read": {"trace", "find", "doctor", "metrics", "event_headers"},
}
OWNER_ONLY = {"grant_access", "revoke_access", "distribute", "reset"}
ROUTINES = """SELECT proname FROM pg_proc WHERE pronamespace = 'webhook'::regnamespace
              AND proname !~ '^_' AND has_function_privilege(oid, 'EXECUTE')"""
RELATIONS = """SELECT relname FROM pg_class WHERE relnamespace = 'webhook'::regnamespace
               AND relkind IN ('r', 'v', 'S') AND has_table_privilege(oid, %s)"""
WRITES = "INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER, REFERENCES"


@pytest.mark.one_server
@pytest.mark.parametrize("level", [None, "ingest", "work", "read", "admin"])
def test_each_level_has_its_own_rights_and_no_more(db, level):
    role = db.role(level) if level else db.role()
    everything = set(db.column(ROUTINES))
    expected = everything - OWNER_ONLY if level == "admin" else CALLS.get(level, set()) | EVERYONE
    assert set(role.column(ROUTINES)) == expected
    assert role.column(RELATIONS, WRITES) == []

    deliver(db, event("evt_1"))
    readable = set(role.column(RELATIONS, "SELECT"))
    public = {name for name in db.column(RELATIONS, "SELECT") if name[0] != "_"} - {"drop_guard"}
    expected = {"read": public, "admin": public, "work": {"providers", "subscriptions"}}
    assert readable == expected.get(level, {"providers"})
    for name in readable:
        assert SECRET not in str(role.sql(f"SELECT * FROM webhook.{name}"))


def test_revoking_one_level_keeps_what_another_gives(db):
    role = db.role("ingest", "work", "admin")
    for level in ("admin", "ingest"):
        assert db.one("SELECT webhook.revoke_access(%s::regrole, %s)", role.user, level)
    assert set(role.column(ROUTINES)) == CALLS["work"] | EVERYONE
    db.sql("SELECT webhook.revoke_access(%s::regrole, 'work')", role.user)
    role.close()
    db.sql(f"DROP ROLE {role.user}")
    with raises("22023", "ingest, work, read, admin"):
        db.sql("SELECT webhook.grant_access('postgres', 'all')")


@pytest.mark.parametrize("mode", ["origin", "replica"])
def test_not_even_a_superuser_can_rewrite_the_ledger(db, mode):
    db.sql("SELECT webhook.subscribe('c', 'stripe'), webhook.once('a', 'k'), webhook.confirm()")
    deliver(db, event("evt_1"))
    db.sql(f"SET session_replication_role = {mode}")
    columns = set(db.row("SELECT * FROM webhook.events")._fields) - {"raw"}
    if db.one("SELECT webhook._is_distributed('webhook.events')"):
        # Citus refuses this one before our trigger can.
        columns.remove("source")
    for statement in (
        *(f"DELETE FROM webhook.{table}" for table in ("events", "once_keys", "_jobs")),
        *(f"TRUNCATE webhook.{table}" for table in ("events", "once_keys", "_jobs")),
        *(f"UPDATE webhook.events SET raw = NULL, {c} = NULL" for c in columns),
        "UPDATE webhook.events SET raw = 'other'",
        "UPDATE webhook.once_keys SET action = 'other'",
    ):
        with raises("42501", "is not allowed"):
            db.sql(statement)
    assert db.one("UPDATE webhook.events SET raw = NULL RETURNING event_id") == "evt_1"


@pytest.mark.one_server
@pytest.mark.native("surviving `DROP OWNED`")
def test_dropping_needs_cascade_once_there_is_a_source(bare):
    bare.sql("DROP EXTENSION webhook_ledger; CREATE EXTENSION webhook_ledger")
    bare.sql("SELECT webhook.add_source('s', 'hmac')")
    with raises("2BP01", "drop_guard"):
        bare.sql("DROP EXTENSION webhook_ledger")
    bare.sql("DROP EXTENSION webhook_ledger CASCADE")


@pytest.mark.one_server
def test_default_privileges_open_no_hole(new_database):
    db = new_database()
    role = db.role()
    for kind in ("TABLES", "SEQUENCES", "ROUTINES", "SCHEMAS"):
        grant = f"GRANT ALL ON {kind} TO {role.user}, PUBLIC"
        db.sql(f"ALTER DEFAULT PRIVILEGES FOR ROLE {installer(db)} {grant}")
    install(db)
    db.sql("SELECT webhook.add_source('s', 'hmac')")
    assert role.column(RELATIONS, f"SELECT, {WRITES}") == ["providers"]
    assert set(role.column(ROUTINES)) == EVERYONE
    assert not role.one("SELECT has_schema_privilege('webhook', 'CREATE')")


@pytest.mark.one_server
def test_a_schema_that_someone_else_prepared_is_refused(new_database):
    db = new_database()
    for preparation in (
        f"CREATE SCHEMA webhook AUTHORIZATION {db.role().user}",
        "CREATE SCHEMA webhook; CREATE FUNCTION webhook.once(text, text) RETURNS bool RETURN true",
    ):
        db.sql(preparation)
        with raises("55000", "empty and owned by a superuser" if EDITION == "native" else "owned"):
            install(db)
        db.sql("DROP SCHEMA webhook CASCADE")


@pytest.mark.one_server
@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_a_database_that_is_not_utf8_is_refused(new_database, encoding):
    with raises("0A000", "needs a UTF8 database"):
        install(new_database(f"ENCODING {encoding} TEMPLATE template0"))


def test_a_callers_search_path_changes_nothing(db):
    db.sql(
        """CREATE FUNCTION public.trap(text, text) RETURNS bool RETURN 1 / (random() * 0)::int = 1;
           CREATE OPERATOR public.= (LEFTARG = text, RIGHTARG = text, FUNCTION = public.trap);
           CREATE FUNCTION handle(webhook.job) RETURNS int RETURN 1;
           SELECT webhook.subscribe('c', 'stripe')"""
    )
    admin = db.role("admin")
    admin.sql(
        "SET search_path = public, pg_catalog; CREATE TEMP TABLE text (); CREATE TEMP TABLE uuid ()"
    )
    assert [deliver(admin, event("a")).outcome for _ in "12"] == ["accepted", "duplicate"]
    admin.sql("CALL webhook.run_jobs('c', 'handle')")
    admin.sql("CALL webhook.purge_bodies('0')")
    assert db.row("SELECT state, raw FROM webhook.jobs, webhook.events") == ("done", None)


def test_every_public_object_has_a_comment(db):
    assert not db.sql(
        """SELECT proname FROM pg_proc WHERE pronamespace = 'webhook'::regnamespace
           AND proname !~ '^_' AND obj_description(oid, 'pg_proc') IS NULL
           UNION ALL
           SELECT relname FROM pg_class WHERE relnamespace = 'webhook'::regnamespace
           AND relname !~ '^_' AND relkind IN ('r', 'v')
           AND obj_description(oid, 'pg_class') IS NULL"""
    )


def test_no_printed_plan_holds_a_secret(db):
    admin, printed = db.role("admin"), []
    admin.conn.add_notice_handler(lambda notice: printed.append(notice.message_detail or ""))
    admin.sql("SET debug_print_plan = on; SET client_min_messages = log")
    admin.sql("SELECT * FROM webhook.doctor(), webhook.secrets")
    admin.sql("SELECT webhook.add_secret('stripe', 'whsec_mine')")
    deliver(admin, event("evt_1"))
    plans = " ".join(" ".join(printed).split())
    mine, stored = (" ".join(map(str, secret.encode())) for secret in ("whsec_mine", SECRET))
    assert mine in plans
    assert stored not in plans
