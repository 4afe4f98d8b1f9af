"""What must hold of a package of either kind. `scripts/package` builds them first."""

import re
import subprocess
import tomllib
from pathlib import Path

from support.cluster import BIN
from support.database import raises
from support.deliveries import add_stripe, event, signature
from support.releases import RELEASES, UPDATE, version
from upgrade.in_use import assert_it_carries_on, put_to_use

ROOT = Path(__file__).parents[2]
CACHE = BIN.parents[1]
VERSION = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]


def output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def check_library(folder):
    [library] = folder.glob("*.so")
    assert library.name == f"webhook_ledger-{VERSION}.so"
    dynamic = output("readelf", "--dynamic", library)
    assert "RPATH" not in dynamic and "RUNPATH" not in dynamic
    needed = re.findall(r"\(NEEDED\).*\[(.*)\]", dynamic)
    assert "libc.so.6" in needed
    assert all(re.match(r"lib(c|m|gcc_s)\.so|ld-linux", name) for name in needed), needed
    assert str(CACHE).encode() not in library.read_bytes()
    assert not re.search(r"\.symtab|\.debug_info", output("readelf", "--sections", library))


def check_documents(folder):
    assert (folder / "copyright").read_text() == (ROOT / "LICENSE").read_text()
    notices = (folder / "third-party-notices").read_text()
    assert "==== pgrx v" in notices and "Permission is hereby granted" in notices


def check_absent(db):
    assert not db.sql("SELECT 1 FROM pg_available_extensions WHERE name = 'webhook_ledger'")


def check_first_use(db):
    db.sql("CREATE ROLE app LOGIN")
    db.sql("CREATE TABLE wallets AS SELECT 0 AS balance; GRANT SELECT, UPDATE ON wallets TO app")
    add_stripe(db)
    db.sql("SELECT webhook.grant_access('app', 'ingest')")
    app = db.another("app")

    def receive(raw, sig):
        with app.transaction():
            app.sql("CALL webhook.ingest_event('stripe', %s, %s)", raw, sig)
            app.sql("UPDATE wallets SET balance = balance + 25")

    body = event("evt_1")
    receive(body, signature(body))
    with raises("WH200"):
        receive(body, signature(body))
    with raises("WH400"):
        receive(event("evt_2"), signature(body))
    assert db.one("SELECT balance FROM wallets") == 25
    assert db.sql("SELECT event_id, raw FROM webhook.events") == [("evt_1", body)]
    assert db.one("SELECT version FROM webhook.version()") == VERSION


def check_earlier_releases(cluster):
    """A database of each works with the package over its files, before its update and after."""
    for release in RELEASES:
        for expected in (release, VERSION):
            name = f"from_{release}_at_{expected}".replace(".", "_")
            with cluster.database() as admin:
                admin.sql(f"CREATE DATABASE {name}")
            with cluster.database(name) as db:
                db.sql(f"CREATE EXTENSION webhook_ledger VERSION '{release}'")
                used = put_to_use(db)
                if expected != release:
                    db.sql(UPDATE)
                assert version(db) == expected
                assert_it_carries_on(used, db)
