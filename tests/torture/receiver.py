"""The provider's side of a delivery, which retries until it is answered, and the receiver's."""

import time

import psycopg

from support.deliveries import signature
from torture.client import Client, Interrupted
from torture.plan import CONSUMERS, secret

BY_PROCEDURE = "CALL webhook.ingest_event(%(source)s, %(raw)s, %(sig)s);"
ACT = "SELECT 'accepted', act(%(way)s, %(raw)s)"
BY_FUNCTION = """
    SELECT outcome, CASE outcome WHEN 'accepted' THEN act(%(way)s, %(raw)s) END
    FROM webhook.try_ingest_event(%(source)s, %(raw)s, %(sig)s)"""
RECEIVE = "SELECT outcome FROM webhook.receive(%(source)s, %(raw)s, %(sig)s)"
NAIVELY = "SELECT naive_receive(%(source)s, %(raw)s, %(sig)s, %(secret)s)"
CONFIRM = "SELECT webhook.confirm();"
TICK_NS = 20_000_000
RAISED = {"WH200": "duplicate", "WH400": "rejected"}


def tick():
    """The time, on a clock that all processes share. A restart takes several ticks."""
    return time.monotonic_ns() // TICK_NS


class Receiver(Client):
    role = "receiver"

    def __init__(self, number, seed, board, requests, naive):
        super().__init__(number, seed, board)
        self.requests, self.naive = requests, naive

    def work(self):
        """Gives, for each event, the nanosecond at which this receiver first answered 200 to it."""
        acknowledged = {}
        while request := self._take():
            kind, event, _ = request
            if kind == "authentic":
                self._until_answered(self._deliver, event)
                acknowledged.setdefault(event.number, time.monotonic_ns())
            elif kind != "redirect":
                self._until_answered(self._forge, request)
            elif not self.naive:
                self._until_answered(self._redirect, event)
        return acknowledged

    def _take(self):
        taken = self.board.taken
        while True:
            with taken:
                position = taken.value
                if position == len(self.requests):
                    return None
                if position < self.board.released.value:
                    taken.value += 1
                    return self.requests[position]
            self.pause(0.005)

    def _until_answered(self, send, *args):
        while True:
            try:
                return send(*args)
            except Interrupted:
                self.counts["retries"] += 1

    def _deliver(self, event):
        generation = self.board.generation.value
        raw = event.body(tick())
        outcome = self._receive(event, raw, signature(raw, secret(event.source, generation)))
        if outcome == "rejected":
            # Only a rotation since it was signed excuses this.
            if generation == self.board.generation.value:
                raise RuntimeError(f"an authentic delivery of {event.id} was rejected")
            raise Interrupted
        self.counts["deliveries"] += 1
        self.counts["duplicates"] += outcome == "duplicate"

    def _forge(self, request):
        event = request.forgery()
        raw, key = event.body(tick()), secret(event.source, self.board.generation.value)
        sig = {
            "wrong secret": signature(raw, "whsec_a_guess"),
            "altered body": signature(request.event.body(tick()), key),
            "old timestamp": signature(raw, key, at=int(time.time()) - 400),
            "no signature": None,
            "retired secret": signature(raw, secret(event.source, self.board.retired.value)),
        }[request.kind]
        self.counts["forgeries let in"] += self._receive(event, raw, sig) != "rejected"
        self.counts["deliveries"] += 1
        self.counts["forgeries"] += 1

    def _redirect(self, event):
        self._transact(ACT, {"way": "once", "raw": event.body(tick())}, confirm=False)
        self.counts["redirects"] += 1

    def _receive(self, event, raw, sig):
        params = {"source": event.source, "raw": raw, "sig": sig, "way": event.payment.way}
        if self.naive:
            params["secret"] = secret(event.source, self.board.generation.value)
            return self._transact(NAIVELY, params)
        if event.payment.way in CONSUMERS.values() and self.random.random() < 0.5:
            return self._transact(RECEIVE, params, confirm=False)
        if self.random.random() < 0.5:
            return self._transact(BY_FUNCTION, params)
        try:
            rest = "SELECT 'accepted'" if event.payment.way in CONSUMERS.values() else ACT
            return self._transact(BY_PROCEDURE + rest, params)
        except psycopg.Error as error:
            if error.sqlstate not in RAISED:
                raise
            return RAISED[error.sqlstate]

    def _transact(self, statements, params, confirm=True):
        [(outcome, *_)] = self.sql(self.begin() + statements, params)
        if self.random.random() < 0.02:
            self.sql("ROLLBACK")
            self.counts["rollbacks"] += 1
            raise Interrupted
        self.sql(CONFIRM + "COMMIT" if confirm else "COMMIT")
        return outcome
