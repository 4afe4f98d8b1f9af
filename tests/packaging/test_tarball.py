import platform
import shutil

from package_checks import (
    CACHE,
    ROOT,
    VERSION,
    check_absent,
    check_documents,
    check_earlier_releases,
    check_first_use,
    check_library,
    output,
)

from support.cluster import Cluster
from support.database import wait_until

TARBALL = ROOT / "dist" / f"webhook_ledger-{VERSION}-pg18-linux-{platform.machine()}.tar.gz"


def unpack(folder):
    folder.mkdir()
    output("tar", "-xzf", TARBALL, "--strip-components=1", "-C", folder)
    return folder


def test_the_library_stands_alone_and_comes_with_its_licences(tmp_path):
    home = unpack(tmp_path / "extension")
    check_library(home / "lib")
    check_documents(home / "doc")


def test_first_use_and_updates_after_two_settings_and_a_reload():
    with Cluster(bin_dir=CACHE / "pg18/bin") as cluster:
        home = unpack(cluster.dir / "extension")
        for script in (CACHE / "pg18/share/extension").glob("webhook_ledger--*.sql"):
            shutil.copy(script, home / "share/extension")
        with cluster.database() as db:
            check_absent(db)
            db.sql(f"ALTER SYSTEM SET extension_control_path = '$system:{home}/share'")
            db.sql(f"ALTER SYSTEM SET dynamic_library_path = '$libdir:{home}/lib'")
            db.sql("SELECT pg_reload_conf()")
            wait_until(lambda: str(home) in db.one("SHOW dynamic_library_path"))
            db.sql("CREATE EXTENSION webhook_ledger")
            check_first_use(db)
            check_earlier_releases(cluster)
