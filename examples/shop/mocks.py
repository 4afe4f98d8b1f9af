"""Stand-ins on loopback for Stripe's API and a mail service, and events in Stripe's shape."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from uuid import uuid4

Record = dict[str, Any]


def event(event_type: str, about: Record, at: float | None = None) -> Record:
    return {
        "id": f"evt_{uuid4().hex[:24]}",
        "type": event_type,
        "created": int(at or time.time()),
        "livemode": True,
        "data": {"object": about},
    }


def payment(payment_id: str, customer: str, amount: int) -> Record:
    return {
        "id": payment_id,
        "status": "succeeded",
        "customer": customer,
        "amount_received": amount,
        "currency": "usd",
        "metadata": {"purpose": "top_up"},
        "receipt_email": f"{customer}@example.com",
    }


def reversal(own_id: str, payment_id: str, amount: int, status: str = "succeeded") -> Record:
    """A refund or a dispute."""
    return {"id": own_id, "payment_intent": payment_id, "amount": amount, "status": status}


class Outside:
    def __init__(self) -> None:
        self.payments: dict[str, Record] = {}
        self.mails: dict[str, Record] = {}  # by idempotency key

    @contextmanager
    def serving(self) -> Iterator[dict[str, str]]:
        """Gives the environment that points the shop here."""
        outside = self

        class Api(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                found = outside.payments.get(self.path.removeprefix("/v1/payment_intents/"))
                self.answer(200 if found else 404, found)

            def do_POST(self) -> None:
                mail = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if mail["to"].endswith(".invalid"):
                    return self.answer(422, "no such address")
                self.answer(200, outside.mails.setdefault(self.headers["Idempotency-Key"], mail))

            def answer(self, status: int, body: object) -> None:
                self.send_response_only(status)
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

        with ThreadingHTTPServer(("127.0.0.1", 0), Api) as server:
            threading.Thread(target=server.serve_forever, args=(0.05,)).start()
            url = f"http://127.0.0.1:{server.server_port}"
            try:
                yield {
                    "STRIPE_API_URL": url,
                    "STRIPE_API_KEY": "sk_test_mock",
                    "MAIL_URL": f"{url}/mail",
                    "no_proxy": "127.0.0.1",
                }
            finally:
                server.shutdown()
