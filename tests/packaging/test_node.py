"""The npm tarball, installed outside the checkout. `scripts/client-node package` builds it."""

import json
import subprocess

from package_checks import ROOT, VERSION

from clients.node.running import HERE, check_first_use, node
from support.cluster import Cluster
from support.editions import sql_file

TYPED = """
    import { Ledger, type LedgerEvent } from "webhook-ledger";
    import { deliver } from "webhook-ledger/testing";
    export const test = (ledger: Ledger, event: LedgerEvent) => deliver(ledger, "x", event.raw);"""


def test_first_use_from_the_tarball(tmp_path):
    (project := tmp_path / "shop").mkdir()
    (project / "package.json").write_text("{}")
    tested = json.loads((HERE / "package.json").read_text())["devDependencies"]
    packages = [f"{name}@{tested[name]}" for name in ("pg", "express", "@types/node")]
    tarball = ROOT / f"dist/webhook-ledger-{VERSION}.tgz"
    install = ["npm", "install", "--prefer-offline", "--no-audit", "--no-fund"]
    subprocess.run([*install, tarball, *packages], cwd=project, check=True)

    installed = project / "node_modules/webhook-ledger"
    files = {path.name for path in installed.iterdir()}
    assert files == {"LICENSE", "README.md", "dist", "package.json"}
    assert "dependencies" not in json.loads((installed / "package.json").read_text())
    script = "process.stdout.write(await (await import('webhook-ledger')).installScript())"
    assert node("--input-type=module", "-e", script, cwd=project) == sql_file()

    (project / "typed.mts").write_text(TYPED)
    tsc = [ROOT / "clients/node/node_modules/.bin/tsc", "--noEmit", "--strict", "--types", "node"]
    subprocess.run([*tsc, "--module", "nodenext", "typed.mts"], cwd=project, check=True)

    with Cluster(loopback=True) as cluster, cluster.database() as db:
        check_first_use(db, project, tmp_path)
        assert db.row("SELECT * FROM webhook.version()") == (VERSION, "sql")
