"""Whole receivers beside their peer, over HTTP on loopback."""

import asyncio
import time
from contextlib import contextmanager
from functools import partial
from statistics import quantiles

from bench import events, peers, queue
from bench.cpu import EDITIONS, SOURCE
from bench.measure import Sampler, private_memory, side_by_side
from bench.workers import with_effects
from support.cluster import free_port, is_listening
from support.database import wait_until
from support.deliveries import signature
from support.pages import ROOT

CLIENTS = 16
PEER = "FastAPI, `construct_event` and an INSERT"
PACED = 100  # Requests a second, for the latencies.
REQUEST = (
    "POST /webhooks/{} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    "Stripe-Signature: {}\r\nContent-Length: {}\r\n\r\n"
)


def requests(lab, secret, count):
    """Each by its event's id."""
    fresh = (
        events.with_fresh_ids(lab.random, body) for body in lab.random.choices(lab.charges, k=count)
    )
    return {
        i: REQUEST.format(SOURCE, signature(raw, secret), len(raw)).encode() + raw
        for i, raw in fresh
    }


async def send(port, made, gap=0):
    """When each event was sent and answered. Both receivers answer with no body."""
    times, turns, began = {}, enumerate(made.items()), time.time()

    async def client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number, (event_id, request) in turns:
            if gap:
                await asyncio.sleep(began + number * gap - time.time())
            sent = time.time()
            writer.write(request)
            answer = await reader.readuntil(b"\r\n\r\n")
            if not answer.startswith(b"HTTP/1.1 200"):
                raise RuntimeError(f"a delivery was answered {answer}")
            times[event_id] = sent, time.time()
        writer.close()

    await asyncio.gather(*(client() for _ in range(CLIENTS)))
    return times


@contextmanager
def listening(ledger, is_ours):
    port, secret = free_port(), ledger.db.one("SELECT secret_of(%s)", SOURCE)
    serve = [ROOT / "target/cli/webhook-ledger", "serve", "--listen", f"127.0.0.1:{port}"]
    command = serve if is_ours else peers.program("fastapi_receiver.py")

    with peers.running(command, ledger.db, port=port, secret=secret) as server:
        wait_until(lambda: server.check() or is_listening(port))
        server.port, server.secret, server.ledger = port, secret, ledger
        yield server


def rate(lab, server):
    made = requests(lab, server.secret, lab.scaled(3000))
    sent, answered = zip(*asyncio.run(send(server.port, made)).values(), strict=True)
    return len(made) / (max(answered) - min(sent))


def show_latency(report, what, seconds):
    cuts = quantiles(seconds, n=100)
    report.row(
        ["Milliseconds", "Median", "99th percentile"],
        what,
        f"{cuts[49] * 1e3:.1f}",
        f"{cuts[98] * 1e3:.1f}",
    )


def paced(lab, server):
    made = requests(lab, server.secret, lab.scaled(1000, at_least=100))
    server.ledger.db.sql("INSERT INTO effects SELECT unnest(%s::text[])", list(made))
    return asyncio.run(send(server.port, made, 1 / PACED))


def to_effect(lab, report, server, name):
    db = server.ledger.db
    db.sql("SELECT webhook.subscribe('worker', %s, NULL, %s)", SOURCE, '{"notify": true}')
    with peers.running(peers.program("python_worker.py"), db, batch=10, notify=1) as worker:
        for _ in ("warming up", "measured"):
            db.sql("TRUNCATE effects")
            times = paced(lab, server)
            wait_until(
                lambda: (
                    worker.check() or db.one("SELECT bool_and(done_at IS NOT NULL) FROM effects")
                )
            )
    done = db.sql("SELECT id, extract(epoch FROM done_at)::float FROM effects")
    show_latency(
        report, f"To the Python worker's UPDATE: {name}", [at - times[i][0] for i, at in done]
    )


def receivers(lab, report):
    """Receivers over HTTP, from 16 clients, with fsync on. Ours also makes a job for each event."""
    peers.install()
    lab.set_fsync("on")
    servers, targets = {}, {}
    for (edition, called), target in zip(EDITIONS.items(), (3, 1.25), strict=True):
        name, ledger = f"`serve`, {called} edition", with_effects(lab.ledger(edition=edition))
        ledger.db.sql(queue.SUBSCRIBE.replace("'worker'", "'idle'"), None)
        servers[name], targets[name] = lab.enter_context(listening(ledger, True)), target
    servers[PEER] = lab.enter_context(listening(with_effects(lab.ledger()), False))

    with Sampler(lambda: [private_memory(server.pid) for server in servers.values()], 0.2) as sizes:
        rates = side_by_side(lab, {name: partial(rate, lab, s) for name, s in servers.items()})
    for name, target in targets.items():
        report.ratio(name, rates[name], PEER, rates[PEER], target)
    for name, samples in zip(servers, zip(*sizes, strict=True), strict=True):
        report.figure(f"Peak memory (RssAnon): {name}", max(samples), "MB")
    report.text(f"At {PACED} requests a second:")
    for name, server in servers.items():
        show_latency(
            report, f"To the answer: {name}", [b - a for a, b in paced(lab, server).values()]
        )
    for name in targets:
        to_effect(lab, report, servers[name], name)
