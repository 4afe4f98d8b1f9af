import json
from decimal import Decimal

import pytest

from cli.program import Program, Quiet, mock
from providers import signers
from providers.defined import Defined, mac
from providers.source import Source
from providers.table import ROWS
from support.deliveries import SECRET, deliver, event


class Receiver(Quiet):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.asked.append((self.path, self.headers, body))
        self.answer(307 if self.path == "/moved" else 200, b"\x1b[2Jthanks", {"Location": "/"})


@pytest.fixture
def receiver():
    with mock(Receiver) as server:
        yield server


def test_stripes_sdk_accepts_a_file_as_it_is_or_with_fields_changed(db, receiver, tmp_path):
    from stripe import WebhookSignature

    file = tmp_path / "event.json"
    file.write_bytes(b'{"id":  "a", "a/b": {"n": 12345678901234567890.10}}\n')
    send = ("send", "stripe", "--to", f"{receiver.url}/hooks")
    program = Program(db.role("read"))
    assert (
        program.ok(*send, file).out == f"{receiver.url}/hooks answered 200 OK\n\\u001b[2Jthanks\n"
    )
    program.ok(*send, "--set", "/id=b", "--set", "/a~1b/m=[1]", stdin=file.read_bytes())
    for path, headers, body in receiver.asked:
        assert WebhookSignature.verify_header(
            body.decode(), headers["Stripe-Signature"], SECRET, 300
        )
        assert (path, headers["Content-Type"]) == ("/hooks", "application/json")
    plain, changed = (body for *_, body in receiver.asked)
    assert plain == file.read_bytes()
    number = Decimal("12345678901234567890.10")
    assert json.loads(changed, parse_float=Decimal) == {"id": "b", "a/b": {"n": number, "m": [1]}}


@pytest.mark.parametrize(
    "provider",
    ["stripe", "github", "shopify", "modern_treasury", "standard_webhooks", "gocardless"],
)
def test_a_stored_event_keeps_its_id_and_type(db, new_database, template, provider):
    source, other = Source(db, provider), new_database(f"TEMPLATE {template}")
    source.receive(ROWS[provider].deliver())
    secret = ROWS[provider].secret
    other.sql(
        "SELECT webhook.add_source(%s, %s, %s, '{\"confirm\": false}')",
        source.name,
        provider,
        secret,
    )
    program = Program(db.role("read"), WEBHOOK_SECRET=secret)
    for ledger, outcome in ((db, "duplicate"), (other, "accepted")):
        with Program(ledger).listen("serve") as server:
            program.ok("send", source.name, "--event", source.ids()[0], "--to", server.url)
            assert f"outcome={outcome}" in server.log
    assert (
        other.row("SELECT event_id, event_type, object_id, occurred_at, raw FROM webhook.events")
        == source.events()[0]
    )


def test_a_type_that_cannot_be_made_again_is_not_lost_silently(db, receiver):
    source = Defined(db, {"type": {"join": ["header:X-Topic", "/event"]}})
    body = b'{"id": "a", "event": "paid"}'
    source.receive(body, {"X-Sig": mac(body), "X-Topic": "order"})
    program = Program(db, WEBHOOK_SECRET=signers.SECRET)
    send = ("send", source.name, "--event", "a", "--to", receiver.url)
    assert "would lose its type" in program.fails(*send)
    program.ok(*send, "--header", "X-Topic: order")
    assert [headers["X-Topic"] for _, headers, _ in receiver.asked] == ["order"]


@pytest.mark.once
def test_it_posts_to_serves_own_address_by_default(db):
    with Program(db).start("serve") as server:
        if server.wait_for("Receiving at|cannot listen")[0] != "Receiving at":
            pytest.skip("another program has serve's default port")
        Program(db).ok("send", "stripe", stdin=event("a"))
        error = Program(db, WEBHOOK_SECRET="whsec_other").fails("send", "stripe", stdin=event("b"))
    assert "the delivery was not taken" in error
    assert db.column("SELECT event_id FROM webhook.events") == ["a"]


@pytest.mark.once
def test_another_host_needs_yes_and_no_redirect_is_followed(db, receiver):
    program, body = Program(db), event("a")
    assert "add --yes" in program.fails("send", "stripe", "--to", receiver.other_url, stdin=body)
    assert receiver.asked == []
    program.ok("send", "stripe", "--to", receiver.other_url, "--yes", stdin=body)
    program.fails("send", "stripe", "--to", f"{receiver.url}/moved", stdin=body)
    assert [path for path, *_ in receiver.asked] == ["/webhooks/stripe", "/moved"]


def test_mistakes_are_named_and_send_nothing(db, receiver):
    for name in ("a", "erased"):
        deliver(db, event(name))
    db.sql("SELECT webhook.erase_body('stripe', 'erased')")
    for args, cause in {
        ("strype", "--event", "a"): 'there is no source "strype"',
        ("stripe",): "there is nothing to send",
        ("stripe", "absent.json"): "cannot read absent.json",
        ("stripe", "--event", "b"): 'has no event "b"',
        ("stripe", "--event", "erased"): "is not kept",
        ("stripe", "--event", "a", "--set", "id=1"): "a pointer starts with /",
        ("stripe", "--event", "a", "--set", "/x/y=1"): "lacks what would hold it",
        ("stripe", "--event", "a", "--header", "a b:c"): "header",
    }.items():
        assert cause in Program(db).fails("send", *args, "--to", receiver.url)
    assert receiver.asked == []
