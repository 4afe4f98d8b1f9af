"""Partitions that are attached to a guarded table, and rows that move between them."""

import pytest

from support.database import raises, wait_until
from support.deliveries import SECRET
from support.guards import enforce, guard, import_ids, migrate, recorded
from support.releases import UPDATE, create
from upgrade.test_old_dumps import restore

ORDERS = """
    CREATE TABLE orders (id text, year int, paid bool DEFAULT true) PARTITION BY LIST (year);
    CREATE TABLE y1 PARTITION OF orders FOR VALUES IN (1);
    CREATE TABLE y2 PARTITION OF orders FOR VALUES IN (2);
    INSERT INTO orders VALUES ('a', 1), ('b', 2)"""
PLAIN = """CREATE TABLE orders (id text, year int, paid bool DEFAULT true);
           INSERT INTO orders VALUES ('a', 1), ('b', 2)"""
Y3 = """CREATE TABLE y3 AS
        SELECT 'old_' || n AS id, 3 AS year, true AS paid FROM generate_series(1, 600) n;"""
ATTACH = "ALTER TABLE orders ATTACH PARTITION y3 FOR VALUES IN (3);"
DETACH = "ALTER TABLE orders DETACH PARTITION y3;"
MISSING = "SELECT id FROM orders EXCEPT SELECT event_id FROM webhook.events"


def findings(db):
    return db.column("SELECT problem FROM webhook.doctor() WHERE problem ~ 'orders'")


def unimported(name):
    return [f"partition public.{name} of public.orders was attached, and has not been imported"]


def guarded_by_first_release(new_database, more=""):
    db = create(new_database(), "0.1.0")
    db.sql("SELECT webhook.add_source('stripe', 'stripe', %s)", SECRET)
    db.sql(ORDERS)
    migrate(db, only_when="paid")
    if more:
        db.sql(more)
        import_ids(db)
    return db


UPDATED = pytest.mark.native("`CREATE EXTENSION` and `ALTER EXTENSION`")


@pytest.fixture(params=["today's", pytest.param("0.1.0's", marks=UPDATED)])
def guarded(request, new_database):
    """An enforcing guard on `orders`, with the triggers of either release."""
    if request.param == "0.1.0's":
        db = guarded_by_first_release(new_database)
        db.sql(UPDATE)
    else:
        db = request.getfixturevalue("db")
        db.sql(ORDERS)
        migrate(db, only_when="paid")
    return db


def stall_import(db):
    """Stops an import in the middle of y3, by holding the id of one row."""
    holder, importer = db.another(), db.another()
    holder.sql("BEGIN; INSERT INTO orders VALUES ('old_300', 1)")
    running = importer.start(lambda: import_ids(importer, batch_size=50))
    wait_until(lambda: running.done() or "old_299" in recorded(db))
    return holder, importer, running


def test_a_second_import_misses_no_row_that_changes_meanwhile(guarded):
    db = guarded
    db.sql(Y3 + ATTACH)
    holder, _, running = stall_import(db)
    db.sql("UPDATE orders SET paid = true WHERE id > 'old_5'")
    db.sql("UPDATE orders SET year = 1 WHERE id = 'old_400'")
    db.sql("DELETE FROM orders WHERE id = 'old_401'")
    holder.sql("ROLLBACK")
    running.result()
    assert db.column(MISSING) == []
    for known in ("old_400", "old_401", "old_600"):
        with raises("23505"):
            db.sql("INSERT INTO orders VALUES (%s, 2)", known)


def test_an_import_does_not_resume_in_a_partition_that_has_been_away(guarded):
    db = guarded
    db.sql(Y3 + ATTACH)
    holder, importer, running = stall_import(db)
    db.sql("SELECT pg_cancel_backend(%s)", importer.pid)
    with raises("57014"):
        running.result()
    holder.sql("ROLLBACK")
    db.sql(DETACH + "UPDATE y3 SET id = id || 'x';" + ATTACH)
    import_ids(db)
    assert db.column(MISSING) == []


def test_the_doctor_sees_an_attached_partition_until_it_is_imported(guarded):
    db = guarded
    db.sql(Y3 + ATTACH)
    assert findings(db) == unimported("y3")
    # A new row in the place of the first says nothing of the others.
    db.sql("DELETE FROM y3 WHERE id = 'old_1'")
    db.sql("VACUUM (INDEX_CLEANUP ON) y3")
    db.another().sql("INSERT INTO orders SELECT 'new_' || n, 3 FROM generate_series(1, 200) n")
    assert db.one("SELECT id FROM y3 WHERE ctid = '(0,1)'").startswith("new_")
    assert findings(db) == unimported("y3")
    import_ids(db)
    db.sql("VACUUM FULL y3")
    db.sql("ALTER TABLE y3 RENAME TO third")
    assert findings(db) == []
    db.sql("ALTER TABLE third RENAME TO y3;" + DETACH + "INSERT INTO y3 VALUES ('z', 3);" + ATTACH)
    assert findings(db) == unimported("y3")


def test_the_doctor_sees_into_an_attached_tree(guarded):
    guarded.sql(
        """CREATE TABLE y3 (LIKE orders) PARTITION BY LIST (id);
           CREATE TABLE y3_all PARTITION OF y3 DEFAULT;
           INSERT INTO y3 VALUES ('c', 3, true);"""
        + ATTACH
    )
    assert findings(guarded) == unimported("y3_all")


def test_partitions_that_began_empty_are_no_finding(guarded, new_database):
    db = guarded
    db.sql("CREATE TABLE y3 (LIKE orders);" + ATTACH)
    db.sql("CREATE TABLE y4 PARTITION OF orders FOR VALUES IN (4)")
    assert findings(db) == []
    db.sql("BEGIN; INSERT INTO orders VALUES ('undone', 4); ROLLBACK")
    db.sql("INSERT INTO orders VALUES ('c', 3, true), ('d', 4, false), ('e', 4, true)")
    assert findings(db) == []
    for options in ([], ["-j", "4"]):
        assert findings(restore(db, new_database(), options)) == []


def test_nor_is_one_attached_empty_whose_first_row_is_outside_only_when(db):
    db.sql(ORDERS)
    migrate(db, only_when="paid")
    db.sql("CREATE TABLE y3 (LIKE orders);" + ATTACH + "INSERT INTO orders VALUES ('c', 3, false)")
    assert findings(db) == []


@UPDATED
def test_nor_is_one_that_the_first_release_imported(new_database):
    db = guarded_by_first_release(new_database, Y3 + ATTACH)
    assert findings(restore(db, new_database())) == []
    db.sql(UPDATE)
    assert findings(db) == []


@pytest.mark.parametrize("name", ["webhook_ledger_guard", "webhook_ledger_leave"])
def test_the_doctor_sees_a_dropped_trigger_and_its_hint_mends_it(guarded, name):
    db = guarded
    db.sql(f"DROP TRIGGER {name} ON orders")
    assert findings(db) == [f"trigger {name} on public.orders is missing"]
    db.sql("SELECT webhook.unguard_table('orders')")
    migrate(db)
    assert findings(db) == []


REPEATS = [
    "DELETE FROM orders WHERE id = 'a'; INSERT INTO orders VALUES ('a', 1)",
    "DELETE FROM orders WHERE id = 'a'; INSERT INTO orders VALUES ('a', 2)",
    """DO $$ BEGIN INSERT INTO orders VALUES ('c', 1); DELETE FROM orders WHERE id = 'c';
                   INSERT INTO orders VALUES ('c', 2); END $$""",
    "WITH d AS (DELETE FROM orders WHERE id = 'a' RETURNING *) INSERT INTO orders SELECT * FROM d",
    """UPDATE orders SET year = 2, paid = false WHERE id = 'a';
       INSERT INTO orders VALUES ('a', 2)""",
]


def assert_all_refused(db):
    for statements in REPEATS:
        with raises("23505"):
            db.sql(statements)


def test_delete_then_insert_is_a_repeat_in_a_plain_table(db):
    db.sql(PLAIN)
    migrate(db, only_when="paid")
    assert_all_refused(db)


def test_delete_then_insert_is_a_repeat_in_a_partitioned_table(guarded):
    assert_all_refused(guarded)


def test_a_row_may_move_again_and_again_in_one_transaction(guarded):
    with guarded.transaction():
        guarded.sql("INSERT INTO orders SELECT n, 1 + n % 2 FROM generate_series(1, 50) n")
        for _ in range(3):
            with guarded.transaction():
                guarded.sql("UPDATE orders SET year = 3 - year")
    assert guarded.one("SELECT count(*) FROM orders WHERE year = 1") == 26


@pytest.mark.parametrize("event", ["INSERT", "DELETE"])
def test_a_move_passes_while_a_users_trigger_writes_the_table(db, event):
    db.sql(ORDERS)
    db.sql(
        f"""CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                UPDATE orders SET paid = true WHERE id = 'a';
                UPDATE orders SET year = 3 - year WHERE id = 'b';
                RETURN NULL;
            END $$;
            CREATE TRIGGER a_meddle AFTER {event} ON orders FOR EACH ROW
            WHEN (pg_trigger_depth() = 0) EXECUTE FUNCTION meddle()"""
    )
    guard(db)
    import_ids(db)
    enforce(db)
    db.sql("UPDATE orders SET year = 2 WHERE id = 'a'")
    assert db.sql("SELECT id, year FROM orders ORDER BY 1") == [("a", 2), ("b", 1)]
