"""The CPU time that one backend spends on a committed piece of work, in each edition.

To compare something else, write its two sides and add a row to COMPARISONS. A side takes the lab,
a ledger and a count. It prepares that many pieces of work, as a list of functions of a cursor.
"""

import json
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from bench import events, queue
from bench.measure import commit, cpu_seconds, side_by_side
from bench.report import spread
from providers.signers import adyen_item
from providers.source import Source
from providers.table import ROWS
from support.deliveries import signature

SOURCE = "source_0"
EDITIONS = {"native": "native", "sql": "SQL"}
OURS = "CALL webhook.ingest_event(%s, %s, %s)"
# A round takes turns this often, so that a slow spell of the machine weighs on both sides.
TURNS = 10
KIB = 1024
TRY = "SELECT outcome FROM webhook.try_ingest_event(%s, %s, %s)"
KEEP_NONE = """SELECT webhook.alter_source(%s, '{"keep_rejected": 0}')"""
# For each, a field of the body and any unsigned header that must change to make an event new.
SENDERS = {
    "square": ("event_id", None),  # Base64, and a signed URL.
    "paddle": ("event_id", None),  # An RFC 3339 time.
    "linear": ("action", None),  # A joined id, and the time of signing in the body.
    "standard_webhooks": ("nonce", None),  # The id and the time in signed headers.
    "coinbase_cdp": ("eventID", None),  # The signature names the headers that it signs.
    "shopify": ("nonce", "X-Shopify-Webhook-Id"),  # All in unsigned headers, and one is kept.
    "razorpay": ("nonce", "x-razorpay-event-id"),  # The type says where the object is.
    "adyen": ("notificationItems", None),  # A batch of one, signed field by field.
}
REQUEST_HEADERS = {
    "Host": "shop.example",
    "User-Agent": "Sender/1.0 (+https://sender.example/docs/webhooks)",
    "Content-Type": "application/json",
    "Content-Length": "3072",
    "Accept": "*/*",
    "Accept-Encoding": "gzip",
    "X-Forwarded-For": "203.0.113.7",
    "X-Forwarded-Proto": "https",
}


def signed(call, ledger, raws):
    secret = ledger.db.one("SELECT secret_of(%s)", SOURCE)
    return [partial(commit, call, (SOURCE, raw, signature(raw, secret))) for raw in raws]


def ingest(call, lab, ledger, count):
    bodies = lab.random.choices(lab.charges, k=count)
    return signed(call, ledger, [events.with_fresh_ids(lab.random, body)[1] for body in bodies])


def delivery(provider, event_id, details):
    row, (field, header) = ROWS[provider], SENDERS[provider]
    if provider == "adyen":
        return row.deliver({field: [adyen_item(event_id, details=details)]})
    body, headers = row.deliver({field: event_id, "details": details})
    if provider == "standard_webhooks":
        return body, row.sign(body, int(time.time()), event_id)
    return body, headers | ({header: event_id} if header else {})


def from_sender(provider, lab, ledger, count):
    """The provider's own event, filled up with a charge, and with all of a request's headers."""
    source, call = Source(ledger.db, provider), TRY if ROWS[provider].batch else OURS
    pieces = []
    for charge in lab.random.choices(lab.charges, k=count):
        body, headers = delivery(provider, events.token(lab.random), json.loads(charge))
        sig = json.dumps(REQUEST_HEADERS | headers)
        pieces.append(partial(commit, call, (source.name, body, sig)))
    return pieces if call == OURS else [partial(expect, "accepted", piece) for piece in pieces]


def expect(outcome, piece, cursor):
    if (verdict := piece(cursor)[0]) != outcome:
        raise RuntimeError(f"a delivery was {verdict}, not {outcome}")


def tried(outcome, lab, ledger, count):
    """Deliveries to try_ingest_event that have this outcome."""
    ledger.db.sql(KEEP_NONE, SOURCE)
    pieces = ingest(TRY, lab, ledger, count)
    if outcome == "duplicate":
        for piece in pieces:
            piece(ledger.db.conn.cursor())
    elif outcome == "rejected":
        raws = [body.encode() for body in lab.random.choices(lab.charges, k=count)]
        pieces = [partial(commit, TRY, (SOURCE, raw, signature(raw, "wrong"))) for raw in raws]
    return [partial(expect, outcome, piece) for piece in pieces]


def emitted(lab, ledger, count):
    ledger.db.sql("SELECT webhook.add_source('app', 'local'), webhook.subscribe('c', 'app')")
    call, bodies = (
        "SELECT webhook.emit('app', 'due', %s, %s)",
        lab.random.choices(lab.charges, k=count),
    )
    return [partial(commit, call, (events.token(lab.random), body)) for body in bodies]


def with_a_job(lab, ledger, count):
    ledger.db.sql("SELECT webhook.subscribe('c', %s)", SOURCE)
    return tried("accepted", lab, ledger, count)


class Comparison(NamedTuple):
    work: str
    ours: Callable
    against: str
    theirs: Callable
    at_most: dict  # The target for the ratio, by edition.
    per_turn: int = 50


PGCRYPTO = "pgcrypto by hand", partial(ingest, "SELECT pgcrypto_ingest(%s, %s, %s)")
NEW_EVENT = "a new event", partial(tried, "accepted")
BY_HAND = "two UPDATEs by hand", queue.by_hand
FOR_EVENT, FOR_REPEAT = {"native": 1, "sql": 3}, {"native": 1, "sql": 1}
CLAIM = "A claim and its completion"
COMPARISONS = [
    Comparison("A new Stripe event", partial(ingest, OURS), *PGCRYPTO, FOR_EVENT),
    *(
        Comparison(f"A new `{name}` event", partial(from_sender, name), *PGCRYPTO, FOR_EVENT)
        for name in SENDERS
    ),
    Comparison("A duplicate", partial(tried, "duplicate"), *NEW_EVENT, FOR_REPEAT),
    Comparison("A forgery that is not kept", partial(tried, "rejected"), *NEW_EVENT, FOR_REPEAT),
    Comparison("`emit`", emitted, "a new event with its job", with_a_job, FOR_REPEAT),
    Comparison(CLAIM, queue.ours, *BY_HAND, {"native": 2.6, "sql": 2.6}),
    Comparison(CLAIM, queue.ours, "the same, from the signed bytes", queue.by_hand_with_bytes, {}),
    Comparison(CLAIM, queue.ours, "two bare UPDATEs of our tables", queue.floor, {}),
    Comparison(f"A job in a batch of {queue.BATCH}", queue.in_batches, "one alone", queue.ours, {}),
]


def microseconds(side, lab, ledger, count):
    """For each piece of work."""
    pieces, cursor = side(lab, ledger, count), ledger.db.conn.cursor()
    before = cpu_seconds(ledger.db.pid)
    for piece in pieces:
        piece(cursor)
    return (cpu_seconds(ledger.db.pid) - before) * 1e6 / count


def compare(lab, ledger, comparison):
    """Our microseconds in each round, and theirs."""
    count = lab.scaled(comparison.per_turn, at_least=5)
    sides = {
        side: partial(microseconds, side, lab, ledger, count)
        for side in (comparison.ours, comparison.theirs)
    }
    turns = [side_by_side(lab, sides) for _ in range(TURNS)]
    return [
        [sum(values) / TURNS for values in zip(*(turn[side] for turn in turns), strict=True)]
        for side in sides
    ]


def cpu(lab, report):
    """Server CPU for each commit, in both editions."""
    for edition, name in EDITIONS.items():
        for comparison in COMPARISONS:
            ledger = lab.ledger(edition=edition)
            ours, theirs = compare(lab, ledger, comparison)
            work, target = f"{comparison.work}, {name} edition", comparison.at_most.get(edition)
            report.cost(work, ours, comparison.against, theirs, target)


def padded(piece, size, before=b"[", after=b"0]"):
    return before + piece * (size // len(piece)) + after


# Each makes a value of about this many bytes.
SHAPES = {
    "Line items": lambda lab, size: events.invoice(lab.random, size).encode(),
    "`\\u0000` and lone surrogates": lambda _, size: padded(rb'"a\u0000b\ud800",', size),
    "Bad UTF-8": lambda _, size: padded(b'"caf\xe9 \xc3\xa9",', size),
    "Small objects": lambda _, size: padded(b'{"a":[1]},', size),
    "Keys at the top": lambda _, size: padded(b',"key":1', size, b"0", b""),
    "Nesting": lambda _, size: b"[" * (size // 2) + b"]" * (size // 2),
}
SIZES = {"3 KiB": 3 * KIB, "64 KiB": 64 * KIB, "1 MiB": KIB * KIB, "4 MiB": 4 * KIB * KIB - 100}


def shaped(value, lab, ledger, count):
    ids = [events.token(lab.random).encode() for _ in range(count)]
    return signed(OURS, ledger, [b'{"id":"%s","type":"a","data":%s}' % (i, value) for i in ids])


def cpu_by_size(lab, report):
    """Server CPU as bodies grow, in both editions."""
    columns = ["µs for each KiB of", *SIZES]
    for edition, name in EDITIONS.items():
        ledger = lab.ledger(edition=edition)
        for shape, make in SHAPES.items():
            sides = {
                size: partial(
                    microseconds,
                    partial(shaped, make(lab, size)),
                    lab,
                    ledger,
                    1 + KIB * 64 // size,
                )
                for size in SIZES.values()
            }
            costs = [
                [us * KIB / size for us in each] for size, each in side_by_side(lab, sides).items()
            ]
            report.row(columns, f"{shape}, {name} edition", *map(spread, costs))
