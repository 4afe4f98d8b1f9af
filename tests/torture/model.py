"""Compares what the database holds with what the plan and the receivers' answers require."""

import json
from collections import Counter

from torture.plan import WALLETS


def judge(db, plan, acknowledged, ledger):
    """The offenders against each rule. `acknowledged` has the tick of each event's first 200."""
    verdict = _judge_events(db, plan, acknowledged, ledger)
    booked = Counter(db.column("SELECT payment FROM transfers"))
    verdict["lost payments"] = [p.number for p in plan.payments if not booked[p.number]]
    verdict["doubled payments"] = [p.number for p in plan.payments if booked[p.number] > 1]

    balances = [0] * WALLETS
    for payment in plan.payments:
        balances[payment.payer] -= payment.amount
        balances[payment.payee] += payment.amount
    actual = dict(db.sql("SELECT id, balance FROM wallets"))
    verdict["wrong balances"] = [n for n in range(WALLETS) if actual[n] != balances[n]]
    return verdict


def _judge_events(db, plan, acknowledged, ledger):
    expected = {(event.source, event.id): event for event in plan.events}
    kept, foreign = Counter(), []
    in_time = set()
    for source, event_id, raw in db.conn.cursor().stream(
        f"SELECT source, event_id, raw FROM {ledger} WHERE source <> 'app'"
    ):
        event, sent = expected.get((source, event_id)), json.loads(raw)["sent"]
        if not event or raw != event.body(sent):
            foreign.append(event_id)
            continue
        kept[event_id] += 1
        # A body sent after the first 200 can be the ledger's only if an earlier one was lost.
        if sent <= acknowledged[event.number]:
            in_time.add(event.number)
    return {
        "lost events": [event.id for event in plan.events if event.number not in in_time],
        "doubled events": [event_id for event_id, copies in kept.items() if copies > 1],
        "forged or altered events": foreign,
    }


def count_reordered(plan, acknowledged):
    """Events that were first acknowledged only after a later payment's event had been."""
    newest = late = 0
    for event in sorted(plan.events, key=lambda event: acknowledged[event.number]):
        late += event.payment.number < newest
        newest = max(newest, event.payment.number)
    return late
