"""A source of a provider that the test defines, and short ways to deliver to it."""

import hmac
import json
from uuid import uuid4

from providers.signers import SECRET

ACME = {"header": "X-Sig", "id": "/id"}


def define(db, definition, name=None):
    """Gives the provider's name, which is a new one unless told."""
    name = name or f"acme_{uuid4().hex[:8]}"
    db.sql("SELECT webhook.define_provider(%s, %s::jsonb)", name, json.dumps(definition))
    return name


def mac(message, secret=SECRET):
    return hmac.digest(secret.encode(), message, "sha256").hex()


def receive(db, source, body, headers=None):
    sig = headers if isinstance(headers, str | None) else json.dumps(headers)
    return db.row("SELECT * FROM webhook.receive(%s, %s, %s)", source, body, sig)


class Defined:
    """The provider and its source have one name. `changes` are to the plainest definition."""

    def __init__(self, db, changes=None, secret=SECRET, **options):
        self.db, self.name = db, define(db, ACME | (changes or {}))
        query = "SELECT webhook.add_source(%s, %s, %s, %s::jsonb)"
        db.sql(query, self.name, self.name, secret, json.dumps({"confirm": False} | options))

    def receive(self, body, headers=None):
        """Without headers, it is signed as the plainest definition has it."""
        return receive(self.db, self.name, body, headers or {"X-Sig": mac(body)})

    def answer(self, body, headers=None):
        answer = self.receive(body, headers)
        return answer.outcome, answer.reason

    def events(self):
        query = "SELECT * FROM webhook.events WHERE source = %s ORDER BY event_id"
        return self.db.sql(query, self.name)

    def ids(self):
        return [event.event_id for event in self.events()]
