"""An import that is interrupted, repeated, or has writers for company."""

import random

import psycopg
import pytest

from support.cluster import Cluster
from support.database import raises, wait_until
from support.deliveries import add_stripe
from support.filled import RELATIONS
from support.guards import guard, import_ids, recorded, status

ROWS = 5000
ORDERS = f"""CREATE TABLE orders AS
             SELECT 'evt_' || n AS id, n, '' AS note FROM generate_series(1, {ROWS}) n"""
MISSING = "SELECT id FROM orders EXCEPT SELECT event_id FROM webhook.events"


def stall_halfway(db):
    """Gives an import that cannot get past one row, and the open transaction that holds it."""
    writer, importer = db.another(), db.another()
    writer.sql("BEGIN")
    writer.sql("UPDATE orders SET note = 'busy' WHERE n = %s", ROWS // 2)
    running = importer.start(lambda: import_ids(importer, batch_size=100))
    wait_until(lambda: running.done() or status(db).imported == ROWS // 2 - 1)
    assert not running.done()
    return importer, running, writer


def test_it_reports_progress_and_a_second_run_changes_nothing(db):
    db.sql(ORDERS)
    guard(db)
    import_ids(db, batch_size=100)
    assert db.notices[0].startswith("importing public.orders: ")
    assert db.notices[-1] == f"imported public.orders: {ROWS} ids"

    def everything():
        return [db.sql(f"SELECT * FROM {name} ORDER BY 1") for name, _ in db.sql(RELATIONS)]

    before = everything()
    import_ids(db)
    assert everything() == before


def test_it_yields_to_a_writer_and_holds_up_no_other(db):
    db.sql(ORDERS)
    guard(db)
    _, running, writer = stall_halfway(db)
    writer.sql("UPDATE orders SET note = 'busy'")
    writer.sql("COMMIT")
    running.result()
    assert (db.column(MISSING), status(db).repeats_seen) == ([], 0)


@pytest.mark.parametrize("meanwhile", ["SELECT", "VACUUM FULL orders"])
def test_it_resumes_after_a_cancel(db, meanwhile):
    db.sql(ORDERS)
    guard(db)
    importer, running, writer = stall_halfway(db)
    db.sql("SELECT pg_cancel_backend(%s)", importer.pid)
    with raises("57014"):
        running.result()
    writer.sql("ROLLBACK")
    assert status(db).state == "observing"
    # After a rewrite, rows that it has not read lie before the place where it stopped.
    db.sql("DELETE FROM orders WHERE n < 1000")
    db.sql(meanwhile)
    import_ids(db)
    assert (status(db), db.column(MISSING)) == (("imported", ROWS, 0), [])


def test_it_resumes_after_a_crash():
    with Cluster({"fsync": "off"}) as cluster:
        with cluster.ledger() as db:
            add_stripe(db)
            db.sql(ORDERS)
            guard(db)
            _, running, _ = stall_halfway(db)
            cluster.crash()
            assert isinstance(running.exception(), psycopg.OperationalError)
        with cluster.database() as db:
            assert status(db) == ("observing", ROWS // 2 - 1, 0)
            import_ids(db)
            assert (status(db), db.column(MISSING)) == (("imported", ROWS, 0), [])


def test_no_id_is_missed_while_rows_are_added_moved_and_deleted(db):
    db.sql(ORDERS)
    db.sql("CREATE INDEX ON orders (n); DELETE FROM orders WHERE n % 3 = 0")
    db.sql("VACUUM orders")
    expected = set(db.column("SELECT id FROM orders"))
    guard(db)

    def work(db, number):
        if number < 2:
            return import_ids(db, batch_size=20)
        rng = random.Random(number)
        while status(db).state == "observing":
            fresh = f"evt_{rng.random()}"
            db.sql("INSERT INTO orders VALUES (%s, 0, '')", fresh)
            expected.add(fresh)
            db.sql("UPDATE orders SET note = repeat('x', 200) WHERE n = %s", rng.randint(1, ROWS))
            db.sql("DELETE FROM orders WHERE n = %s", rng.randint(1, ROWS))
        return None

    db.race(5, work)
    assert set(recorded(db)) == expected
    assert status(db).repeats_seen == 0
