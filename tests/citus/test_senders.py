"""What a provider keeps beside its events lands on the right shard, however the call is routed."""

import pytest

from providers.source import sig
from support.database import raises
from support.jobs import claim, subscribe

pytestmark = pytest.mark.native("Citus")

RECEIVE = "SELECT outcome FROM webhook.receive(%s, %s, %s)"


# Between them: a body's digest and kept headers.
@pytest.mark.parametrize("provider", ["github", "shopify"])
def test_a_routed_call_inside_a_transaction(ledger, new_source, provider):
    source = new_source(provider, confirm=True, keep_headers=["x-tenant"])
    subscribe(ledger, source=source.name)
    delivery = source.row.deliver()
    delivery.headers["X-Tenant"] = "a"
    with ledger.transaction():
        source.call(delivery)
        assert ledger.one("SELECT webhook.confirm()") == 1
    with raises("WH200"), ledger.transaction():
        source.call(delivery)
    [job] = claim(ledger)
    kept = ledger.one("SELECT webhook.event_headers(%s, %s)", job.source, job.event_id)
    assert kept == {"x-tenant": "a"}


def test_kept_rejections_are_capped_shown_retried_and_purged(ledger, new_source):
    source = new_source("stripe", "whsec_wrong", keep_rejected=2)
    subscribe(ledger, source=source.name)
    app, reader = ledger.role("ingest"), ledger.role("read")
    kept = "SELECT count(*) FROM webhook.rejected_deliveries"
    for name in "abc":
        delivery = source.row.deliver({"id": name})
        assert app.one(RECEIVE, source.name, delivery.body, sig(delivery)) == "rejected"
    forged = source.row.deliver({"id": "d"})._replace(body=b"{}")
    assert "bad_signature" in app.one(
        "SELECT webhook.try_ingest_event(%s, %s, %s)", source.name, forged.body, sig(forged)
    )
    assert reader.one(kept) == 2

    ledger.sql("SELECT webhook.add_secret(%s, %s)", source.name, source.row.secret)
    assert ledger.one("SELECT webhook.retry_rejected(%s)", source.name) == 1
    assert (source.ids(), reader.one(kept)) == (["c"], 1)
    ledger.sql("CALL webhook.purge_bodies('0')")
    assert reader.one(kept) == 0


def test_a_defined_provider_reaches_every_worker(ledger):
    define = "SELECT webhook.define_provider('acme', %s)"
    ledger.sql(define, '{"header": "X-Old", "id": "/id"}')
    add = "SELECT webhook.add_source(%s, 'acme', 's')"
    assert all(ledger.race(6, lambda db, n: db.one(add, f"s{n}")))
    app = ledger.role("ingest")
    for header in ("X-Old", "X-New"):
        ledger.sql(define, f'{{"header": "{header}", "id": "/id"}}')
        body = f'{{"id": "{header}"}}'.encode()
        signed = app.one("SELECT webhook.sign_delivery('acme', %s, 's')", body)
        for n in range(6):
            with app.transaction():
                app.sql("CALL webhook.ingest_event(%s, %s, %s)", f"s{n}", body, signed)
                app.sql("SELECT webhook.confirm()")
    assert ledger.one("SELECT sum(accepted_24h) FROM webhook.health") == 12
    assert ledger.sql("SELECT FROM webhook.doctor() WHERE problem !~ 'fsync'") == []
