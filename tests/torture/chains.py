"""Money that goes out: chains of emitted steps, each of which calls a provider."""

import os
import signal
from collections import Counter
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import psycopg

from torture.client import Client, Interrupted

STEPS = ("hold", "charge", "confirm")
REQUESTS_PER_CHAIN = 20
START = "SELECT webhook.emit('app', 'hold', %(key)s) WHERE (SELECT webhook.once('trip', %(key)s))"
CLAIM = """SELECT receipt, event_type, object_id, idempotency_key::text
           FROM webhook.claim_jobs('steps', 5, '1 second')"""
NEXT = "SELECT webhook.emit('app', %(next)s, %(key)s);"
COMPLETE = "SELECT webhook.complete_job(%(receipt)s)"


class Provider:
    """It acts once for each idempotency key. Its memory is a folder, which no kill can corrupt."""

    def __init__(self, folder):
        self.keys, self.repeats = Path(folder, "keys"), Path(folder, "repeats")
        self.keys.mkdir()
        self.repeats.touch()

    def call(self, idempotency_key, request):
        try:
            (self.keys / idempotency_key).symlink_to(request)
        except FileExistsError:
            with self.repeats.open("a") as log:
                log.write(".")

    def judge(self, chains):
        """The offenders against each rule."""
        charged = Counter(os.readlink(key) for key in self.keys.iterdir())
        steps = [f"{step} {chain}" for chain in range(chains) for step in STEPS]
        return {
            "lost steps": [step for step in steps if not charged[step]],
            "doubled steps": [step for step in steps if charged[step] > 1],
        }


class Agent(Client):
    """Starts each chain, as the deliveries go by. It often asks twice."""

    role = "worker"

    def __init__(self, number, seed, board, chains):
        super().__init__(number, seed, board)
        self.chains = chains

    def work(self):
        while (chain := self.counts["chains"]) < self.chains:
            if self.board.taken.value < chain * REQUESTS_PER_CHAIN:
                self.pause(0.02)
                continue
            with suppress(Interrupted):
                self.sql(self.begin() + START, {"key": str(chain)})
                self.sql("COMMIT")
                self.counts["chains"] += self.random.random() < 0.7


class Courier(Client):
    """Works off the steps, in a process that is killed again and again."""

    role = "worker"

    def __init__(self, number, seed, board, provider):
        super().__init__(number, seed, board)
        self.provider = provider

    def work(self):
        while not self.board.finished.value:
            self.pause(0)
            self.random.random()  # Or each life would meet the same fate.
            supervisor = os.getpid()
            if not (child := os.fork()):
                self._parent = supervisor
                self._live()
                os._exit(0)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            if status not in (0, -signal.SIGKILL):
                raise RuntimeError("a courier failed")
            self.counts["killed workers"] += status != 0

    def _live(self):
        self.random.seed(self.random.random())
        while not self.board.finished.value:
            with suppress(Interrupted):
                jobs = self.sql(self.begin() + CLAIM)
                self.sql("COMMIT")
                for job in jobs:
                    self._step(*job)
                if not jobs:
                    self.pause(0.05)

    def _step(self, receipt, step, key, idempotency_key):
        following = dict(pairwise(STEPS)).get(step)
        self._maybe_die()
        self.provider.call(idempotency_key, f"{step} {key}")
        self._maybe_die()
        try:
            params = {"next": following, "key": key, "receipt": receipt}
            self.sql(self.begin() + (NEXT if following else "") + COMPLETE, params)
        except psycopg.Error as error:
            if error.sqlstate != "WH409":
                raise
            return
        self._maybe_die()
        self.sql("COMMIT")

    def _maybe_die(self):
        if self.random.random() < 0.01:
            os.kill(os.getpid(), signal.SIGKILL)
