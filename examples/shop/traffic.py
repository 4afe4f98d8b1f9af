"""Deploys the shop into an empty database, and plays it a day of made-up traffic.

Usage: traffic.py [PAYMENTS], with the owner's DATABASE_URL and any STRIPE_WEBHOOK_SECRET.

Among the ordinary payments are some to look up: pi_refunded (twice, in part), pi_disputed,
pi_late (its refund waits for it), pi_bounced (its receipt's job is dead) and pi_at_odds (a second
event contradicts the first, and its job is failing). The events' own times span the last day. The
ledger receives them all now, since it lets nobody set that time.
"""

import json
import logging
import os
import random
import sys
import time

import psycopg
from deploy import deploy
from mocks import Outside, Record, event, payment, reversal
from shop import ledger, top_up

from webhook_ledger.testing import deliver, sign

PAID = "payment_intent.succeeded"


def send(body: Record) -> None:
    if (answer := deliver(ledger, "stripe", body)).status != 200:
        raise RuntimeError(answer.hint)


def ordinary_day(payments: int) -> None:
    chance = random.Random(1)
    start = time.time() - 86400
    for number, hour in enumerate(sorted(chance.triangular(0, 23, 15) for _ in range(payments))):
        at, amount = start + hour * 3600, chance.choice([500, 1000, 1000, 2500, 10000])
        paid = payment(f"pi_{number:06}", f"cus_{chance.randrange(1 + payments // 3):04}", amount)
        send(event("payment_intent.created", paid | {"status": "processing"}, at - 20))
        if chance.random() < 0.5:  # The customer came back before the webhook did.
            with ledger.transaction() as tx:
                top_up(tx, paid)
        send(succeeded := event(PAID, paid, at))
        if chance.random() < 0.1:
            send(succeeded)
        if chance.random() < 0.08:
            refund = reversal(f"re_{number:06}", paid["id"], amount // 2)
            send(event("refund.created", refund, at + 1800))


def rejections() -> None:
    body = event(PAID, payment("pi_forged", "cus_mallory", 1_000_000))
    raw = json.dumps(body).encode()
    for _ in range(3):
        ledger.receive("stripe", raw, sign(ledger, "stripe", b"another body"))
    ledger.receive("stripe", raw, {})
    ledger.receive("strype", raw, sign(ledger, "stripe", raw))
    send(event(PAID, payment("pi_test", "cus_tester", 100)) | {"livemode": False})


def incidents() -> None:
    bounced = payment("pi_bounced", "cus_dee", 1500) | {"receipt_email": "dee@mail.invalid"}
    send(event(PAID, bounced))
    for name in ("refunded", "disputed", "at_odds"):
        send(event(PAID, payment(f"pi_{name}", "cus_ann", 5000)))
    ledger.drain()
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as owner:
        # Skips the waits between the receipt's attempts.
        while owner.execute("SELECT FROM webhook.jobs WHERE state = 'pending'").rowcount:
            owner.execute("SELECT webhook.requeue_jobs('mail'), webhook.requeue_jobs('wallets')")
            ledger.drain()
    send(event("refund.created", reversal("re_first", "pi_refunded", 1000)))
    send(event("refund.created", reversal("re_second", "pi_refunded", 1500)))
    send(event("charge.dispute.funds_withdrawn", reversal("dp_1", "pi_disputed", 5000, "lost")))
    send(event("refund.created", reversal("re_early", "pi_late", 700)))
    send(event(PAID, payment("pi_at_odds", "cus_ann", 50000)))
    ledger.drain()


def fill(payments: int = 100) -> None:
    deploy()
    with Outside().serving() as environment:
        os.environ.update(environment)
        ordinary_day(payments)
        rejections()
        incidents()


if __name__ == "__main__":
    logging.disable()  # The failures are meant.
    fill(*map(int, sys.argv[1:]))
