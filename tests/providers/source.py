"""A source set up as its provider's row says, and short ways to deliver to it."""

import json
from uuid import uuid4

from providers.table import ROWS


class Source:
    def __init__(self, db, provider, secret=None, named=None, **options):
        """`named` is another provider to use with this one's row."""
        self.db, self.name, self.row = db, f"{provider}_{uuid4().hex[:8]}", ROWS[provider]
        options = {"confirm": False} | self.row.options | options
        options = {name: value for name, value in options.items() if value is not None}
        settings = (secret or self.row.secret, json.dumps(options))
        query = "SELECT webhook.add_source(%s, %s, %s, %s::jsonb)"
        db.sql(query, self.name, named or provider, *settings)

    def verdicts(self, delivery, db=None):
        query = "SELECT * FROM webhook.try_ingest_event(%s, %s, %s)"
        return (db or self.db).sql(query, self.name, delivery.body, sig(delivery))

    def answer(self, delivery):
        """The outcome and reason for a delivery that gives one row."""
        [verdict] = self.verdicts(delivery)
        return verdict.outcome, verdict.reason

    def receive(self, delivery):
        query = "SELECT * FROM webhook.receive(%s, %s, %s)"
        return self.db.row(query, self.name, delivery.body, sig(delivery))

    def call(self, delivery):
        query = "CALL webhook.ingest_event(%s, %s, %s)"
        self.db.sql(query, self.name, delivery.body, sig(delivery))

    def statuses(self, deliveries):
        """The HTTP status for each of many deliveries, from one statement."""
        return self.db.column(
            "SELECT http_status FROM unnest(%s::bytea[], %s::text[]) AS delivery (raw, sig),"
            " webhook.try_ingest_event(%s, raw, sig)",
            [delivery.body for delivery in deliveries],
            [sig(delivery) for delivery in deliveries],
            self.name,
        )

    def events(self):
        return self.db.sql(
            "SELECT event_id, event_type, object_id, occurred_at, raw FROM webhook.events"
            " WHERE source = %s ORDER BY event_id",
            self.name,
        )

    def ids(self):
        return [event.event_id for event in self.events()]

    def variants(self):
        return self.db.sql("SELECT * FROM webhook.variants WHERE source = %s", self.name)


def sig(delivery):
    return json.dumps(delivery.headers) if isinstance(delivery.headers, dict) else delivery.headers


ACCEPTED = ("accepted", None)
DUPLICATE = ("duplicate", None)
FORGED = ("rejected", "bad_signature")
