import shutil

import pytest
from package_checks import (
    ROOT,
    VERSION,
    check_absent,
    check_documents,
    check_earlier_releases,
    check_first_use,
    check_library,
    output,
)

from support.cluster import BIN, Cluster

MAJOR = BIN.parent.name.removeprefix("pg")
NAME = f"postgresql-{MAJOR}-webhook-ledger"
DEB = ROOT / "dist" / f"{NAME}_{VERSION}_{output('dpkg', '--print-architecture')}.deb"


@pytest.fixture
def usr(tmp_path):
    output("dpkg-deb", "--extract", DEB, tmp_path)
    return tmp_path / "usr"


def test_it_declares_its_name_version_and_dependencies():
    assert output("dpkg-deb", "--field", DEB, "Package") == NAME
    assert output("dpkg-deb", "--field", DEB, "Version") == VERSION
    depends = output("dpkg-deb", "--field", DEB, "Depends").split(", ")
    assert f"postgresql-{MAJOR}" in depends
    assert any(entry.startswith("libc6 (>= ") for entry in depends)


def test_root_owns_every_file_and_everyone_can_read_it():
    listing = output("dpkg-deb", "--contents", DEB).splitlines()
    modes = {tuple(line.split()[:2]) for line in listing}
    assert modes == {("drwxr-xr-x", "root/root"), ("-rw-r--r--", "root/root")}


def test_the_library_stands_alone_and_comes_with_its_licences(usr):
    check_library(usr / f"lib/postgresql/{MAJOR}/lib")
    check_documents(usr / "share/doc" / NAME)


def test_an_upgrade_leaves_the_earlier_library_and_a_removal_takes_it(tmp_path):
    old, root, folder = tmp_path / "old", tmp_path / "root", f"usr/lib/postgresql/{MAJOR}/lib"
    for path in (old / "DEBIAN", old / folder, root / "var/lib/dpkg/updates"):
        path.mkdir(parents=True)
    (old / folder / "webhook_ledger-0.2.0.so").touch()
    (old / "DEBIAN/control").write_text(
        f"Package: {NAME}\nVersion: 0.2.0\nArchitecture: all\nMaintainer: m\nDescription: d\n"
    )
    output("dpkg-deb", "--build", old)

    def after(*action):
        force = "--force-depends,not-root,script-chrootless,bad-path"
        output("dpkg", f"--root={root}", f"--log={tmp_path}/log", force, *action)
        return sorted(path.name for path in root.rglob("*.so*"))

    assert after("--install", f"{old}.deb") == ["webhook_ledger-0.2.0.so"]
    assert after("--install", DEB) == ["webhook_ledger-0.2.0.so", f"webhook_ledger-{VERSION}.so"]
    assert after("--remove", NAME) == []


def test_first_use_and_updates(usr):
    with Cluster() as cluster, cluster.database() as db:
        check_absent(db)
        folders = dict(db.sql("SELECT name, setting FROM pg_config"))
        for source, name in (
            (f"lib/postgresql/{MAJOR}/lib", "PKGLIBDIR"),
            (f"share/postgresql/{MAJOR}", "SHAREDIR"),
        ):
            assert folders[name].startswith(str(BIN.parent))
            shutil.copytree(usr / source, folders[name], dirs_exist_ok=True)
        db.sql("CREATE EXTENSION webhook_ledger")
        check_first_use(db)
        check_earlier_releases(cluster)
