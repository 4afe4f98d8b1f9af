"""The earlier releases, which `scripts/install-earlier` builds from git history."""

import re
import subprocess
import tempfile
from functools import cache

import psycopg
import pytest

from support.deliveries import NO_WORK
from support.editions import EDITION, OWNER, installer, sql_file
from support.pages import ROOT

COMMITS = dict(re.findall(r"^(\d\S*) (\S+)", (ROOT / "sql/updates/releases").read_text(), re.M))
RELEASES = list(COMMITS)


def as_owner(script):
    return f"SET ROLE {OWNER}; {script} RESET ROLE"


BARE_UPDATE = as_owner(sql_file()) if EDITION == "sql" else "ALTER EXTENSION webhook_ledger UPDATE"
UPDATE = f"SET webhook_ledger.accept_defaults = on; {BARE_UPDATE}"


@cache
def earlier_sql_file(release):
    archive = subprocess.run(["git", "archive", COMMITS[release]], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"the commit of {release} is not in this checkout")
    with tempfile.TemporaryDirectory() as tree:
        subprocess.run(["tar", "-x"], cwd=tree, input=archive.stdout, check=True)
        return subprocess.check_output([f"{tree}/scripts/assemble", "plain"], text=True)


def is_installed(db, release):
    query = """SELECT FROM pg_available_extension_versions
               WHERE name = 'webhook_ledger' AND version = %s"""
    return bool(db.sql(query, release))


def create(db, release):
    if EDITION == "sql":
        if release == "0.1.0":
            pytest.skip("the SQL edition began with 0.2.0")
        db.sql(f"GRANT CREATE ON DATABASE {db.name} TO {installer(db)}")
        db.sql(as_owner(earlier_sql_file(release)))
        return db
    if not is_installed(db, release):
        pytest.skip(f"{release} is not built: scripts/install-earlier needs the git history")
    db.sql(f"CREATE EXTENSION webhook_ledger VERSION '{release}'")
    return db


def version(db):
    if EDITION == "sql":
        return db.one("SELECT version FROM webhook.version()")
    return db.one("SELECT extversion FROM pg_extension WHERE extname = 'webhook_ledger'")


def confirm(db):
    """As a receiver that is ready for every release: 0.1.0 has no such call."""
    if db.one("SELECT to_regproc('webhook.confirm')"):
        db.sql("SELECT webhook.confirm()")


def allow_no_work(db, source="stripe"):
    if db.one("SELECT to_regproc('webhook.confirm')"):
        db.sql("SELECT webhook.alter_source(%s, %s)", source, NO_WORK)


def early_indexes(db):
    """Statements that build the update's indexes ahead of it, where this ledger has the columns."""
    command = [ROOT / "scripts/assemble", "update", version(db)]
    script = subprocess.check_output(command, text=True)
    pattern = r"^(CREATE (?:UNIQUE )?INDEX) IF NOT EXISTS (\w+)\s+(ON\s[^;]*);"
    found = []
    for start, name, rest in re.findall(pattern, script, re.M):
        # Empty, so that trying an index on it costs nothing.
        table = re.match(r"ON\s+(\S+)", rest)[1]
        try:
            with db.conn.transaction(force_rollback=True):
                db.sql(f"CREATE TEMP TABLE trial (LIKE {table})")
                db.sql(f"{start} {rest.replace(table, 'trial', 1)}")
        except (psycopg.errors.UndefinedTable, psycopg.errors.UndefinedColumn):
            continue
        if not db.one("SELECT to_regclass(%s)", f"webhook.{name}"):
            found.append(" ".join(f"{start} CONCURRENTLY IF NOT EXISTS {name} {rest}".split()))
    return found
