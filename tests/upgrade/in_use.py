"""A ledger in use, made in a way that every release allows."""

from dataclasses import dataclass

from support.database import Database, raises
from support.deliveries import SECRET, call, deliver, event, take_key
from support.jobs import claim, complete, ids, send, subscribe
from support.releases import allow_no_work

LEVELS = ("ingest", "work", "read", "admin")
COLUMNS = """
    SELECT c.oid::regclass::text, string_agg(quote_ident(attname), ', ' ORDER BY attnum)
    FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped
    WHERE relnamespace = 'webhook'::regnamespace AND relkind IN ('r', 'S') AND attname <> 'log_cnt'
    GROUP BY 1"""


@dataclass
class Used:
    db: Database
    roles: dict  # A role's name for each level.
    running: list  # Claimed jobs.


def put_to_use(db, guards=True):
    db.sql("SELECT webhook.add_source('stripe', 'stripe', %s)", SECRET)
    db.sql("SELECT webhook.add_source('hub', 'github', %s)", SECRET)
    allow_no_work(db)
    allow_no_work(db, "hub")
    subscribe(db, "c")
    subscribe(db, "in_order", ordered=True)
    roles = {level: db.role(level).user for level in LEVELS}
    for number, event_id in enumerate(("done", "first", "second")):
        send(db, event_id, created=1_700_000_000 + number)
    deliver(db, event("first", attempt=2))
    deliver(db, event("forged"), secret="whsec_other")
    take_key(db, "a", "k", "f")
    db.sql("SELECT webhook.recover_event('hub', '{}', 'id')")
    db.sql("INSERT INTO webhook._transmissions VALUES ('paypal', 't', 'digest')")
    running = []
    for consumer in ("c", "in_order"):
        complete(db, *claim(db, 1, consumer=consumer))
        running += claim(db, 1, consumer=consumer)
    if guards:
        db.sql(
            """CREATE TABLE orders (id text, paid bool);
               GRANT SELECT ON orders TO PUBLIC;
               INSERT INTO orders VALUES ('o1', true), ('o1', true), ('o2', true);
               SELECT webhook.guard_table('orders', 'id', 'in_table', 'stripe', 'ship', 'paid');
               UPDATE orders SET paid = false WHERE id = 'o2';
               INSERT INTO orders VALUES ('o2', true)"""
        )
        db.sql("CALL webhook.import_table('orders')")
        db.sql("SELECT webhook.enforce_table('orders')")
    return Used(db, roles, running)


def rows(db, columns):
    """What the tables hold in these columns, which come from the query COLUMNS."""
    return {
        table: sorted(db.column(f"SELECT ROW({names})::text FROM {table}"))
        for table, names in columns
    }


def assert_it_carries_on(used, db, guards=True):
    """Each role goes on in `db` from where `put_to_use` stopped."""
    receiver, worker, reader, admin = (db.another(used.roles[level]) for level in LEVELS)
    allow_no_work(admin)
    assert deliver(receiver, event("second", created=1_700_000_002)).outcome == "duplicate"
    with raises("WH200"):
        call(receiver, event("first"))
    assert receiver.one("SELECT webhook.once('a', 'k')") is False
    with raises("WH409"):
        receiver.sql("SELECT webhook.once('a', 'k', 'another')")

    assert claim(worker, consumer="in_order") == []
    assert ids(used.running) == ["first", "first"]
    assert all(complete(worker, job) for job in used.running)
    send(receiver, "third", created=1_700_000_003)
    assert ids(claim(worker)) == ["second", "third"]
    for expected in ("second", "third"):
        [job] = claim(worker, consumer="in_order")
        assert (job.event_id, job.ordering) == (expected, "current")
        complete(worker, job)

    assert reader.column("SELECT event_id FROM webhook.variants WHERE source = 'stripe'") == [
        "first"
    ]
    health = "SELECT accepted_24h, rejected_24h FROM webhook.health WHERE source = 'stripe'"
    assert reader.row(health) == (4, 1)
    assert admin.one("SELECT webhook.add_source('later', 'stripe', %s)", SECRET)
    assert subscribe(admin, source="later")
    assert admin.one("SELECT webhook.erase_body('stripe', 'done')")
    with raises("42501"):
        db.sql("DELETE FROM webhook.events")
    if guards:
        with raises("23505"):
            db.sql("INSERT INTO orders VALUES ('o1', true)")
        db.sql("INSERT INTO orders VALUES ('o3', true)")
        assert deliver(receiver, event("o3")).reason == "legacy"
        assert admin.column("SELECT id FROM webhook.audit_table('orders', 'id')") == ["o1", "o2"]
