"""A ledger with something in every table, and a way to tell whether it has all survived."""

from support.database import raises
from support.deliveries import SECRET, add_stripe, deliver, event, take_key
from support.jobs import claim, complete, fail, subscribe

RELATIONS = """SELECT oid::regclass::text, relkind FROM pg_class
               WHERE relnamespace = 'webhook'::regnamespace AND relkind IN ('r', 'S') ORDER BY 1"""
GRANTS = """
    SELECT name, grantee::regrole::text, privilege_type
    FROM (SELECT relname, coalesce(relacl, acldefault('r', relowner)) FROM pg_class
          WHERE relnamespace = 'webhook'::regnamespace AND relkind IN ('r', 'v')
          UNION ALL SELECT proname, coalesce(proacl, acldefault('f', proowner)) FROM pg_proc
          WHERE pronamespace = 'webhook'::regnamespace
          UNION ALL SELECT nspname, nspacl FROM pg_namespace WHERE nspname = 'webhook'
         ) o (name, acl), aclexplode(acl)
    WHERE grantee <> 'postgres'::regrole
      AND privilege_type <> 'MAINTAIN' -- which every owner gains on the way to PostgreSQL 17
    ORDER BY 1, 2, 3"""


def fill(db):
    add_stripe(db)
    db.sql("SELECT webhook.add_source('hub', 'github', %s)", SECRET)
    subscribe(db)
    take_key(db, "a", "k", "f")
    for level in ("ingest", "work", "read", "admin"):
        db.role(level)
    for body in (event("old"), event("old", attempt=2), b'{"id": "odd", "x": "\xff\\u0000"}'):
        deliver(db, body)
    db.sql("SELECT webhook.recover_event('hub', '{}', 'id'), webhook.confirm()")
    done, _ = claim(db, 2)
    complete(db, done)
    fail(db, done)
    db.sql(
        """SELECT webhook.define_provider('acme', '{"header": "X-Sig", "id": "/id"}'),
                  webhook.add_source('acme', 'acme', 's',
                                     '{"keep_rejected": 5, "keep_headers": ["a"]}');
           SELECT webhook.receive('acme', raw, sig)
           FROM convert_to('{"id": 1}', 'UTF8') raw,
                unnest(ARRAY[webhook.sign_delivery('acme', raw, 's', '{"headers": {"a": "b"}}'),
                             '00']) sig;
           SELECT webhook.confirm()"""
    )
    db.sql(
        """SELECT webhook.subscribe('again', 'acme'), webhook.enqueue_jobs('again', 'acme');
           SELECT webhook.complete_job(receipt) FROM webhook.claim_jobs('again');
           SELECT webhook.once('a', 'linked'), webhook.confirm();
           SELECT webhook.replay_jobs('again', 'acme', '-infinity'),
                  webhook.add_source('gone', 'hmac', 's', '{"paused": true}')"""
    )
    db.sql(
        """SELECT webhook.add_source('app', 'local'), webhook.subscribe('c', 'app');
           SELECT webhook.emit('app', 'due', 'k'), webhook.bookmark('hub', 'reconcile', '1');
           SELECT webhook.once('a', 'answered'); SELECT webhook.remember('a', 'answered', '[1]')"""
    )
    db.sql("CALL webhook.remove_source('gone')")
    db.sql("INSERT INTO webhook._transmissions VALUES ('paypal', 't', 'digest')")
    db.sql(
        """CREATE TABLE orders (id text, paid bool);
           INSERT INTO orders VALUES ('o1', true), ('o1', true), ('o2', true);
           SELECT webhook.guard_table('orders', 'id', 'in_table', 'stripe', 'ship', 'paid');
           UPDATE orders SET paid = false WHERE id = 'o2';
           INSERT INTO orders VALUES ('o2', true)"""
    )
    db.sql("CALL webhook.import_table('orders')")
    db.sql("SELECT webhook.enforce_table('orders')")
    db.sql("SELECT webhook._import_position(guard_id, 'orders') FROM webhook._guards")
    db.sql(
        """INSERT INTO webhook._guard_backlog
           SELECT guard_id, 'o1', true, now() FROM webhook._guards;
           INSERT INTO webhook._guard_partitions SELECT guard_id, '1/2' FROM webhook._guards"""
    )


def contents(db):
    """Every row, sequence and grant. A table added later must be filled too, or this fails."""
    found = {"grants": db.sql(GRANTS), "guards": db.sql("SELECT * FROM webhook.guarded_tables")}
    for name, kind in db.sql(RELATIONS):
        row = "t::text" if kind == "r" else "last_value, is_called"
        found[name] = db.sql(f"SELECT {row} FROM {name} t ORDER BY 1")
        assert found[name] or name == "webhook._commits", f"fill() leaves {name} empty"
    return found


def assert_promises_hold(db):
    assert deliver(db, event("old")).outcome == "duplicate"
    assert deliver(db, event("new")).outcome == "accepted"
    assert db.one("SELECT webhook.once('a', 'k')") is False
    with raises("23505"):
        db.sql("INSERT INTO orders VALUES ('o1', true)")
    with raises("42501"):
        db.sql("DELETE FROM webhook.events")
    if db.one("SELECT edition FROM webhook.version()") == "native":
        with raises("2BP01", "drop_guard"):
            db.sql("DROP EXTENSION webhook_ledger")
