"""Books a room, pays and confirms, with each program killed at every step and then run again.

It needs an empty database, named by PGHOST and the like, and a superuser. `run` provides both.
"""

import argparse
import os
import secrets
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psycopg
import worker  # noqa: F401 (it declares the handlers)
from common import ledger
from provider import Provider
from psycopg.rows import TupleRow

HERE = Path(__file__).parent
CRASH_POINTS = [
    ("agent", ["before the booking commits", "after the booking commits"]),
    (
        "worker",
        [
            "before the card is charged",
            "after the card is charged",
            "before the payment commits",
            "after the payment commits",
            "after the email is sent",
            "after the confirmation commits",
        ],
    ),
    ("inbox", ["before the event is recorded", "before the provider is answered"]),
    ("worker", ["before the webhook's job commits"]),
]
Connection = psycopg.Connection[TupleRow]


def set_up(admin: Connection, secret: str) -> None:
    admin.execute((HERE / "schema.sql").read_bytes())
    ledger.source("payments", provider="stripe", secret=secret)
    ledger.sync(admin, roles={"travel_app": ["ingest", "work"]})


def attempt(provider: Provider, program: str, crash_at: str = "") -> str:
    """Runs a program as a process of its own, and says how it ended."""
    arguments = ["ann", "request-1", "Harbour"] if program == "agent" else []
    command = [sys.executable, str(HERE / f"{program}.py"), *arguments]
    # A doomed worker takes a short lease, to spare the reader a minute's wait.
    env = os.environ | {"CRASH_AT": crash_at, "LEASE": "0.5" if crash_at else "60"}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        if program == "inbox":
            with suppress(OSError):  # A provider that gets no answer tries again later.
                provider.send_webhooks(process.stdout.readline().strip())
        said = process.stdout.read().strip()
    if process.returncode != (-signal.SIGKILL if crash_at else 0):
        sys.exit(f"{program} ended with status {process.returncode}: {said}")
    return f"killed {crash_at}" if crash_at else said


def wait_for_lease(admin: Connection) -> None:
    query = "SELECT extract(epoch FROM max(next_attempt_at) - now()) FROM webhook.jobs"
    [[seconds]] = admin.execute(query)
    time.sleep(max(0, float(seconds or 0)))


def totals(admin: Connection, provider: Provider) -> str:
    query = """SELECT (SELECT sum(10 - free_rooms) FROM hotels),
                      coalesce(sum(paid), 0), coalesce(sum(confirmations), 0) FROM bookings"""
    [[rooms, paid, confirmed]] = admin.execute(query)
    charges, emails = (len(provider.done[path]) for path in ("/charges", "/emails"))
    return f"{rooms:5} {charges:7} {paid / 100:7.2f} {emails:6} {confirmed:9}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-crashes", action="store_true", help="only repeat each step")
    crashes = not parser.parse_args().no_crashes
    provider = Provider("whsec_" + secrets.token_hex(16))
    with psycopg.connect(autocommit=True) as admin, provider.serving() as url:
        os.environ["PROVIDER_URL"] = url
        admin.execute("CREATE ROLE travel_app LOGIN")
        set_up(admin, provider.secret)
        print(f"{'':48} rooms charges    paid emails confirmed")
        for program, points in CRASH_POINTS:
            # After the crashes, one run to finish and one that nobody needed.
            for crash_at in [*(points if crashes else []), "", ""]:
                ending = attempt(provider, program, crash_at)
                print(f"{program:7} {ending:40} {totals(admin, provider)}", flush=True)
                if program == "worker" and crash_at:
                    wait_for_lease(admin)
    print()
    for path, done in provider.done.items():
        print(f"{path[1:]}: {provider.requests[path]} requested, {len(done)} made")


if __name__ == "__main__":
    main()
