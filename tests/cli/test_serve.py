import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from http.client import HTTPConnection, HTTPException
from itertools import count

import pytest

from cli.program import Program
from providers.source import Source
from providers.table import ROWS
from providers.test_answers import HANDSHAKES, signed
from support.cluster import Cluster
from support.database import wait_until
from support.deliveries import SECRET, add_stripe, deliver, event, signature
from support.editions import EDITION
from support.jobs import subscribe

WAITING = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = %s"


def serve(db, *args):
    return Program(db.role("ingest")).listen("serve", *args)


def recorded(db):
    return set(db.column("SELECT event_id FROM webhook.events"))


def opened(server, head=b""):
    client = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    client.sendall(head and b"POST /webhooks/stripe HTTP/1.1\r\nHost: x\r\n" + head)
    return client


def test_it_records_the_exact_bytes_and_logs_no_body_or_signature(db):
    body = b'{"id": "a",\r\n "card": "4242\xff"}'
    with serve(db) as server:
        assert [server.deliver(body), server.deliver(body, "stripe/")] == [200, 200]
        assert server.deliver(body, secret="whsec_other") == 400
        assert server.deliver(body, "%1b%5b2J%0a%00") == 404
        assert server.request("POST", "/webhooks/stripe", headers={"X-Odd": b"\xff"}).status >= 400
        assert server.request("GET", "/webhooks/stripe").status == 405
        assert server.request("GET", "/healthz")[:2] == (200, "ok\n")
        assert server.stop() == 0
        lines = server.log.splitlines()[1:]
    assert db.one("SELECT raw FROM webhook.events") == body
    outcomes = [line.split("outcome=")[1].split()[0] for line in lines]
    assert outcomes == ["accepted", "duplicate", "rejected", "rejected", "rejected"]
    assert "reason=bad_signature hint=" in lines[2]
    for hidden in ("4242", "\x1b", SECRET, signature(body)[-20:]):
        assert not any(hidden in line.split(" ", 1)[1] for line in lines)


def test_it_takes_what_the_senders_own_sdks_sign(db):
    from slack_sdk.signature import SignatureVerifier
    from standardwebhooks import Webhook
    from stripe import WebhookSignature

    now, key = datetime.now(UTC), "whsec_" + "QUJD" * 8
    at, body = int(now.timestamp()), '{"id": "é", "event_id": "é", "type": "paid"}'
    standard = {"webhook-id": "m", "webhook-timestamp": at}
    standard["webhook-signature"] = Webhook(key).sign("m", now, body)
    slack = {"X-Slack-Request-Timestamp": at}
    slack["X-Slack-Signature"] = SignatureVerifier(key).generate_signature(timestamp=at, body=body)
    stripe = {
        "Stripe-Signature": f"t={at},v1={WebhookSignature._compute_signature(f'{at}.{body}', key)}"
    }
    with serve(db) as server:
        for provider, headers in {
            "standard_webhooks": standard,
            "slack": slack,
            "stripe": stripe,
        }.items():
            source = Source(db, provider, key)
            assert (
                server.request("POST", f"/webhooks/{source.name}", body.encode(), headers).status
                == 200
            )
            assert len(source.events()) == 1


def test_every_sender_hears_what_receive_answers_to_its_events_and_handshakes(db):
    cases = [(name, row.deliver()) for name, row in ROWS.items()]
    cases += [(name, signed(name, fields)) for name, (fields, *_) in HANDSHAKES.items()]
    cases += [("slack", signed("slack", {"type": "url_verification", "challenge": "é1"}))]
    cases += [
        (
            "woocommerce",
            signed("woocommerce", {})._replace(body=b"webhook_id=7", headers={"A": "b"}),
        )
    ]
    with serve(db) as server:
        for provider, delivery in cases:
            if ROWS[provider].curve and EDITION == "sql":
                continue
            source = Source(db, provider)
            answer = server.request("POST", f"/webhooks/{source.name}", *delivery)
            expected = source.receive(delivery)
            assert expected.outcome in ("duplicate", "handshake"), provider
            assert (answer.status, answer.headers["content-type"], answer.text) == expected[:3]


def test_a_commit_that_fails_is_a_500_and_harms_no_neighbour(db):
    db.sql("SELECT webhook.add_source('unheard', 'stripe', %s)", SECRET)
    sources = ["stripe", "stripe", "unheard"] * 12
    with serve(db, "--pool", 1) as server, ThreadPoolExecutor(12) as pool:
        statuses = list(pool.map(server.deliver, map(event, map(str, count())), sources))
        assert "needs a subscription" in server.log
    assert statuses == [200, 200, 500] * 12
    assert recorded(db) == {str(n) for n, status in enumerate(statuses) if status == 200}


def held_up(db, server, pool, names, sources=None, waiting=1):
    """Posts events that must queue, since the last free connection waits for this transaction."""
    watcher = db.another()
    deliver(db, event("first"))
    first = pool.submit(server.deliver, event("first"))
    wait_until(lambda: watcher.one(WAITING, db.name) == waiting)
    clients = []
    for name, source in zip(names, sources or ["stripe"] * len(names), strict=True):
        raw, client = event(name), HTTPConnection("127.0.0.1", server.port, timeout=60)
        client.request("POST", f"/webhooks/{source}", raw, {"Stripe-Signature": signature(raw)})
        clients.append(client)
    assert server.request("GET", "/").status == 404
    return first, clients


def status_of(client):
    with closing(client):
        return client.getresponse().status


def test_deliveries_that_queue_share_a_commit_and_each_gets_its_own_answer(db):
    names, sources = [*"abcdea"], ["stripe", "nobody", *["stripe"] * 4]
    with serve(db, "--pool", 1) as server, ThreadPoolExecutor(1) as pool:
        with db.transaction():
            first, clients = held_up(db, server, pool, names, sources)
        assert [first.result(), *map(status_of, clients)] == [200, 200, 404, 200, 200, 200, 200]
    assert recorded(db) == {"first", *"acde"}
    assert db.one("SELECT count(DISTINCT xmin::text) FROM webhook.events") < 5


def test_one_that_meets_a_lock_does_not_hold_up_those_that_queued_with_it(db):
    slow, other = db.another(), db.another()
    with serve(db, "--pool", 2) as server, ThreadPoolExecutor(2) as pool:
        with slow.transaction():
            deliver(slow, event("slow"))
            with other.transaction():
                deliver(other, event("other"))
                waiting = pool.submit(server.deliver, event("other"))
                with db.transaction():
                    _, (before, stuck, after) = held_up(
                        db, server, pool, ["a", "slow", "b"], waiting=2
                    )
            assert [waiting.result(), status_of(before), status_of(after)] == [200] * 3
        assert status_of(stuck) == 200
    assert recorded(db) == {"first", "other", "slow", "a", "b"}


def test_racing_copies_make_one_job_whatever_the_default_isolation(db):
    subscribe(db)
    db.sql(f"ALTER DATABASE {db.name} SET default_transaction_isolation = serializable")
    with serve(db) as server, ThreadPoolExecutor(40) as pool:
        assert set(pool.map(server.deliver, [event(f"e{n // 20}") for n in range(200)])) == {200}
        assert server.log.count("outcome=accepted") == 10
    assert db.one("SELECT count(*) FROM webhook.jobs") == 10


@pytest.mark.once
def test_a_body_is_capped_as_it_is_read_and_large_ones_share_a_budget(db):
    with serve(db, "--max-body", 1, "--timeout", "60s") as server, ExitStack() as stack:
        with opened(server, b"Content-Length: 9999999999\r\n\r\n") as client:
            assert b" 413 " in client.recv(100)
        with (
            opened(server, b"Transfer-Encoding: chunked\r\n\r\n") as client,
            pytest.raises(OSError),
        ):
            for _ in range(1000):
                client.sendall(b"10000\r\n" + b"x" * 0x10000 + b"\r\n")
        assert server.log.count("status=413") == 2
        for _ in range(8):
            with suppress(OSError):
                head = b"Content-Length: 1048576\r\n\r\n" + b"x" * 1_000_000
                stack.enter_context(opened(server, head))
        server.wait_for("status=503 .* reason=busy")
        assert server.deliver(event("small")) == 200
        stack.close()
        wait_until(lambda: server.log.count("reason=busy") + server.log.count("broken_body") == 8)
        assert server.deliver(event("large", filler="x" * 1_000_000)) == 200


@pytest.mark.once
def test_slow_clients_are_dropped_and_give_their_places_to_others(db):
    with (
        serve(db, "--timeout", "2s", "--max-connections", 2) as server,
        opened(server) as silent,
        opened(server, b"Content-Length: 10\r\n\r\nx") as slow,
    ):
        assert server.request("GET", "/").status == 404
        silent.settimeout(1)
        assert silent.recv(100) == b""
        assert b" 408 " in slow.recv(100)


def test_sigterm_finishes_what_has_begun(db):
    with serve(db) as server, ThreadPoolExecutor(1) as pool, opened(server):
        with db.transaction():
            deliver(db, event("a"))
            answer, watcher = pool.submit(server.deliver, event("a")), db.another()
            wait_until(lambda: watcher.one(WAITING, db.name))
            server.process.terminate()
            with pytest.raises(ConnectionError):
                wait_until(lambda: opened(server).close())
            assert not answer.done()
        assert (answer.result(), server.process.wait(60)) == (200, 0)


def test_a_delivery_that_waits_too_long_gets_5xx_and_leaves_no_backend_waiting(db):
    with serve(db, "--timeout", "1s") as server, db.transaction():
        deliver(db, event("a"))
        assert server.deliver(event("a")) >= 500
        watcher = db.another()
        wait_until(lambda: not watcher.one(WAITING, db.name))


def test_every_200_is_in_the_ledger_though_the_database_and_the_receiver_are_killed():
    answers, numbers, ended = {}, count(), threading.Event()

    def sender():
        while not ended.wait(0.002):
            with suppress(OSError, HTTPException):
                name = f"e{next(numbers)}"
                answers[name] = server.deliver(event(name))

    def await_more(status, more):
        before = list(answers.values()).count(status)
        wait_until(lambda: list(answers.values()).count(status) >= before + more)

    # What a commit has written outlives the server's crash even without fsync.
    with Cluster({"fsync": "off"}) as cluster:
        with cluster.ledger() as db:
            add_stripe(db)
            subscribe(db)
            program = Program(db.role("ingest"))
        with program.listen("serve", "--pool", 3) as server, ThreadPoolExecutor(12) as pool:
            senders = [pool.submit(sender) for _ in range(12)]
            try:
                await_more(200, 100)
                cluster.stop("immediate")
                await_more(503, 20)
                assert server.request("GET", "/healthz").status == 503
                cluster.start()
                await_more(200, 100)
                server.process.kill()
            finally:
                ended.set()
        assert [sender.result() for sender in senders] == [None] * 12
        with cluster.database() as db:
            jobs = set(db.column("SELECT event_id FROM webhook.jobs"))
            assert {name for name in answers if answers[name] == 200} <= recorded(db) == jobs
    assert set(answers.values()) <= {200, 500, 503}


def test_a_connection_that_broke_while_idle_costs_no_delivery(db):
    end = "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = %s"
    role = db.role("ingest")
    with Program(role).listen("serve", "--pool", 1) as server:
        for name in "ab":
            assert server.deliver(json.dumps({"id": name}).encode()) == 200
            db.sql(end, role.user)
        assert "--listen" in Program(db).fails("serve", "--listen", server.port)
