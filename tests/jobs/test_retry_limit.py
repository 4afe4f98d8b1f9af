"""No retry outlives its idempotency key."""

import pytest

from support.jobs import abandon, alter, claim, complete, fail, ids, send, states, subscribe

REQUEUE = "SELECT webhook.requeue_jobs('c', event_id => %s)"


def pass_time(db, interval):
    # Citus allows no arithmetic on a time with a zone here.
    earlier = "timezone('UTC', timezone('UTC', {}) - %s::interval)"
    for column in ("created_at", "attempt_at", "first_attempt_at"):
        db.sql(f"UPDATE webhook._jobs SET {column} = {earlier.format(column)}", interval)


@pytest.fixture
def db(db):
    subscribe(db)
    send(db, "a")
    return db


@pytest.mark.parametrize("attempts", [1, 3])
@pytest.mark.parametrize("ending", ["failure", "expired lease"])
def test_after_a_long_pause_an_attempted_job_is_dead_and_a_fresh_one_runs(db, ending, attempts):
    for _ in range(attempts):
        fail(db, *claim(db)) if ending == "failure" else abandon(db)
    send(db, "fresh")
    alter(db, paused=True)
    assert claim(db) == []
    pass_time(db, "23 hours 1 second")
    alter(db, paused=False)
    assert ids(claim(db)) == ["fresh"]
    job = db.row("SELECT state, last_error FROM webhook.jobs WHERE event_id = 'a'")
    assert job.state == "dead" and "may have gone through" in job.last_error


def test_the_time_runs_from_the_first_attempt(db):
    pass_time(db, "30 days")
    for _ in range(3):
        assert fail(db, *claim(db)) == "pending"
        pass_time(db, "11 hours")
    assert (claim(db), states(db)) == ([], {"a": "dead"})


def test_a_wait_that_passes_the_limit_ends_the_job_at_once(db):
    assert fail(db, *claim(db), error="timeout", retry_in="1 day") == "dead"
    assert db.one("SELECT last_error FROM webhook.jobs").endswith("Last error: timeout")


def test_zero_is_no_limit(db):
    alter(db, retry_for_seconds=0)
    fail(db, *claim(db))
    pass_time(db, "1 year")
    assert fail(db, *claim(db), retry_in="30 days") == "pending"


@pytest.mark.parametrize("way", ["by its id", "with the limit lifted"])
def test_past_the_limit_requeue_needs_to_be_meant_and_starts_the_time_anew(db, way):
    alter(db, max_attempts=1)
    fail(db, *claim(db))
    pass_time(db, "1 day")
    assert db.one(REQUEUE, None) == 0
    assert db.notices == ["left 1 dead job whose first attempt was over retry_for_seconds ago"]
    if way == "with the limit lifted":
        alter(db, retry_for_seconds=0)
    assert db.one(REQUEUE, "a" if way == "by its id" else None) == 1
    alter(db, retry_for_seconds=None, max_attempts=None)
    assert fail(db, *claim(db), retry_in="22 hours") == "pending"


def test_within_the_limit_requeue_does_not_stretch_it(db):
    alter(db, max_attempts=1)
    fail(db, *claim(db))
    pass_time(db, "22 hours")
    assert db.one(REQUEUE, None) == 1
    pass_time(db, "2 hours")
    assert (claim(db), states(db)) == ([], {"a": "dead"})


def test_a_replay_starts_the_time_anew(db):
    fail(db, *claim(db))
    complete(db, *claim(db))
    pass_time(db, "1 week")
    db.sql("SELECT webhook.replay_jobs('c', 'stripe', event_id => 'a')")
    assert fail(db, *claim(db)) == "pending"


def test_a_job_that_an_earlier_release_attempted_counts_from_its_creation(db):
    fail(db, *claim(db))
    db.sql("UPDATE webhook._jobs SET attempt_at = NULL, first_attempt_at = NULL")
    pass_time(db, "1 day")
    assert (claim(db), states(db)) == ([], {"a": "dead"})
