from datetime import timedelta

import pytest

from providers.keys import Certificate
from support.cluster import Cluster
from support.deliveries import SECRET, add_stripe, deliver, event
from support.filled import fill
from support.jobs import claim, fail, send, subscribe

OLD = "now() - interval '2 days'"
# What goes wrong, and the severity and some words of the one finding that it must cause.
FAULTS = [
    ("GRANT INSERT ON webhook.events TO PUBLIC", "error", "PUBLIC has INSERT on webhook.events"),
    ("GRANT UPDATE (raw) ON webhook.events TO pg_monitor", "error", "pg_monitor has UPDATE"),
    ("GRANT UPDATE ON webhook.jobs TO PUBLIC", "error", "UPDATE on webhook.jobs"),
    ("GRANT SELECT ON webhook._secrets TO PUBLIC", "error", "SELECT on webhook._secrets"),
    (
        "ALTER TABLE webhook.events DISABLE TRIGGER keep_rows",
        "error",
        "keep_rows on webhook.events",
    ),
    ("ALTER TABLE webhook.once_keys ENABLE REPLICA TRIGGER keep_rows", "error", "is disabled"),
    ("DROP TRIGGER keep_values ON webhook.events", "error", "is missing"),
    ("ALTER TABLE orders DISABLE TRIGGER webhook_ledger_insert", "error", "on public.orders"),
    ("DROP TRIGGER webhook_ledger_update ON orders", "error", "on public.orders is missing"),
    ("DROP VIEW webhook.drop_guard", "error", "drop guard is missing"),
    ("ALTER TABLE webhook.once_keys SET UNLOGGED", "error", "is unlogged"),
    ("SELECT webhook.add_source('new', 'hmac')", "error", '"new" has no usable secret'),
    ("SELECT webhook.retire_secret('stripe', 1)", "error", '"stripe" has no usable secret'),
    (
        "INSERT INTO webhook._secrets VALUES ('stripe', 9, NULL, '/no/such/file', now())",
        "error",
        'secret 9 of source "stripe" is unreadable',
    ),
    (
        f"""SELECT webhook.add_source('quiet', 'hmac', 's');
            UPDATE webhook._sources SET created_at = {OLD}""",
        "warning",
        '"quiet" has been silent for over a day',
    ),
    ("""SELECT webhook.alter_source('stripe', '{"paused": true}')""", "warning", "is paused"),
    ("SELECT webhook.fail_job(receipt, '') FROM webhook.claim_jobs('c')", "warning", "1 dead job "),
    (f"UPDATE webhook._jobs SET next_attempt_at = {OLD}", "warning", "1 job waiting"),
    (
        f"UPDATE webhook._jobs SET attempts = 1, first_attempt_at = {OLD}",
        "warning",
        "failing for over 15 minutes",
    ),
    (f"UPDATE webhook._jobs SET postponed_at = {OLD}", "warning", "postponed for over"),
    (
        """SELECT webhook.add_secret('stripe', 'whsec_mistyped');
           UPDATE webhook._secrets SET created_at = now() - interval '8 days'""",
        "warning",
        'source "stripe" has never matched',
    ),
    (
        """SELECT webhook.add_source('idle', 'hmac', 's', '{"confirm": false}');
           SELECT webhook.recover_event('idle', '{}', 'a')""",
        "warning",
        '"idle" records events on which nothing acts',
    ),
    (
        """SELECT webhook.add_source('typo', 'hmac', 's'), webhook.subscribe('c', 'typo', '{piad}');
           SELECT webhook.recover_event('typo', '{}', 'a', 'paid')""",
        "warning",
        '"typo" records events on which nothing acts',
    ),
    ("CREATE ROLE backup IN ROLE pg_read_all_data", "warning", "backup can read stored secrets"),
    ("CREATE ROLE loader IN ROLE pg_write_all_data", "warning", "loader can write the ledger"),
]
CASES = [pytest.param(*fault, id=fault[2]) for fault in FAULTS] + [
    pytest.param(
        *("ALTER VIEW webhook.drop_guard OWNER TO postgres", "error", "wrong owner"),
        id="wrong owner",
        marks=pytest.mark.native("surviving `DROP OWNED`"),
    )
]


@pytest.fixture(scope="module")
def durable():
    """A good install. Each test's changes to it are rolled back."""
    with Cluster() as cluster, cluster.ledger() as db:
        add_stripe(db)
        subscribe(db, max_attempts=1)
        send(db, "a")
        db.sql("CREATE TABLE orders (id text)")
        db.sql("SELECT webhook.guard_table('orders', 'id', 'in_table', 'stripe')")
        yield db


def findings(db):
    return db.sql("SELECT * FROM webhook.doctor()")


def test_a_good_install_has_no_finding(durable):
    assert findings(durable.role("read")) == []


def test_a_busy_and_healthy_ledger_stays_silent(durable):
    with durable.conn.transaction(force_rollback=True):
        subscribe(durable, event_types=["payment_intent.*"])
        send(durable, "b")
        failed, postponed = claim(durable)
        fail(durable, failed, retry_in=None)
        durable.sql("SELECT webhook.postpone_job(%s, '1 hour')", postponed.receipt)
        deliver(durable, event("unwanted", "customer.updated"))
        deliver(durable, event("stray"), secret="whsec_wrong")
        deliver(durable, b'{"id": "test", "livemode": false}')
        durable.sql(
            f"""SELECT webhook.add_secret('stripe', 'whsec_just_added');
                SELECT webhook.add_source('inline', 'hmac', 's');
                SELECT webhook.add_source('app', 'local');
                SELECT webhook.recover_event('inline', '{{}}', 'a');
                UPDATE webhook._sources SET created_at = {OLD}"""
        )
        assert findings(durable) == []


def test_a_source_that_has_only_ignored_deliveries_for_an_hour_is_found(db):
    db.sql(
        """INSERT INTO webhook.events (source, event_id, received_at, origin)
           SELECT 'stripe', n, now() - interval '3 hours', 'recovered'
           FROM generate_series(1, 9) n"""
    )
    deliver(db, b'{"id": "test", "livemode": false}')
    assert warnings(db, "rejects") == []
    db.sql(
        """UPDATE webhook._tallies
           SET hour = hour - interval '1 hour', last_at = last_at - interval '1 hour', ring = -1"""
    )
    deliver(db, b'{"id": "test", "livemode": false}')
    assert warnings(db, "rejects") == ['source "stripe" only rejects: test_event']


@pytest.mark.parametrize(("fault", "severity", "words"), CASES)
def test_each_fault_is_found(durable, fault, severity, words):
    with durable.conn.transaction(force_rollback=True):
        durable.sql(fault)
        [finding] = findings(durable)
        assert finding.severity == severity and words in finding.problem and finding.hint
        assert SECRET not in str(finding)
        if finding.hint.startswith("Run "):
            durable.sql(finding.hint.removeprefix("Run ").partition(", and ")[0].rstrip("."))
            assert findings(durable) == [], "the hint's statement must mend it"


@pytest.mark.parametrize(("days", "words"), [(60, []), (10, ["expires"]), (-1, ["expired"])])
def test_a_certificate_near_its_end_is_found(durable, days, words):
    with durable.conn.transaction(force_rollback=True):
        add = """SELECT webhook.add_source('pay', 'paypal', %s, '{"webhook_id": "W"}')"""
        durable.sql(add, Certificate(timedelta(days=days)).pem)
        assert [finding.problem.split()[-3] for finding in findings(durable)] == words


def test_fsync_off_is_the_only_error_of_a_busy_test_server(bare):
    fill(bare)
    errors = [finding.problem for finding in findings(bare) if finding.severity == "error"]
    assert errors == ["fsync is off"]


def warnings(db, words):
    return [f.problem for f in findings(db) if words in f.problem and f.severity == "warning"]


def test_a_source_that_only_rejects_is_found_and_a_stray_forgery_is_not(db):
    send(db, "a", "b")
    for count in range(1, 7):
        deliver(db, event("c"), secret="whsec_wrong")
        assert warnings(db, "rejects") == ['source "stripe" only rejects: bad_signature'] * (
            count > 4
        )
    send(db, "c")
    assert warnings(db, "rejects") == []


def test_a_source_that_makes_no_jobs_is_found_only_if_its_siblings_do(db):
    add_stripe(db, "forgotten")
    deliver(db, event("a"), "forgotten")
    assert warnings(db, "no jobs") == []
    subscribe(db)
    assert '"forgotten"' in "".join(warnings(db, "no jobs"))
    subscribe(db, source=None)
    assert warnings(db, "no jobs") == []


def test_the_long_transaction_that_slows_claims_is_named(db):
    subscribe(db)
    long = db.another()
    long.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    assert warnings(db, "long transaction") == []
    db.sql(
        "DO 'BEGIN FOR n IN 1 .. 10001 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END'"
    )
    assert f"process {long.pid} " in "".join(warnings(db.role("admin"), "long transaction"))
    long.sql("COMMIT")
    assert warnings(db, "long transaction") == []
