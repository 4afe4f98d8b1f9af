"""Workers that start, stop, stall, die and lose their database."""

import signal
import time

import pytest

from clients.harness import PAID, Site, body, handler
from clients.proxy import losing
from support.cluster import Cluster
from support.database import wait_until
from support.pgbouncer import PgBouncer


def test_it_refuses_to_start_without_its_subscription(site):
    site.send("evt_1")
    worker = site.start("work", handlers=[handler(types=[PAID, "refund.created"])]).ends(1)
    assert "refund.created" in worker.log
    assert "sync" in worker.log
    assert site.job("evt_1").attempts == 0


def test_two_workers_with_many_lanes_do_each_job_once(site):
    for number in range(200):
        site.send(f"evt_{number}", ["insert", f"{number:03}"])
    workers = [site.start("drain", concurrency=4) for _ in range(2)]
    assert sum(worker.ends().said[-1] for worker in workers) == 200
    assert site.effects() == [f"{number:03}" for number in range(200)]


def test_jobs_run_at_once_and_keep_their_leases(site):
    for number in range(4):
        site.send(f"evt_{number}", ["say", number], ["wait", site.gate], ["insert", "credit"])
    worker = site.start("work", concurrency=3, lease=2)
    worker.until(lambda: len(worker.said) == 3)
    first_end = site.db.one("SELECT max(next_attempt_at) FROM webhook.jobs")
    worker.until(lambda: site.db.one("SELECT now() > %s", first_end))
    assert site.db.sql("SELECT FROM webhook.claim_jobs('credit')") == []
    assert len(worker.said) == 3
    site.open_gate()
    worker.until(site.is_done)
    assert (site.effects(), sorted(worker.stop().said)) == (4 * ["credit"], [0, 1, 2, 3])


def test_a_handler_that_outlives_its_lease_commits_nothing(site):
    site.send("evt_1", ["insert", "credit"], ["say", "in"], ["first", ["wait", site.gate]])
    stalled = site.start("work", lease=1.5)
    stalled.hear("in")
    stalled.popen.send_signal(signal.SIGSTOP)
    site.start("work").until(site.is_done)
    site.open_gate()
    stalled.popen.send_signal(signal.SIGCONT)
    stalled.stop()
    assert site.effects() == ["credit"]
    assert site.db.sql("SELECT FROM webhook.trace('evt_1') WHERE what = 'doubt'") == []


def test_a_worker_killed_at_each_step_leaves_one_of_everything(site):
    for place in range(4):
        key = f"pi_{place}"
        steps = [["once", "credit", key], ["insert", key], ["emit", "receipt.due", key, {}]]
        steps.insert(place, ["first", ["kill"]])
        site.send(f"evt_{place}", *steps)
    # Each lease outlasts the kills that follow, unless the machine is slow: then its job is redone.
    while site.db.sql("SELECT FROM webhook.jobs WHERE consumer = 'credit' AND attempts = 0"):
        site.start("drain", batch=1, lease=2).ends(-signal.SIGKILL)
    site.start("work").until(lambda: site.states() == {"done": 8})
    assert site.effects() == ["pi_0", "pi_1", "pi_2", "pi_3"]


def test_sigterm_finishes_one_job_and_gives_back_the_rest_of_its_batch(site):
    for number in range(5):
        site.send(f"evt_{number}", ["say", "in"], ["wait", site.gate], ["insert", "credit"])
    worker = site.start("work")
    worker.hear("in")
    assert site.states() == {"running": 5}
    worker.popen.terminate()
    time.sleep(0.3)
    site.open_gate()
    worker.ends()
    assert (site.effects(), site.states()) == (["credit"], {"done": 1, "pending": 4})
    untouched = "SELECT count(*) FROM webhook.jobs WHERE attempts = 0 AND next_attempt_at <= now()"
    assert site.db.one(untouched) == 4


@pytest.mark.parametrize("batch", [1, 4])
def test_under_a_backlog_it_hoards_no_jobs_and_sigterm_strands_none(site, batch):
    for number in range(40):
        site.send(f"evt_{number}", ["say", "in"], ["wait", site.gate], ["insert", "credit"])
    worker = site.start("work", concurrency=3, batch=batch, poll=60)
    worker.until(lambda: len(worker.said) == 3)
    assert 3 <= site.states()["running"] < 3 + 1.5 * batch
    site.open_gate()
    worker.until(lambda: len(worker.said) > 10)
    worker.stop()
    assert "running" not in site.states()
    assert site.db.one("SELECT sum(attempts) FROM webhook.jobs") == len(site.effects())


def test_drain_starts_nothing_after_its_time(site):
    for number in range(3):
        site.send(f"evt_{number}", ["sql", "SELECT pg_sleep(1.1)"])
    assert site.drain(seconds=1) == 1
    assert site.states() == {"done": 1, "pending": 2}


def test_it_wakes_on_notify(site):
    site.subscribe(notify=True)
    worker = site.start("work", poll=600, handlers=[handler(notify=True)])
    for number in range(3):
        site.send(f"evt_{number}")
        worker.until(site.is_done)
        time.sleep(0.1)
    worker.stop()


@pytest.mark.parametrize("lost", ["commit", "reply"])
def test_a_commit_of_unknown_outcome_is_left_to_its_lease(site, lost):
    site.send("evt_1", ["insert", "credit"])
    with losing(site.db.cluster, lost, after="complete_job") as proxy:
        worker = site.start("work", address=proxy.address, lease=1)
        worker.until(proxy.has_cut.is_set)
        site.send("evt_2")
        worker.until(site.is_done)
        worker.stop()
    job = site.job("evt_1")
    expected = (1, None) if lost == "reply" else (2, "lease expired")
    assert ((job.attempts, job.last_error), site.effects()) == (expected, ["credit"])


def test_a_receiver_and_a_worker_outlive_a_restart(program, tmp_path):
    with (
        Cluster({"fsync": "off"}, loopback=True) as cluster,
        Site(program, cluster.ledger(), tmp_path) as site,
    ):
        site.prepare()
        server, worker = site.start("serve"), site.start("work", lease=1)
        raw = body("evt_1", ["insert", "first"], ["say", "in"], ["wait", site.gate])
        assert server.deliver(raw).status == 200
        worker.hear("in")
        site.db.close()
        cluster.stop("immediate")
        site.open_gate()
        cluster.start()
        with cluster.database() as site.db:
            wait_until(lambda: server.deliver(body("evt_2", ["insert", "second"])).status == 200)
            worker.until(site.is_done)
            assert site.effects() == ["first", "second"]
        worker.stop()


def test_everything_works_behind_pgbouncer(site):
    with PgBouncer(site.db.cluster, set(site.users.values())) as bouncer:
        site.address = f"host={bouncer.dir}&port=6432"
        site.sync(handlers=[handler(notify=True)])
        server, api, worker = site.start("serve"), site.api(), site.start("work", concurrency=3)
        for number in range(15):
            steps = ["once", "credit", f"pi_{number}"], ["insert", "credit"]
            assert server.deliver(body(f"evt_{number}", *steps)).status == 200
            fields = {"action": "a", "scope": "s", "key": f"k{number % 8}", "request": {}}
            answer = api.ask("/idempotent", **fields, steps=[], result=number)
            assert answer == (200, {"result": number % 8})
        worker.until(site.is_done)
        worker.stop()
    assert site.effects() == 15 * ["credit"]
    assert site.db.one("SELECT max(attempts) FROM webhook.jobs") == 1
