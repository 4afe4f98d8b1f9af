"""The Node client with each driver, ORM and framework. The shared scenarios use node-postgres."""

import json
import subprocess

import pytest

from clients import test_worker as scenarios
from clients.harness import Process, body, post
from clients.node.running import HERE, check_first_use, node, node_tests, url
from support.deliveries import SECRET, signature
from support.pages import ROOT, blocks

APP = ["node", HERE / "app.js"]
OTHERS = ["postgres", "postgres3", "drizzle_pg", "prisma"]


@pytest.fixture
def program():
    return APP


@pytest.fixture(params=OTHERS)
def other(request, monkeypatch):
    """Applications then use this in place of node-postgres."""
    monkeypatch.setenv("DRIVER", request.param)


@pytest.mark.once
@pytest.mark.parametrize("driver", ["pg", "pg_pipeline", "drizzle_postgres", *OTHERS])
def test_transactions_after_installing_the_ledger(new_database, driver):
    address = url(new_database())
    assert node_tests("transactions.test.js", DRIVER=driver, DATABASE_URL=address) >= 21


@pytest.mark.once
@pytest.mark.parametrize("driver", ["pglite", "drizzle_pglite"])
def test_transactions_with_no_server(driver):
    assert node_tests("transactions.test.js", DRIVER=driver) >= 21


@pytest.mark.once
def test_misuse():
    assert node_tests("misuse.test.js") == 4


@pytest.mark.once
def test_other_drivers_leave_a_lost_reply_to_the_lease(other, site):
    scenarios.test_a_commit_of_unknown_outcome_is_left_to_its_lease(site, "reply")


@pytest.mark.once
def test_other_drivers_outlive_a_restart(other, tmp_path):
    scenarios.test_a_receiver_and_a_worker_outlive_a_restart(APP, tmp_path)


@pytest.mark.once
def test_other_drivers_work_behind_pgbouncer(other, site):
    scenarios.test_everything_works_behind_pgbouncer(site)


@pytest.mark.once
def test_a_worker_listens_again_after_losing_that_connection(site):
    site.subscribe(notify=True)
    worker = site.start("work", poll=600)
    listeners = "FROM pg_stat_activity WHERE query ^@ 'LISTEN' AND datname = current_database()"
    worker.until(lambda: site.db.sql(f"SELECT {listeners} AND state = 'idle'"))
    site.db.sql(f"SELECT pg_terminate_backend(pid, 10000) {listeners}")
    for event_id in ("missed", "heard"):
        site.send(event_id)
        worker.until(site.is_done)
    worker.stop()


def test_a_long_handler_keeps_a_strict_isolation_level_and_its_lease(site):
    site.db.sql(f"ALTER DATABASE {site.db.name} SET default_transaction_isolation = serializable")
    level = ["sql", "INSERT INTO effects SELECT current_setting('transaction_isolation')"]
    site.send("evt_1", level, ["say", "in"], ["wait", site.gate])
    worker = site.start("drain", lease=0.5)
    worker.hear("in")
    worker.until(lambda: site.db.one("SELECT now() > next_attempt_at FROM webhook.jobs"))
    assert site.db.sql("SELECT FROM webhook.claim_jobs('credit')") == []
    site.open_gate()
    assert (worker.ends().said[-1], site.effects()) == (1, ["serializable"])


@pytest.mark.parametrize(
    ("framework", "driver"), [("express", "prisma"), ("hono", "drizzle_postgres")]
)
def test_a_framework_over_http(site, framework, driver):
    env = {"DRIVER": driver, "DATABASE_URL": url(site.db, site.users["serve"])}
    server = Process(["node", HERE / "server.js", framework], env, site.folder)
    site.processes.append(server)

    def status(path, raw):
        headers = {"Stripe-Signature": signature(raw), "Content-Type": "application/json"}
        return post(server.port, path, raw, headers).status

    odd = b'{"id": "evt_1",\r\n "type": "x", "note": "\\" \\\\ \xff"}'
    assert [status("/webhooks/stripe?a=b", odd), status("/webhooks/stripe/", odd)] == [200, 200]
    assert status("/kept", body("evt_2")) == 200
    assert status("/webhooks/strype", odd) == 404
    assert status("/webhooks/stripe", b"") == 422
    assert status("/webhooks/stripe", body("evt_3", padding="x" * 4 * 2**20)) == 413
    assert server.deliver(body("evt_4"), secret="whsec_another").status == 400
    assert post(server.port, "/webhooks/stripe", None, method="GET").status == 405

    assert status("/parsed", body("evt_5", card="4242-private")) == 500
    server.until(lambda: "already read or parsed" in server.log)
    assert "4242" not in server.log
    assert site.db.column("SELECT raw FROM webhook.events ORDER BY event_id") == [
        odd,
        body("evt_2"),
    ]

    site.db.sql("SELECT webhook.add_source('slack', 'slack', %s)", SECRET)
    raw = b'{"type": "url_verification", "challenge": "say-this"}'
    headers = site.db.one("SELECT webhook.sign_delivery('slack', %s, %s)::jsonb", raw, SECRET)
    assert post(server.port, "/webhooks/slack", raw, headers) == (200, "text/plain", "say-this")


@pytest.mark.once
def test_the_readme(new_database, tmp_path):
    check_first_use(new_database(), HERE, tmp_path)


@pytest.mark.once
def test_the_page_on_the_client():
    [program] = blocks("docs/clients.md", "js")
    assert node("--input-type=module", "-e", f"{program}console.log('end')") == "end\n"


@pytest.mark.once
def test_the_types_fit_each_library():
    tsc = ROOT / "clients/node/node_modules/.bin/tsc"
    options = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext"]
    done = subprocess.run([tsc, *options, "types.ts"], cwd=HERE, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.once
def test_prisma_reads_a_regclass_only_as_text(db):
    db.sql("CREATE TABLE orders (id text)")
    db.sql("SELECT webhook.guard_table('orders', 'id', 'in_table', 'stripe')")
    [query] = [block for block in blocks("docs/drivers.md", "sql") if "tbl::text" in block]
    program = """
        const { db, close } = await (await import("./databases.js")).open("prisma");
        const read = (text) => db.$queryRawUnsafe(text).then(([{ tbl }]) => tbl, (e) => e.message);
        const { QUERY } = process.env;
        console.log(JSON.stringify([await read(QUERY), await read(QUERY.replace("::text", ""))]));
        await close();"""
    said = node("--input-type=module", "-e", program, DATABASE_URL=url(db), QUERY=query)
    cast, bare = json.loads(said)
    assert cast == "orders"
    assert "regclass" in bare
