"""The agent's booking, payment and confirmation."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from uuid import uuid4

import pytest

from clients import checkout  # noqa: F401
from support.deliveries import SECRET
from support.editions import installer
from webhook_ledger import Conflict, testing

AGENT = Path(__file__).parents[2] / "examples/agent"


@pytest.fixture
def app(bare, monkeypatch):
    """The example's modules, with its schema loaded and its provider serving."""
    monkeypatch.syspath_prepend(AGENT)
    agent, provider, story = map(import_module, ("agent", "provider", "story"))
    bare.sql("DROP ROLE IF EXISTS travel_app; CREATE ROLE travel_app LOGIN")
    bare.sql(f"GRANT CREATE ON SCHEMA public TO {installer(bare)}")
    story.set_up(bare.another(installer(bare)).conn, SECRET)
    mock = provider.Provider(SECRET)
    with mock.serving() as url, story.ledger:
        server = {"PGHOST": bare.cluster.dir, "PGPORT": bare.cluster.port, "PGDATABASE": bare.name}
        for name, value in (server | {"PROVIDER_URL": url}).items():
            monkeypatch.setenv(name, str(value))
        yield SimpleNamespace(
            book=agent.book,
            drain=story.ledger.drain,
            deliver=lambda event: testing.deliver(story.ledger, "payments", event),
            provider=mock,
            attempt=lambda *args: story.attempt(mock, *args),
            totals=lambda: story.totals(bare.conn, mock).split(),
        )
    for path in AGENT.glob("*.py"):
        sys.modules.pop(path.stem, None)


@pytest.mark.once
def test_a_kill_at_every_step_ends_with_one_of_everything():
    done = subprocess.run([AGENT / "run"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    table, summary = done.stdout.split("\n\n")
    # Rooms taken, charges made, amount recorded, emails sent, confirmations.
    assert [" ".join(line.split()) for line in table.splitlines()[1:]] == [
        "agent killed before the booking commits 0 0 0.00 0 0",
        "agent killed after the booking commits 1 0 0.00 0 0",
        *2 * [f"agent booked {re.search('booked ([0-9a-f]{8})', table)[1]} 1 0 0.00 0 0"],
        "worker killed before the card is charged 1 0 0.00 0 0",
        "worker killed after the card is charged 1 1 0.00 0 0",
        "worker killed before the payment commits 1 1 0.00 0 0",
        "worker killed after the payment commits 1 1 120.00 0 0",
        "worker killed after the email is sent 1 1 120.00 1 0",
        "worker killed after the confirmation commits 1 1 120.00 1 1",
        "worker jobs finished: 1 1 1 120.00 1 1",
        "worker jobs finished: 0 1 1 120.00 1 1",
        "inbox killed before the event is recorded 1 1 120.00 1 1",
        "inbox killed before the provider is answered 1 1 120.00 1 1",
        *2 * ["inbox duplicate, answered 200 1 1 120.00 1 1"],
        "worker killed before the webhook's job commits 1 1 120.00 1 1",
        "worker jobs finished: 1 1 1 120.00 1 1",
        "worker jobs finished: 0 1 1 120.00 1 1",
    ]
    assert summary == "charges: 4 requested, 1 made\nemails: 3 requested, 1 made\n"
    code = "".join(path.read_text() for path in AGENT.glob("*.py"))
    assert all(f"killed {point}" in table for point in re.findall(r'crash_point\("(.*)"', code))


def test_the_webhook_finishes_what_a_dead_worker_began(app):
    app.book("ann", "request-1", "Harbour")
    app.attempt("worker", "after the card is charged")
    assert app.attempt("inbox") == "accepted, answered 200"
    assert app.drain(consumers=["record", "confirm"]) == 2
    assert app.totals() == ["1", "1", "120.00", "1", "1"]


def test_racing_agents_and_workers_do_each_thing_once(app):
    with ThreadPoolExecutor(8) as pool:
        orders = pool.map(lambda _: app.book("ann", "request-1", "Harbour"), range(8))
        assert len({order["booking"] for order in orders}) == 1
        assert sum(pool.map(lambda _: app.drain(), range(4))) == 2
    assert app.totals() == ["1", "1", "120.00", "1", "1"]


def test_a_request_cannot_change_its_hotel_but_a_failed_one_can_be_corrected(app, bare):
    with pytest.raises(LookupError):
        app.book("ann", "request-1", "Nowhere")
    app.book("ann", "request-1", "Harbour")
    with pytest.raises(Conflict):
        app.book("ann", "request-1", "Station")
    app.book("bob", "request-1", "Station")
    assert bare.column("SELECT hotel FROM bookings ORDER BY 1") == ["Harbour", "Station"]


def test_a_provider_error_leaves_the_job_to_be_retried(app, bare):
    app.book("ann", "request-1", "Harbour")
    del app.provider.done["/emails"]
    assert app.drain() == 1
    job = bare.row("SELECT state, last_error FROM webhook.jobs WHERE consumer = 'confirm'")
    assert job == ("pending", "HTTPError: HTTP Error 400: Bad Request")


@pytest.fixture
def announce(app, bare):
    """Books a room. Each call then sends a new event for its charge, and runs that event's jobs."""
    charge = app.book("ann", "request-1", "Harbour")
    charge |= {"id": "ch_1", "amount_captured": 12000, "captured": True}

    def announce(envelope=None, without=None, **fields):
        sent = {name: value for name, value in (charge | fields).items() if name != without}
        event = {"id": f"evt_{uuid4().hex}", "type": "charge.succeeded", "livemode": True}
        event |= {"data": {"object": sent}} | (envelope or {})
        app.deliver(event)
        app.drain(consumers=["record", "confirm"])
        job = "SELECT state, last_error FROM webhook.jobs WHERE event_id = %s"
        return bare.row(job, event["id"])

    return announce


def test_two_events_for_one_charge_pay_email_and_confirm_once(app, announce):
    assert announce().state == announce().state == "done"
    at_odds = announce(amount_captured=1)
    assert (at_odds.state, "another fingerprint" in at_odds.last_error) == ("pending", True)
    assert app.totals()[2:] == ["120.00", "1", "1"]


def test_a_charge_that_brought_us_no_money_confirms_nothing(app, announce):
    assert announce({"account": "acct_connected"}).state == "done"
    assert announce(without="booking").state == "done"
    assert announce(captured=False, amount_captured=0).state == "done"
    assert "matches no booking" in announce(currency="jpy").last_error
    assert "matches no booking" in announce(booking=str(uuid4())).last_error
    assert app.totals()[2:] == ["0.00", "0", "0"]
    # None of them has used up the charge's key.
    announce({"type": "charge.captured"})
    assert app.totals()[2:] == ["120.00", "1", "1"]


def test_a_booking_is_confirmed_only_when_paid_in_full(app, announce):
    announce(amount_captured=5000)
    assert app.totals()[2:] == ["50.00", "0", "0"]
    announce(id="ch_2", amount=7000, amount_captured=7000)
    assert app.totals()[2:] == ["120.00", "1", "1"]
