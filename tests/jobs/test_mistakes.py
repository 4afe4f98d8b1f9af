"""Workers that get their transactions wrong are told, and lose nothing unseen."""

import pytest

from support.database import raises
from support.jobs import abandon, claim, complete, fail, ids, send, states, subscribe

DOUBTS = "SELECT hint FROM webhook.doctor() WHERE problem ~ 'had completed'"


@pytest.mark.parametrize(
    ("remedy", "state"),
    [
        ("replay_jobs('c', 'stripe', event_id => 'a')", "pending"),
        ("cancel_jobs('c', event_id => 'a')", "done"),
    ],
)
def test_a_failure_after_completion_is_kept_until_someone_names_the_event(db, remedy, state):
    subscribe(db)
    send(db, "a", "b")
    worker = db.role("work")
    for job in (jobs := claim(worker)):
        complete(worker, job)
    assert [fail(worker, jobs[0], "no such wallet") for _ in "12"] == ["done", "done"]
    assert "no such wallet" in str(db.sql("SELECT * FROM webhook.trace('a')"))

    db.sql("SELECT webhook.cancel_jobs('c'), webhook.cancel_jobs('c', event_id => 'b')")
    db.sql("CALL webhook.purge_bodies('0')")
    assert "Look first" in db.one(DOUBTS)
    assert db.one(f"SELECT webhook.{remedy}") == 1
    assert db.sql(DOUBTS) == []
    assert states(db) == {"a": state, "b": "done"}


@pytest.mark.parametrize("before", ["nothing", "a failure", "an expired lease"])
def test_a_claim_that_was_rolled_back_is_not_taken_for_a_stale_one(db, before):
    subscribe(db)
    send(db, "a")
    if before == "a failure":
        fail(db, *claim(db))
    elif before == "an expired lease":
        abandon(db)
    with db.conn.transaction(force_rollback=True):
        [job] = claim(db)
    with raises("25000", "Commit webhook.claim_jobs()"):
        fail(db, job)
    assert ids(claim(db)) == ["a"]
    with raises("WH409"):
        fail(db, job)


def test_a_huge_receipt_is_refused_unread(db):
    for call in ("complete_job(%s)", "fail_job(%s, 'e')", "extend_lease(%s, '1 s')"):
        with raises("22023", "2,048 bytes"):
            db.sql("SELECT webhook." + call % "repeat(':', 40 << 20)")
