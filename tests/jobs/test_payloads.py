"""A job's payload is, byte for byte, the jsonb that PostgreSQL's own parser makes of its body."""

import json
import random

import pytest

from editions import oddities
from support.jobs import record, subscribe

pytestmark = pytest.mark.once

COMPARE = """SELECT raw, record_image_eq(ROW(payload), ROW(webhook.payload(raw))) AS is_same
             FROM webhook.claim_jobs('c', 1000)"""
NUMBERS = [0, 1, -1, 9999, 10_000, 10**16, 2**53 + 1, 2**63 - 1, -(2**63)]
# Their order by bytes, by characters and by length all differ.
LETTERS = ["a", "z", "A", "é", "\uffff", "😀", '"', "\\", "/", "\n", "\x01", "\x7f", " "]
EDGES = {
    "numbers": [
        b"[%s]" % number
        for number in b"-0 0.0 10.50 1e2 1E-2 0.1234567890123456789012 01 1e400".split()
        + [b"%d" % n for n in (2**63, 2**64 - 1, 2**64, -(2**63) - 1)]
    ],
    "repeated keys": [
        b'{"a": 1, "a": 2}',
        rb'{"a": 1, "b": 0, "\u0061": {"c": 2}}',
        b'[{"": 1, "": null}]',
        b"{%s}" % b",".join(b'"%d": %d' % (n % 7, n) for n in range(100)),
    ],
    "repairs": [
        *rb'["\u0000"] {"\u0000":1,"\ufffd":2} ["\ud800"] ["\udc00\ud800"] ["\\u0000"]'.split(),
        *[b'["\xff"]', b'["\xed\xa0\x80"]', oddities.BOM + b"{}"],
    ],
    "nesting": [b'{"a":[' * depth + b"]}" * depth for depth in (63, 64, 65, 250)],
    "no JSON": [b"{} x", b"[1,]", b"\f{}", b'["\t"]', b'["\0"]', b"{}{}", b" "],
    "serde's own keys": [
        b'{"$serde_json::private::%s": "1"}' % name for name in (b"RawValue", b"Number")
    ],
}


def differing(db, bodies):
    subscribe(db)
    record(db, bodies)
    jobs = [job for batch in iter(lambda: db.sql(COMPARE), []) for job in batch]
    assert len(jobs) == len(bodies)
    return [job.raw for job in jobs if not job.is_same]


def text(rng):
    return "".join(rng.choices(LETTERS, k=rng.randrange(5)))


def plain(rng, depth):
    # From 32 members on, jsonb stores some offsets in place of lengths.
    size, kind = rng.choice([0, 1, 2, 3, 5, 40]), rng.randrange(6 if depth else 3)
    if kind >= 4:
        return {text(rng): plain(rng, depth - 1) for _ in range(size)}
    if kind == 3:
        return [plain(rng, depth - 1) for _ in range(size)]
    return rng.choice([text(rng), text(rng), rng.choice(NUMBERS), None, True, False])


def test_any_plain_json(db):
    rng = random.Random(1)
    styles = [{}, {"indent": 2}, {"ensure_ascii": False}]
    bodies = [json.dumps(plain(rng, 3), **rng.choice(styles)).encode() for _ in range(1000)]
    assert differing(db, bodies) == []


@pytest.mark.parametrize("kind", EDGES)
def test_what_serde_reads_otherwise(db, kind):
    assert differing(db, EDGES[kind]) == []


def test_a_body_near_the_greatest_weight(db):
    keys = json.dumps({f"key{n}": n for n in range(200_000)}).encode()
    assert differing(db, [keys, b"[%s0]" % (b"[]," * 120_000)]) == []
