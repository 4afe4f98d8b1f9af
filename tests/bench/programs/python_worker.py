import os

from webhook_ledger import Ledger

ledger = Ledger(os.environ["DATABASE_URL"])


@ledger.on("source_0", "charge.succeeded", consumer="worker", notify=os.getenv("NOTIFY") == "1")
def handle(event, tx):
    tx.execute("UPDATE effects SET done_at = clock_timestamp() WHERE id = %s", [event.body["id"]])


ledger.work(concurrency=4, batch=int(os.environ["BATCH"]))
