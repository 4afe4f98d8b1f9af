"""The shop, as its README runs it: a receiver and a worker, each a process with a plain role."""

import json
import os
import re
import runpy
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations
from types import SimpleNamespace

import pytest

from clients import checkout  # noqa: F401
from clients.harness import PAID, Process, post
from support.cluster import free_port
from support.deliveries import SECRET, signature
from support.editions import installer
from support.pages import ROOT

SHOP = ROOT / "examples/shop"
mocks = SimpleNamespace(**runpy.run_path(SHOP / "mocks.py"))
event, payment, reversal = mocks.event, mocks.payment, mocks.reversal


def as_owner(db, script, *arguments):
    db.sql(f"GRANT CREATE ON SCHEMA public TO {installer(db)}")
    env = {"DATABASE_URL": db.cluster.dsn(db.name, installer(db)), "STRIPE_WEBHOOK_SECRET": SECRET}
    subprocess.run([sys.executable, SHOP / script, *arguments], env=os.environ | env, check=True)


class Shop:
    def __init__(self, db, outside, port, worker):
        self.db, self.outside, self.port, self.worker = db, outside, port, worker

    def send(self, *events):
        for each in events:
            raw = json.dumps(each).encode()
            headers = {"Stripe-Signature": signature(raw)}
            assert post(self.port, "/webhooks/stripe", raw, headers).status == 200

    def thanks(self, payment_id):
        return post(self.port, f"/thanks?payment_intent={payment_id}", None, method="GET")

    def balances(self):
        """Once nothing is due."""
        busy = "SELECT FROM webhook.jobs WHERE state = 'running' OR next_attempt_at <= now()"
        self.worker.until(lambda: not self.db.sql(busy))
        return dict(self.db.sql("SELECT customer, balance FROM wallets"))

    def job(self, sent):
        return self.db.row("SELECT * FROM webhook.jobs WHERE event_id = %s", sent["id"])


@pytest.fixture
def shop(bare, tmp_path):
    role, outside, port = bare.role(), mocks.Outside(), free_port()
    as_owner(bare, "deploy.py", role.user)
    with outside.serving() as env:
        env |= {"DATABASE_URL": role.dsn}
        uvicorn = ["-m", "uvicorn", "--app-dir", SHOP, "--port", str(port), "web:app"]
        web = Process([sys.executable, *uvicorn], env, tmp_path)
        worker = Process([sys.executable, SHOP / "shop.py"], env, tmp_path)
        try:
            web.until(lambda: "running on" in web.log)
            yield Shop(bare, outside, port, worker)
            worker.stop()
        finally:
            for process in (web, worker):
                process.popen.kill()
                process.popen.wait()


def test_top_ups(shop):
    paid = shop.outside.payments["pi_1"] = payment("pi_1", "ann", 2500)
    with ThreadPoolExecutor(8) as pool:
        sends = [pool.submit(shop.send, event(PAID, paid)) for _ in range(4)]
        assert {reply.text for reply in pool.map(shop.thanks, 4 * ["pi_1"])} == {'{"paid":true}'}
        assert [each.result() for each in sends] == 4 * [None]
    shop.outside.payments["pi_2"] = payment("pi_2", "bob", 100)
    shop.outside.payments["pi_3"] = payment("pi_3", "eve", 0) | {"status": "processing"}
    assert [json.loads(shop.thanks(f"pi_{n}").text)["paid"] for n in (2, 3, 4)] == [1, 0, 0]
    assert shop.thanks("../refunds").status == 422
    shop.send(
        event(PAID, payment("pi_5", "eve", 1)) | {"livemode": False},
        event(PAID, payment("pi_6", "eve", 1)) | {"account": "acct_1"},
        event(PAID, payment("pi_7", "eve", 1) | {"metadata": {}}),
        at_odds := event(PAID, paid | {"amount_received": 9}),
    )
    assert shop.balances() == {"ann": 2500, "bob": 100}
    assert "another fingerprint" in shop.job(at_odds).last_error
    assert sorted(mail["payment"] for mail in shop.outside.mails.values()) == ["pi_1", "pi_2"]


def test_refunds_and_disputes(shop):
    early = event("refund.created", reversal("re_1", "pi_1", 100))
    orphan = event("refund.created", reversal("re_0", "pi_0", 1), time.time() - 5 * 86400)
    shop.send(early, orphan)
    assert shop.balances() == {}
    assert shop.job(early).postponed
    assert "never arrived" in shop.job(orphan).last_error
    shop.send(event(PAID, payment("pi_1", "ann", 5000)))
    shop.send(event(PAID, payment("pi_2", "ann", 900) | {"metadata": {}}))
    assert shop.balances() == {"ann": 5000}
    shop.db.sql("SELECT webhook.requeue_jobs('wallets')")

    shop.send(
        event("refund.updated", reversal("re_1", "pi_1", 100)),
        event("refund.created", reversal("re_2", "pi_1", 200, "pending")),
        event("refund.created", reversal("re_3", "pi_2", 900)),
    )
    steps = {"refund.created": "pending", "refund.updated": "failed", "refund.failed": "failed"}
    for number, order in enumerate(permutations(steps)):
        shop.send(*(event(s, reversal(f"re_f{number}", "pi_1", 7, steps[s])) for s in order))
    dispute = reversal("dp_1", "pi_1", 4700, "needs_response")
    shop.send(*(event("charge.dispute.funds_withdrawn", dispute) for _ in range(2)))
    assert shop.balances() == {"ann": 0}
    shop.send(*(event("charge.dispute.funds_reinstated", dispute) for _ in range(2)))
    assert shop.balances() == {"ann": 4700}
    assert shop.db.one("SELECT sum(amount) FROM entries") == 4700


def test_a_day_of_traffic(bare):
    as_owner(bare, "traffic.py", "30")
    unfinished = "SELECT object_id, state, postponed FROM webhook.jobs WHERE state <> 'done'"
    assert sorted(bare.sql(unfinished)) == [
        ("pi_at_odds", "pending", False),
        ("pi_bounced", "dead", False),
        ("re_early", "pending", True),
    ]
    assert bare.one("SELECT count(*) FROM payments") == 34
    assert bare.one("SELECT balance FROM wallets WHERE customer = 'cus_ann'") == 7500
    assert bare.one("SELECT sum(duplicates_24h) FROM webhook.health") > 0
    assert bare.one("SELECT count(DISTINCT reason) FROM webhook.rejections") == 4


@pytest.mark.once
def test_it_has_no_line_about_commits_leases_or_http_statuses():
    code = (SHOP / "shop.py").read_text() + (SHOP / "web.py").read_text()
    assert re.findall(r"(?i)commit|rollback|lease|status_code|webhook\.\w+\(", code) == []
