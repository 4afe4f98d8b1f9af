"""The CPU time that one backend spends on a committed piece of work, in each edition.

To compare something else, write its two sides and add a row to COMPARISONS. A side takes the lab,
a ledger and a count. It prepares that many pieces of work, each a function of a cursor.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from bench import events, queue
from bench.measure import commit, cpu_seconds, side_by_side
from bench.report import spread
from support.deliveries import signature

SOURCE = "source_0"
EDITIONS = {"native": "native", "sql": "SQL"}
OURS = "CALL webhook.ingest_event(%s, %s, %s)"
# A round takes turns this often, so that a slow spell of the machine weighs on both sides.
TURNS = 10
KIB = 1024


def signed(call, ledger, raws):
    secret = ledger.db.one("SELECT secret_of(%s)", SOURCE)
    return [partial(commit, call, (SOURCE, raw, signature(raw, secret))) for raw in raws]


def ingest(call, lab, ledger, count):
    bodies = lab.random.choices(lab.charges, k=count)
    return signed(call, ledger, [events.with_fresh_ids(lab.random, body)[1] for body in bodies])


def with_decimal(side, lab, ledger, count):
    ledger.use([body.replace('_refunded": 0', '_refunded": 0.5') for body in lab.charges])
    return side(lab, ledger, count)


class Comparison(NamedTuple):
    work: str
    ours: Callable
    against: str
    theirs: Callable
    at_most: dict  # The target for the ratio, by edition.
    per_turn: int = 50


CLAIM = "A claim and its completion"
COMPARISONS = [
    Comparison(
        "A new Stripe event",
        partial(ingest, OURS),
        "pgcrypto by hand",
        partial(ingest, "SELECT pgcrypto_ingest(%s, %s, %s)"),
        {"native": 1, "sql": 2.5},
    ),
    Comparison(CLAIM, queue.ours, "two UPDATEs by hand", queue.by_hand, {"native": 1.43}),
    Comparison(CLAIM, queue.ours, "the same, from the signed bytes", queue.by_hand_with_bytes, {}),
    Comparison(CLAIM, queue.ours, "two bare UPDATEs of our tables", queue.floor, {}),
    Comparison(
        f"{CLAIM}, with a decimal in the body",
        partial(with_decimal, queue.ours),
        "two UPDATEs by hand",
        partial(with_decimal, queue.by_hand),
        {},
    ),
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
