"""sync(), from deploys of every age."""

import pytest

from clients.harness import PAID, body, handler, stripe
from support.deliveries import SECRET, deliver, event
from support.editions import EDITION, OWNER, installer
from support.releases import as_owner, earlier_sql_file

NEXT = "whsec_the_next_one"


def owner(site):
    site.db.sql(f"GRANT CREATE ON DATABASE {site.db.name} TO {installer(site.db, 'sql')}")
    return OWNER


@pytest.mark.once
def test_two_hosts_install_at_once_and_the_role_can_work(empty):
    role = empty.db.role().user
    settings = {"user": owner(empty), "roles": {role: ["ingest", "work"]}}
    for host in [empty.start("sync", **settings) for _ in range(2)]:
        assert host.ends().said == [[]]
    assert empty.db.one("SELECT edition FROM webhook.version()") == "sql"
    raw = body("evt_1", ["emit", "receipt.due", "pi_1", {}])
    assert empty.start("serve", role).deliver(raw).status == 200
    assert empty.drain(user=role) == 2
    assert not empty.db.one("SELECT has_table_privilege(%s, 'webhook.events', 'SELECT')", role)


@pytest.mark.once
def test_a_failure_changes_nothing_and_shows_no_secret(empty):
    log = empty.start("sync", owner(empty), sources=stripe("sk_live_4242private")).ends(1).log
    assert "secret" in log
    assert "4242private" not in log
    assert "stripe" in empty.start("sync", OWNER, sources=stripe(None)).ends(1).log
    assert empty.db.one("SELECT to_regnamespace('webhook')") is None


def test_an_old_deploy_undoes_nothing_of_a_new_one(site):
    db = site.db
    old = {"handlers": [handler(max_attempts=7)], "sources": stripe(tolerance_seconds=200)}
    assert isinstance(site.sync(**old), list)
    site.sync(
        sources=stripe(NEXT, tolerance_seconds=200, keep_rejected=5),
        handlers=[handler(types=[PAID, "refund.*"], ordered=True), handler("audit")],
    )
    assert db.one("SELECT count(*) FROM webhook.secrets WHERE retired_at IS NULL") == 2
    db.sql("SELECT webhook.retire_secret('stripe', min(secret_id)) FROM webhook.secrets")
    db.sql("""SELECT webhook.alter_subscription('credit', 'stripe', '{"paused": true}')""")
    db.sql("""SELECT webhook.alter_source('stripe', '{"paused": true}')""")

    notes = " ".join(site.sync(**old))
    assert [word for word in ("retired", "refund.*", "audit", "paused") if word not in notes] == []
    assert SECRET not in notes
    options = db.one("SELECT options FROM webhook.sources WHERE source = 'stripe'")
    assert options == {"tolerance_seconds": 200, "keep_rejected": 5, "paused": True}
    credit = db.row("SELECT * FROM webhook.subscriptions WHERE consumer = 'credit'")
    assert sorted(credit.event_types) == [PAID, "refund.*"]
    assert (credit.max_attempts, credit.ordered, credit.paused) == (7, True, True)
    assert db.one("SELECT count(*) FROM webhook.subscriptions") == 3
    db.sql("""SELECT webhook.alter_source('stripe', '{"paused": null}')""")
    assert deliver(db, event("evt_1"), secret=SECRET).reason == "bad_signature"


def test_deploys_that_race_lose_no_type(site):
    hosts = [site.start("sync", handlers=[handler(types=[name])]) for name in "abc"]
    for host in hosts:
        host.ends()
    types = site.db.one("SELECT event_types FROM webhook.subscriptions WHERE consumer = 'credit'")
    assert sorted(types) == ["a", "b", "c", PAID]
    assert site.db.one("SELECT edition FROM webhook.version()") == EDITION


@pytest.mark.once
def test_it_updates_an_earlier_ledger_and_leaves_a_later_one(empty):
    db, version = empty.db, "SELECT version FROM webhook.version()"
    user = owner(empty)
    db.sql(as_owner(earlier_sql_file("0.2.0")))
    db.sql("SELECT webhook.add_source('old', 'stripe', %s)", SECRET)
    deliver(db, event("evt_1"), "old")
    log = empty.start("sync", user).ends(1).log
    assert "confirm" in log
    assert "accept_defaults" in log
    assert db.one(version) == "0.2.0"

    db.sql("""SELECT webhook.alter_source('old', '{"confirm": false}')""")
    empty.sync(user=user)
    now = db.one(version)
    assert now != "0.2.0"

    db.sql(db.one("SELECT pg_get_functiondef('webhook.version'::regproc)").replace(now, "99.0.0"))
    assert "99.0.0" in " ".join(empty.sync(user=user, handlers=[handler("new")]))
    assert db.one(version) == "99.0.0"
    assert db.sql("SELECT FROM webhook.subscriptions WHERE consumer = 'new'")
