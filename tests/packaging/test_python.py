"""The Python client, installed as its users install it: outside the checkout, and with no Rust."""

import os
import subprocess
import sys

import pytest
from package_checks import ROOT, VERSION

from support.cluster import Cluster
from support.deliveries import SECRET
from support.editions import OWNER
from support.pages import blocks

ORIGINS = {
    "wheel": f"{ROOT}/dist/webhook_ledger-{VERSION}-py3-none-any.whl[binary]",
    "git": f"git+{ROOT.as_uri()}#subdirectory=clients/python",
}
TYPED = """
from webhook_ledger import Ledger
with Ledger("").transaction() as tx:
    reveal_type(tx.connection)
"""


@pytest.mark.parametrize("origin", ORIGINS)
def test_the_readmes_first_use(origin, tmp_path):
    if origin == "git" and not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    env["PATH"] = f"{tmp_path}/venv/bin:{tmp_path}/stubs:/usr/bin:/bin"
    (tmp_path / "stubs").mkdir()
    for name in ("cargo", "rustc"):
        (tmp_path / "stubs" / name).symlink_to("/bin/false")

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(sys.executable, "-m", "venv", "venv")
    run("pip", "install", "--no-compile", ORIGINS[origin], "psycopg[binary]", "fastapi")
    program, trial = blocks("clients/python/README.md", "python")
    (tmp_path / "shop.py").write_text(program)
    with Cluster() as cluster, cluster.database() as db:
        db.sql(f"CREATE ROLE {OWNER} LOGIN; GRANT CREATE ON DATABASE postgres TO {OWNER}")
        db.sql(f"CREATE TABLE credits (customer text, amount int); GRANT ALL ON credits TO {OWNER}")
        env |= {"DATABASE_URL": cluster.dsn(user=OWNER), "STRIPE_WEBHOOK_SECRET": SECRET}
        run("python", "-c", "import shop; shop.ledger.sync()")
        assert run("python", "-c", trial).startswith("mail to ann@example.com")
        assert db.sql("SELECT * FROM credits") == [("ann", 2500)]
        assert db.row("SELECT * FROM webhook.version()") == (VERSION, "sql")
    if origin == "wheel":
        mypy = sys.executable, "-m", "mypy", "--strict", "--python-executable", "venv/bin/python"
        assert "psycopg.connection.Connection" in run(*mypy, "-c", TYPED)
