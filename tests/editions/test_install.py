"""Running the SQL edition's file, in each way that people do."""

import os
import re
import shutil
import subprocess

import psycopg
import pytest
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import create_engine

from editions.hosting import dumped, ensure_role, errors, once, tenant, written
from support.database import raises
from support.deliveries import add_stripe, deliver, event, take_key
from support.editions import OWNER, install, sql_file
from support.filled import fill
from support.pages import ROOT

pytestmark = once

# From 18 on, pgcrypto adds a setting as it loads.
SETTINGS = "SELECT name, setting FROM pg_settings WHERE name !~ '^pgcrypto' ORDER BY 1"
PGCRYPTO = "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'pgcrypto'"
NODE = """
    import { readFileSync } from "node:fs";
    import pg from "pg";
    const client = new pg.Client();
    await client.connect();
    await client.query(readFileSync(0, "utf8"));
    await client.end();"""


@pytest.fixture
def empty(new_database):
    return new_database()


def assert_it_works(owner, event_id="evt_1"):
    assert owner.one("SELECT edition FROM webhook.version()") == "sql"
    add_stripe(owner)
    assert deliver(owner, event(event_id)).outcome == "accepted"
    assert deliver(owner, event(event_id)).outcome == "duplicate"
    assert deliver(owner, event("forged"), secret="whsec_other").reason == "bad_signature"
    assert errors(owner) == []


def psql(owner, path, *options):
    return owner.cluster.tool(
        "psql", "-X", "-vON_ERROR_STOP=1", *options, "-f", path, owner.dsn, check=False
    )


def test_make_sql_needs_no_rust_and_the_file_none_of_the_extension(tmp_path):
    for folder in ("scripts", "sql", "providers"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for file in ("Makefile", "Cargo.toml"):
        shutil.copy(ROOT / file, tmp_path)
    (tools := tmp_path / "bin").mkdir()
    for tool in ("make", "bash", "sed", "awk", "cat", "dirname", "mkdir", "echo"):
        (tools / tool).symlink_to(shutil.which(tool))
    made = subprocess.run(
        ["make", "sql"], cwd=tmp_path, env={"PATH": str(tools)}, capture_output=True
    )
    assert made.returncode == 0, made.stderr
    assert made.stderr == b""
    text = (tmp_path / "dist/webhook_ledger.sql").read_text()
    assert text == sql_file()
    assert "LANGUAGE c " not in text and "MODULE_PATHNAME" not in text
    # So it reads the same in every client encoding, and has no placeholder of a migration tool.
    assert text.isascii() and "${" not in text


@pytest.mark.parametrize("options", [[], ["-1"]])
def test_through_psql(empty, options):
    owner = tenant(empty)
    done = psql(owner, written(empty), *options)
    assert (done.returncode, done.stdout, done.stderr) == (0, "DO\n", "")
    assert_it_works(owner)
    assert owner.one(PGCRYPTO) == "public"


def test_through_node_postgres_into_the_roles_default_schema(empty):
    owner = tenant(empty)
    owner.sql(f"CREATE SCHEMA {OWNER}")
    server = {"PGHOST": str(empty.cluster.dir), "PGPORT": str(empty.cluster.port)}
    subprocess.run(
        ["node", "--input-type=module", "--eval", NODE],
        cwd=ROOT / "tests/clients/node",
        env=os.environ | server | {"PGUSER": OWNER, "PGDATABASE": empty.name},
        input=sql_file().encode(),
        check=True,
    )
    assert_it_works(owner)
    assert owner.one(PGCRYPTO) == OWNER


def test_inside_a_migration_whose_settings_stay(empty):
    owner = tenant(empty)
    owner.sql("DO $$ BEGIN END $$; SET search_path = pg_catalog; SET lock_timeout = '20s'")
    outside = owner.sql(SETTINGS)
    with owner.transaction():
        owner.sql(
            """SET LOCAL standard_conforming_strings = off; SET LOCAL datestyle = German;
               SET LOCAL client_min_messages = log; SET LOCAL quote_all_identifiers = on;
               SET LOCAL row_security = off"""
        )
        inside = owner.sql(SETTINGS)
        owner.sql(sql_file())
        assert owner.sql(SETTINGS) == inside
        add_stripe(owner)
    assert owner.sql(SETTINGS) == outside
    assert owner.notices == []
    assert_it_works(owner)
    assert take_key(empty.role("ingest"), "a", "k")
    assert empty.role().one("SELECT count(*) FROM webhook.providers") >= 45


@pytest.mark.parametrize("schema", ["public", "extensions"])
def test_an_owner_that_cannot_log_in_and_a_pgcrypto_that_moves(empty, schema):
    ensure_role(empty, "silent_owner", "NOLOGIN")
    ensure_role(empty, "migrator", "LOGIN NOINHERIT IN ROLE silent_owner")
    empty.sql(
        f"""GRANT CREATE ON DATABASE {empty.name} TO silent_owner;
            CREATE SCHEMA extensions; GRANT USAGE ON SCHEMA extensions TO PUBLIC;
            CREATE EXTENSION pgcrypto SCHEMA {schema}"""
    )
    migrator = empty.another("migrator")
    migrator.sql("SET ROLE silent_owner")
    migrator.sql(sql_file())
    assert_it_works(migrator)
    assert empty.one(PGCRYPTO) == schema
    empty.sql("CREATE SCHEMA elsewhere; ALTER EXTENSION pgcrypto SET SCHEMA elsewhere")
    assert deliver(empty.role("ingest"), event("evt_2")).outcome == "accepted"
    migrator.sql(sql_file())
    migrator.sql("RESET ROLE")
    with raises("55000", "SET ROLE silent_owner"):
        migrator.sql(sql_file())


def test_a_late_failure_is_short_and_leaves_nothing(empty):
    owner = tenant(empty)
    empty.sql(
        """CREATE FUNCTION no_policies() RETURNS event_trigger LANGUAGE plpgsql
           AS $$ BEGIN RAISE insufficient_privilege USING MESSAGE = 'not on this plan'; END $$;
           CREATE EVENT TRIGGER no_policies ON ddl_command_start WHEN TAG IN ('CREATE POLICY')
           EXECUTE FUNCTION no_policies()"""
    )
    before = dumped(empty)
    done = psql(owner, written(empty), "-vVERBOSITY=verbose")
    assert done.returncode == 3
    assert "42501: not on this plan" in done.stderr and len(done.stderr) < 500
    assert dumped(empty) == before


def test_a_role_without_create_is_told_so(empty):
    ensure_role(empty, OWNER)
    with raises("42501", "CREATE") as caught:
        empty.another(OWNER).sql(sql_file())
    assert len(str(caught.value)) < 500


def test_many_at_once_take_turns(empty):
    owner = tenant(empty)
    owner.race(3, lambda connection, _: connection.sql(sql_file()))
    assert_it_works(owner)


def test_a_second_run_changes_nothing_and_waits_for_no_delivery(bare):
    fill(bare)
    before = dumped(bare)
    owner, receiver = bare.another(OWNER), bare.another()
    owner.sql("SET lock_timeout = '10s'")
    receiver.sql("BEGIN")
    deliver(receiver, event("open"))
    owner.sql(sql_file())
    receiver.sql("ROLLBACK")
    assert owner.notices == []
    assert dumped(bare) == before


def test_it_refuses_the_native_edition(empty):
    install(empty, "native")
    for db in (empty, tenant(empty)):
        with raises("55000", "the native edition"):
            db.sql(sql_file())


def test_the_native_edition_refuses_it(bare):
    with raises("55000", "must be empty"):
        install(bare, "native")


@pytest.mark.parametrize(
    ("schema", "complaint"),
    [
        ("CREATE SCHEMA webhook; GRANT ALL ON SCHEMA webhook TO PUBLIC", "is owned by postgres"),
        (f"CREATE SCHEMA webhook AUTHORIZATION {OWNER} CREATE TABLE mine ()", "must be empty"),
    ],
)
def test_it_refuses_a_schema_that_is_not_ours(empty, schema, complaint):
    owner = tenant(empty)
    empty.sql(schema)
    before = dumped(empty)
    with raises("55000", complaint):
        owner.sql(sql_file())
    assert dumped(empty) == before


def test_it_refuses_a_database_that_is_not_utf8(new_database):
    owner = tenant(new_database("TEMPLATE template0 ENCODING LATIN1"))
    with raises("0A000", "UTF8"):
        owner.sql(sql_file())


ROUTINES = """SELECT oid::regprocedure::text, prosrc FROM pg_proc
              WHERE pronamespace = 'webhook'::regnamespace ORDER BY 1"""


def test_through_alembic_it_gives_the_same_routines(empty, bare):
    owner = tenant(empty)
    engine = create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(owner.dsn))
    with engine.begin() as connection:
        Operations(MigrationContext.configure(connection)).execute(sql_file())
    engine.dispose()
    assert owner.sql(ROUTINES) == bare.sql(ROUTINES)
    assert_it_works(owner)


def test_the_manuals_separate_owner_ends_with_the_migration(empty):
    [recipe] = re.findall(
        r"CREATE ROLE ledger_owner.*?(?=```)", (ROOT / "docs/install.md").read_text(), re.S
    )
    assert "CURRENT_USER" not in recipe
    ensure_role(empty, "deployer", "LOGIN CREATEROLE")
    empty.sql(f"ALTER DATABASE {empty.name} OWNER TO deployer")
    names = {"ledger_owner": f"{empty.name}_owner", "shop": empty.name, "migrator": "deployer"}
    script = re.sub("|".join(names), lambda name: names[name[0]], recipe)
    deployer = empty.another("deployer")
    with deployer.transaction():
        deployer.sql(re.sub("^--.*", lambda _: sql_file(), script, count=1, flags=re.M))
        assert deployer.one("SELECT current_user") == "deployer"
    owner = "SELECT nspowner::regrole::text FROM pg_namespace WHERE nspname = 'webhook'"
    assert empty.one(owner) == names["ledger_owner"]


def test_a_test_database_from_a_dump_without_privileges_works_for_its_owner(bare, new_database):
    flags = ["--schema-only", "--no-privileges", "--no-owner"]
    structure = bare.cluster.tool("pg_dump", *flags, bare.dsn).stdout
    loaded = new_database()
    owner = tenant(loaded)
    assert psql(owner, written(loaded, structure)).returncode == 0
    add_stripe(owner)
    assert deliver(owner, event("a")).outcome == "accepted"
    ensure_role(loaded, "stranger")
    with raises("42501"):
        deliver(loaded.another("stranger"), event("b"))
