"""`maintain`: reconciling against mocks on loopback, retrying rejections, and purging."""

import json
import threading
import time
from datetime import UTC, datetime
from itertools import pairwise
from types import SimpleNamespace

import pytest

from cli.program import Program, mock
from cli.senders import Paddle, Stripe
from support.database import wait_until
from support.deliveries import NO_WORK, SECRET, deliver, event
from support.jobs import claim, ids, subscribe

HOUR = 3600
both = pytest.mark.parametrize("api", [Stripe, Paddle], indirect=True)


class Api:
    def __init__(self, db, sender, server):
        self.db, self.sender, self.server, self.role = db, sender, server, db.role("admin")
        server.events, server.script, server.key = [], [], sender.KEY
        self.source, self.now = sender.NAME, int(time.time())
        db.sql("SELECT webhook.add_source(%s, %s, %s)", self.source, self.source, SECRET)
        subscribe(db, source=self.source, event_types=["payment_intent.*"])

    def add(self, name, age, is_wanted=True):
        self.server.events.append(self.sender.event(name, self.now - age, is_wanted))
        return self.server.events[-1]

    def deliver(self, listed):
        """A webhook's bytes differ from those that are listed."""
        query = "SELECT outcome FROM webhook.receive(%s, %s, webhook.sign_delivery(%s, %s, %s))"
        body = json.dumps(listed | {"notification_id": "n"}).encode()
        return self.db.one(query, self.source, body, self.source, body, SECRET)

    def alter(self, **options):
        self.db.sql("SELECT webhook.alter_source(%s, %s)", self.source, json.dumps(options))

    def place(self, new=None):
        return self.db.one(
            "SELECT webhook.bookmark(%s, 'reconcile', %s)", self.source, new and json.dumps(new)
        )

    def command(self, since=20 * HOUR, key=None):
        program = Program(self.role, **{f"{self.source.upper()}_API_KEY": key or self.server.key})
        args = ["maintain", "--reconcile", self.source, "--mock-api", self.server.url]
        if since:
            args += ["--since", datetime.fromtimestamp(self.now - since, UTC).isoformat()]
        return program, args

    def run(self, **options):
        """The exit code, and the error or else the last line."""
        program, args = self.command(**options)
        done = program.run(*args)
        assert self.server.key not in done.out + done.err
        return done.code, done.err or done.out.splitlines()[-1].removeprefix(f"{self.source}: ")


@pytest.fixture
def api(bare, request):
    sender = getattr(request, "param", Stripe)
    with mock(sender) as server:
        yield Api(bare, sender, server)


def by_stripes_sdk(api, start, end):
    from stripe import StripeClient

    client = StripeClient(api.server.key, base_addresses={"api": api.server.url})
    listed = client.v1.events.list({"limit": 100, "created": {"gte": start, "lte": end}})
    return [one.id for one in listed.auto_paging_iter()][::-1]


def by_paddles_sdk(api, start, end):
    from paddle_billing import Client, Options
    from paddle_billing.Entities.DateTime import DateTime
    from paddle_billing.Resources.Events.Operations import ListEvents
    from paddle_billing.Resources.Shared.Operations import OrderBy, Pager

    options = Options()
    options.environment = SimpleNamespace(base_url=api.server.url)
    start, end = (DateTime(datetime.fromtimestamp(at, UTC).isoformat()) for at in (start, end))
    pager = Pager(per_page=200, order_by=OrderBy.id_ascending())
    listed = Client(api.server.key, options).events.list(ListEvents(pager, start=start, end=end))
    return [one.event_id for one in listed]


@pytest.mark.once
@both
def test_the_senders_sdk_pages_through_the_mock_with_the_same_parameters(api, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    names = [api.add(f"evt_{n}", 2 * HOUR - n, False)[api.sender.ID] for n in range(250)]
    by_sdk = by_stripes_sdk if api.sender is Stripe else by_paddles_sdk
    assert by_sdk(api, api.now - 20 * HOUR, api.now) == names
    theirs = [set(query) for _, query in api.server.asked]
    api.server.asked.clear()
    assert api.run() == (0, "0 recovered, 250 left out")
    assert [set(query) for _, query in api.server.asked] == theirs


@both
def test_it_pages_through_429s_and_recovers_only_what_is_missing_and_has_work(api):
    db, names = api.db, [f"evt_{n}" for n in range(250)]
    listed = [api.add(name, 2 * HOUR - 2 * n) for n, name in enumerate(names)]
    api.add("before_the_source", 21 * HOUR)
    api.add("still_on_its_way", 10)
    unwanted = api.add("unwanted", HOUR, False)
    assert {api.deliver(one) for one in listed[::2]} == {"accepted"}
    claim(db, 1000)
    api.server.script += ["empty", 200, 429]

    assert api.run() == (0, "125 recovered, 1 left out")
    assert ids(claim(db, 1000)) == names[1::2]
    assert db.one("SELECT count(*) FROM webhook.events") == 250
    assert db.sql("SELECT FROM webhook.variants") == []
    assert [api.deliver(listed[1]), api.deliver(unwanted)] == ["duplicate", "accepted"]
    waits = [later - earlier for (earlier, _), (later, _) in pairwise(api.server.asked)]
    assert [wait >= least for wait, least in zip(waits, [0.5, 0.1, 1], strict=False)] == [True] * 3


@both
def test_a_later_run_keeps_its_pace_and_reads_an_overlap(api):
    assert api.run() == (0, "0 recovered, 0 left out")
    api.add("listed_late", HOUR + 1200)
    api.add("past_the_overlap", 3 * HOUR)
    assert api.run() == api.run(since=None) == (0, "it is too soon after the last run")
    assert len(api.server.asked) == 1
    api.place(api.place() | {"reached": api.place()["reached"] - HOUR})
    assert api.run() == (0, "1 recovered, 0 left out")
    assert ids(claim(api.db)) == ["listed_late"]
    assert api.run(since=4 * HOUR) == (0, "1 recovered, 0 left out")


def test_it_goes_back_only_to_the_sources_first_event(api):
    api.add("handled_by_older_code", 3 * HOUR)
    api.add("lost", HOUR)
    assert "--since" in api.run(since=None)[1]
    api.db.sql(
        """INSERT INTO webhook.events (source, event_id, received_at, origin)
           VALUES ('stripe', 'first', now() - interval '2h', 'webhook'),
                  ('stripe', 'imported', now() - interval '9h', 'legacy')"""
    )
    assert api.run(since=None) == (0, "1 recovered, 0 left out")
    assert ids(claim(api.db)) == ["lost"]


def test_a_run_that_fails_does_not_move_on(api):
    api.add("a", HOUR)
    api.server.script.append(403)
    assert "Stripe answered 403" in api.run()[1]
    api.alter(paused=True)
    assert "a is rejected, source_paused" in api.run()[1]
    api.alter(paused=False, confirm=True)
    assert "option confirm" in api.run()[1]
    assert api.place() is None
    api.alter(confirm=None)
    status, error = api.run(since=31 * 24 * HOUR)
    assert (status, "only 30 days" in error, ids(claim(api.db))) == (1, True, ["a"])


@both
def test_a_run_that_is_killed_half_way_loses_nothing(api):
    api.add("monday", 40 * HOUR)
    api.add("tuesday", 2 * HOUR)
    killed = threading.Event()
    api.server.script += [200, killed.wait]
    program, args = api.command(since=44 * HOUR)
    with program.start(*args):
        wait_until(lambda: not api.server.script)
    killed.set()
    assert api.run(since=44 * HOUR) == (0, "1 recovered, 0 left out")
    assert ids(claim(api.db)) == ["monday", "tuesday"]


@both
def test_it_refuses_a_key_of_the_wrong_kind_mode_or_account(api):
    api.add("a", HOUR)
    test_key = {"stripe": "sk_test_mock", "paddle": "pdl_sdbx_apikey_mock"}[api.source]
    assert "is not an API key" in api.run(key="whsec_mock")[1]
    assert "the key is for tests" in api.run(key=test_key)[1]
    api.alter(test_mode=True)
    assert "the key is live" in api.run()[1]
    assert api.server.asked == []
    api.alter(test_mode=False)
    for name in "xyz":
        api.deliver(api.sender.event(name, api.now - HOUR, False))
    assert "another account's" in api.run()[1]
    assert (api.place(), claim(api.db)) == (None, [])


def test_it_refuses_sources_whose_ids_are_not_the_listed_ones_and_a_mock_elsewhere(api):
    api.alter(event_id="body_sha256")
    assert "option event_id" in api.run()[1]
    api.alter(event_id=None)
    program, args = api.command(since=None)
    assert "on loopback" in program.fails(*args[:-1], api.server.other_url, code=2)
    api.deliver({"id": "thin", "object": "v2.core.event", "type": "v1.payment_intent.succeeded"})
    assert "thin events" in api.run()[1]
    api.db.sql("SELECT webhook.add_source('hub', 'github', %s, %s)", SECRET, NO_WORK)
    assert "only Stripe and Paddle" in program.fails(*args[:2], "hub", *args[3:])
    assert api.server.asked == []


def test_it_keeps_retrying_rejections_and_purges_only_if_asked(db):
    subscribe(db)
    db.sql(
        """INSERT INTO webhook.events (source, event_id, received_at, origin, raw)
           VALUES ('stripe', 'old', now() - interval '91 days', 'webhook', '{}')"""
    )
    deliver(db, event("early"), secret="whsec_rotated")
    role, with_bodies = (
        db.role("admin"),
        "SELECT event_id FROM webhook.events WHERE raw IS NOT NULL",
    )
    with Program(role).start("maintain", "--every", "100ms") as running:
        running.wait_for("stripe: 0 new events")
        db.sql("SELECT webhook.add_secret('stripe', 'whsec_rotated')")
        running.wait_for("stripe: 1 new event")
        assert running.stop() == 0
    assert sorted(db.column(with_bodies)) == ["early", "old"]
    assert "a day or more" in Program(role).fails("maintain", "--purge", "3m", code=2)
    assert "over 90 days old" in Program(role).ok("maintain", "--purge", "90 days").out
    assert db.column(with_bodies) == ["early"]
