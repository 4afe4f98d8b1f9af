"""The tool that an AI agent calls. It may call it any number of times, and remember nothing.

Usage: agent.py USER REQUEST_ID HOTEL

The request id must come from the user's request, not from the model: a model that makes up a new
id on each try has made a new request.
"""

import sys
from typing import Any

from common import crash_point, ledger

from webhook_ledger import Tx

TAKE_ROOM = """
    WITH room AS (
        UPDATE hotels SET free_rooms = free_rooms - 1 WHERE name = %s RETURNING name, price
    )
    INSERT INTO bookings (hotel, price) SELECT name, price FROM room RETURNING id, price, currency
"""


def book(user: str, request_id: str, hotel: str) -> dict[str, Any]:
    """Takes a room, and has it charged for. The same request for another hotel is a Conflict."""

    def work(tx: Tx) -> dict[str, Any]:
        if not (row := tx.execute(TAKE_ROOM, [hotel]).fetchone()):
            raise LookupError(f"no such hotel: {hotel}")
        order = dict(zip(("booking", "amount", "currency"), row, strict=True))
        # No rollback undoes a charge. So the intent commits with the room, and a job acts on it.
        tx.emit("charge.due", order["booking"], order)
        crash_point("before the booking commits")
        return order

    order: dict[str, Any] = ledger.idempotent("book", user, request_id, {"hotel": hotel}, work)
    crash_point("after the booking commits")
    return order


if __name__ == "__main__":
    print(f"booked {book(*sys.argv[1:])['booking'][:8]}")
