"""Small runs of the fault simulator, and proof that its model notices what it should."""

import re
import subprocess
import sys
from collections import namedtuple

import pytest

from torture import model, order
from torture.chains import Provider
from torture.plan import ORDERED, WALLETS, Event, Payment, Plan

FAULTS = ["duplicates", "reordered events", "forgeries", "secret rotations", "rollbacks"]
FAULTS += ["failed jobs", "stalled jobs", "killed backends", "broken connections"]
FAULTS += ["autocommits", "swallowed errors", "stray queries", "refused commits", "refused keys"]
FAULTS += ["chains", "killed workers", "repeated calls"]
FAULTS += ["pauses", "current claims", "tied claims", "stale claims"]


def torture(*flags):
    """The exit status, and the summary's numbers by name."""
    command = [sys.executable, "-m", "torture", "--deliveries=4000", "--stops=2", *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    assert re.search("^(PASSED|FAILED)", done.stdout, re.MULTILINE), done.stderr
    print(done.stdout)
    found = re.findall(r"(\d[\d,]*) ([a-z ]+)", done.stdout)
    return done.returncode, {name: int(number.replace(",", "")) for number, name in found}


@pytest.mark.parametrize("flags", [[], ["--failover"], ["--pgbouncer"]], ids=str)
def test_nothing_is_lost_or_doubled(flags):
    status, counts = torture(*flags)
    assert status == 0
    assert counts["lost events"] == counts["lost payments"] == counts["doubled payments"] == 0
    assert counts["lost steps"] == counts["doubled steps"] == 0
    assert [counts[rule] for rule in order.RULES] == [0, 0, 0, 0]
    assert (counts["deliveries"], counts["immediate stops"]) == (4000, 2)
    assert counts["failovers"] == (2 if "--failover" in flags else 0)
    assert [fault for fault in FAULTS if not counts[fault]] == []


def test_nothing_is_lost_or_doubled_through_the_command_and_both_clients():
    status, counts = torture("--programs")
    assert status == counts["lost payments"] == counts["doubled payments"] == 0
    assert (counts["deliveries"], counts["killed programs"]) == (4000, 5)
    assert all(counts[f"answered by {front}"] for front in ("serve", "python", "node"))
    assert counts["handled in python"] and counts["handled in node"]


@pytest.mark.once
def test_check_then_insert_charges_twice():
    status, counts = torture("--naive")
    assert status == 1
    assert counts["doubled payments"] > 0
    assert counts["wrong balances"] > 0


@pytest.mark.once
def test_careless_receivers_lose_payments_where_confirm_is_false():
    status, counts = torture("--no-confirm", "--deliveries=2000", "--stops=0")
    assert status == 1
    assert counts["lost payments"] > 0
    assert counts["refused commits"] == counts["lost events"] == counts["doubled payments"] == 0


@pytest.mark.once
def test_the_seed_decides_the_plan():
    assert list(Plan(7, 500).requests) == list(Plan(7, 500).requests) != list(Plan(8, 500).requests)


@pytest.mark.once
def test_the_model_is_not_fooled_by_a_late_duplicate(bare):
    plan = Plan(1, 50)
    missing, replaced, altered, *sound = plan.events
    bare.sql("CREATE TABLE ledger (source text, event_id text, raw bytea)")
    bare.sql("CREATE TABLE transfers (payment int)")
    bare.sql("CREATE TABLE wallets (id int, balance int)")
    bare.sql("INSERT INTO wallets SELECT generate_series(0, %s), 0", WALLETS - 1)
    bodies = {event: event.body(10) for event in sound}
    bodies |= {replaced: replaced.body(11), altered: altered.body(10) + b" "}
    for event, raw in bodies.items():
        bare.sql("INSERT INTO ledger VALUES (%s, %s, %s)", event.source, event.id, raw)
    for payment in [*plan.payments[1:], plan.payments[2]]:
        bare.sql("INSERT INTO transfers VALUES (%s)", payment.number)

    verdict = model.judge(bare, plan, {event.number: 10 for event in plan.events}, "ledger")
    assert verdict["lost events"] == [missing.id, replaced.id, altered.id]
    assert verdict["forged or altered events"] == [altered.id]
    assert (verdict["lost payments"], verdict["doubled payments"]) == ([0], [2])


@pytest.mark.once
def test_the_provider_notices_a_lost_step_and_a_changed_key(tmp_path):
    provider = Provider(tmp_path)
    for key, request in [("a", "hold 0"), ("a", "hold 0"), ("b", "charge 0"), ("c", "charge 0")]:
        provider.call(key, request)
    assert provider.judge(1) == {"lost steps": ["confirm 0"], "doubled steps": ["charge 0"]}


Turn = namedtuple("Turn", "consumer what event_id attempts ordering asked_ns")


@pytest.mark.parametrize(
    ("story", "broken"),
    [
        ("old current, old done, new current, new done", []),
        ("old current, old failed, old current, old done, new current, new done", []),
        ("new current early, new done, old stale, old done", []),
        ("new current early, new current, new done, old stale, old done", []),
        ("old current, new current early, old done, new done", ["overlapping jobs"]),
        ("new current, new done, old stale, old done", ["overtaking jobs"]),
        (
            "new current early, new failed, new current, new done, old stale, old done",
            ["overtaking jobs"],
        ),
        ("new current early, new done, old current, old done", ["wrong orderings"]),
        ("old current, old done", ["jobs not done once"]),
    ],
)
@pytest.mark.once
def test_the_order_check_notices(story, broken):
    """A step is a claim, named by its `ordering`, or an end. `early` is before `old` arrived."""
    plan = Plan(1, 1)
    plan.events = [
        Event(n, "cards", name, "refund.created", Payment(100 * n, "ordered job", 1, 2, 5))
        for n, name in enumerate(["old", "new"])
    ]
    turns, attempts = [], {"old": 0, "new": 0}
    for name, word, *early in map(str.split, story.split(", ")):
        what = word if word in ("done", "failed") else "claimed"
        attempts[name] += what == "claimed"
        turns += [Turn(c, what, name, attempts[name], word, 15 if early else 25) for c in ORDERED]
    verdict = order.judge(turns, plan, {0: 20, 1: 10})
    assert [rule for rule, offenders in verdict.items() if offenders] == broken
