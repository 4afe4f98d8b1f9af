"""Searching bodies."""

import re

import pytest

from support.database import raises
from support.deliveries import add_stripe, deliver, event
from support.jobs import send


def find(db, text, arguments=""):
    return db.sql(f"SELECT * FROM webhook.find(%s{arguments})", text)


def test_it_finds_a_payments_refunds_and_rejections_newest_first(db):
    add_stripe(db, "other")
    send(db, "paid", id="pi_7")
    send(db, "unrelated")
    deliver(db, event("refunded", "refund.created", id="re_1", payment_intent="pi_7"), "other")
    deliver(db, event("disputed", payment_intent="pi_7"), secret="whsec_wrong")
    assert [row[1:] for row in find(db.role("read"), "pi_7")] == [
        ("stripe", None, None, None, "rejection"),
        ("other", "refunded", "refund.created", "re_1", "event"),
        ("stripe", "paid", "payment_intent.succeeded", "pi_7", "event"),
    ]
    assert [row.event_id for row in find(db, "pi_7", ", 'other'")] == ["refunded"]
    assert find(db, "pi_7", ", since => '0'") == []


def test_the_text_is_literal(db):
    send(db, "plain", note="abc")
    send(db, "marks", note="a%c a_c a.c it's")
    for text in ("a%c", "a_c", "a.c", "it's"):
        assert [row.event_id for row in find(db, text)] == ["marks"]
    assert find(db, "ABC") == find(db, "\\") == []


def test_a_last_row_says_what_it_has_not_seen(db):
    send(db, "a", "b", "c")
    assert [row.what for row in find(db, "pi_1", ", max_rows => 3")] == ["event"] * 3
    *rows, last = find(db, "pi_1", ", max_rows => 2")
    assert [row.event_id for row in rows] == ["c", "b"] and "max_rows" in last.what
    rest = find(db, "pi_1", ", " + re.search("until => '.*'", last.what)[0])
    assert [row.event_id for row in rest] == ["a"]
    [last] = find(db, "pi_1", ", time_limit => '0'")
    assert last.source is None and "time_limit" in last.what

    db.sql("SELECT webhook.erase_body('stripe', 'b')")
    *rows, last = find(db, "pi_1")
    assert len(rows) == 2 and "purged" in last.what


@pytest.mark.parametrize("gap", ["1 microsecond", "1 minute"])
def test_it_misses_nothing_across_pages_and_sources(db, gap):
    for number in range(3):
        add_stripe(db, str(number))
    db.sql(
        """INSERT INTO webhook.events (source, event_id, received_at, origin, raw)
           SELECT n %% 3, n, now() - interval '1 day' - n / 2 * %s::interval, 'recovered',
                  convert_to('<' || n %% 7 || '>', 'UTF8')
           FROM generate_series(1, 35000) n""",
        gap,
    )
    rows = find(db, "<3>", ", max_rows => 10000, time_limit => '1 minute'")
    assert [int(row.event_id) for row in rows] == list(range(3, 35000, 7))


@pytest.mark.parametrize(
    "arguments",
    ["NULL", "''", "repeat('x', 513)", "'a', since => '-1 day'", "'a', max_rows => 0"],
)
def test_bad_arguments(db, arguments):
    with raises("22023"):
        db.sql(f"SELECT webhook.find({arguments})")
