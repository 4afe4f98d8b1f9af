"""Django's own runner runs these."""

import json
from contextlib import suppress

from django.db import IntegrityError, connection, transaction
from django.test import TestCase, TransactionTestCase

from shop.hooks import ledger
from shop.models import Effect
from webhook_ledger import LedgerError, testing

EVENT = {"id": "evt_1", "type": "payment_intent.succeeded"}


class Both:
    """Each test uses the same event, so each also shows that the one before left nothing."""

    def test_deliver(self):
        assert testing.deliver(ledger, "stripe", EVENT).outcome == "accepted"
        testing.deliver(ledger, "stripe", EVENT | {"id": "evt_2", "fail": True})
        with self.assertLogs("webhook_ledger"):
            assert ledger.drain() == 1
        assert Effect.objects.get().what == "evt_1"

    def test_the_view(self):
        raw = json.dumps(EVENT).encode()
        headers = testing.sign(ledger, "stripe", raw)
        reply = self.client.post("/webhooks/stripe", raw, "application/json", headers=headers)
        assert (reply.status_code, ledger.drain(), Effect.objects.count()) == (200, 1, 1)

    def test_an_orm_error_needs_a_savepoint(self):
        with self.assertRaisesRegex(LedgerError, "savepoint"), ledger.transaction() as tx:
            assert tx.once("a", "k")
            with suppress(IntegrityError):
                Effect.objects.bulk_create(2 * [Effect("twice")])
        with self.assertRaises(LedgerError), ledger.transaction() as tx:
            assert tx.once("a", "k")
            transaction.set_rollback(True)
        with ledger.transaction() as tx:
            assert tx.once("a", "k")
            with suppress(IntegrityError), transaction.atomic():
                Effect.objects.bulk_create(2 * [Effect("twice")])
            Effect.objects.create(what="once")
        assert Effect.objects.get().what == "once"


class InATransaction(Both, TestCase):
    pass


class WithRealCommits(Both, TransactionTestCase):
    def tearDown(self):
        testing.reset(ledger, connection.settings_dict["NAME"])

    def test_nothing_commits_early(self):
        for statement in ("COMMIT", "ROLLBACK"):
            with self.assertRaises(LedgerError), ledger.transaction():
                Effect.objects.create(what="before")
                with suppress(Exception):
                    connection.cursor().execute(statement)
                Effect.objects.create(what="after")
        assert not Effect.objects.exists()

    def test_on_commit_runs_after_the_commit(self):
        with ledger.transaction():
            transaction.on_commit(lambda: Effect.objects.create(what="later"))
            assert not Effect.objects.exists()
        assert Effect.objects.exists()

    def test_jobs_do_not_run_inside_another_transaction(self):
        with self.assertRaisesRegex(LedgerError, "non_atomic_requests"), transaction.atomic():
            ledger.drain()
