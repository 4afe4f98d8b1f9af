"""Charges for bookings and confirms them, until no job is due."""

import os
from typing import Any

from common import call_provider, crash_point, ledger

from webhook_ledger import Event, Tx

PAY = """UPDATE bookings SET paid = paid + %s WHERE id = %s AND currency = %s
         RETURNING paid >= price"""
CONFIRM = "UPDATE bookings SET confirmations = confirmations + 1 WHERE id = %s"


def record_payment(tx: Tx, charge: dict[str, Any]) -> None:
    """The provider's answer and its webhook both come here, and the charge's id picks one."""
    if not charge["captured"]:  # It has moved no money. Its key is left for the capture.
        return
    booking, currency, amount = charge["booking"], charge["currency"], charge["amount_captured"]
    if tx.once("payment", charge["id"], f"{booking} {currency} {amount}"):
        if not (row := tx.execute(PAY, [amount, booking, currency]).fetchone()):
            raise LookupError(f"charge {charge['id']} matches no booking in its currency")
        if row[0]:
            tx.emit("confirmation.due", booking, {"booking": booking})


@ledger.task("app", "charge.due", consumer="charge")
def charge_card(event: Event) -> None:
    crash_point("before the card is charged")
    charge = call_provider("/charges", event.idempotency_key, event.body)
    crash_point("after the card is charged")
    with ledger.transaction() as tx:
        record_payment(tx, charge)
        crash_point("before the payment commits")
    crash_point("after the payment commits")


@ledger.on("payments", "charge.succeeded", "charge.captured", consumer="record")
def charged(event: Event, tx: Tx) -> None:
    charge = event.body["data"]["object"]
    # Connected accounts' charges, and those for other goods, are signed with the same secret.
    if "booking" in charge and not event.body.get("account"):
        record_payment(tx, charge)
    crash_point("before the webhook's job commits")


@ledger.task("app", "confirmation.due", consumer="confirm")
def confirm(event: Event) -> None:
    call_provider("/emails", event.idempotency_key, event.body)
    crash_point("after the email is sent")
    with ledger.transaction() as tx:
        if tx.once("confirm", event.body["booking"]):
            tx.execute(CONFIRM, [event.body["booking"]])
    crash_point("after the confirmation commits")


if __name__ == "__main__":
    print(f"jobs finished: {ledger.drain(lease=float(os.getenv('LEASE', '60')))}")
