"""`make demo`, and the throwaway server under it."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.cluster import OWNER, server_directory
from support.database import wait_until

pytestmark = pytest.mark.once

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, **options)


def check_story(done):
    assert (done.returncode, done.stderr) == (0, "")
    _, fumbled, accepted, retried, raced, forged, ending = done.stdout.split("\n\n")
    assert re.fullmatch(r"fumbled .* \$0\.00\n +1 x WH500 .*not confirmed.*", fumbled)
    assert re.fullmatch(r"accepted .* \$25\.00\n +1 x recorded", accepted)
    assert re.fullmatch(r"retried .* \$25\.00\n +1 x WH200 .*", retried)
    assert re.fullmatch(r"raced .* \$35\.00\n +1 x recorded\n +7 x WH200 .*", raced)
    assert re.fullmatch(r"forged .* \$35\.00\n +1 x WH400 .*bad_signature.*", forged)
    assert ending == "2 events in the ledger, 2 credits to the wallet: each credited once.\n"


def test_the_story_from_a_private_checkout_with_settings_for_another_server(tmp_path):
    tmp_path.chmod(0o700)
    for part in ("demo/run", "demo/story", "demo/setup.sql", "demo/deliver.sql", "with-server"):
        (tmp_path / part).parent.mkdir(exist_ok=True)
        shutil.copy(EXAMPLES / part, tmp_path / part)
    elsewhere = {"PGHOST": str(tmp_path), "PGSERVICE": "absent", "PGOPTIONS": "-c no_such=1"}
    check_story(run("demo/run", cwd=tmp_path, env=os.environ | elsewhere))


def test_the_sql_editions_story_needs_no_rust(tmp_path):
    for tool in ("cargo", "rustc"):
        (tmp_path / tool).symlink_to("/bin/false")
    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = run("make", "-s", "demo", "EDITION=sql", cwd=EXAMPLES.parent, env=os.environ | path)
    check_story(done)
    assert "sql edition" in done.stdout


@pytest.mark.skipif(not OWNER, reason="the test above already ran as an ordinary user")
def test_the_story_as_an_ordinary_user():
    folder = server_directory()
    try:
        shutil.copytree(EXAMPLES / "demo", folder / "demo")
        shutil.copy(EXAMPLES / "with-server", folder)
        check_story(run("demo/run", cwd=folder, **OWNER))
    finally:
        shutil.rmtree(folder)


@pytest.mark.parametrize(("ending", "status"), [("exit 3", 3), ("kill $PPID", -15)])
def test_the_server_is_on_a_socket_only_and_leaves_nothing_behind(ending, status):
    script = f"""echo "$PGHOST"; head -1 "$PGHOST/data/postmaster.pid"
                 psql -XAtc "SELECT current_setting('listen_addresses') = ''"; {ending}"""
    done = run(EXAMPLES / "with-server", "bash", "-c", script)
    folder, pid, socket_only = done.stdout.split()
    assert (done.returncode, socket_only) == (status, "t")
    assert not Path(folder).exists()
    wait_until(lambda: not Path(f"/proc/{pid}/cwd").exists())
