"""A receiver that now and then lets an event commit without its work, as real ones do."""

import psycopg

from torture.client import Client, Interrupted
from torture.plan import CONSUMERS
from torture.receiver import ACT, BY_PROCEDURE, CONFIRM, RAISED, Receiver

BY_FUNCTION_ALONE = "SELECT outcome FROM webhook.try_ingest_event(%(source)s, %(raw)s, %(sig)s)"
LONE_ONCE = "SELECT webhook.once('book', %s, %s)"
# The handler moves the money and then fails, in a savepoint of its own.
FAILING_HANDLER = f"SAVEPOINT handler; {ACT}; ROLLBACK TO handler;"


class Stray(Client):
    """The pool's other connection. Its role gives it a pool of its own in PgBouncer too."""

    role = "stray"


class CarelessReceiver(Receiver):
    """A provider's retry may meet a careful request, as it would on another host."""

    def __init__(self, number, seed, board, *rest):
        super().__init__(number, seed, board, *rest)
        self._stray = Stray(number, seed, board)

    def _receive(self, event, raw, sig):
        way = event.payment.way
        if way in CONSUMERS.values() or self.random.random() < 0.6:
            return super()._receive(event, raw, sig)
        habit = self.random.choice((self._autocommit, self._swallow, self._leave_out))
        try:
            return habit({"source": event.source, "raw": raw, "sig": sig, "way": way})
        except psycopg.Error as error:
            if error.sqlstate != "WH500":
                raise
            self.counts["refused commits"] += 1
            raise Interrupted from error

    def _redirect(self, event):
        """Takes the key under autocommit, and would then fail before its work."""
        payment = event.payment
        try:
            self.sql(LONE_ONCE, [str(payment.number), str(payment.amount)])
        except psycopg.Error as error:
            if error.sqlstate != "WH500":
                raise
            self.counts["refused keys"] += 1

    def _ingest(self, client, params, begin=""):
        """Gives the outcome, by either call."""
        if self.random.random() < 0.5:
            return client.sql(begin + BY_FUNCTION_ALONE, params)[0][0]
        try:
            client.sql(begin + BY_PROCEDURE, params)
        except psycopg.Error as error:
            if error.sqlstate not in RAISED:
                raise
            return RAISED[error.sqlstate]
        return "accepted"

    def _handle(self, params):
        """Fails half of the time, which answers 500."""
        if self.random.random() < 0.5:
            raise Interrupted
        self.sql(ACT, params)

    def _autocommit(self, params):
        self.counts["autocommits"] += 1
        outcome = self._ingest(self, params)
        if outcome == "accepted":
            self._handle(params)
            self.sql(CONFIRM)
        return outcome

    def _swallow(self, params):
        """The handler's error is caught, and the answer is 200 if the commit succeeds."""
        outcome = self._ingest(self, params, self.begin())
        if outcome == "accepted":
            self.counts["swallowed errors"] += 1
            self.sql(FAILING_HANDLER, params)
        self.sql("COMMIT")
        return outcome

    def _leave_out(self, params):
        """One query misses the transaction: the ingest, or the confirmation."""
        self.counts["stray queries"] += 1
        stray_ingest = self.random.random() < 0.5
        self.sql(self.begin())
        try:
            outcome = self._ingest(self._stray if stray_ingest else self, params)
            if outcome == "accepted":
                self._handle(params)
                (self if stray_ingest else self._stray).sql(CONFIRM)
        except (Interrupted, psycopg.Error):
            self.sql("ROLLBACK")
            raise
        self.sql("COMMIT")
        return outcome
