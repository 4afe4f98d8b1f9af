import os

from shop.models import Effect
from webhook_ledger import Ledger

ledger = Ledger.from_django()
ledger.source("stripe", secret=os.getenv("SECRET"))


@ledger.on("stripe", "payment_intent.succeeded", consumer="credit")
def credit(event, tx):
    Effect.objects.create(what=event.id)
    if event.body.get("fail"):
        raise RuntimeError("asked to fail")
