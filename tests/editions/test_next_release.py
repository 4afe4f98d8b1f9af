"""The next release's file, built from a copy of this tree, updates a ledger that is in use."""

import itertools
import re
import shutil
import subprocess
import threading

import pytest

from editions.hosting import dumped, errors, grant_everything_by_default, once, tenant
from support.database import raises, wait_until
from support.deliveries import deliver, event
from support.editions import OWNER, sql_file
from support.filled import assert_promises_hold, contents, fill
from support.pages import ROOT
from upgrade.catalog import assert_same_catalog

pytestmark = once

TABLES = """ALTER TABLE webhook._sources ADD COLUMN IF NOT EXISTS note text;
CREATE TABLE IF NOT EXISTS webhook.notes (note text PRIMARY KEY);
"""
ROUTINE = """CREATE OR REPLACE FUNCTION webhook.count_notes() RETURNS bigint
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM webhook._check_rights();
    RETURN (SELECT count(*) FROM webhook.notes);
END
$$;
"""
# The second depends on the first, and the release after has neither.
SHORT_LIVED = """CREATE OR REPLACE FUNCTION webhook._first() RETURNS int LANGUAGE sql RETURN 1;
CREATE OR REPLACE FUNCTION webhook._second() RETURNS int LANGUAGE sql RETURN webhook._first();
"""


class Tree:
    def __init__(self, path):
        self.path = path
        for folder in ("scripts", "sql", "providers"):
            shutil.copytree(ROOT / folder, path / folder)
        shutil.copy(ROOT / "Cargo.toml", path)

    def add(self, name, text):
        (self.path / name).parent.mkdir(exist_ok=True)
        with (self.path / name).open("a") as file:
            file.write(text)

    def change(self, name, pattern, new):
        text, count = re.subn(pattern, new, (self.path / name).read_text(), count=1, flags=re.M)
        assert count, f"{name} has no {pattern}"
        (self.path / name).write_text(text)

    def release(self, version):
        pattern = r'^version = "(.*)"'
        last = re.search(pattern, (self.path / "Cargo.toml").read_text(), re.M)[1]
        self.add("sql/updates/releases", f"{last} {'0' * 40}\n")
        self.change("Cargo.toml", pattern, f'version = "{version}"')
        return subprocess.check_output([self.path / "scripts/assemble", "plain"], text=True)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Of 9.9.0, and of 9.10.0, which sorts before it as text and changes no table."""
    tree = Tree(tmp_path_factory.mktemp("tree"))
    tree.add("sql/schema/zz_notes.sql", TABLES)
    tree.add("sql/updates/9.9.0/notes.sql", TABLES)
    tree.add("sql/ledger/notes.sql", ROUTINE)
    tree.add("sql/ledger/short_lived.sql", SHORT_LIVED)
    tree.change("sql/ops/access.sql", r"\{ingest_event, ", "{count_notes, ingest_event, ")
    tree.change("sql/ops/triggers.sql", "is not allowed on", "is forbidden on")
    tree.change("sql/plain/edition.sql", r"webhook\._hide_statement\b", "webhook._keep_quiet")
    for file in (tree.path / "sql").rglob("*.sql"):
        file.write_text(file.read_text().replace("_hide_statement", "_keep_quiet"))
    following = tree.release("9.9.0")
    (tree.path / "sql/ledger/short_lived.sql").unlink()
    return following, tree.release("9.10.0")


def fresh(new_database, file):
    db = new_database()
    tenant(db).sql(file)
    return db


def test_under_traffic_it_gives_what_a_fresh_install_does(bare, new_database, files):
    fill(bare)
    owner, receiver = bare.another(OWNER), bare.role("ingest")
    grant_everything_by_default(owner, bare)
    stop, accepted = threading.Event(), []

    def receive():
        for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            assert deliver(receiver, event(f"live_{number}")).outcome == "accepted"
            accepted.append(number)

    traffic = receiver.start(receive)
    try:
        wait_until(lambda: accepted or traffic.done())
        owner.sql(files[0])
        so_far = len(accepted)
        wait_until(lambda: len(accepted) > so_far + 2 or traffic.done())
    finally:
        stop.set()
    traffic.result()
    jobs = "SELECT count(*) FROM webhook.jobs WHERE event_id ^@ 'live_'"
    assert bare.one(jobs) == len(accepted)

    assert owner.row("SELECT * FROM webhook.version()") == ("9.9.0", "sql")
    assert owner.notices == [] and errors(owner) == []
    assert receiver.one("SELECT webhook.count_notes()") == 0
    for other in (bare.role("read"), bare.another("anon")):
        with raises("42501"):
            other.sql("SELECT webhook.count_notes()")
    with raises("42501", "is forbidden on"):
        owner.sql("DELETE FROM webhook.events")
    assert owner.one("SELECT to_regproc('webhook._hide_statement')") is None
    assert_promises_hold(bare)

    bare.sql("SELECT webhook.revoke_access(role, level) FROM webhook._role_levels()")
    bare.sql("DROP VIEW webhook.drop_guard")
    assert_same_catalog(bare, fresh(new_database, files[0]))

    before = dumped(bare)
    owner.sql(files[0])
    with raises("55000", "9.9.0 is installed, which is newer"):
        owner.sql(sql_file())
    assert dumped(bare) == before


def test_two_releases_in_one_migration_or_in_one_step(bare, new_database, template, files):
    owner, receiver = bare.another(OWNER), bare.role("ingest")
    settings = "SELECT name, setting FROM pg_settings ORDER BY 1"
    owner.sql("DO $$ BEGIN END $$")
    with owner.transaction():
        before = owner.sql(settings)
        for file in files:
            owner.sql(file)
        assert owner.sql(settings) == before
        may_call = "SELECT has_function_privilege(%s, 'webhook.count_notes()', 'EXECUTE')"
        assert owner.one(may_call, receiver.user)
    owner.sql("SELECT webhook.revoke_access(%s::regrole, 'ingest')", receiver.user)
    skipping = new_database(f"TEMPLATE {template}")
    skipping.another(OWNER).sql(files[1])
    expected = fresh(new_database, files[1])
    assert_same_catalog(bare, expected)
    assert_same_catalog(skipping, expected)


def test_it_gives_up_on_a_long_transaction_and_changes_nothing(bare, files):
    fill(bare)
    before = contents(bare)
    owner, reader = bare.another(OWNER), bare.another()
    owner.sql("SET lock_timeout = '300ms'")
    with reader.transaction():
        reader.sql("SELECT FROM webhook.events")
        with raises("55P03", "could not lock the ledger"):
            owner.sql(files[0])
    assert owner.one("SELECT version FROM webhook.version()") != "9.9.0"
    assert contents(bare) == before


def test_it_updates_and_mends_a_ledger_whose_rights_are_open(db, files):
    owner = db.another(OWNER)
    owner.sql("GRANT ALL ON ALL ROUTINES IN SCHEMA webhook TO PUBLIC")
    owner.sql(files[0])
    assert errors(owner) == []
    assert deliver(owner, event("evt_1")).outcome == "accepted"
    with raises("42501"):
        deliver(db.role(), event("evt_2"))
