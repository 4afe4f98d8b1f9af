"""No backlog, object or body stops the queue. Work is counted in rows, never timed."""

import random
import time
from collections import Counter

import pytest

from support.database import raises
from support.deliveries import add_stripe, deliver, event
from support.jobs import abandon, claim, complete, fail, ids, load, send, states, subscribe

ROWS_READ = """SELECT sum(pg_stat_get_xact_tuples_fetched(oid))::bigint FROM pg_class
               WHERE relname ~ '^_jobs' AND relkind = 'i'"""


def second_source(db, **options):
    add_stripe(db, "second")
    subscribe(db, source="second", **options)


def test_open_claims_on_other_objects_keep_nobody_from_a_job(db):
    subscribe(db, ordered=True)
    subscribe(db, "other", ordered=True)
    load(db, 3000, objects=3000)
    for worker in [db.another() for _ in range(11)]:
        worker.sql("BEGIN")
        assert len(claim(worker, 250)) == 250
    assert len(claim(db, 250)) == len(claim(db, 250, consumer="other")) == 250


@pytest.mark.one_server
def test_a_backlog_is_locked_whole_before_any_of_it_is_parked(db):
    subscribe(db, ordered=True)
    load(db, 200, objects=1)
    db.sql(
        """CREATE TABLE public.left_to_rivals (jobs bigint);
           GRANT INSERT ON public.left_to_rivals TO PUBLIC;
           CREATE FUNCTION public.look() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
               INSERT INTO public.left_to_rivals SELECT count(*) FROM webhook._jobs WHERE xmax = 0;
               RETURN new;
           END $$;
           CREATE TRIGGER look BEFORE UPDATE ON webhook._jobs FOR EACH ROW
           WHEN (new.event_id = '2') EXECUTE FUNCTION public.look()"""
    )
    assert ids(claim(db)) == ["1"]
    assert db.column("SELECT jobs FROM public.left_to_rivals") == [0]


@pytest.mark.one_server
def test_a_backlog_on_one_object_is_looked_at_once(db):
    subscribe(db, ordered=True)
    load(db, 2000, objects=1)
    for n in range(1, 30):
        with db.transaction():
            before = db.one(ROWS_READ)
            [job] = claim(db, 10)
            assert claim(db) == []
            complete(db, job)
            assert job.event_id == str(n)
            assert n <= 2 or db.one(ROWS_READ) - before < 100
    shown = "SELECT bool_and(next_attempt_at <= now()) FROM webhook.jobs WHERE state = 'pending'"
    assert db.one(shown), "a job that waits its turn is shown as due"


@pytest.mark.parametrize("hold_up", ["ordered", "paused"])
def test_a_source_that_is_held_up_starves_no_other(db, hold_up):
    subscribe(db, **{hold_up: True})
    second_source(db)
    load(db, 600, objects=1)
    for job in claim(db, 1):
        fail(db, job, retry_in="1 hour")
    deliver(db, event("other"), "second")
    assert ids(claim(db, 1)) == ["other"]

    subscribe(db, paused=False)
    assert len(claim(db, 1000)) == (599 if hold_up == "ordered" else 600)


def test_expired_leases_of_a_paused_source_starve_no_other(db):
    subscribe(db)
    second_source(db)
    load(db, 300, objects=300)
    assert len(abandon(db, 300)) == 300
    subscribe(db, paused=True)
    deliver(db, event("other"), "second")
    assert ids(claim(db, 1)) == ["other"]

    subscribe(db, paused=False)
    assert len(claim(db, 1000)) == 300


def test_a_source_with_jobs_that_wait_does_not_always_go_first(db):
    subscribe(db, ordered=True)
    second_source(db)
    send(db, "backing off", "waiting", id="stuck")
    fail(db, *claim(db), retry_in="1 hour")
    send(db, "1", id="a")
    deliver(db, event("2"), "second")
    send(db, "3", id="b")
    assert [ids(claim(db, 1)) for _ in range(4)] == [["1"], ["2"], ["3"], []]


def test_enqueued_jobs_of_one_instant_keep_their_order(db):
    names = ["m", "z", "a", "q"]
    send(db, *names)
    subscribe(db, ordered=True)
    db.sql("SELECT webhook.enqueue_jobs('c', 'stripe')")
    for name in names:
        [job] = claim(db)
        fail(db, job, retry_in="1 hour")
        assert (job.event_id, claim(db)) == (name, [])
        db.sql("SELECT webhook.cancel_jobs('c', 'stripe', %s)", name)


@pytest.mark.one_server
def test_a_job_parked_after_a_workers_snapshot_is_not_forgotten(db):
    subscribe(db, ordered=True)
    send(db, "first")
    [job] = claim(db)
    worker = db.another()
    worker.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    send(db, "second")
    assert claim(db) == []
    with raises("40001"):
        complete(worker, job)
    complete(db, job)
    assert ids(claim(db)) == ["second"]


def test_jobs_that_arrive_while_their_head_is_being_completed_all_run(db):
    subscribe(db, ordered=True)
    send(db, "0")
    worker = db.another()
    [job] = claim(worker)
    worker.sql("BEGIN")
    complete(worker, job)
    send(db, "1", "2", "3")
    assert claim(db) == []
    worker.sql("COMMIT")
    for name in "123":
        [job] = claim(db)
        assert job.event_id == name and complete(db, job)


def test_resuming_waits_for_a_claim_that_is_parking(db):
    subscribe(db, paused=True)
    send(db, "a")
    worker = db.another()
    worker.sql("BEGIN")
    assert claim(worker) == []
    resuming = db.blocked(lambda: subscribe(db, paused=False))
    worker.sql("COMMIT")
    resuming.result()
    assert ids(claim(db)) == ["a"]


@pytest.mark.parametrize("seed", range(3))
def test_no_history_strands_a_job_or_lets_one_overtake(db, seed):
    rng, options = random.Random(seed), {"ordered": True, "max_attempts": 2}
    subscribe(db, **options)
    running, events = {}, {}

    def take():
        before = states(db)
        for job in claim(db, rng.randint(1, 3)):
            waiting = [e for e, state in before.items() if state == "pending"]
            assert job.event_id == min(
                (e for e in waiting if events[e][0] == job.object_id), key=events.get
            )
            assert running.setdefault(job.object_id, job) is job

    for n in range(250):
        match rng.choice(
            ["send"] * 3 + ["claim"] * 3 + ["end"] * 2 + ["cancel", "requeue", "pause"]
        ):
            case "send":
                events[str(n)] = (rng.choice("abc"), rng.randrange(1, 5), n)
                send(db, str(n), id=events[str(n)][0], created=events[str(n)][1])
            case "claim":
                take()
            case "end" if running:
                rng.choice([complete, fail])(db, running.pop(rng.choice(sorted(running))))
            case "cancel" if events:
                db.sql("SELECT webhook.cancel_jobs('c', 'stripe', %s)", rng.choice(sorted(events)))
            case "requeue":
                db.sql("SELECT webhook.requeue_jobs('c')")
            case "pause":
                subscribe(db, **options, paused=rng.random() < 0.3)

    subscribe(db, **options, paused=False)
    take()
    while running:
        complete(db, running.popitem()[1])
        take()
    assert not {"pending", "running"} & set(states(db).values())


def test_a_heavy_or_deep_body_comes_without_its_payload(db):
    subscribe(db)
    contents = {
        "heavy": b"[%s[]]" % (b"[]," * 130_000),
        "deep": b"[" * 500 + b"]" * 500,
        "long numbers": b"[%s0]" % (b"1e100000," * 700),
        "deepest": b"[" * 499 + b"]" * 499,
        "only in a string": b'"%s\\""' % (b"[," * 300_000),
    }
    for name, content in contents.items():
        deliver(db, b'{"id": "%s", "x": %s}' % (name.encode(), content))
    jobs = db.sql("SELECT event_id, payload IS NULL, raw FROM webhook.claim_jobs('c', 10)")
    assert [name for name, is_null, raw in jobs if is_null and raw] == list(contents)[:3]
    assert len(jobs) == 5


def test_a_claim_stops_once_its_bodies_are_heavy_enough(db):
    subscribe(db)
    for n in range(5):
        deliver(db, b'{"id": %d, "x": [%s0]}' % (n, b"0," * 200_000))
    count = "SELECT count(payload) FROM webhook.claim_jobs('c', 1000)"
    assert [db.one(count) for _ in range(3)] == [3, 2, 0]


def test_a_job_cannot_be_in_a_state_that_makes_no_sense(db):
    subscribe(db)
    send(db, "a")
    for change in ("state = 'lost'", "state = 'done'", "state = 'running'", "holds_object = true"):
        with raises("23514"):
            db.sql(f"UPDATE webhook._jobs SET {change}")
    assert Counter(states(db).values()) == {"pending": 1}


@pytest.mark.one_server
def test_a_claim_that_has_to_wait_gives_way_and_starts_nothing(db):
    subscribe(db, ordered=True)
    send(db, "a")
    holder = db.another()
    with holder.transaction():
        holder.sql("LOCK webhook.events")
        assert claim(db) == []
    assert [job.attempts for job in claim(db)] == [1]


@pytest.mark.one_server
def test_a_crowd_of_workers_on_one_object_meets_no_deadlock(db):
    subscribe(db, ordered=True)
    names, done = [f"evt_{number:03}" for number in range(300)], []
    send(db, *names)

    def work(worker, _):
        while len(done) < len(names):
            for job in claim(worker, 1):
                done.append(job.event_id)
                complete(worker, job)
            time.sleep(0.02)

    db.race(48, work)
    assert done == names
