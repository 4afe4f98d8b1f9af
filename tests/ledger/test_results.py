"""A retried request gets its first answer."""

import hashlib
import json
import random
from decimal import Decimal

import pytest

from support.database import raises
from support.deliveries import take_key

ONCE = "SELECT webhook.once('pay', %s)"
REMEMBER = "SELECT webhook.remember('pay', %s, %s)"
RECALL = "SELECT webhook.recall('pay', %s)"


def fingerprint(db, text):
    return db.one("SELECT webhook.fingerprint(%s)", text)


@pytest.mark.parametrize(
    ("text", "digested"),
    [
        ("{}", "{}"),
        ("null", "null"),
        (
            '{"bb":1.0,"a":[1.50,-0.0,1e2,100,0.101],"ab":true}',
            '{"a": [1.5, 0, 100, 100, 0.101], "ab": true, "bb": 1}',
        ),
        ('{"1.0":"2.50 \\" 3.0 \\\\","k":4.00}', '{"k": 4, "1.0": "2.50 \\" 3.0 \\\\"}'),
        ('["\\u00e9\\n",9007199254740993.10]', '["é\\n", 9007199254740993.1]'),
    ],
)
def test_fingerprints_are_frozen(db, text, digested):
    assert fingerprint(db.role(), text) == hashlib.sha256(digested.encode()).hexdigest()


def any_json(rng, depth=2):
    match rng.randrange(5 if depth else 3):
        case 0:
            return Decimal(rng.choice([0, 1, 10, 101, -5, 2**64, 2**64 + 1])) / 10 ** rng.randrange(
                3
            )
        case 1:
            return "".join(rng.choices(["1", ".0", '"', "\\", "é"], k=rng.randrange(3)))
        case 2:
            return rng.choice([None, "true"])
        case 3:
            return [any_json(rng, depth - 1) for _ in range(rng.randrange(3))]
    return {key: any_json(rng, depth - 1) for key in rng.sample(["a", "1.0", "bb"], 2)}


def written(rng, value):
    space = rng.choice(["", " ", "\n"])
    match value:
        case Decimal():
            return rng.choice([f"{value:f}", f"{value:.5f}", f"{value * 100:f}e-2"])
        case list():
            return f"[{space}{','.join(written(rng, item) for item in value)}]"
        case dict():
            keys = rng.sample(sorted(value), len(value))
            return "{" + ",".join(f'"{k}":{space}{written(rng, value[k])}' for k in keys) + "}"
    return json.dumps(value, ensure_ascii=rng.random() < 0.5)


def test_two_fingerprints_are_equal_exactly_if_their_json_is(db):
    rng = random.Random(1)
    values = [any_json(rng) for _ in range(300)] * 2
    query = "SELECT webhook.fingerprint(t::jsonb) FROM unnest(%s::text[]) t"
    pairs = list(zip(values, db.column(query, [written(rng, v) for v in values]), strict=True))
    assert [(a, b) for a, x in pairs for b, y in pairs if (a == b) != (x == y)] == []


def test_a_missing_or_huge_request_has_no_fingerprint(db):
    assert db.one("SELECT webhook.fingerprint(to_jsonb(repeat('1.0 ', 1000000)))")
    for request in ("NULL", "to_jsonb(repeat('x', 4 << 20))", "to_jsonb(repeat('x', 40 << 20))"):
        with raises("22023"):
            db.sql(f"SELECT webhook.fingerprint({request})")


def test_racing_requests_all_get_the_first_answer(db):
    def request(app, number):
        with app.transaction():
            if app.one(ONCE, "k"):
                app.sql(REMEMBER, "k", str(number))
            return app.one(RECALL, "k")

    [answer] = set(db.role("work").race(8, request))
    assert answer in range(8)


def test_only_the_transaction_that_took_a_key_gives_it_a_result(db):
    app = db.role("work")
    take_key(app, "pay", "earlier")
    for key in ("earlier", "never"):
        with raises("55000", "did not take"):
            app.sql(REMEMBER, key, "1")
    with raises("55000"), app.transaction():
        assert app.one(ONCE, "mine")
        take_key(db, "pay", "meanwhile")
        app.sql(REMEMBER, "meanwhile", "1")
    with app.transaction():
        take_key(app, "pay", "in a savepoint")
        for result in ("1", '{"n": 2}'):
            app.sql(REMEMBER, "in a savepoint", result)
    assert [app.one(RECALL, key) for key in ("in a savepoint", "earlier")] == [{"n": 2}, None]


def test_it_counts_as_the_work_of_a_key(db):
    db.sql("SELECT webhook.remember('pay', 'k', '1') WHERE (SELECT webhook.once('pay', 'k'))")
    assert db.one(RECALL, "k") == 1


@pytest.mark.parametrize("result", [None, json.dumps("x" * (1 << 20))], ids=["NULL", "huge"])
def test_a_bad_result_stores_nothing(db, result):
    with raises("22023"), db.transaction():
        db.sql(ONCE, "k")
        db.sql(REMEMBER, "k", result)
    assert take_key(db, "pay", "k") is True


def test_a_purge_clears_results_by_age_and_keeps_their_keys(db):
    db.sql(
        """DO 'BEGIN FOR n IN 1 .. 1500 LOOP
               PERFORM webhook.once(''pay'', n::text);
               PERFORM webhook.remember(''pay'', n::text, ''1'');
           END LOOP; END'"""
    )
    db.sql("CALL webhook.purge_bodies('1 hour')")
    db.sql("CALL webhook.purge_bodies('0', 'stripe')")
    assert db.one(RECALL, "1") == 1
    db.role("admin").sql("CALL webhook.purge_bodies('0')")
    assert [db.one(RECALL, key) for key in ("1", "1500")] == [None, None]
    assert db.one(ONCE, "1") is False


def test_a_reconciler_keeps_its_place(db):
    admin, query = db.role("admin"), "SELECT webhook.bookmark('stripe', 'events', %s)"
    assert [admin.one(query, place) for place in (None, "1", "2", None)] == [None, 1, 2, 2]
