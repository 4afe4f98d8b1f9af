"""The manual's SQL runs and gives what it says, its links lead somewhere, and it omits nothing."""

import re
import subprocess

import pytest

from support.cluster import BIN, Cluster
from support.database import wait_until
from support.deliveries import add_stripe, deliver, event
from support.editions import EDITION, install
from support.jobs import claim, complete, fail, send, states, subscribe
from support.pages import ROOT, blocks, run, run_page, text_of

PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *ROOT.glob("clients/*/README.md"),
    *ROOT.glob("examples/**/README.md"),
    *sorted(ROOT.glob("docs/*.md")),
]


def test_first_use(new_database):
    db, (program, refusals) = new_database(), blocks("README.md", "psql")
    if EDITION == "sql":
        install(db)
        program = program.partition("\n")[2]
    # A second event for the same payment, first without confirm() and then with it.
    [signing] = re.findall(r"\\set body.*?\\gset\n", program, re.S)
    twin = signing.replace("evt_1", "evt_twin") + program[program.index("BEGIN;") :]
    script = program + refusals + twin.replace("SELECT webhook.confirm();", "") + twin
    command = [BIN / "psql", "-XAtq", db.dsn]
    done = subprocess.run(command, input=script, capture_output=True, text=True, check=True)
    assert re.findall(r"ERROR:  (\w+)", done.stderr) == ["WH200", "WH400", "WH500"]
    assert done.stdout.split() == ["t", "t", "1", "25", "25", "1", "25"]


@pytest.mark.parametrize(
    "page",
    [
        "drivers.md#Answering the provider",
        "drivers.md#..Answering the provider",
        "install.md",
        "providers.md#Defining a provider",
        "providers.md#..Defining a provider",
        "reference.md",
        "runbook.md#Rejected deliveries",
    ],
)
def test_a_page_of_examples(db, page):
    run_page(db, f"docs/{page}")


def test_the_page_on_defining_has_every_key():
    page = text_of("docs/providers.md#Defining a provider")
    check = (ROOT / "sql/providers/check.sql").read_text()
    keys = re.findall(r"'(\w+)'", "".join(re.findall(r"^    WHEN key (.*) THEN$", check, re.M)))
    documented = "".join(re.findall(r"^\| (`.*?) \|", page, re.M))
    assert len(keys) > 25
    assert [key for key in keys if f"`{key}`" not in documented] == []


def test_operations(db):
    run_page(db, "docs/operations.md", ["whsec_next"])
    assert deliver(db, event("evt_1"), secret="whsec_next").outcome == "accepted"


def test_the_runbook(db):
    add_stripe(db, "tenant_7")
    subscribe(db, "billing", None, max_attempts=1)
    send(db, "evt_done", "evt_dead")
    done, dead = claim(db, consumer="billing")
    complete(db, done)
    fail(db, dead)
    deliver(db, event("evt_refused"), secret="whsec_next")
    deliver(db, event("evt_tenant"), "tenant_7")
    run_page(db.role("admin"), "docs/runbook.md#..Rejected deliveries", ["whsec_next"])
    assert states(db, "billing") == dict.fromkeys(
        ["evt_done", "evt_dead", "evt_refused"], "pending"
    )
    assert db.column("SELECT source FROM webhook.sources") == ["stripe"]


def test_migrating(db):
    *steps, leaving = blocks("docs/migrating.md", "sql")
    operator = db.role("admin")
    db.sql(f"GRANT CREATE ON SCHEMA public TO {operator.user}")
    for step in steps:
        run(operator, step)
    if EDITION == "sql":
        leaving = leaving.replace("DROP EXTENSION webhook_ledger", "DROP SCHEMA webhook")
    run(db, leaving)
    assert db.one("SELECT to_regclass('webhook.events')") is None
    assert db.one("SELECT count(*) FROM orders") == 5
    assert db.sql("SELECT FROM pg_trigger WHERE tgrelid = 'orders'::regclass") == []
    assert db.sql("SELECT FROM pg_extension WHERE extname = 'webhook_ledger'") == []


@pytest.mark.skipif(
    not any(BIN.parent.rglob("pg_cron.control")), reason="no pg_cron for this major"
)
def test_acting_once_with_pg_cron():
    page = "docs/acting-once.md"
    [ini] = blocks(page, "ini")
    with Cluster({"fsync": "off"}) as cluster:
        with cluster.database() as admin:
            admin.sql("CREATE DATABASE shop")
        cluster.configure(dict(re.findall(r"(\S+) = '(.*)'", ini)) | {"cron.host": cluster.dir})
        cluster.crash()
        with cluster.ledger("shop") as db:
            add_stripe(db)
            for event_id, payment in {"evt_1": "pi_1", "evt_2": "pi_2", "evt_3": "pi_2"}.items():
                deliver(db, event(event_id, id=payment, customer="cus_1", amount=2500))
            run_page(db, page)
            ended = "SELECT status FROM cron.job_run_details WHERE end_time IS NOT NULL LIMIT 1"
            assert wait_until(lambda: db.column(ended), seconds=180) == ["succeeded"]
            assert list(states(db, "billing").values()) == ["done"] * 3
            assert db.one("SELECT balance FROM wallets") == 5000


def test_the_reference_has_every_call_argument_and_column(db):
    lines = (ROOT / "docs/reference.md").read_text().splitlines()
    calls = db.column(
        """SELECT format('%s(%s)', proname,
                         replace(pg_get_function_identity_arguments(oid), 'IN ', ''))
           FROM pg_proc WHERE pronamespace = 'webhook'::regnamespace AND proname !~ '^_'"""
    )
    without_defaults = re.sub(r" = ('.*?'|\w+(\(\))?)", "", "\n".join(lines))
    for call in calls:
        for full, short in {"integer": "int", "timestamp with time zone": "timestamptz"}.items():
            call = call.replace(full, short)
        assert f"{call}`" in without_defaults, call
    relations = db.column(
        """SELECT format('| `%s` | `%s` |', table_name,
                         string_agg(column_name, ', ' ORDER BY ordinal_position))
           FROM information_schema.columns WHERE table_schema = 'webhook' AND table_name !~ '^_'
           GROUP BY table_name"""
    )
    assert [row for row in relations if not any(line.startswith(row) for line in lines)] == []


@pytest.mark.once
@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^#)]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
