"""Runs Node in this folder, where the client, the drivers and the frameworks are installed."""

import os
import re
import subprocess
import uuid
from pathlib import Path

from clients.harness import Process, post
from support.cluster import free_port
from support.deliveries import SECRET, event, signature
from support.pages import blocks

HERE = Path(__file__).parent


def url(db, user=None):
    return f"postgresql://{user or db.user}@127.0.0.1:{db.cluster.port}/{db.name}"


def node(*arguments, cwd=HERE, **env):
    done = subprocess.run(
        ["node", *arguments], cwd=cwd, env=os.environ | env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-4000:]
    return done.stdout


def node_tests(file, **env):
    """Gives the number of tests that passed, which is all of them."""
    report = node("--test-reporter=spec", file, **env)
    assert re.search(r"fail 0\b", report), report
    return int(re.search(r"pass (\d+)", report)[1])


def check_first_use(db, project, logs):
    """Runs the README's program in `project`, as an ordinary role, on a database with no ledger."""
    owner = db.role()
    db.sql(f"GRANT CREATE ON DATABASE {db.name} TO {owner.user}")
    db.sql(f"GRANT CREATE ON SCHEMA public TO {owner.user}")
    readme = "clients/node/README.md"
    owner.sql(re.search(r"`(CREATE TABLE .*?)`", (HERE.parents[2] / readme).read_text())[1])
    [program] = blocks(readme, "js")
    port = free_port()
    env = {"DATABASE_URL": url(owner), "STRIPE_WEBHOOK_SECRET": SECRET, "PORT": str(port)}
    shop = Process(["env", "-C", project, "node", "--input-type=module", "-e", program], env, logs)

    def status(event_id, secret=SECRET):
        raw = event(event_id, customer="cus_1", amount_received=2500)
        headers = {"Stripe-Signature": signature(raw, secret)}
        try:
            return post(port, "/webhooks/stripe", raw, headers).status
        except ConnectionRefusedError:
            return None

    try:
        shop.until(lambda: status("evt_1") == 200)
        assert [status("evt_1"), status("evt_2"), status("evt_3", "whsec_x")] == [200, 200, 400]
        shop.until(lambda: db.column("SELECT state FROM webhook.jobs") == 3 * ["done"])
        shop.stop()
    finally:
        shop.popen.kill()
    assert db.sql("SELECT * FROM credits") == [("cus_1", 2500)]
    [key] = re.findall(r"mail to cus_1 (.*)", shop.out.read_text())
    assert uuid.UUID(key)
