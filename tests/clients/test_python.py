"""What only Python can get wrong, and what only its client offers."""

import asyncio
import json
import os
import subprocess
import sys
import threading
import tomllib
import traceback
from contextlib import suppress

import psycopg
import pytest
from sqlalchemy import create_engine, text
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

import webhook_ledger
from clients.harness import PAID, Site
from clients.proxy import losing
from support.database import wait_until
from support.deliveries import SECRET, event, signature
from support.pages import ROOT, blocks
from webhook_ledger import AsyncLedger, CommitUnknown, Later, Ledger, LedgerError, testing

pytestmark = pytest.mark.once


@pytest.fixture
def site(bare, tmp_path):
    site = Site(None, bare, tmp_path).prepare()
    bare.sql("ALTER TABLE effects ADD PRIMARY KEY (what)")
    return site


@pytest.fixture
def ledger(site):
    with Ledger(site.db.dsn) as ledger:
        yield ledger


def insert(tx, what="work"):
    return tx.execute("INSERT INTO effects VALUES (%s)", [what])


def test_the_readme(new_database, tmp_path):
    db = new_database()
    program, trial = blocks("clients/python/README.md", "python")
    [commands] = blocks("clients/python/README.md", "sh")
    (tmp_path / "shop.py").write_text(program)
    env = os.environ | {"DATABASE_URL": db.dsn, "STRIPE_WEBHOOK_SECRET": SECRET}
    env["PATH"] = f"{db.cluster.bin}:{env['PATH']}"
    set_up = commands[: commands.index("uvicorn")]
    for command in (["bash", "-ec", set_up], [sys.executable, "-c", trial]):
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("mail to ann@example.com under key ")
    assert db.sql("SELECT * FROM credits") == [("ann", 2500)]


def test_a_worker_with_no_ledger_says_what_to_do(new_database):
    ledger = Ledger(new_database().dsn)
    ledger.task("app", "due", consumer="c")(print)
    with pytest.raises(LedgerError, match=r"ledger\.sync\(\)"):
        ledger.drain()
    ledger.close()


def test_its_version_is_the_projects():
    cargo = (ROOT / "Cargo.toml").read_text()
    assert tomllib.loads(cargo)["workspace"]["package"]["version"] == webhook_ledger.__version__


def test_the_drivers_own_calls_commit_nothing_early(site, ledger):
    for end in ("commit", "rollback"):
        with pytest.raises(LedgerError, match="only the ledger"), ledger.transaction() as tx:
            cursor = insert(tx)
            with suppress(psycopg.Error):
                getattr(tx.connection, end)()
            cursor.execute("INSERT INTO effects VALUES ('after')")
    assert site.effects() == []
    with ledger.transaction() as tx:
        with suppress(psycopg.errors.UniqueViolation), tx.connection.transaction():
            insert(tx), insert(tx)
        insert(tx, "after a savepoint")
    assert site.effects() == ["after a savepoint"]
    with pytest.raises(LedgerError, match="has ended"):
        insert(tx)


def test_a_transaction_says_when_its_outcome_is_unknown(site):
    with (
        losing(site.db.cluster, "reply", after="effects") as proxy,
        Ledger(site.url("postgres", proxy.address)) as ledger,
    ):
        with pytest.raises(CommitUnknown):
            ledger.idempotent("a", "s", "k", {}, lambda tx: insert(tx).rowcount)
        assert ledger.idempotent("a", "s", "k", {}, pytest.fail) == 1


def test_handlers_that_did_not_do_their_work_complete_no_job(site, ledger):
    async def asynchronous(tx):
        insert(tx)

    def nested(tx):
        with ledger.transaction() as another:
            insert(another)

    mistakes = {
        "AsyncLedger": asynchronous,
        "generator": lambda tx: (insert(tx) for _ in range(1)),
        "Pass on the tx": nested,
        "NoneType": lambda tx: tx.once("credit", None),
        "SystemExit": lambda tx: sys.exit(1),
        "StopIteration": lambda tx: next(iter([])),
        "30 days": lambda tx: Later(-1),
    }
    ledger.on("stripe", PAID, consumer="credit")(lambda event, tx: mistakes[event.id](tx))
    for name in mistakes:
        site.send(name)
    assert (ledger.drain(), site.effects()) == (0, [])
    assert [name for name in mistakes if name not in site.job(name).last_error] == []


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_a_forgotten_await_commits_nothing(site):
    ledger = AsyncLedger(site.db.dsn)

    @ledger.on("stripe", PAID, consumer="credit")
    async def credit(event, tx):
        if event.id == "cancelled":
            raise asyncio.CancelledError
        if tx.once("credit", "pi_1"):
            await insert(tx)

    for name, error in [("forgot", "not awaited"), ("cancelled", "CancelledError")]:
        site.send(name)
        assert asyncio.run(ledger.drain()) == 0  # in a new event loop each time
        assert error in site.job(name).last_error
    assert site.effects() == []


def test_a_cancelled_worker_finishes_what_it_began(site):
    async def main():
        ledger = AsyncLedger(site.db.dsn)
        ledger.source("stripe", secret=SECRET)

        @ledger.on("stripe", PAID, consumer="credit")
        async def credit(event, tx):
            worker.cancel()
            await asyncio.sleep(0.05)
            await insert(tx)

        for name in ("evt_1", "evt_2"):
            await testing.deliver(ledger, "stripe", event(name))
        worker = asyncio.create_task(ledger.work())
        with pytest.raises(asyncio.CancelledError):
            await worker

    asyncio.run(main())
    assert (site.effects(), site.states()) == (["work"], {"done": 1, "pending": 1})


def test_a_drain_ends_though_a_handler_keeps_asking_for_no_wait(site, ledger):
    @ledger.on("stripe", PAID, consumer="credit")
    def credit(event, tx):
        if event.id != "evt_9":
            raise Later(0)

    for number in range(10):
        site.send(f"evt_{number}")
    assert ledger.drain(batch=3) == 1
    assert site.states() == {"pending": 9, "done": 1}


def test_an_ordered_consumer_is_drained_in_order(site, ledger):
    seen = []
    ledger.task("stripe", "*", consumer="credit", ordered=True)(lambda event: seen.append(event.id))
    ledger.sync(site.db.cluster.dsn(site.db.name, site.users["sync"]))
    for number in (3, 1, 2):
        site.send(f"evt_{number}", created=1_700_000_000 + number, event_type="other")
    assert (ledger.drain(concurrency=4), seen) == (3, ["evt_1", "evt_2", "evt_3"])


def test_a_private_body_stays_out_of_errors(site, ledger, caplog):
    @ledger.on("stripe", PAID, consumer="credit")
    def credit(event, tx):
        raise ValueError(f"{event} {event.body} {event.raw}")

    site.send("evt_1", card="4242-private")
    ledger.drain()
    assert "evt_1" in site.job("evt_1").last_error
    assert "4242-private" not in site.job("evt_1").last_error + caplog.text
    url = "postgresql://ann:hunter2%zz@localhost/shop"
    with pytest.raises(LedgerError) as caught:
        Ledger(url)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_declarations_that_cannot_work_are_refused_at_once():
    ledger = Ledger("")

    async def asynchronous(event, tx): ...

    ledger.on("stripe", PAID, consumer="c", ordered=True)(lambda event, tx: None)
    for declare, function, message in [
        (ledger.on("stripe", PAID, consumer="c"), lambda event, tx: None, "already has"),
        (ledger.on("stripe", "a", consumer="c", ordered=False), lambda event, tx: None, "differ"),
        (ledger.on("stripe", consumer="d"), lambda event, tx: None, "every type"),
        (ledger.on("stripe", "a", consumer="d"), lambda event: None, r"\(event, tx\)"),
        (ledger.on("stripe", "a", consumer="d"), asynchronous, "AsyncLedger"),
        (AsyncLedger("").task("stripe", "a", consumer="d"), lambda event: None, "must be async"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            declare(function)


def test_the_printed_sql_runs_in_psql_and_keeps_names_as_text(new_database):
    db, ledger = new_database(), Ledger("")
    odd = "it's $plan$ @EDITION@ \\ %s :x"
    ledger.source("stripe", secret=SECRET)
    ledger.task("stripe", odd, consumer="c", match={"note": odd})(print)
    db.sql('DROP ROLE IF EXISTS "Odd Role"; CREATE ROLE "Odd Role"')
    script = ledger.sql(roles={"Odd Role": "work"})
    assert SECRET not in script
    psql = [db.cluster.bin / "psql", "-Xq", "-vON_ERROR_STOP=1", db.dsn]
    subprocess.run(psql, input=script, text=True, check=True)
    assert db.row("SELECT event_types, match FROM webhook.subscriptions") == ([odd], {"note": odd})
    assert db.one("SELECT has_function_privilege('Odd Role', 'webhook.emit'::regproc, 'EXECUTE')")


def test_a_forked_child_makes_its_own_connections(site):
    program = """if True:
        import os, sys
        from webhook_ledger import Ledger
        ledger = Ledger(sys.argv[1])
        def backend():
            with ledger.transaction() as tx:
                return tx.execute("SELECT pg_backend_pid()").fetchone()
        parents = backend()
        if not os.fork():
            sys.exit(backend() == parents)
        assert os.wait()[1] == 0 and backend() == parents"""
    subprocess.run([sys.executable, "-c", program, site.db.dsn], check=True)


def test_a_serializable_database(site):
    site.db.sql(f"ALTER DATABASE {site.db.name} SET default_transaction_isolation = serializable")
    raw = event("evt_1")

    def call(*_):
        answer = ledger.receive("stripe", raw, {"Stripe-Signature": signature(raw)})
        return answer.status, ledger.idempotent("a", "s", "k", {}, work)

    def work(tx):
        insert(tx)
        return tx.execute(
            "SELECT current_setting('transaction_isolation'), pg_sleep(0.2)"
        ).fetchone()[0]

    with Ledger(site.db.dsn) as ledger:
        assert site.db.race(6, call) == 6 * [(200, "serializable")]


def test_asgi_says_why_a_body_never_comes(ledger, monkeypatch, caplog):
    monkeypatch.setattr("webhook_ledger._receiving.SILENCE_SECONDS", 0.05)
    scope, sent = {"type": "http", "method": "POST", "path": "/stripe", "headers": []}, []

    async def send(message):
        sent.append(message)

    asyncio.run(ledger.asgi()(scope, asyncio.Event().wait, send))
    assert sent[0]["status"] == 500
    assert "some middleware" in caplog.text


def test_an_endless_body_is_read_only_to_the_cap(ledger):
    with open("/dev/zero", "rb") as endless:
        assert ledger.receive("stripe", endless, {}).status == 413


def test_testing_signs_for_a_sender_with_an_id_header(bare):
    with Ledger(bare.dsn) as ledger:
        ledger.source("github", secret=SECRET, confirm=False)
        ledger.sync(bare.cluster.dsn(bare.name, Site(None, bare, ROOT).users["sync"]))
        headers = {"X-GitHub-Delivery": "d1", "X-GitHub-Event": "push"}
        assert testing.deliver(ledger, "github", json.dumps({}), headers).outcome == "accepted"
        assert bare.row("SELECT event_id, event_type FROM webhook.events") == ("d1", "push")
        with pytest.raises(LedgerError, match="current database"):
            testing.reset(ledger, "production")


class Base(DeclarativeBase):
    pass


class Effect(Base):
    __tablename__ = "effects"
    what: Mapped[str] = mapped_column(primary_key=True)


@pytest.mark.parametrize("level", ["READ COMMITTED", "AUTOCOMMIT"])
def test_a_session_commits_nothing_early(site, level):
    url = site.url("postgres").replace(":", "+psycopg:", 1)
    engine = create_engine(url, isolation_level=level)
    ledger = Ledger.from_sqlalchemy(engine)
    site.db.sql("INSERT INTO effects VALUES ('4242-private')")
    site.subscribe(notify=True)

    @ledger.on("stripe", PAID, consumer="credit")
    def credit(event, tx):
        session = tx.connection
        session.add(Effect(what=event.id))
        session.commit()
        match event.id:
            case "raises":
                session.add(Effect(what="4242-private"))
            case "goes_on":
                try:
                    session.add(Effect(what="4242-private"))
                    session.commit()
                except IntegrityError:
                    session.rollback()
                    session.add(Effect(what="after"))
                    session.commit()
            case "commits":
                session.connection().commit()
            case "says_commit":
                session.execute(text("COMMIT"))
            case "savepoint":
                with suppress(IntegrityError), session.begin_nested():
                    session.add(Effect(what="4242-private"))
                session.add(Effect(what="unflushed"))

    worker = threading.Thread(target=ledger.work, kwargs={"poll": 600})
    worker.start()
    try:
        for name in ("raises", "goes_on", "commits", "says_commit", "savepoint"):
            site.send(name)
            wait_until(
                lambda name=name: site.job(name).last_error or site.job(name).finished_at, 20
            )
    finally:
        ledger.stop()
        worker.join()
    assert site.effects() == ["4242-private", "savepoint", "unflushed"]
    assert site.states() == {"pending": 4, "done": 1}
    assert "effects_pkey" in site.job("raises").last_error
    assert "4242" not in site.db.one("SELECT string_agg(last_error, '') FROM webhook.jobs")
    with pytest.raises(LedgerError, match="pool_size"):
        ledger.drain(concurrency=20)
    engine.dispose()
