"""The product's own receivers and workers, as processes that are killed and started again."""

import json
import os
import subprocess
import sys
from http.client import HTTPException
from pathlib import Path

from cli.program import PROGRAM, socket_url
from clients.harness import post
from support.cluster import free_port, is_listening
from support.database import wait_until
from support.pages import ROOT
from torture.client import Interrupted
from torture.plan import EVENT_TYPES, SOURCES
from torture.receiver import Receiver

HERE = Path(__file__).parent
FRONTS = ("serve", "python", "node")
# Node finds packages from the working directory.
NODE = ["node", "--input-type=module", "--eval", (HERE / "client_app.js").read_text()]
PYTHON = [sys.executable, HERE / "client_app.py"]


class Programs:
    """Use it in a `with` block. What they print goes to a file beside the server's log."""

    def __init__(self, site):
        self._site, self._log = site, site.primary.dir / "programs.log"
        self.ports = {front: free_port() for front in FRONTS}
        self._commands = {
            "serve": [PROGRAM, "serve", "--listen", self.ports["serve"]],
            "python": [*PYTHON, self.ports["python"]],
            "node": [*NODE, self.ports["node"]],
            "python worker": PYTHON,
            "node worker": NODE,
        }
        self._running = {}

    def __enter__(self):
        for name in self._commands:
            self._start(name)
        return self

    def __exit__(self, *_):
        for process in self._running.values():
            process.kill()
            process.wait()

    def _start(self, name):
        role = "receiver" if name in FRONTS else "worker"
        settings = {"DATABASE_URL": socket_url(self._site.primary, "postgres", role)}
        settings["SUBSCRIPTIONS"] = json.dumps(
            [
                (source, consumer, EVENT_TYPES[way])
                for source in SOURCES
                for consumer, way in self._site.consumers.items()
            ]
        )
        settings["PYTHONPATH"] = str(ROOT / "clients/python/src")
        with self._log.open("a") as log:
            self._running[name] = subprocess.Popen(
                [*map(str, self._commands[name])],
                cwd=ROOT / "tests/clients/node",
                env=os.environ | settings,
                stdout=subprocess.DEVNULL,
                stderr=log,
            )
        if name == "serve":  # It would refuse to start during a stop.
            wait_until(lambda: self.check() or is_listening(self.ports[name]))

    def check(self):
        """Each must outlast the server's stops."""
        for name, process in self._running.items():
            if process.poll() is not None:
                raise RuntimeError(f"{name} ended:\n{self._log.read_text()[-2000:]}")

    def kill_one(self):
        """They take turns."""
        counts = self._site.counts
        name = list(self._commands)[counts["killed programs"] % len(self._commands)]
        self._running[name].kill()
        self._running[name].wait()
        self._start(name)
        counts["killed programs"] += 1


class Sender(Receiver):
    """Posts each try to any of the receivers, and knows only the status that it gets."""

    def __init__(self, number, seed, board, requests, ports):
        super().__init__(number, seed, board, requests, naive=False)
        self.ports = ports

    def _receive(self, event, raw, sig):
        front = self.random.choice(FRONTS)
        headers = {"Stripe-Signature": sig} if sig else {}
        try:
            status = post(self.ports[front], f"/webhooks/{event.source}", raw, headers).status
        except (ConnectionError, HTTPException):  # A receiver that hangs ends the run instead.
            status = 500
        if status >= 500:
            self.pause(0.02)
            raise Interrupted
        self.counts[f"answered by {front}"] += 1
        return {200: "accepted", 400: "rejected"}[status]
