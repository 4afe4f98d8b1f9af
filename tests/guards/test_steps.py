"""Each step of a migration, and what the table's writers see."""

import psycopg
import pytest

from support.database import raises
from support.deliveries import call, deliver, event, take_key
from support.editions import EDITION, past_an_old_snapshot
from support.guards import enforce, guard, import_ids, migrate, recorded, status
from support.jobs import states, subscribe

INSERT = "INSERT INTO orders (id, status) VALUES (%s, 'paid')"
PAID = "status = 'paid'"
TARGETS = {
    "source": {"source": "stripe"},
    "action": {"source": None, "action": "ship"},
    "both": {"source": "stripe", "action": "ship"},
}
each_target = pytest.mark.parametrize("target", TARGETS.values(), ids=TARGETS)


@pytest.fixture(autouse=True)
def orders(db):
    db.sql(
        """CREATE TABLE orders (n serial PRIMARY KEY, id text, status text, cents int);
           INSERT INTO orders (id, status, cents) VALUES
               ('twice', 'paid', 10), ('twice', 'paid', 30), ('twice', 'failed', 5),
               ('single', 'paid', 7), ('open', 'new', 1), (NULL, 'paid', 1), (NULL, 'paid', 1)"""
    )


def new_code_starts(db, event_id, target):
    if target["source"]:
        call(db, event(event_id))
    if "action" in target:
        assert take_key(db, "ship", event_id)


def test_an_audit_lists_repeated_ids_and_what_they_cost(db):
    db.sql("SET default_transaction_read_only = on")
    audit = "SELECT * FROM webhook.audit_table('orders', 'id', %s, %s)"
    assert db.sql(audit, None, None) == [("twice", 3, None)]
    if EDITION == "sql":
        with raises("25006"):
            db.sql(audit, "cents", PAID)
        db.sql("RESET default_transaction_read_only")
    assert db.sql(audit, "cents", PAID) == [("twice", 2, 10)]


@each_target
@pytest.mark.parametrize("repeat_when", ["in_table", "in_ledger"])
def test_the_whole_path(db, repeat_when, target):
    subscribe(db)
    arguments = {"repeat_when": repeat_when, "only_when": PAID} | target
    assert [guard(db, **arguments) for _ in "12"] == [True, False]
    db.sql(INSERT, "meanwhile")
    assert status(db) == ("observing", 0, 0)
    with raises("55000", "has not finished"):
        enforce(db)

    before = db.sql("SELECT xmin, ctid, * FROM orders")
    import_ids(db)
    assert db.sql("SELECT xmin, ctid, * FROM orders") == before
    assert status(db) == ("imported", 2, 0)
    db.sql(INSERT, "single")
    assert status(db) == ("imported", 2, 1)
    assert db.column("SELECT id FROM webhook.guard_repeats") == ["single"]

    assert enforce(db) == "enforcing"
    for known in ("twice", "single", "meanwhile"):
        with raises("23505", f"Key (id)=({known}) already exists"):
            db.sql(INSERT, known)
    assert db.one("SELECT webhook.enforce_table('orders', false)") == "imported"
    db.sql(INSERT, "twice")

    assert [db.one("SELECT webhook.unguard_table('orders')") for _ in "12"] == [True, False]
    assert not db.sql("SELECT FROM pg_trigger WHERE tgrelid = 'orders'::regclass")
    db.sql(INSERT, "afterwards")
    expected = ["meanwhile", "single", "twice"]
    assert recorded(db) == (expected if target["source"] else [])
    keys = db.column("SELECT key FROM webhook.once_keys ORDER BY 1")
    assert keys == (expected if "action" in target else [])
    if target["source"]:
        assert deliver(db, event("twice"))[:3] == ("duplicate", 200, "legacy")
    assert db.one("SELECT webhook.enqueue_jobs('c', 'stripe')") == 0
    assert states(db) == {}


@each_target
def test_in_table_lets_new_codes_first_row_pass(db, target):
    migrate(db, **target)
    with db.transaction():
        new_code_starts(db, "together", target)
        db.sql(INSERT, "together")
    new_code_starts(db, "apart", target)
    db.sql(INSERT, "apart")
    for known in ("together", "apart"):
        with raises("23505"):
            db.sql(INSERT, known)


@each_target
def test_in_ledger_stops_old_code_from_repeating_new_code(db, target):
    migrate(db, repeat_when="in_ledger", **target)
    new_code_starts(db, "new", target)
    with raises("23505"):
        db.sql(INSERT, "new")


@pytest.mark.parametrize("isolation", ["read committed", "repeatable read", "serializable"])
def test_concurrent_inserts_of_one_id_leave_one_row(db, isolation):
    migrate(db)

    def insert(db, _):
        db.sql(f"SET default_transaction_isolation = '{isolation}'")
        for n in range(30):
            while True:
                try:
                    db.sql(INSERT, f"raced {n}")
                except psycopg.errors.SerializationFailure:
                    continue
                except psycopg.errors.UniqueViolation:
                    pass
                break

    db.race(6, insert)
    assert db.row("SELECT count(*), count(DISTINCT id) FROM orders WHERE id ~ 'raced'") == (30, 30)


def test_it_behaves_as_a_partial_unique_index(db):
    migrate(db, only_when=PAID)
    db.sql("INSERT INTO orders (id, status) VALUES (NULL, 'paid'), ('twice', 'new')")
    db.sql("UPDATE orders SET cents = 99, id = id, status = status")
    assert "open" not in recorded(db)
    db.sql("UPDATE orders SET status = 'paid' WHERE id = 'open'")
    assert "open" in recorded(db)
    for change in (
        "UPDATE orders SET status = 'paid' WHERE status = 'failed'",
        "UPDATE orders SET id = 'single' WHERE id = 'open'",
        "INSERT INTO orders (id, status) VALUES ('pair', 'paid'), ('pair', 'paid')",
    ):
        with raises("23505"):
            db.sql(change)
    with raises("23505"), db.conn.cursor().copy("COPY orders (id, status) FROM STDIN") as copy:
        copy.write_row(("single", "paid"))


def test_a_row_may_return_to_only_when_but_no_other_may_take_its_place(db):
    migrate(db, only_when=PAID)
    db.sql("UPDATE orders SET status = 'disputed' WHERE id = 'single'")
    with raises("23505"):
        db.sql(INSERT, "single")
    db.sql("UPDATE orders SET status = 'paid' WHERE id = 'single'")
    db.sql("DELETE FROM orders WHERE id = 'single'")
    with raises("23505"):
        db.sql(INSERT, "single")


def test_what_old_code_with_on_conflict_sees(db):
    db.sql("CREATE TABLE markers (id text PRIMARY KEY); INSERT INTO markers VALUES ('old')")
    migrate(db, "markers", repeat_when="in_ledger")
    migrate(db)
    call(db, event("new"))
    mark = "INSERT INTO markers VALUES (%s) ON CONFLICT "
    assert db.sql(mark + "DO NOTHING RETURNING id", "old") == []
    db.sql(mark + "(id) DO UPDATE SET id = excluded.id", "old")
    with raises("23505"):
        db.sql(mark + "DO NOTHING", "new")
    with raises("23505"):
        db.sql(INSERT + " ON CONFLICT DO NOTHING", "single")


def test_no_repeat_commits_after_enforcement_begins(db):
    guard(db)
    import_ids(db)
    writer, stale = db.another(), db.another()
    stale.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    writer.sql("BEGIN")
    writer.sql(INSERT, "single")
    enforcing = db.blocked(lambda: enforce(db))
    writer.sql("COMMIT")
    assert enforcing.result() == "enforcing"
    with raises("23505"):
        past_an_old_snapshot(stale, lambda: stale.sql(INSERT, "single"))


def test_an_observing_guard_gives_old_code_no_new_error(db):
    guard(db)
    writer = db.another()
    writer.sql("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.sql(INSERT, "a")
    writer.sql(INSERT, "a")
    writer.sql("COMMIT")
    assert status(db).repeats_seen == 1


@pytest.mark.parametrize(
    ("arguments", "sqlstate", "text"),
    [
        ({"repeat_when": "always"}, "22023", "in_table or in_ledger"),
        ({"source": None}, "22023", "a source, an action or both"),
        ({"source": "typo"}, "42704", "does not exist"),
        ({"id_column": "ID"}, "42703", "exact case"),
        ({"only_when": "cents"}, "42804", "boolean"),
        ({"only_when": "status = "}, "42601", ""),
        ({"only_when": "now() > '2020-01-01'"}, "22023", "the row alone"),
        ({"only_when": "id IN (SELECT 'a')"}, "0A000", "subquery"),
    ],
    ids=str,
)
def test_a_bad_guard_is_refused_and_leaves_nothing(db, arguments, sqlstate, text):
    with raises(sqlstate, text):
        guard(db, **arguments)
    with raises("55000", "is not guarded"):
        import_ids(db)


def test_a_second_guard_with_other_settings_is_refused(db):
    guard(db)
    with raises("42710", "unguard_table"):
        guard(db, only_when=PAID)


@pytest.mark.parametrize(
    "only_when", ["before(cents)", "before(n => cents)", "labelled(cents)", "xmin::text <> '1'"]
)
def test_only_when_is_refused_wherever_an_index_would_refuse_it(db, only_when):
    db.sql(
        """CREATE FUNCTION before(n int, at timestamptz = now()) RETURNS bool
           IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN n < extract(epoch FROM at); END';
           CREATE FUNCTION labelled(n int, x float8 = random()) RETURNS bool
           IMMUTABLE RETURN n > x"""
    )
    with pytest.raises(psycopg.Error):
        db.sql(f"CREATE INDEX ON orders (id) WHERE {only_when}")
    with raises("22023", "the row alone"):
        guard(db, only_when=only_when)
    with raises("22023", "the row alone"):
        db.sql("SELECT webhook.audit_table('orders', 'id', only_when => %s)", only_when)
    assert guard(db, only_when="labelled(cents, 0.5)")


@pytest.mark.parametrize("nesting", ["", "SAVEPOINT s;"])
def test_a_trigger_that_updates_a_new_row_makes_no_repeat(db, nesting):
    db.sql(
        """CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS
               'BEGIN UPDATE orders SET cents = 1 WHERE n = new.n; RETURN NULL; END';
           CREATE TRIGGER a_touch AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION touch()"""
    )
    guard(db)
    db.sql(f"BEGIN; {nesting} INSERT INTO orders (id) VALUES ('observed'); COMMIT")
    import_ids(db)
    enforce(db)
    db.sql(f"BEGIN; {nesting} INSERT INTO orders (id) VALUES ('enforced'); COMMIT")
    assert status(db).repeats_seen == 0
    with raises("23505"):
        db.sql(INSERT, "enforced")
