"""Default privileges and restores give strangers nothing, whatever the catalog says they have."""

import re

import psycopg
import pytest

from editions.hosting import API_ROLES, dumped, errors, grant_everything_by_default, once, tenant
from support.database import raises
from support.deliveries import SECRET, deliver, event, signature
from support.editions import OWNER, sql_file
from support.filled import contents, fill

pytestmark = once

# NULL only where no value is at hand, since a STRICT routine would then not even start.
CALLS = """
    SELECT proname, prosecdef, format('%s %s(%s)',
        CASE prokind WHEN 'p' THEN 'CALL' ELSE 'SELECT' END, p.oid::regproc, (
        SELECT string_agg(CASE WHEN provariadic <> 0 AND n = pronargs THEN 'VARIADIC ' ELSE '' END
            || CASE WHEN t.typtype = 'p' THEN '1' ELSE format('%L::%s', CASE
            WHEN t.typcategory = 'A' OR t.typname ~ '^json' THEN '{}'
            WHEN t.typname = 'regclass' THEN 'pg_class' WHEN t.typname = 'regrole' THEN 'anon'
            WHEN t.typname = 'uuid' THEN gen_random_uuid()::text WHEN t.typname = 'tid' THEN '(0,1)'
            WHEN t.typcategory = 'D' THEN 'now' WHEN t.typcategory = 'S' THEN 'stripe'
            WHEN t.typcategory <> 'C' THEN '1' END, t.oid::regtype) END, ', ' ORDER BY n)
        FROM unnest(CASE prokind WHEN 'p' THEN coalesce(proallargtypes, proargtypes::oid[])
                    ELSE proargtypes::oid[] END) WITH ORDINALITY a (type, n)
        JOIN pg_type t ON t.oid = a.type))
    FROM pg_proc p
    WHERE pronamespace = 'webhook'::regnamespace AND prorettype <> 'trigger'::regtype"""
RELATIONS = """
    SELECT c.oid::regclass::text, a.attname FROM pg_class c
    JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = 1
    WHERE relnamespace = 'webhook'::regnamespace AND relkind IN ('r', 'v')"""
SOURCES = """
    SELECT proname, bool_or(prosecdef),
           string_agg(coalesce(pg_get_function_sqlbody(oid), prosrc), '')
    FROM pg_proc WHERE pronamespace = 'webhook'::regnamespace GROUP BY 1"""
CHECKS_FIRST = (
    r"(?s)\s*(SELECT|(DECLARE((?!webhook\.\w+\().)*?)?BEGIN\s+PERFORM) webhook\._check_rights\(\)"
)
# Everyone may use a type anyway.
STRANGERS_GRANT = r"^GRANT .* ON (?!TYPE)\w+ webhook\b.* TO (anon|authenticated);"
# Each is shown to be harmless by the test below.
WITHOUT_CHECK = {"doctor", "_settle_commit"}


def attempt(db, statement):
    """The rows that it gives, or None if it fails. What it changes stays."""
    try:
        return db.sql(statement)
    except psycopg.Error as error:
        assert SECRET not in str(error)
        is_miswritten = error.sqlstate in ("42601", "42883", "42725") and not error.diag.context
        assert not is_miswritten, statement
        return None


def sources(db):
    return {
        name: (is_definer, re.sub(r"^#.*", "", text, flags=re.M))
        for name, is_definer, text in db.sql(SOURCES)
    }


def reaches_no_table(db, routine):
    """Neither it nor anything that it calls names a relation of ours or runs dynamic SQL."""
    routines = sources(db)
    relations = {name for name, _ in db.sql(RELATIONS)}
    seen, waiting = set(), {routine}
    while waiting:
        seen.add(name := waiting.pop())
        text = routines[name][1]
        named = set(re.findall(r"webhook\.(\w+)", text))
        if "EXECUTE" in text or relations & {f"webhook.{other}" for other in named}:
            return False
        waiting |= named & routines.keys() - seen
    return True


def rows_of(db):
    tables = db.column("SELECT tablename FROM pg_tables WHERE schemaname = 'webhook'")
    return {name: db.column(f"SELECT t::text FROM webhook.{name} t ORDER BY 1") for name in tables}


def assert_shut(db, role):
    """Tries every routine, table and view as that role."""
    before = rows_of(db)
    stranger = db.another(role)
    stranger.sql("SET statement_timeout = '20s'")
    body = event("from_a_stranger")
    with raises("42501"):
        stranger.sql("SELECT webhook.receive('stripe', %s, %s)", body, signature(body))
    is_intact = db.one("SELECT webhook._rights_are_intact()")
    for_everyone = {p.split(".")[1] for p in db.column("SELECT webhook._privileges('everyone')")}
    calls = db.sql(CALLS)
    assert len(calls) > 200
    for name, is_definer, call in calls:
        rows = attempt(stranger, call)
        assert not re.search(f"{SECRET}|pi_1|{b'pi_1'.hex()}", str(rows)), call
        if is_definer and rows is not None and not (is_intact and name in for_everyone):
            assert name == "doctor" or reaches_no_table(db, name), call
    for name, column in db.sql(RELATIONS):
        if not (is_intact and name == "webhook.providers"):
            assert not attempt(stranger, f"SELECT * FROM {name}"), name
        assert attempt(stranger, f"INSERT INTO {name} ({column}) VALUES (NULL)") is None, name
        assert attempt(stranger, f"TRUNCATE {name}") is None, name
        assert not attempt(stranger, f"UPDATE {name} SET {column} = {column} RETURNING 1"), name
        assert not attempt(stranger, f"DELETE FROM {name} RETURNING 1"), name
    assert rows_of(db) == before


def restored(db, copy, *options):
    """Restores as the copy's owner, which is no superuser."""
    path = db.cluster.dir / f"{db.name}.dump"
    db.cluster.tool("pg_dump", "-Fc", "-f", path, db.dsn)
    copy.sql(f"GRANT CREATE ON SCHEMA public TO {OWNER}")
    dsn = db.cluster.dsn(copy.name, OWNER)
    db.cluster.tool("pg_restore", "--exit-on-error", "--no-owner", *options, "-d", dsn, path)


def test_every_definer_checks_the_rights_first_or_is_harmless(bare):
    routines = sources(bare)
    unchecked = {
        name
        for name, (is_definer, text) in routines.items()
        if is_definer and not re.match(CHECKS_FIRST, text)
    }
    assert {name for name in unchecked if not reaches_no_table(bare, name)} == WITHOUT_CHECK
    assert not reaches_no_table(bare, "receive")
    # The one gives its first finding and stops, and the other checks before its only write.
    first = r"\s*BEGIN\s+RETURN QUERY SELECT \* FROM webhook._doctor_edition\(\);"
    assert re.match(first + r"\s+IF FOUND THEN\s+RETURN;", routines["doctor"][1])
    assert "webhook._check_rights(), webhook._write_counts()" in routines["_settle_commit"][1]


def test_an_install_under_default_privileges(new_database):
    db = new_database()
    owner = tenant(db)
    grant_everything_by_default(owner, db)
    owner.sql(sql_file())
    fill(db)
    assert errors(owner) == []
    assert not re.search(STRANGERS_GRANT, dumped(db), re.M)
    assert_shut(db, "anon")


@pytest.mark.parametrize(
    ("options", "defaults"), [(["--no-acl"], False), (["--no-acl"], True), ([], True)]
)
def test_a_restore_that_opens_the_rights_is_shut_reported_and_mended(
    bare, new_database, options, defaults
):
    fill(bare)
    receiver = bare.role("ingest").user
    copy = new_database()
    owner = tenant(copy)
    grant_everything_by_default(owner if defaults else copy, copy)
    restored(bare, copy, *options)
    # Whoever sees "permission denied for schema" tries this next.
    owner.sql("GRANT USAGE ON SCHEMA webhook TO PUBLIC")
    [finding] = owner.sql("SELECT * FROM webhook.doctor()")
    assert finding.severity == "error" and "Run webhook_ledger.sql again" in finding.hint
    if defaults:
        with raises("42501", "Run webhook_ledger.sql again"):
            deliver(owner, event("new"))
    else:  # As from Rails's structure.sql: no table is open, so the owner alone may go on.
        assert deliver(owner, event("old")).outcome == "duplicate"
    assert_shut(copy, "anon")

    owner.sql(sql_file())
    assert errors(owner) == []
    assert not re.search(STRANGERS_GRANT, dumped(copy), re.M)
    if "--no-acl" in options:
        assert owner.one("SELECT webhook.grant_access(%s::regrole, 'ingest')", receiver)
    assert deliver(copy.another(receiver), event("old")).outcome == "duplicate"
    assert deliver(copy.another(receiver), event("new")).outcome == "accepted"
    for role in API_ROLES:
        with raises("42501"):
            deliver(copy.another(role), event("newer"))


def test_a_restore_with_its_privileges_needs_no_mending(bare, new_database):
    fill(bare)
    copy = new_database()
    tenant(copy)
    restored(bare, copy)
    assert errors(copy) == []
    assert contents(copy) == contents(bare)


def test_mending_removes_what_a_stranger_added_meanwhile(db):
    owner, stranger = db.another(OWNER), db.role()
    owner.sql(f"GRANT ALL ON ALL TABLES IN SCHEMA webhook TO {stranger.user}")
    owner.sql(f"GRANT ALL ON SCHEMA webhook TO {stranger.user}")
    stranger.sql(
        """CREATE FUNCTION webhook.theirs() RETURNS trigger LANGUAGE plpgsql
           AS 'BEGIN RETURN NULL; END';
           CREATE TRIGGER theirs BEFORE INSERT ON webhook.events
           FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()"""
    )
    with raises("55000", f"function webhook.theirs() belongs to {stranger.user}"):
        owner.sql(sql_file())
    owner.sql("DROP FUNCTION webhook.theirs")
    owner.sql(sql_file())
    [warning] = owner.notices
    assert "dropped trigger theirs" in warning
    assert errors(owner) == []
    assert deliver(owner, event("evt_1")).outcome == "accepted"


def test_the_right_to_create_in_the_schema_is_reported_and_taken_back(db):
    owner, stranger = db.another(OWNER), db.role()
    owner.sql(f"GRANT ALL ON SCHEMA webhook TO {stranger.user}")
    assert errors(owner) == [f"{stranger.user} may create objects in schema webhook"]
    owner.sql(sql_file())
    assert errors(owner) == []


def test_a_users_own_definer_wrapper_works(db):
    author, caller = db.role("ingest"), db.role()
    db.sql(f"GRANT CREATE ON SCHEMA public TO {author.user}")
    author.sql(
        """CREATE FUNCTION stripe_hook(raw bytea, sig text) RETURNS text
           LANGUAGE sql SECURITY DEFINER SET search_path = ''
           AS $$ SELECT outcome FROM webhook.receive('stripe', raw, sig) $$"""
    )
    body = event("evt_1")
    for outcome in ("accepted", "duplicate"):
        assert caller.one("SELECT stripe_hook(%s, %s)", body, signature(body)) == outcome
    assert db.one("SELECT count(*) FROM webhook.events") == 1
    with raises("42501"):
        deliver(caller, event("evt_2"))


def test_doctor_stays_useful_beside_roles_that_read_or_write_all_data(db):
    platform = db.role()
    db.sql(f"GRANT pg_read_all_data, pg_write_all_data TO {platform.user}, {OWNER}")
    try:
        owner = db.another(OWNER)
        owner.sql(sql_file())
        assert deliver(owner, event("evt_1")).outcome == "accepted"
        assert errors(owner) == []
        found = owner.column("SELECT problem FROM webhook.doctor() WHERE problem ~ '_all_data'")
        assert len([problem for problem in found if platform.user in problem]) == 2
        assert not [problem for problem in found if OWNER in problem]
        owner.sql("ALTER TABLE webhook.events DISABLE TRIGGER keep_rows")
        assert errors(owner) == ["trigger keep_rows on webhook.events is disabled"]
    finally:
        db.sql(f"REVOKE pg_read_all_data, pg_write_all_data FROM {platform.user}, {OWNER}")
