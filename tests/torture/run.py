"""One run: starts the clients, strikes as the deliveries go by, and gathers the evidence."""

import gc
import random
import sys
import time
from collections import Counter
from contextlib import ExitStack
from tempfile import TemporaryDirectory

from torture import model, order
from torture.careless import CarelessReceiver
from torture.chains import REQUESTS_PER_CHAIN, Agent, Courier, Provider
from torture.client import Board
from torture.plan import Plan
from torture.receiver import TICK_NS, Receiver
from torture.site import Site
from torture.worker import Worker

# No more careless ones than PgBouncer's pool has room for, or they could wait for each other.
RECEIVERS = 3 * [Receiver] + 3 * [CarelessReceiver]
PATIENCE = 180  # Seconds without progress, after which the run has hung.
OPEN_JOBS = "SELECT count(*) FROM webhook.jobs WHERE state IN ('pending', 'running')"


def run(options):
    """Gives the counts of what happened, and the model's verdict."""
    plan, board = Plan(options.seed, options.deliveries), Board()
    kinds = len(RECEIVERS) * [Receiver] if options.naive else RECEIVERS
    receivers = [
        kind(n, options.seed, board, plan.requests, options.naive) for n, kind in enumerate(kinds)
    ]
    workers = [
        Worker(n, options.seed, board) for n in range(0 if options.naive else options.workers)
    ]
    chains = 0 if options.naive else len(plan.requests) // REQUESTS_PER_CHAIN
    with ExitStack() as stack:
        provider = Provider(stack.enter_context(TemporaryDirectory()))
        if chains:
            receivers.append(Agent(100, options.seed, board, chains))
            workers += [Courier(n, options.seed, board, provider) for n in (101, 102)]
        clients = receivers + workers
        site = Site(
            options.seed,
            board,
            failover=options.failover,
            pgbouncer=options.pgbouncer,
            confirm=not options.no_confirm,
        )
        stack.enter_context(site)
        gc.freeze()  # Or a client's collector would write to the plan's pages, and so copy them.
        for client in clients:
            client.start()
            stack.callback(client.process.kill)

        _strike(options, site, clients, len(plan.requests))
        _wait(clients, "deliveries", lambda: sum(not r.has_ended() for r in receivers))
        _wait(clients, "jobs", lambda: site.db.one(OPEN_JOBS), interval=0.5)
        board.finished.value = True
        _wait(clients, "workers", lambda: sum(not w.has_ended() for w in workers))

        acknowledged = {}
        for client in clients:
            for number, at in (client.collect() or {}).items():
                acknowledged[number] = min(at, acknowledged.get(number, at))
        ledger = "naive_events" if options.naive else "webhook.events"
        ticks = {number: at // TICK_NS for number, at in acknowledged.items()}
        verdict = model.judge(site.db, plan, ticks, ledger)
        turns = site.db.sql("SELECT * FROM turns ORDER BY step")
        if workers:
            verdict |= order.judge(turns, plan, acknowledged) | provider.judge(chains)
        site.counts["repeated calls"] = provider.repeats.stat().st_size

    counts = sum((client.counts for client in clients), site.counts)
    counts.update(Counter(f"by {payment.way}" for payment in plan.payments))
    counts.update(f"{turn.ordering} claims" for turn in turns if turn.ordering)
    counts["events"], counts["payments"] = len(acknowledged), len(plan.payments)
    counts["reordered events"] = model.count_reordered(plan, ticks)
    return counts, verdict


def _strike(options, site, clients, requests):
    """Faults are due at positions in the plan, so a slow machine meets as many as a fast one."""
    rng, board = random.Random(f"faults {options.seed}"), site.board
    numbers = {
        site.stop: options.stops,
        site.kill_backend: max(10, requests // 1000),
        site.pause_consumer: max(3, requests // 2000),
        site.rotate_secrets: max(3, requests // 10_000),
    }
    faults = [
        (int((n + rng.uniform(0.1, 0.9)) * requests / number), fault)
        for fault, number in numbers.items()
        for n in range(number)
    ]
    for due, fault in sorted(faults, key=lambda entry: entry[0]):
        # Far enough that the fault lands in full traffic, yet receivers cannot outrun the faults.
        board.released.value = due + 500
        _wait(clients, "deliveries", lambda due=due: max(0, due - board.taken.value))
        fault()
        if fault == site.stop and board.stops.value % 10 == 0:
            print(f"{board.stops.value} stops, {due / requests:.0%} sent", file=sys.stderr)
    site.resume_consumer()
    board.released.value = requests


def _wait(clients, what, remaining, interval=0.01):
    """Waits for `remaining()` to reach zero, for as long as it moves and no client has failed."""
    last = None
    while left := remaining():
        if left != last:
            last, deadline = left, time.monotonic() + PATIENCE
        if time.monotonic() > deadline:
            raise RuntimeError(f"no progress in {PATIENCE} s while waiting for {what}")
        for client in clients:
            client.check()
        time.sleep(interval)
