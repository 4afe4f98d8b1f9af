import os

from alembic import op

from webhook_ledger import AsyncLedger, Ledger

revision, down_revision = "one", None


def upgrade():
    ledger = (AsyncLedger if os.environ["KIND"] == "async" else Ledger)("host=/nowhere")
    ledger.source("stripe", secret=os.environ["SECRET"])
    ledger.sync(op.get_bind())
    if os.getenv("FAIL"):
        raise RuntimeError("a later step failed")
