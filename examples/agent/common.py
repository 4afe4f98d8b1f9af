"""What the agent, the inbox and the worker share."""

import json
import os
import signal
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

from webhook_ledger import Ledger

# The rest of the address comes from PGHOST and the like.
ledger = Ledger("user=travel_app")

# Everything here is on loopback, so a proxy named in the environment is not wanted.
http = build_opener(ProxyHandler({}))


def call_provider(path: str, key: str, fields: dict[str, Any]) -> dict[str, Any]:
    headers = {"Content-Type": "application/json", "Idempotency-Key": key}
    request = Request(os.environ["PROVIDER_URL"] + path, json.dumps(fields).encode(), headers)
    with http.open(request, timeout=30) as response:
        answer: dict[str, Any] = json.load(response)
        return answer


def crash_point(name: str) -> None:
    """Dies on the spot, with no clean-up of any kind, if CRASH_AT names this place."""
    if os.getenv("CRASH_AT") == name:
        os.kill(os.getpid(), signal.SIGKILL)
