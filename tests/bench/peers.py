"""What users would run instead, each installed from its registry into the private tools' folder."""

import os
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from support.cluster import BIN
from support.pages import ROOT

HOME = BIN.parents[1] / "peers"
PROGRAMS = Path(__file__).with_name("programs")
PYTHON, NODE = HOME / "venv/bin/python", HOME / "node/bin/node"
FROM_PYPI = [
    "fastapi==0.170.4",
    "procrastinate==3.10.0",
    "psycopg[binary,pool]==3.3.11",
    "stripe==17.2.0",
    "uvicorn[standard]==0.58.0",
]
FROM_NPM = ["graphile-worker@0.18.0", "pg@8.23.1", "pg-boss@12.40.0"]
PGMQ = "0.34.0-alpha.7"  # The crate holds the SQL of pgmq 1.13.


def run(*command, stdout=sys.stderr, **options):
    subprocess.run(command, check=True, stdout=stdout, **options)


@cache
def install():
    """Two of them need Node 22, which comes from conda-forge."""
    if not NODE.exists():
        run("micromamba", "create", "-qy", "-p", HOME / "node", "-c", "conda-forge", "nodejs=22")
    path = {"PATH": f"{NODE.parent}:{os.environ['PATH']}"}
    run("npm", "install", "--silent", "--prefix", HOME, *FROM_NPM, env=os.environ | path)
    run(sys.executable, "-m", "venv", HOME / "venv")
    run(PYTHON, "-m", "pip", "install", "--quiet", *FROM_PYPI)
    run(ROOT / "scripts/cli", "build", "release")


def pgmq_sql():
    run("cargo", "info", "--quiet", f"pgmq@{PGMQ}", cwd="/", stdout=subprocess.DEVNULL)
    cargo = Path(os.getenv("CARGO_HOME", Path.home() / ".cargo"))
    return next(cargo.glob(f"registry/src/*/pgmq-{PGMQ}/src/**/pgmq.sql")).read_text()


def program(name, *arguments):
    """The command for one of `programs/`. Node finds packages from the working directory."""
    if name.endswith(".js"):
        return [NODE, "--input-type=module", "--eval", (PROGRAMS / name).read_text(), *arguments]
    return [PYTHON, PROGRAMS / name, *arguments]


@contextmanager
def running(command, db, **settings):
    url = f"postgresql://{db.user}@localhost:{db.cluster.port}/{db.name}?host={db.cluster.dir}"
    environment = os.environ | {name.upper(): str(value) for name, value in settings.items()}
    environment |= {
        "DATABASE_URL": url,
        "PYTHONPATH": str(ROOT / "clients/python/src"),
        "NODE_CLIENT": str(ROOT / "clients/node/dist/index.js"),
    }
    log = (db.cluster.dir / "program.log").open("w")
    with log, subprocess.Popen(command, cwd=HOME, env=environment, stdout=log, stderr=log) as child:

        def check():
            if child.poll():
                raise RuntimeError(Path(log.name).read_text()[-2000:])

        child.check = check
        try:
            yield child
        finally:
            child.kill()
