"""Finding the database, `install` and `add-source`."""

import os
import pty
import shutil
import socket
import subprocess
import termios

import pytest

from cli.program import Program
from cli.tls import self_signed
from support import releases
from support.cluster import OWNER as SERVER
from support.cluster import Cluster
from support.database import wait_until
from support.deliveries import SECRET, deliver, event
from support.editions import EDITION, OWNER, installer, sql_file
from support.pgbouncer import PgBouncer

LEVELS = {
    ("add-source", "stripe"): "admin",
    ("serve", "--listen", "0"): "ingest",
    ("send", "stripe"): "read",
    ("tail",): "read",
    ("trace", "pi_1"): "read",
    ("jobs",): "read",
    ("retry", "c"): "admin",
    ("doctor",): "read",
    ("adopt", "t", "id", "--action", "a", "--repeat-when", "in_table"): "admin",
    ("maintain",): "admin",
    ("console", "--listen", "0"): "read",
}


def test_each_command_says_that_the_ledger_is_missing(new_database):
    program = Program(new_database())
    for command in LEVELS:
        assert "has no ledger\nhint: Run `webhook-ledger install`" in program.fails(*command)


def test_each_command_gives_the_grant_that_it_lacks(db):
    role = db.role("work")
    for command, level in LEVELS.items():
        grant = f"SELECT webhook.grant_access('{role.user}', '{level}');"
        assert grant in Program(role).fails(*command)


@pytest.mark.once
def test_each_commands_help_has_an_example(db):
    for name, *_ in [*LEVELS, ["install"]]:
        assert f"webhook-ledger {name}" in Program(db).ok(name, "--help").out.split("Examples:")[1]


@pytest.mark.once
def test_a_wrong_address_is_explained_without_its_password(db):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        here, nobody = (f"127.0.0.1:{port}" for port in (db.cluster.port, closed.getsockname()[1]))
        for url, cause in {
            f"postgres://postgres:{SECRET}@{nobody}/x": f"cannot connect to PostgreSQL at {nobody}",
            f"postgres://postgres:{SECRET}@{here}/absent": 'database "absent" does not exist',
            f"postgres://stranger:{SECRET}@{here}/postgres": 'role "stranger" does not exist',
            f"mysql://me:{SECRET}@{nobody}/x": "is not a PostgreSQL address",
            f"postgres://{nobody}/{SECRET}@{nobody}/x": "is not a PostgreSQL address",
            f"postgres://{here}/x?sslmode={SECRET}": "is not a PostgreSQL address",
        }.items():
            error = Program(db, DATABASE_URL=url).fails("doctor")
            assert cause in error and "hint: Set DATABASE_URL" in error


@pytest.mark.once
def test_it_takes_the_pg_variables_and_libpqs_other_form(db):
    variables = {"PGPORT": db.cluster.port, "PGUSER": db.user, "PGDATABASE": db.name}
    for env in ({"DATABASE_URL": None} | variables, {"DATABASE_URL": db.dsn}):
        assert Program(db, **env).ok("jobs", "--json").json == []


class SessionPooler(PgBouncer):
    def _write(self, name, lines):
        super()._write(name, [line.replace("= transaction", "= session") for line in lines])


@pytest.mark.once
def test_it_works_behind_a_session_pooler(db):
    with SessionPooler(db.cluster) as pooler:
        program = Program(db, DATABASE_URL=pooler.dsn(db.name))
        with program.listen("serve", "--pool", 1) as server:
            assert [server.deliver(event(name)) for name in "ab"] == [200, 200]
            assert len(program.ok("trace", "pi_1", "--json").json["steps"]) == 2


@pytest.mark.once
def test_tls_trusts_the_named_roots_alone(tmp_path):
    cluster = Cluster({"ssl": "on", "ssl_cert_file": "tls", "ssl_key_file": "tls"}, loopback=True)
    right, wrong = self_signed(cluster.data / "tls"), self_signed(tmp_path / "other")
    right.chmod(0o600)
    if SERVER:
        shutil.chown(right, SERVER["user"])
    with cluster, cluster.ledger() as db:

        def connects(options, host="127.0.0.1", **env):
            url = f"postgres://postgres@{host}:{cluster.port}/postgres?{options}"
            return Program(db, DATABASE_URL=url, **env).run("jobs").code == 0

        assert connects("sslmode=require")
        assert connects(f"sslmode=verify-full&sslrootcert={right}")
        assert connects("", PGSSLMODE="verify-full", PGSSLROOTCERT=right)
        assert connects("sslrootcert=system", SSL_CERT_FILE=right)
        assert connects(f"sslmode=verify-ca&sslrootcert={right}", "localhost")
        assert not connects(f"sslmode=verify-full&sslrootcert={right}", "localhost")
        assert not connects("sslmode=verify-full")
        assert not connects("sslrootcert=system")
        assert not connects(f"sslmode=require&sslrootcert={wrong}")
        assert not connects(f"sslmode=verify-full&sslrootcert={wrong}", SSL_CERT_FILE=right)


@pytest.mark.once
def test_an_ordinary_role_installs_the_sql_edition(new_database):
    db = new_database()
    owner = Program(db.another(installer(db, "sql")))
    assert "a role with CREATE" in owner.fails("install")
    db.sql(f"GRANT CREATE ON DATABASE {db.name} TO {OWNER}")
    assert "Installed the ledger" in owner.ok("install").out
    assert "is already at" in owner.ok("install").out
    assert db.one("SELECT edition FROM webhook.version()") == "sql"
    assert Program(db, DATABASE_URL="nonsense").ok("install", "--print").out == sql_file()


def test_an_older_ledger_is_named_and_updated(new_database):
    db = releases.create(new_database(), "0.2.0")
    db.sql("SELECT webhook.add_source('stripe', 'stripe', %s)", SECRET)
    deliver(db, event("old"))
    owner = Program(db.another(installer(db)))
    assert "the ledger is at 0.2.0" in (error := owner.fails("doctor"))
    if EDITION == "native":
        assert "ALTER EXTENSION webhook_ledger UPDATE" in error
        assert owner.fails("install") == error
        db.sql(releases.UPDATE)
        assert "The native edition is installed" in owner.ok("install").out
    else:
        assert "webhook-ledger install" in error
        assert "install --accept-defaults" in owner.fails("install")
        assert "Updated the ledger from 0.2.0" in owner.ok("install", "--accept-defaults").out
    assert owner.ok("trace", "old", "--json").json["steps"][0]["what"] == "event"


def test_add_source_subscribes_and_undoes_nothing_when_run_again(bare):
    program = Program(bare.role("admin"))
    add = ("add-source", "eu", "--provider", "stripe", "--option", "test_mode=true")
    assert "`serve` will accept nothing yet" in program.ok(*add).out
    assert "become jobs" in program.ok(*add, "--consumer", "c", "--type", "charge.*").out
    assert "keeps its types" in program.ok(*add, "--consumer", "c").out
    assert bare.one("SELECT options FROM webhook.sources") == {"test_mode": True}
    assert bare.row("SELECT consumer, event_types FROM webhook.subscriptions") == (
        "c",
        ["charge.*"],
    )
    headers = bare.one("SELECT webhook.sign_delivery('stripe', %s, %s)", event("a"), SECRET)
    assert (
        bare.one("SELECT outcome FROM webhook.receive('eu', %s, %s)", event("a"), headers)
        == "accepted"
    )


def test_add_source_names_what_is_wrong_and_leaves_nothing(bare):
    program = Program(bare)
    assert "unknown provider" in program.fails("add-source", "strype")
    assert "tolerance" in program.fails("add-source", "stripe", "--option", "tolerance=5")
    assert "not JSON" in program.fails("add-source", "stripe", "--option", "a=[1", code=2)
    assert "event_types" in program.fails("add-source", "stripe", "--consumer", "c", "--type", "*x")
    assert "placeholder" in Program(bare, WEBHOOK_SECRET="whsec_...").fails("add-source", "stripe")
    assert "Set WEBHOOK_SECRET" in Program(bare, WEBHOOK_SECRET=None).fails("add-source", "stripe")
    assert bare.sql("SELECT FROM webhook.sources") == []
    Program(bare, WEBHOOK_SECRET=None).ok("add-source", "app", "--provider", "local")


@pytest.mark.once
def test_a_secret_is_asked_for_and_not_shown(bare):
    program = Program(bare, WEBHOOK_SECRET=None)
    ours, theirs = pty.openpty()
    command = [shutil.which("setsid"), "--ctty", "--wait", program.path, "add-source", "stripe"]
    command += ["--option", "confirm=false"]
    with subprocess.Popen(command, env=program.env, stdin=theirs, stdout=theirs) as process:
        assert b"Paste the signing secret" in os.read(ours, 1000)
        wait_until(lambda: not termios.tcgetattr(ours)[3] & termios.ECHO)
        os.write(ours, SECRET.encode() + b"\n")
        assert process.wait(60) == 0
    assert SECRET.encode() not in os.read(ours, 1000)
    assert deliver(bare, event("a")).outcome == "accepted"
