"""Receive webhooks, and act on each once: a handler's work commits with its job or not at all."""

from ._errors import CommitUnknown, Conflict, Expired, InFlight, Later, LedgerError
from ._event import Event
from ._ledger import AsyncLedger, Ledger
from ._receiving import Answer
from ._transaction import AsyncTx, Tx
from ._version import __version__

__all__ = [
    "Answer",
    "AsyncLedger",
    "AsyncTx",
    "CommitUnknown",
    "Conflict",
    "Event",
    "Expired",
    "InFlight",
    "Later",
    "Ledger",
    "LedgerError",
    "Tx",
    "__version__",
]
