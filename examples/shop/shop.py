"""A shop's wallets: what each of Stripe's events does to them."""

import os
from datetime import UTC, datetime, timedelta
from typing import Any

import httpx

from webhook_ledger import Event, Later, Ledger, Tx

# Stripe stops retrying a delivery after three days.
PATIENCE = timedelta(days=4)
MOVE = """
    WITH entry AS (INSERT INTO entries VALUES (%(payment)s, %(reason)s, %(amount)s))
    INSERT INTO wallets SELECT customer, currency, %(amount)s FROM payments WHERE id = %(payment)s
    ON CONFLICT (customer, currency) DO UPDATE SET balance = wallets.balance + excluded.balance
"""

ledger = Ledger(os.environ["DATABASE_URL"])
ledger.source(
    "stripe",
    secret=os.getenv("STRIPE_WEBHOOK_SECRET"),
    test_mode=os.getenv("ENV") == "development",
)


def move(tx: Tx, payment: str, reason: str, amount: int) -> None:
    tx.execute(MOVE, {"payment": payment, "reason": reason, "amount": amount})


def top_up(tx: Tx, payment: dict[str, Any]) -> None:
    """The webhook and the redirect both come here, and the payment's id picks one."""
    customer = payment["customer"] if payment["metadata"].get("purpose") == "top_up" else None
    amount, currency = payment["amount_received"], payment["currency"]
    if not tx.once("payment", payment["id"], f"{customer} {amount} {currency}"):
        return
    tx.execute("INSERT INTO payments VALUES (%s, %s, %s)", [payment["id"], customer, currency])
    if customer:
        move(tx, payment["id"], "top-up", amount)
        if to := payment.get("receipt_email"):
            receipt = {"to": to, "payment": payment["id"], "amount": amount, "currency": currency}
            tx.emit("receipt.due", payment["id"], receipt)


def is_of_a_top_up(event: Event, tx: Tx) -> bool:
    """For a refund or a dispute, which may arrive before its payment, and then waits for it."""
    payment = event.body["data"]["object"]["payment_intent"]
    if not payment or event.body.get("account"):
        return False
    if row := tx.execute("SELECT customer FROM payments WHERE id = %s", [payment]).fetchone():
        return row[0] is not None
    if event.occurred_at and datetime.now(UTC) - event.occurred_at < PATIENCE:
        raise Later(30)
    raise LookupError(f"payment {payment} never arrived")


@ledger.on("stripe", "payment_intent.succeeded", consumer="wallets")
def paid(event: Event, tx: Tx) -> None:
    if not event.body.get("account"):  # That would be a connected account's money.
        top_up(tx, event.body["data"]["object"])


@ledger.on("stripe", "refund.created", "refund.updated", "refund.failed", consumer="wallets")
def refunded(event: Event, tx: Tx) -> None:
    """Each partial refund has an id of its own. Its events may come in any order."""
    refund = event.body["data"]["object"]
    if not is_of_a_top_up(event, tx):
        return
    is_first = tx.once("refund", refund["id"])
    if refund["status"] not in ("failed", "canceled"):
        if is_first:
            move(tx, refund["payment_intent"], "refund", -refund["amount"])
    elif tx.once("refund undone", refund["id"]) and not is_first:
        move(tx, refund["payment_intent"], "refund undone", refund["amount"])


@ledger.on("stripe", "charge.dispute.funds_withdrawn", consumer="wallets")
def disputed(event: Event, tx: Tx) -> None:
    dispute = event.body["data"]["object"]
    if is_of_a_top_up(event, tx) and tx.once("dispute", dispute["id"]):
        move(tx, dispute["payment_intent"], "dispute", -dispute["amount"])


@ledger.on("stripe", "charge.dispute.funds_reinstated", consumer="wallets")
def dispute_won(event: Event, tx: Tx) -> None:
    dispute = event.body["data"]["object"]
    if is_of_a_top_up(event, tx) and tx.once("dispute won", dispute["id"]):
        move(tx, dispute["payment_intent"], "dispute won", dispute["amount"])


@ledger.task("app", "receipt.due", consumer="mail", max_attempts=12)
def mail(event: Event) -> None:
    headers = {"Idempotency-Key": event.idempotency_key}
    httpx.post(os.environ["MAIL_URL"], json=event.body, headers=headers).raise_for_status()


if __name__ == "__main__":
    ledger.work(concurrency=4)
