"""Deliveries over HTTP."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from clients.harness import body, post, stripe
from clients.proxy import losing
from support.cluster import free_port
from support.deliveries import SECRET, signature

PRIVATE = "4242-private"


def assert_discreet(text):
    assert [each for each in (PRIVATE, SECRET, "hunter2pw", ",v1=") if each in text] == []


def test_racing_copies_and_a_second_event_id_credit_one_payment(site):
    server = site.start("serve", sources=stripe(secret=None))
    steps = ["once", "credit", "pi_1"], ["insert", "credit"]
    copies = [body("evt_1", *steps), body("evt_2", *steps)] * 10
    with ThreadPoolExecutor(20) as pool:
        assert {reply.status for reply in pool.map(server.deliver, copies)} == {200}
    assert site.states() == {"pending": 2}
    assert site.drain(concurrency=2, batch=1) == 2
    assert site.effects() == ["credit"]


def test_each_refusal_has_its_status_and_logs_its_hint_and_nothing_private(site):
    server = site.start("serve")
    raw = body("evt_1", card=PRIVATE)
    replies = [
        server.deliver(raw, secret="whsec_another", Authorization=PRIVATE),
        post(server.port, "/webhooks/stripe", raw),
        server.deliver(raw, "strype"),
        server.deliver(raw, "%00"),
        server.deliver(body("evt_1", card=PRIVATE, livemode=False)),
        server.deliver(body("evt_1", card=PRIVATE, padding="x" * 4 * 2**20)),
    ]
    assert [reply.status for reply in replies] == [400, 400, 404, 404, 200, 413]
    assert post(server.port, "/webhooks/stripe", None, method="GET").status == 405
    assert site.states() == {}
    for word in ("bad_signature", "unknown_source", "test_mode", "max_body_bytes"):
        server.until(lambda word=word: word in server.log)
    assert_discreet(server.log + "".join(reply.text for reply in replies))


def test_the_cap_is_the_declared_one_and_holds_for_a_body_of_unknown_length(site):
    site.db.sql("""SELECT webhook.alter_source('stripe', '{"max_body_bytes": 5000000}')""")
    server = site.start("serve", sources=stripe(max_body_bytes=5_000_000))
    for size, status in [(4_500_000, 200), (5_000_000, 413)]:
        raw = body(f"evt_{size}", padding="x" * size)
        headers = {"Stripe-Signature": signature(raw)}
        assert post(server.port, "/webhooks/stripe", iter([raw]), headers).status == status
    assert site.states() == {"pending": 1}


def test_bytes_arrive_as_they_were_sent(site):
    raw = b'{"id": "evt_1",\r\n "type": "x", "note": "\\" \\\\ \\u0000 \xff \xc3\xa9 %s $1"}'
    assert site.start("serve").deliver(raw).status == 200
    assert site.db.one("SELECT raw FROM webhook.events") == raw


def test_a_handshake_gets_the_answer_that_it_asks_for(site):
    site.db.sql("SELECT webhook.add_source('slack', 'slack', %s)", SECRET)
    raw = b'{"type": "url_verification", "challenge": "say-this"}'
    headers = site.db.one("SELECT webhook.sign_delivery('slack', %s, %s)::jsonb", raw, SECRET)
    reply = post(site.start("serve").port, "/webhooks/slack", raw, headers)
    assert (reply.status, reply.text) == (200, "say-this")
    assert reply.content_type.startswith("text/plain")


def test_an_unreachable_database_is_500(site):
    server = site.start("serve", address=f"host=127.0.0.1&port={free_port()}")
    reply = server.deliver(body("evt_1", card=PRIVATE), Authorization=PRIVATE)
    assert reply.status == 500
    server.until(lambda: server.log)
    assert_discreet(server.log + reply.text)


def test_a_commit_that_fails_is_500(site):
    site.db.sql("SELECT webhook.unsubscribe('credit', 'stripe')")
    site.db.sql(f"ALTER DATABASE {site.db.name} SET log_parameter_max_length_on_error = -1")
    server = site.start("serve")
    assert server.deliver(body("evt_1", card=PRIVATE)).status == 500
    assert site.db.one("SELECT count(*) FROM webhook.events") == 0
    server.until(lambda: "WH500" in server.log)
    assert_discreet(server.log)


@pytest.mark.parametrize("lost", ["commit", "reply"])
def test_a_commit_of_unknown_outcome_is_500_and_the_retry_is_right(site, lost):
    with losing(site.db.cluster, lost, after="webhook.receive") as proxy:
        server = site.start("serve", address=proxy.address)
        assert server.deliver(body("evt_1")).status == 500
        assert site.states() == ({"pending": 1} if lost == "reply" else {})
        assert server.deliver(body("evt_1")).status == 200
    assert site.states() == {"pending": 1}
