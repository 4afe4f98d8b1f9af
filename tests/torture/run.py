"""One run: starts the clients, strikes as the deliveries go by, and gathers the evidence."""

import gc
import random
import sys
import time
from contextlib import ExitStack
from tempfile import TemporaryDirectory

from torture import model, order
from torture.careless import CarelessReceiver
from torture.chains import REQUESTS_PER_CHAIN, Agent, Courier, Provider
from torture.client import Board
from torture.plan import Plan
from torture.programs import Programs, Sender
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
    chains = 0 if options.naive else len(plan.requests) // REQUESTS_PER_CHAIN
    with ExitStack() as stack:
        provider = Provider(stack.enter_context(TemporaryDirectory()))
        site = Site(
            options.seed,
            board,
            failover=options.failover,
            pgbouncer=options.pgbouncer,
            confirm=not options.no_confirm,
            programs=options.programs,
        )
        stack.enter_context(site)
        programs = stack.enter_context(Programs(site)) if options.programs else None
        receivers, workers = _clients(options, board, plan, programs)
        if chains:
            receivers.append(Agent(100, options.seed, board, chains))
            workers += [Courier(n, options.seed, board, provider) for n in (101, 102)]
        clients = receivers + workers
        watched = [*clients, programs] if programs else clients
        gc.freeze()  # Or a client's collector would write to the plan's pages, and so copy them.
        for client in clients:
            client.start()
            stack.callback(client.process.kill)

        _strike(options, site, programs, watched, len(plan.requests))
        _wait(watched, "deliveries", lambda: sum(not r.has_ended() for r in receivers))
        _wait(watched, "jobs", lambda: site.db.one(OPEN_JOBS), interval=0.5)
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
        if not options.naive:
            verdict |= order.judge(turns, plan, acknowledged) | provider.judge(chains)
        site.counts["repeated calls"] = provider.repeats.stat().st_size
        site.counts.update(site.db.column("SELECT 'handled in ' || client FROM handled"))

    counts = sum((client.counts for client in clients), site.counts)
    if not (options.naive or options.programs):  # Those book all payments in one way.
        counts.update(f"by {payment.way}" for payment in plan.payments)
    counts.update(f"{turn.ordering} claims" for turn in turns if turn.ordering)
    counts["events"], counts["payments"] = len(acknowledged), len(plan.payments)
    if options.programs:  # A status does not tell a duplicate from a new event.
        counts["duplicates"] = counts["deliveries"] - counts["forgeries"] - counts["events"]
    counts["reordered events"] = model.count_reordered(plan, ticks)
    return counts, verdict


def _clients(options, board, plan, programs):
    """The receivers and the workers. Where programs do those jobs, there are only senders."""
    common = options.seed, board, plan.requests
    if programs:
        return [Sender(n, *common, programs.ports) for n in range(len(RECEIVERS))], []
    if options.naive:
        return [Receiver(n, *common, naive=True) for n in range(len(RECEIVERS))], []
    receivers = [kind(n, *common, False) for n, kind in enumerate(RECEIVERS)]
    return receivers, [Worker(n, options.seed, board) for n in range(options.workers)]


def _strike(options, site, programs, clients, requests):
    """Faults are due at positions in the plan, so a slow machine meets as many as a fast one."""
    rng, board = random.Random(f"faults {options.seed}"), site.board
    numbers = {
        site.stop: options.stops,
        site.kill_backend: max(10, requests // 1000),
        site.pause_consumer: max(3, requests // 2000),
        site.rotate_secrets: max(3, requests // 10_000),
    }
    if programs:
        numbers[programs.kill_one] = max(5, requests // 2000)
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
