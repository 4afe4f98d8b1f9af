"""Workers that stop, crash and join."""

import random
import threading
from collections import Counter

import psycopg
import pytest

from citus.formation import worker_of
from support.database import wait_until
from support.deliveries import add_stripe, call, deliver, event
from support.jobs import claim, complete, subscribe

pytestmark = pytest.mark.native("Citus")

SOURCES = [f"shop_{n}" for n in range(16)]


@pytest.fixture
def shops(bare):
    """Sources on both workers, and a table of the application's on the coordinator."""
    for source in SOURCES:
        add_stripe(bare, source)
        subscribe(bare, source=source)
    bare.sql("CREATE TABLE credits (way text, source text, event_id text)")
    bare.sql("GRANT INSERT ON credits TO PUBLIC")
    return bare


def receive(db, source, event_id):
    """The status that a receiver would answer."""
    try:
        with db.transaction():
            call(db, event(event_id), source)
            db.sql("INSERT INTO credits VALUES ('ingest', %s, %s)", source, event_id)
    except psycopg.Error as error:
        return 200 if error.sqlstate == "WH200" else 500
    return 200


def work(db):
    jobs = claim(db, 20)
    for job in jobs:
        with db.transaction():
            complete(db, job)
            db.sql("INSERT INTO credits VALUES ('job', %s, %s)", job.source, job.event_id)
    return jobs


def assert_each_once(db, events):
    while work(db):
        pass
    assert Counter(db.sql("SELECT source, event_id FROM webhook.events")) == Counter(events)
    for way in ("ingest", "job"):
        credits = db.sql("SELECT source, event_id FROM credits WHERE way = %s", way)
        assert Counter(credits) == Counter(events)
    assert db.one("SELECT sum(accepted_24h) FROM webhook.health") == len(events)


def test_a_stopped_worker_fails_its_own_sources_and_no_others(formation, shops):
    app, worker = shops.role("ingest"), formation.workers[0]
    down = {source for source in SOURCES if worker_of(shops, source) == worker.port}
    assert 0 < len(down) < len(SOURCES)
    events = [(source, event_id) for source in SOURCES for event_id in ("before", "during")]
    assert {receive(app, source, "before") for source in SOURCES} == {200}

    worker.stop("immediate")
    try:
        for source, event_id in events:
            assert receive(app, source, event_id) == (500 if source in down else 200)
            if source in down:
                with pytest.raises(psycopg.OperationalError):
                    deliver(app, event(event_id), source)
    finally:
        worker.start()

    for source, event_id in events:
        wait_until(lambda s=source, e=event_id: receive(app, s, e) == 200)
    assert_each_once(shops.another(), events)


def test_a_worker_keeps_an_acknowledged_event_with_synchronous_commit_off(formation, db):
    [worker] = [node for node in formation.workers if node.port == worker_of(db, "stripe")]
    with worker.database() as admin:
        admin.sql("SET citus.enable_ddl_propagation = off")
        admin.sql(f"ALTER DATABASE {db.name} SET synchronous_commit = off")
        admin.sql("CHECKPOINT")

    def in_a_transaction(app, body):
        with app.transaction():
            deliver(app, body)

    def recover(app, body):
        app.sql("SELECT webhook.recover_event('stripe', %s)", body)

    for ingest in (call, deliver, in_a_transaction, recover):
        ingest(db.another(), event(ingest.__name__))
        worker.crash()
        assert ingest.__name__ in db.another().column("SELECT event_id FROM webhook.events")


def test_a_third_worker_joins_and_takes_shards_under_load(formation, shops):
    app, ended, answered = shops.role("ingest", "work"), threading.Event(), set()

    def serve(db, rng):
        while not ended.is_set():
            # Near the newest, so that deliveries of one event race.
            number = max(0, len(answered) + rng.randrange(-4, 8))
            delivery = SOURCES[number % len(SOURCES)], f"evt_{number}"
            wait_until(lambda delivery=delivery: receive(db, *delivery) == 200)
            answered.add(delivery)

    def some_traffic():
        enough = len(answered) + 50
        wait_until(lambda: len(answered) > enough)

    def administer():
        some_traffic()
        third = formation.new_node()
        formation.join(shops, third)
        shops.sql("SELECT webhook.distribute()")
        shops.sql("SELECT rebalance_table_shards(rebalance_strategy => 'by_shard_count')")
        some_traffic()
        return third

    def act(db, number):
        try:
            if number == 0:
                return administer()
            while number == 1 and not ended.is_set():
                work(db)
            return serve(db, random.Random(number))
        finally:
            ended.set()

    third, *_ = app.race(4, act)
    assert third.port in {worker_of(shops, source) for source in SOURCES}
    assert_each_once(shops, answered)
