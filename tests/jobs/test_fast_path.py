"""The native edition's fast path claims and completes as the rules in SQL would."""

import random

import pytest

from editions import oddities
from support.database import raises
from support.deliveries import SECRET, deliver, event
from support.editions import install
from support.jobs import claim, complete, fail, ids, send, states, subscribe

pytestmark = pytest.mark.once

COLUMNS = """receipt, source, event_id, event_type, object_id, occurred_at, raw, payload::text,
             attempts, idempotency_key, ordering"""
PATHS = {
    "fast": ("claim_jobs('c', %s, %s)", "complete_job(%s)"),
    "ruled": ("_claim_jobs('c', %s, %s, clock_timestamp(), 0, 0)", "_complete_job(%s)"),
}
ROWS = """SELECT source, event_id, state, attempts, last_error, holds_object, followed,
                 isfinite(next_attempt_at), finished_at IS NULL, length(token_sha256)
          FROM webhook._jobs ORDER BY 1, 2"""
NOTED = "current_setting('webhook_ledger.event')"
CALLS = "SELECT coalesce(sum(calls), 0) FROM pg_stat_xact_user_functions WHERE funcname = ANY (%s)"
CHECK_INDEXES = """
    SELECT count(bt_index_check(indexrelid, heapallindexed => true))
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am a ON a.oid = c.relam
    WHERE indrelid = 'webhook._jobs'::regclass AND amname = 'btree'"""


@pytest.fixture
def native(new_database):
    def make():
        db = new_database()
        install(db, "native")
        db.sql("CREATE EXTENSION amcheck")
        for source in ("stripe", "a:b"):
            db.sql("SELECT webhook.add_source(%s, 'stripe', %s)", source, SECRET)
        subscribe(db, source=None)
        return db

    return make


@pytest.fixture
def db(native):
    return native()


def take(db, path, max_jobs, lease="1 hour"):
    return db.sql(f"SELECT {COLUMNS} FROM webhook.{PATHS[path][0]}", max_jobs, lease)


def finish(db, path, job):
    return db.row(f"SELECT webhook.{PATHS[path][1]}, {NOTED}", job.receipt)


def work(db, *event_ids):
    send(db, *event_ids)
    return [complete(db, job) for job in claim(db)]


def without_token(job):
    return (job.receipt[:-36], *job[1:])


def story(db, claims, completions, seed):
    rng, seen, held = random.Random(seed), [], []
    for number in range(600):
        if rng.random() < 0.05:
            options = {"paused": rng.random() < 0.2, "ordered": rng.random() < 0.6}
            subscribe(db, source=rng.choice(["stripe", None]), max_attempts=3, **options)
        for extra in range(rng.choice([0, 0, 1, 1, 3])):
            about = rng.choice(["pi_1", "pi_é", f"pi_{number}", None])
            body = event(f"é{number}.{extra}", created=(number + rng.randrange(30)) // 5, id=about)
            deliver(db, body, rng.choice(["stripe", "a:b"]))
        if rng.random() < 0.1:
            seen += map(without_token, take(db, claims, 1, "1 microsecond"))
        jobs = take(db, claims, rng.choice([1, 1, 2, 10]))
        seen += map(without_token, jobs)
        held += jobs
        while held and rng.random() < 0.7:
            job = held.pop(rng.randrange(len(held)))
            seen.append(fail(db, job) if rng.random() < 0.2 else finish(db, completions, job))
        if number % 20 == 0:
            seen.append(db.sql(ROWS))
    assert db.one(CHECK_INDEXES) == 6
    return seen


@pytest.mark.parametrize(
    ("claims", "completions", "seed"),
    [("fast", "fast", 1), ("fast", "fast", 2), ("fast", "ruled", 3), ("ruled", "fast", 4)],
)
def test_both_give_the_same_jobs_and_leave_the_same_rows(native, claims, completions, seed):
    seen = story(native(), claims, completions, seed)
    assert seen == story(native(), "ruled", "ruled", seed)
    orderings = {job[-1] for job in seen if type(job) is tuple}
    assert orderings == {None, "current", "stale", "tied"}


def test_both_make_the_same_payloads_and_end_a_heavy_batch_at_the_same_job(native):
    rng = random.Random(1)
    bodies = [oddities.body(rng, {"id": "e", "a": [1, "b"]}) for _ in range(300)]
    bodies += [b"a=1&b=%00", b"payload=%7B%7D", b"no JSON", b"[1e200000]", b"\xff", b"[1e131000]"]
    bodies += [b"[" * depth + b"]" * depth for depth in (500, 501)]
    bodies += [b"[" + b"0," * items + b"0]" for items in (248_062, 248_063, 200_000, 200_000, 1)]

    def batches(path):
        db = native()
        for number, body in enumerate(bodies):
            db.sql("SELECT webhook.recover_event('stripe', %s, %s)", body, f"e{number}")
        return [list(map(without_token, jobs)) for jobs in iter(lambda: take(db, path, 1000), [])]

    fast = batches("fast")
    assert fast == batches("ruled")
    has_payload = {job[6]: job[7] is not None for batch in fast for job in batch}
    assert [has_payload[body] for body in bodies[-7:-3]] == [True, False, True, False]
    assert len(fast) == 2


@pytest.mark.parametrize("ordered", [False, True])
def test_it_serves_single_jobs_batches_and_empty_polls_by_itself(db, ordered):
    subscribe(db, ordered=ordered)
    for name in "abc":
        send(db, name, id=name)
    db.sql("SET track_functions = 'pl'; BEGIN")
    jobs = claim(db, 1) + claim(db) + claim(db)
    assert [complete(db, job) for job in jobs] == [True] * 3
    assert db.one(CALLS, ["_claim_jobs", "_complete_job"]) == 0
    take(db, "ruled", 1)
    assert db.one(CALLS, ["_claim_jobs"]) == 1


def queue_up(db, **options):
    """Gives a running job, behind which `second` and `third` are parked."""
    subscribe(db, ordered=True, **options)
    for name, created in {"third": 3, "first": 1, "second": 2}.items():
        send(db, name, created=created)
    [job] = claim(db)
    return job


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("notify", [False, True])
def test_a_completion_passes_the_turn_to_the_first_parked_job(db, path, notify):
    job, listener = queue_up(db, notify=notify), db.another()
    listener.sql("LISTEN webhook_jobs")
    with db.transaction():
        db.sql("SET track_functions = 'pl'")
        finish(db, path, job)
        assert db.one(CALLS, ["_pass_turn"]) == (path == "ruled")
    due = "SELECT event_id, followed FROM webhook._jobs WHERE next_attempt_at = created_at"
    assert db.sql(due) == [("second", True)]
    db.sql("NOTIFY webhook_jobs, 'end'")
    heard = [note.payload for note in listener.conn.notifies(timeout=60, stop_after=1 + notify)]
    assert heard == ["c"] * notify + ["end"]


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(("ending", "heir"), [("ROLLBACK", "second"), ("COMMIT", "third")])
def test_the_turn_waits_for_a_parked_job_that_is_being_cancelled(db, path, ending, heir):
    job, other = queue_up(db), db.another()
    other.sql("BEGIN")
    assert other.one("SELECT webhook.cancel_jobs('c', 'stripe', 'second')") == 1
    finished = db.blocked(lambda: finish(db, path, job))
    other.sql(ending)
    finished.result()
    assert ids(claim(db)) == [heir]


@pytest.mark.parametrize("path", PATHS)
def test_an_old_snapshot_cannot_pass_the_turn_to_a_cancelled_job(db, path):
    job = queue_up(db)
    db.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.another().sql("SELECT webhook.cancel_jobs('c', 'stripe', 'second')")
    with raises("40001"):
        finish(db, path, job)


@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
def test_a_claim_that_cannot_see_new_commits_is_left_to_sql(db, level):
    send(db, "a")
    db.sql(f"BEGIN ISOLATION LEVEL {level}; SET track_functions = 'pl'")
    assert ids(claim(db, 1)) == ["a"]
    assert db.one(CALLS, ["_claim_jobs"]) == 1


def test_a_batch_goes_on_in_sql_where_the_fast_path_stops(db):
    subscribe(db, source="a:b", paused=True)
    send(db, "a", "b", pad="x" * 100_000)
    deliver(db, event("paused"), "a:b")
    send(db, "c", "d", "e", pad="x" * 100_000)
    db.sql("SET work_mem = '64kB'")
    assert ids(claim(db, 4)) == ["a", "b", "c", "d"]


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("max_attempts", [1, 20])
def test_a_claim_that_outlasts_its_lease_leaves_its_own_jobs_alone(db, path, max_attempts):
    subscribe(db, max_attempts=max_attempts)
    subscribe(db, source="a:b", paused=True)
    send(db, "a", "b")
    deliver(db, event("paused"), "a:b")
    assert ids(take(db, path, 9, "1 microsecond")) == ["a", "b"]
    assert states(db) == {"a": "running", "b": "running", "paused": "pending"}


@pytest.mark.parametrize("path", PATHS)
def test_a_claim_does_not_wait_for_an_uncommitted_job_of_its_object(db, path):
    subscribe(db, ordered=True)
    with (other := db.another()).transaction():
        send(other, "a")
        [first] = claim(other)
        send(db, "b")
        db.sql("SET statement_timeout = '20s'")
        assert take(db, path, 1) == []
    complete(db, first)
    assert ids(take(db, path, 1)) == ["b"]


@pytest.mark.parametrize("path", PATHS)
def test_a_job_waits_while_a_rival_claim_relies_on_its_not_starting(db, path):
    subscribe(db, ordered=True)
    send(db, "a")
    with (rival := db.another()).transaction():
        rival.sql("SELECT FROM webhook._jobs FOR KEY SHARE")  # As _take_object does.
        db.sql("SET statement_timeout = '20s'")
        assert take(db, path, 1) == []
    assert ids(take(db, path, 1)) == ["a"]


@pytest.mark.parametrize("path", PATHS)
def test_a_job_left_parked_goes_before_a_later_one_of_its_object(db, path):
    subscribe(db, ordered=True)
    send(db, "older", created=1)
    db.sql("UPDATE webhook._jobs SET next_attempt_at = 'infinity'")
    send(db, "newer", created=2)
    assert ids(take(db, path, 9)) == ["older"]


@pytest.mark.parametrize("path", PATHS)
def test_objects_whose_names_hash_alike_are_told_apart(db, path):
    db.sql("SELECT webhook.add_source('a', 'stripe', %s)", SECRET)
    subscribe(db, "b", "a", ordered=True)
    subscribe(db, source="a:b", ordered=True)
    deliver(db, event("newer", created=2, id="c:x"), "a")
    assert [complete(db, job) for job in claim(db, consumer="b")] == [True]
    deliver(db, event("older", created=1, id="x"), "a:b")
    assert {job.event_id: job.ordering for job in take(db, path, 9)}["older"] == "current"


def test_jobs_that_change_during_a_claim_are_neither_missed_nor_taken_twice(db):
    send(db, "first", "taken", "touched")
    db.sql(
        """ALTER TABLE webhook._jobs ADD CONSTRAINT holds_the_claim_up
           CHECK (event_id <> 'first' OR pg_advisory_xact_lock(1)::text = '')"""
    )
    with (other := db.another()).transaction():
        other.sql("SELECT pg_advisory_xact_lock(1)")
        jobs = db.blocked(lambda: claim(db))
        assert ids(claim(other, 1)) == ["taken"]
        other.sql("UPDATE webhook._jobs SET last_error = 'x' WHERE event_id = 'touched'")
    assert ids(jobs.result()) == ["first", "touched"]


@pytest.mark.parametrize("path", PATHS)
def test_a_holder_that_only_the_unique_index_knows_gives_40001(db, path):
    subscribe(db, ordered=True)
    assert work(db, "a")
    db.sql("ALTER TABLE webhook._jobs DROP CONSTRAINT _jobs_state")
    db.sql("UPDATE webhook._jobs SET holds_object = true")
    send(db, "b")
    with raises("40001", "concurrent claim"):
        take(db, path, 1)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT (webhook.claim_jobs('c', 9)).event_id LIMIT 1",
        "SELECT event_id FROM webhook.claim_jobs('c', 9) LIMIT 1",
    ],
)
def test_a_callers_limit_does_not_stop_a_claim_half_way(db, query):
    send(db, "a", "b")
    assert db.column(query) == ["a"]
    assert states(db) == {"a": "running", "b": "running"}


def test_one_statement_can_claim_and_complete_but_not_complete_twice(db):
    send(db, "a", "b")
    twice = "SELECT webhook.complete_job(receipt), webhook.complete_job(receipt)"
    with raises("WH409"):
        db.sql(f"{twice} FROM webhook.claim_jobs('c', 9)")
    db.sql("SELECT webhook.complete_job(receipt) FROM webhook.claim_jobs('c', 9)")
    assert states(db) == {"a": "done", "b": "done"}


def test_a_transaction_that_cannot_write_is_refused(db):
    send(db, "a", "b")
    [job] = claim(db, 1)
    db.sql("SET default_transaction_read_only = on")
    for work in (lambda: claim(db), lambda: complete(db, job)):
        with raises("25006"):
            work()


@pytest.mark.parametrize(
    "change",
    [
        "CREATE INDEX CONCURRENTLY ON webhook._jobs (finished_at, lower(state))",
        "CREATE INDEX ON webhook._jobs USING gin ((ARRAY[state]))",
        "DROP INDEX CONCURRENTLY webhook._jobs_ready",
        "DROP INDEX webhook._jobs_done",
        "DROP INDEX webhook._jobs_ready; CREATE INDEX _jobs_ready ON webhook._jobs (attempts)",
        "REINDEX TABLE CONCURRENTLY webhook._jobs",
        "VACUUM FULL",
        "ALTER TABLE webhook._jobs ADD note text DEFAULT 'x'",
        "BEGIN; DROP INDEX webhook._jobs_done; SELECT webhook.claim_jobs('c'); ROLLBACK",
    ],
)
@pytest.mark.parametrize("elsewhere", [False, True])
def test_it_follows_a_change_to_the_table(db, change, elsewhere):
    assert work(db, "before")
    send(db, "during")
    (db.another() if elsewhere else db).sql(change)
    assert work(db, "after", "last") == [True] * 3
    assert set(states(db).values()) == {"done"}
    assert db.one(CHECK_INDEXES) >= 5


def test_an_administrators_checks_triggers_and_columns_all_apply(db):
    assert work(db, "first")
    db.sql("ALTER TABLE webhook._jobs ADD CONSTRAINT mine CHECK (event_id <> 'a' OR attempts = 0)")
    with raises("23514", "mine"):
        work(db, "a")
    db.sql("ALTER TABLE webhook._jobs DROP CONSTRAINT mine")
    assert work(db, "b") == [True] * 2

    allows = "CREATE OR REPLACE FUNCTION allows(state text) RETURNS boolean RETURN state <> '{}'"
    db.sql(allows.format("dead"))
    db.sql("ALTER TABLE webhook._jobs ADD CONSTRAINT mine CHECK (allows(state))")
    assert work(db, "c")
    db.sql(allows.format("running"))
    with raises("23514", "mine"):
        work(db, "d")
    db.sql("ALTER TABLE webhook._jobs DROP CONSTRAINT mine")

    db.sql("ALTER TABLE webhook._jobs ADD loud text GENERATED ALWAYS AS (upper(state)) STORED")
    assert work(db)
    assert db.column("SELECT DISTINCT loud FROM webhook._jobs") == ["DONE"]
    db.sql(
        """ALTER TABLE webhook._jobs DROP loud;
           CREATE FUNCTION object() RETURNS trigger LANGUAGE plpgsql
           AS $$ BEGIN RAISE SQLSTATE 'ZZ001'; END $$;
           CREATE TRIGGER mine AFTER UPDATE ON webhook._jobs EXECUTE FUNCTION object()"""
    )
    with raises("ZZ001"):
        work(db, "e")


def test_an_administrators_rule_applies(db):
    db.sql(
        """CREATE TABLE audit (state text);
           CREATE RULE mine AS ON UPDATE TO webhook._jobs
           DO ALSO INSERT INTO audit VALUES (NEW.state)"""
    )
    assert work(db, "a")
    assert db.column("SELECT state FROM audit") == ["running", "done"]


@pytest.mark.parametrize("ordered", [False, True])
def test_workers_on_both_paths_never_share_a_job_or_an_ordered_object(db, ordered):
    subscribe(db, ordered=ordered)
    db.sql("CREATE TABLE busy (object_id text PRIMARY KEY)")
    for number in range(600):
        send(db, f"{number:03}", created=number, id=f"pi_{number % (3 if number % 2 else 200)}")
    done = []

    def worker(connection, number):
        rng = random.Random(number)
        while connection.one("SELECT count(*) FROM webhook.jobs WHERE state <> 'done'"):
            for job in take(connection, rng.choice(list(PATHS)), rng.choice([1, 1, 4])):
                key = job.object_id if ordered else job.event_id
                connection.sql("INSERT INTO busy VALUES (%s)", key)
                done.append(job)
                with connection.transaction():
                    finish(connection, rng.choice(list(PATHS)), job)
                    connection.sql("DELETE FROM busy WHERE object_id = %s", key)

    db.race(12, worker)
    assert sorted(ids(done)) == sorted(states(db))
    if ordered:
        by_object = sorted(done, key=lambda job: job.object_id)
        assert by_object == sorted(done, key=lambda job: (job.object_id, job.event_id))
    assert db.one(CHECK_INDEXES) == 6
