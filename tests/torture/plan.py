"""What the provider will send, decided by the seed alone. The model judges a run by this."""

import hashlib
import marshal
import random
from array import array
from typing import NamedTuple

WALLETS = 1000
SOURCES = ("cards", "bank")
# The events that announce one payment, by the way in which the application books it.
EVENT_TYPES = {
    "transaction": ("charge.succeeded",),
    "job": ("payout.paid",),
    "ordered job": ("refund.created",),
    "once": ("checkout.session.completed", "payment_intent.succeeded"),
}
# Whose jobs each consumer gets. `audits` sees what `refunds` does, but books nothing.
CONSUMERS = {"payouts": "job", "refunds": "ordered job", "audits": "ordered job"}
# With the programs, a receiver does no work, so these book the other payments.
FOR_PROGRAMS = {"charges": "transaction", "checkouts": "once"}
ORDERED = [consumer for consumer, way in CONSUMERS.items() if way == "ordered job"]
FORGERIES = ("wrong secret", "altered body", "old timestamp", "no signature", "retired secret")


class Payment(NamedTuple):
    number: int
    way: str
    payer: int
    payee: int
    amount: int


class Event(NamedTuple):
    number: int
    source: str
    id: str
    type: str
    payment: Payment

    @property
    def created(self):
        """Neighbours share a second, so that some events of one object tie."""
        return 1_700_000_000 + self.payment.number // 64

    @property
    def object_id(self):
        """Half of the payments queue on a few busy objects, which change as the run goes on."""
        number, _, payer, *_ = self.payment
        return f"acct_{payer}" if payer % 2 else f"busy_{number // 2000}_{payer % 8}"

    def body(self, sent):
        """`sent` differs between tries, like an attempt counter, so the ledger shows which won."""
        payment = self.payment
        return (
            f'{{"sent":{sent},"id":"{self.id}","type":"{self.type}",'
            f'"created":{self.created},"data":{{"object":{{'
            f'"id":"{self.object_id}","payment":{payment.number},"payer":{payment.payer},'
            f'"payee":{payment.payee},"amount":{payment.amount}}}}}}}'
        ).encode()


class Request(NamedTuple):
    kind: str  # "authentic", "redirect" (the payer's browser, no delivery), or one of FORGERIES
    event: Event
    forged_id: str | None = None

    def forgery(self):
        """The event as the forger would have it."""
        theft = self.event.payment._replace(number=-1, amount=1_000_000)
        return self.event._replace(id=self.forged_id, payment=theft)


class Requests:
    """A list of them, packed in one buffer that forked receivers can share.

    Reading an object writes its reference count, so each receiver would come to own a copy of an
    ordinary list and all that it holds.
    """

    def __init__(self, requests):
        self._packed, self._starts = bytearray(), array("q", [0])
        for kind, (*event, payment), forged_id in requests:
            self._packed += marshal.dumps((kind, event, tuple(payment), forged_id))
            self._starts.append(len(self._packed))

    def __len__(self):
        return len(self._starts) - 1

    def __getitem__(self, position):
        packed = self._packed[self._starts[position] : self._starts[position + 1]]
        kind, event, payment, forged_id = marshal.loads(packed)
        return Request(kind, Event(*event, Payment(*payment)), forged_id)


def secret(source, generation):
    return "whsec_" + hashlib.sha256(f"{source} {generation}".encode()).hexdigest()[:32]


class Plan:
    """`requests` holds exactly `deliveries` deliveries, and the redirects among them."""

    def __init__(self, seed, deliveries):
        self._random = random.Random(f"plan {seed}")
        self._left = deliveries
        self._timed = []
        self.payments, self.events = [], []
        while self._left:
            self._add_payment()
        self._timed.sort(key=lambda entry: entry[0])
        self.requests = Requests(request for _, request in self._timed)
        del self._timed

    def _add_payment(self):
        rng = self._random
        [way] = rng.choices(list(EVENT_TYPES), weights=(4, 2, 2, 3))
        payer, payee = rng.sample(range(WALLETS), 2)
        payment = Payment(len(self.payments), way, payer, payee, rng.randrange(1, 100_000))
        self.payments.append(payment)
        source, due = rng.choice(SOURCES), payment.number + self._delay()
        for event_type in EVENT_TYPES[way]:
            if self._left:
                event = Event(len(self.events), source, self._new_id(), event_type, payment)
                self.events.append(event)
                self._add_deliveries(event, due + self._delay())
        if way == "once" and rng.random() < 0.3:
            self._timed.append((due + self._delay(), Request("redirect", event)))

    def _add_deliveries(self, event, due):
        rng = self._random
        self._send(due, "authentic", event)
        for _ in range(rng.choice((0, 0, 0, 1, 1, 2, 3))):
            self._send(due + self._delay(), "authentic", event)
        if rng.random() < 0.1:
            # Half try to take a real event's id before it arrives.
            forged_id = rng.choice((event.id, self._new_id()))
            self._send(due - 2, rng.choice(FORGERIES), event, forged_id)

    def _send(self, due, kind, event, forged_id=None):
        if self._left:
            self._left -= 1
            self._timed.append((due, Request(kind, event, forged_id)))

    def _delay(self):
        """In payments. With none, two receivers race; a long one spans a stop of the server."""
        return self._random.choice((0, 0, 0, 10, 2000)) * self._random.random()

    def _new_id(self):
        return f"evt_{self._random.getrandbits(96):024x}"
