"""`metrics()`, as Prometheus's own client library reads it."""

import json
import re
import subprocess
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from support.deliveries import SECRET, add_stripe, deliver, event
from support.jobs import claim, fail, send, subscribe
from support.pages import ROOT

RULES = ROOT / "examples/prometheus/alerts.yml"
ODD = 'a "b" \\n \\ {é},='


def scrape(db):
    families = text_string_to_metric_families(db.one("SELECT webhook.metrics()"))
    samples = [sample for family in families for sample in family.samples]
    found = {(s.name.removeprefix("webhook_"), *s.labels.values()): s.value for s in samples}
    assert len(found) == len(samples)
    return found


def test_it_gives_health_backlog_lag_and_findings_whatever_things_are_named(db):
    add_stripe(db, ODD)
    subscribe(db, ODD, None, max_attempts=1)
    subscribe(db, "idle", event_types=["none"])
    send(db, "dead", "running", "pending")
    for secret in (SECRET, SECRET, "whsec_wrong"):
        deliver(db, event("a"), ODD, secret)
    fail(db, claim(db, 2, consumer=ODD)[0])
    db.sql("UPDATE webhook._jobs SET next_attempt_at = now() - '1h'::interval WHERE event_id = 'a'")

    found = scrape(db.role("read"))
    assert [found[f"{kind}_24h", ODD] for kind in ("accepted", "duplicates", "rejected")] == [1] * 3
    assert found["last_rejected_timestamp_seconds", ODD, "bad_signature"] > 1e9
    states = ("pending", "running", "dead")
    assert [found[f"{state}_jobs", "stripe"] for state in states] == [1, 1, 1]
    assert [found[f"consumer_{state}_jobs", ODD] for state in states] == [2, 1, 1]
    assert found["consumer_lag_seconds", ODD] >= 3600
    assert found["consumer_lag_seconds", "idle"] == found["consumer_pending_jobs", "idle"] == 0
    severities = db.column("SELECT severity FROM webhook.doctor()")
    for severity in ("error", "warning"):
        assert found["doctor_findings", severity] == severities.count(severity) > 0


def test_an_empty_ledger_has_metrics_too(bare):
    assert {name for name, _ in scrape(bare)} == {"doctor_findings"}


def firing(db, folder):
    """The alerts that Prometheus raises once it has scraped this state for 40 minutes."""
    text, began = db.one("SELECT webhook.metrics()"), time.time() - 2400
    samples = [line.rpartition(" ") for line in text.splitlines() if not line.startswith("#")]
    # Its clock starts at zero.
    series = [
        {"series": name, "values": f"{float(value) - began * ('_timestamp_' in name):f}+0x40"}
        for name, _, value in samples
    ]
    # With nothing expected, the failure lists what there is.
    check = {"expr": 'ALERTS{alertstate="firing"}', "eval_time": "40m", "exp_samples": []}
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [check]}
    (folder / "test.yml").write_text(json.dumps({"rule_files": [str(RULES)], "tests": [test]}))
    subprocess.run(["promtool", "check", "metrics"], input=text.encode(), check=True)
    command = ["promtool", "test", "rules", folder / "test.yml"]
    done = subprocess.run(command, capture_output=True, text=True)
    return set(re.findall(r'alertname="Webhook(\w+)"', done.stdout + done.stderr))


@pytest.mark.one_server
def test_each_alert_fires_for_its_fault_and_not_before(db, tmp_path):
    subscribe(db, max_attempts=1)
    send(db, "dead", "late")
    deliver(db, event("stray"), secret="whsec_wrong")
    # This server has fsync off.
    assert firing(db, tmp_path) == {"LedgerAtRisk"}

    add_stripe(db, ODD)
    deliver(db, b"{}", ODD)
    fail(db, claim(db, 1)[0])
    db.sql("UPDATE webhook._jobs SET next_attempt_at = now() - '1h'::interval WHERE attempts = 0")
    add_stripe(db, "old")
    db.sql(
        """INSERT INTO webhook.events (source, event_id, received_at, origin)
           VALUES ('old', 'a', now() - '2 days'::interval, 'recovered')"""
    )
    add_stripe(db, "busy")
    subscribe(db, "slow", "busy")
    for event_id in ("failing", "postponed"):
        deliver(db, event(event_id), "busy")
    db.sql(
        """UPDATE webhook._jobs SET attempts = 1, first_attempt_at = '2001-01-01'
           WHERE event_id = 'failing';
           UPDATE webhook._jobs SET postponed_at = '2001-01-01' WHERE event_id = 'postponed';
           SELECT webhook.add_secret('busy', 'whsec_mistyped');
           UPDATE webhook._secrets SET created_at = '2001-01-01'"""
    )
    add_stripe(db, "unused")
    deliver(db, event("a"), "unused")
    every = set(re.findall(r"alert: Webhook(\w+)", RULES.read_text()))
    assert firing(db, tmp_path) == every - {"MetricsMissing"}
