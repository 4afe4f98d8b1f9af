"""Nobody waits for ever: not a job behind a pause, nor a delivery behind an administrator."""

import pytest

from support.cluster import Cluster
from support.database import raises, wait_until
from support.deliveries import add_stripe, deliver, event
from support.editions import past_an_old_snapshot
from support.jobs import abandon, claim, complete, fail, ids, load, send, states, subscribe

CALLS = "SELECT coalesce(sum(calls), 0) FROM pg_stat_xact_user_functions WHERE funcname = %s"


def add(db, *sources):
    for source in sources:
        add_stripe(db, source)


@pytest.mark.one_server
def test_a_resume_that_waited_behind_a_pause_leaves_no_job_parked(db):
    add(db, "other")
    subscribe(db, source=None)
    send(db, "a")
    pauser, bystander, resumer = (db.another() for _ in range(3))
    pauser.sql("BEGIN")
    subscribe(pauser, paused=True)
    bystander.sql("BEGIN")
    subscribing = bystander.blocked(lambda: subscribe(bystander, source="other"))
    resuming = resumer.blocked(lambda: subscribe(resumer, paused=False))
    pauser.sql("COMMIT")
    subscribing.result()
    assert claim(db) == []
    bystander.sql("COMMIT")
    resuming.result()
    assert ids(claim(db)) == ["a"]


@pytest.mark.one_server
def test_more_expired_leases_under_a_pause_than_one_claim_looks_at(db):
    add(db, "other")
    subscribe(db, source=None)
    load(db, 10_100, objects=10_100)
    while claim(db, 1000):
        pass
    db.sql("UPDATE webhook._jobs SET next_attempt_at = created_at")
    subscribe(db, paused=True)
    deliver(db, event("other"), "other")
    assert ids(claim(db) + claim(db)) == ["other"]
    subscribe(db, paused=False)
    assert {job.attempts for job in claim(db, 1000)} == {2}


def test_a_slow_worker_keeps_a_job_that_was_parked_under_a_pause(db):
    subscribe(db)
    send(db, "a", "b")
    first, second = abandon(db)
    subscribe(db, paused=True)
    assert claim(db) == []
    assert db.one("SELECT webhook.extend_lease(%s, '1 hour') < now() + '2 hours'", first.receipt)
    assert complete(db, first) and fail(db, second) == "pending"


@pytest.mark.parametrize("hold_up", ["ordered", "paused"])
def test_a_claim_sets_aside_less_under_a_statement_timeout(db, hold_up):
    add(db, "other")
    subscribe(db, **{hold_up: True})
    subscribe(db, source="other")
    load(db, 1200, objects=1)
    deliver(db, event("other"), "other")
    parked = "SELECT count(*) FROM webhook._jobs WHERE next_attempt_at = 'infinity'"
    worker = db.another()
    # Set inside its statement, too late to start the clock, so that no slow machine fails this.
    query = """SELECT event_id FROM set_config('statement_timeout', '200ms', true) timeout,
                                    webhook.claim_jobs('c', 9 + 0 * length(timeout))"""
    assert worker.column(query) == []
    assert 0 < db.one(parked) <= 1001
    assert any("other" in worker.column(query) for _ in range(1200))


@pytest.mark.one_server
def test_run_jobs_goes_on_after_a_claim_that_only_parked(db):
    add(db, "other")
    subscribe(db, paused=True)
    subscribe(db, source="other")
    load(db, 10_100, objects=1)
    deliver(db, event("other"), "other")
    db.sql("CREATE FUNCTION handle(webhook.job) RETURNS void LANGUAGE sql AS ''")
    db.sql("CALL webhook.run_jobs('c', 'handle')")
    assert states(db)["other"] == "done"


@pytest.mark.parametrize(
    "change",
    [
        "SELECT webhook.subscribe('new', NULL)",
        "SELECT webhook.subscribe('new', 'stripe')",
        "SELECT webhook.unsubscribe('idle', NULL)",
    ],
)
def test_an_administrator_who_waits_for_a_slow_ingest_lets_deliveries_through(db, change):
    add(db, "other")
    subscribe(db, "idle", None, ["never"])
    slow, admin = db.another(), db.another()
    with slow.transaction():
        send(slow, "slow")
        changing = admin.blocked(lambda: admin.sql(change))
        for source in ("other", "stripe"):
            assert deliver(db, event("meanwhile"), source).outcome == "accepted"
        assert not changing.done()
    changing.result()


def test_an_administrator_gives_up_after_lock_timeout(db):
    admin = db.another()
    admin.sql("SET lock_timeout = '200ms'")
    with db.transaction():
        send(db, "slow")
        with raises("55P03", "pg_stat_activity"):
            subscribe(admin)
    with admin.transaction():
        assert subscribe(admin)
        assert admin.one("SHOW lock_timeout") == "200ms"


@pytest.mark.one_server
def test_a_payload_is_built_once_for_all_subscriptions(db):
    for consumer in "abc":
        subscribe(db, consumer, match={"id": "evt"})
    db.sql("SET track_functions = 'pl'; BEGIN")
    send(db, "evt")
    assert db.one(CALLS, "_job_payload") == 1
    assert db.one("SELECT count(*) FROM webhook.jobs") == 3


@pytest.mark.once
@pytest.mark.one_server
def test_a_change_to_one_source_leaves_the_others_cached(new_database):
    db = new_database()
    db.sql("CREATE EXTENSION webhook_ledger")
    add(db, "stripe")
    admin = db.another()
    db.sql("SET track_functions = 'pl'; BEGIN")
    send(db, "first")
    add(admin, "tenant")
    subscribe(admin, source="tenant")
    send(db, "second")
    assert db.one(CALLS, "_settings") == 1
    admin.sql("SELECT webhook.retire_secret('stripe', 1)")
    assert deliver(db, event("third")).reason == "no_active_secret"


@pytest.mark.one_server
def test_an_old_snapshot_cannot_replay_for_a_consumer_that_has_gone(db):
    subscribe(db)
    send(db, "a")
    complete(db, *claim(db))
    db.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM webhook.once_keys")
    db.another().sql("SELECT webhook.unsubscribe('c', 'stripe')")
    replay = "SELECT webhook.replay_jobs('c', 'stripe', '-infinity')"
    with raises("42704"):
        past_an_old_snapshot(db, lambda: db.sql(replay))


@pytest.mark.once
@pytest.mark.one_server
def test_vacuum_cleans_the_claims_index_however_many_jobs_have_finished():
    finished = """INSERT INTO webhook._jobs
                      (source, event_id, consumer, state, event_at, created_at)
                  SELECT 's', n, 'c', 'done', now(), now() FROM generate_series(1, 600000) n"""
    churn = """INSERT INTO webhook._jobs (source, event_id, consumer, event_at, created_at,
                                          next_attempt_at)
               SELECT 't', n, 'c', now(), now(), now() FROM generate_series(1, 10500) n;
               UPDATE webhook._jobs SET state = 'done', next_attempt_at = NULL WHERE source = 't'"""
    entries = "SELECT count(*) FROM bt_page_items('webhook._jobs_ready', 1) WHERE NOT htid IS NULL"
    with Cluster({"fsync": "off", "autovacuum_naptime": "1s"}) as cluster, cluster.ledger() as db:
        db.sql("CREATE EXTENSION pageinspect")
        with db.another() as loader:
            loader.sql(finished)
        db.sql("VACUUM ANALYZE webhook._jobs")
        with db.another() as worker:
            worker.sql(churn)
        wait_until(lambda: db.one(entries) == 0)
