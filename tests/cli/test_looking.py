"""`tail`, `trace`, `jobs`, `retry` and `doctor`."""

import json

from cli.program import Program
from support.cluster import Cluster
from support.deliveries import add_stripe, deliver, event
from support.jobs import alter, claim, complete, fail, send, states, subscribe

UNRULY = "a\x1b[2J\n\x9b\u202e"
TAMED = r"a\u001b[2J\n\u009b\u202e"


def test_tail_shows_each_thing_once_even_if_it_commits_late(db):
    add_stripe(db, "other")
    send(db, "before")
    late = db.another()
    with Program(db.role("read")).start("tail", "--source", "stripe", "--json") as tail:
        tail.wait_for("Waiting")
        with late.transaction():
            send(late, "late")
            send(db, "prompt")
            tail.wait_for("prompt")
        deliver(db, event("elsewhere"), "other")
        deliver(db, event("forged"), secret="whsec_other")
        db.sql("SELECT webhook.receive('stripe', '{}', '{}') FROM generate_series(1, 3)")
        tail.wait_for("missing_signature")
        send(db, "last")
        tail.wait_for('"last"')
        assert tail.stop() == 0
        lines = [json.loads(line) for line in tail.log.splitlines() if line.startswith("{")]
    assert [(line["event_id"] or line["reason"], line["count"]) for line in lines] == [
        ("before", 1),
        ("prompt", 1),
        ("late", 1),
        ("bad_signature", 1),
        ("missing_signature", 3),
        ("last", 1),
    ]
    assert all(line["hint"] for line in lines if line["what"] == "rejection")


def test_tail_outlives_its_connection_and_keeps_text_as_text(db):
    role = db.role("read")
    assert "no source" in Program(role).fails("tail", "--source", "strype")
    with Program(role).start("tail") as tail:
        tail.wait_for("Waiting")
        db.sql(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s", role.user
        )
        deliver(db, event("a", UNRULY))
        tail.wait_for("pi_1")
        assert f"stripe  {TAMED}  a  pi_1" in tail.log


def test_trace_tells_a_payments_story(db):
    subscribe(db, "credit", event_types=["payment_intent.*"])
    program = Program(db.role("read"))

    def summary(name="pi_1"):
        return program.ok("trace", name).out.splitlines()[0]

    deliver(db, event("forged"), secret="whsec_other")
    assert summary() == "Not recorded: it is only in 1 rejected delivery."
    send(db, "paid", customer="cus_1")
    assert summary() == 'Not done yet: waiting for "credit".'
    fail(db, *claim(db, consumer="credit"), UNRULY)
    assert summary() == 'Not done: the work of "credit" has failed.'
    assert TAMED in program.ok("trace", "paid").out
    [job] = claim(db, consumer="credit")
    with db.transaction():
        complete(db, job)
        db.sql("SELECT webhook.once('credit', 'pi_1')")
    deliver(db, event("refund", "charge.refunded", id="ch_1", payment_intent="pi_1"))
    assert summary() == 'Done: the work of "credit" has finished.'
    assert summary("cus_1").endswith("This is from 1 event with that text.")
    assert summary("ch_1").startswith("Recorded, with no job.")

    steps = program.ok("trace", "pi_1", "--json").json["steps"]
    assert sorted((step["what"], step["event_id"] or "", step["is_mention"]) for step in steps) == [
        ("event", "paid", False),
        ("event", "refund", True),
        ("job", "paid", False),
        ("once", "paid", False),
        ("rejection", "", True),
    ]
    assert [step["at"] for step in steps] == sorted(step["at"] for step in steps)
    fail(db, job)
    assert summary().startswith("In doubt")
    assert 'nothing is known of "pi_2"' in program.fails("trace", "pi_2")
    assert "strype" in program.fails("trace", "pi_1", "--source", "strype")


def test_trace_says_where_it_stopped_and_goes_on_from_there(db):
    send(db, *map(str, range(130)), customer="cus_1")
    first = Program(db).ok("trace", "cus_1", "--json").json
    assert f"--until {first['stopped_at']}" in Program(db).ok("trace", "cus_1").out
    rest = Program(db).ok("trace", "cus_1", "--json", "--until", first["stopped_at"]).json
    assert [step["event_id"] for step in rest["steps"] + first["steps"]] == list(
        map(str, range(130))
    )
    assert rest["stopped_at"] is None


def test_jobs_lists_by_state_and_retry_revives(db):
    subscribe(db, max_attempts=1)
    send(db, "dead", "done", "postponed")
    jobs = {job.event_id: job for job in claim(db)}
    fail(db, jobs["dead"], UNRULY)
    complete(db, jobs["done"])
    db.sql("SELECT webhook.postpone_job(%s, '1 hour')", jobs["postponed"].receipt)
    alter(db, max_attempts=5)
    send(db, "failing")
    fail(db, *claim(db), retry_in="1 hour")
    reader, admin = Program(db.role("read")), Program(db.role("admin"))

    def listed(*args):
        return [job["event_id"] for job in reader.ok("jobs", "--json", *args).json]

    assert listed() == listed("--consumer", "c") == ["failing", "postponed", "dead"]
    assert listed("--state", "pending") == ["failing", "postponed"]
    for state in ("dead", "done", "postponed", "failing"):
        assert listed("--state", state) == [state]
    assert "Raise --limit" in reader.ok("jobs", "--limit", 2).err
    assert reader.ok("jobs").out.splitlines()[3].endswith(TAMED)
    assert reader.ok("jobs", "--state", "dead", "--json").json[0]["last_error"] == UNRULY
    assert 'no consumer "d"' in reader.fails("jobs", "--consumer", "d")
    unfinished = db.sql("SELECT * FROM webhook.jobs WHERE state <> 'done' ORDER BY event_id")
    assert db.sql("SELECT * FROM webhook.unfinished_jobs ORDER BY event_id") == unfinished

    assert "not subscribed" in admin.fails("retry", "d")
    assert "has no job" in admin.fails("retry", "c", "--event", "done")
    assert admin.ok("retry", "c", "--event", "failing").out == "Made 1 job due now.\n"
    assert admin.ok("retry", "c").out == "Made 2 jobs due now.\n"
    assert len(claim(db)) == 3


def test_retry_leaves_a_job_that_is_too_old_unless_it_is_named(db):
    subscribe(db, max_attempts=1, retry_for_seconds=1)
    send(db, "a")
    fail(db, *claim(db))
    db.sql("SELECT pg_sleep(1.1)")
    done = Program(db).ok("retry", "c")
    assert "left 1 dead job " in done.err and "--event ID" in done.err
    Program(db).ok("retry", "c", "--event", "a")
    assert states(db) == {"a": "pending"}


def test_doctor_fails_for_an_error_and_not_for_a_warning(db):
    program = Program(db.role("read"))
    db.sql("""SELECT webhook.alter_source('stripe', '{"paused": true}')""")
    assert "error: fsync" in program.run("doctor").out
    assert program.fails("doctor", "--json") == "error: the ledger has 1 error\n"


def test_doctor_passes_a_sound_ledger():
    with Cluster() as cluster, cluster.ledger() as db:
        assert Program(db).ok("doctor").out == "Nothing needs attention.\n"
        add_stripe(db)
        db.sql("""SELECT webhook.alter_source('stripe', '{"paused": true}')""")
        [finding] = Program(db).ok("doctor", "--json").json
        assert (finding["severity"], finding["problem"]) == ("warning", 'source "stripe" is paused')
