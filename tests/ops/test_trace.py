"""From "this payment was not credited" to what happened to it."""

import pytest

from support.database import raises
from support.deliveries import add_stripe, call, deliver, event, take_key
from support.jobs import claim, complete, fail, subscribe

ONCE = "SELECT webhook.once('credit', %s)"


def trace(db, wanted, source=None):
    rows = db.sql("SELECT * FROM webhook.trace(%s, %s)", wanted, source)
    assert [row.at for row in rows] == sorted(row.at for row in rows)
    return [(row.source, row.event_id, row.what) for row in rows], str(rows)


def test_an_event_an_object_and_a_key_each_tell_their_story(db):
    add_stripe(db, "other")
    subscribe(db, max_attempts=1)
    with db.transaction():
        call(db, event("evt_1"))
        db.sql(ONCE, "order 7")
    deliver(db, event("evt_1", attempt=2))
    fail(db, *claim(db), error="no such wallet")
    deliver(db, event("evt_2"), "other")
    deliver(db, event("evt_3", id="pi_2"), "other")

    reader = db.role("read")
    story = [("stripe", "evt_1", what) for what in ("event", "once", "variant", "job dead")]
    assert trace(reader, "evt_1")[0] == trace(reader, "order 7")[0] == story
    assert trace(reader, "pi_1", "stripe")[0] == story
    rows, text = trace(reader, "pi_1")
    assert rows == [*story, ("other", "evt_2", "event")]
    assert "consumer c" in text and "no such wallet" in text and "action credit" in text
    assert trace(reader, "order 7", "other")[0] == trace(reader, "nothing")[0] == []
    with raises("42704"):
        trace(reader, "evt_1", "typo")


@pytest.mark.parametrize("complete_first", [False, True])
def test_a_key_names_the_job_that_took_it_or_nothing(db, complete_first):
    subscribe(db)
    deliver(db, event("evt_1"))
    take_key(db, "credit", "by a redirect")
    [job] = claim(db)
    with db.transaction():
        steps = [lambda: db.sql(ONCE, "by a job"), lambda: complete(db, job)]
        for step in reversed(steps) if complete_first else steps:
            step()
    db.sql("SELECT webhook.replay_jobs('c', 'stripe', event_id => 'evt_1')")
    assert trace(db, "by a redirect")[0] == [(None, None, "once")]
    whats = [what for _, _, what in trace(db, "by a job")[0]]
    assert whats == ["event", "job pending", "once", "replay"]


@pytest.mark.one_server
@pytest.mark.parametrize("analyzed", [False, True])
def test_it_reads_by_index(db, analyzed):
    trace(db, "warm")
    db.sql(
        """INSERT INTO webhook.events (source, event_id, object_id, received_at, origin)
           SELECT 'stripe', 'evt_' || n, 'pi_' || n, now(), 'webhook'
           FROM generate_series(1, 5000) n;
           INSERT INTO webhook.once_keys
           SELECT n % 3, 'pi_' || n, NULL, now() FROM generate_series(1, 5000) n"""
        + "; ANALYZE" * analyzed
    )
    rows_read = """SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
                   WHERE relnamespace = 'webhook'::regnamespace"""
    with db.transaction():
        before = db.one(rows_read)
        assert [len(trace(db, "pi_77", source)[0]) for source in (None, "stripe")] == [2, 2]
        assert db.one(rows_read) - before < 100
