"""The program as users install it: from the deb, from the wheel, and with cargo."""

import os
import sys

import pytest
from package_checks import ROOT, VERSION, output

from cli.program import TARGET, Program
from support.cluster import Cluster
from support.deliveries import event

NAME = "webhook-ledger-cli"


def from_deb(place):
    deb = ROOT / "dist" / f"{NAME}_{VERSION}_{output('dpkg', '--print-architecture')}.deb"
    assert "postgres" not in output("dpkg-deb", "--field", deb, "Depends")
    output("dpkg-deb", "--extract", deb, place)
    assert "==== sqlx " in (place / "usr/share/doc" / NAME / "third-party-notices").read_text()
    return place / "usr"


def from_wheel(place):
    output(sys.executable, "-m", "venv", place)
    output(place / "bin/pip", "install", "--no-index", "--find-links", ROOT / "dist", NAME)
    return place


def from_git(place):
    """It installs what is committed. Sharing the debug build's folder spares its dependencies."""
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    tree = output("cargo", "tree", "--manifest-path", ROOT / "Cargo.toml", "--package", NAME)
    assert not any(crate in tree for crate in ("pgrx", "pq-sys", "bindgen"))
    unset = [f"--unset={name}" for name in os.environ if name.startswith("PG")]
    source = ("--git", ROOT.as_uri(), "--rev", output("git", "-C", ROOT, "rev-parse", "HEAD"))
    options = ("--locked", "--debug", "--target-dir", TARGET, "--root", place)
    output("env", f"--chdir={place}", *unset, "cargo", "install", *source, *options, NAME)
    return place


@pytest.mark.parametrize("install", [from_deb, from_wheel, from_git])
def test_first_use(install, tmp_path):
    path = install(tmp_path) / "bin/webhook-ledger"
    with Cluster() as cluster, cluster.database() as db:
        db.sql("CREATE ROLE shop LOGIN; GRANT CREATE ON DATABASE postgres TO shop")
        program = Program(db.another("shop"), path)
        assert program.ok("--version").out == f"webhook-ledger {VERSION}\n"
        program.ok("install")
        program.ok("add-source", "stripe", "--consumer", "credit")
        with program.listen("serve") as server:
            program.ok("send", "stripe", "--to", server.url, stdin=event("evt_1"))
        assert program.ok("trace", "pi_1").out.startswith('Not done yet: waiting for "credit".')
        with program.listen("console") as console:
            assert "evt_1" in console.get("/search?q=pi_1").text
