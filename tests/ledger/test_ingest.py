"""Every verdict, through the procedure and the function."""

import json
import random
import time

import pytest

from support.database import raises
from support.deliveries import NO_WORK, SECRET, add_stripe, call, deliver, event, signature

TRY = "SELECT * FROM webhook.try_ingest_event(%s, %s, %s)"
CALL = "CALL webhook.ingest_event(%s, %s, %s)"
BODY = event("evt_1")


def test_a_new_event_is_recorded_whole(db):
    verdict = deliver(db, BODY)
    assert verdict == ("accepted", 200, None, None, "evt_1", "payment_intent.succeeded")
    row = db.row("SELECT * FROM webhook.events")
    assert (row.source, row.object_id, row.origin, row.raw) == ("stripe", "pi_1", "webhook", BODY)
    assert row.occurred_at.timestamp() == 1_700_000_000
    assert row.secret_id == db.one("SELECT secret_id FROM webhook.secrets")


@pytest.mark.one_server
def test_a_body_of_a_few_kilobytes_stays_in_its_row_and_so_do_the_ids(db):
    noise = random.Random(1).randbytes(1500).hex()
    deliver(db, event("evt_" + "x" * 40, note=noise, id="pi_" + "y" * 40))
    toast = "SELECT pg_relation_size(reltoastrelid) FROM pg_class WHERE relname = 'events'"
    assert db.one(toast) == 0


def test_a_retry_is_a_duplicate(db):
    call(db, BODY)
    assert deliver(db, BODY)[:3] == ("duplicate", 200, None)
    with raises("WH200", 'source "stripe": duplicate'):
        call(db, BODY)
    assert db.one("SELECT count(*) FROM webhook.events") == 1


def test_sources_do_not_share_ids(db):
    add_stripe(db, "other")
    assert deliver(db, BODY).outcome == deliver(db, BODY, "other").outcome == "accepted"


def test_a_rolled_back_event_is_new_again(db):
    db.sql("BEGIN")
    call(db, BODY)
    db.sql("ROLLBACK")
    assert deliver(db, BODY).outcome == "accepted"


def test_the_first_body_stays_and_ten_others_are_kept(db):
    deliver(db, BODY)
    with raises("WH200", "body_differs"):
        call(db, event("evt_1", attempt=99))
    others = [event("evt_1", attempt=n) for n in range(12)]
    for body in [others[0], *others]:
        assert deliver(db, body)[:3] == ("duplicate", 200, "body_differs")
    assert db.one("SELECT raw FROM webhook.events") == BODY
    assert db.column("SELECT raw FROM webhook.variants ORDER BY variant") == others[:10]


def signed(body):
    return lambda: ("stripe", body, signature(body))


def aged(seconds):
    return lambda: ("stripe", BODY, signature(BODY, at=int(time.time()) - seconds))


REJECTIONS = [
    (lambda: ("stripe", BODY, None), 400, "missing_signature", "Stripe-Signature"),
    (lambda: ("stripe", BODY, ""), 400, "missing_signature", "Stripe-Signature"),
    (lambda: ("stripe", BODY, '{"host": "x"}'), 400, "missing_signature", "Stripe-Signature"),
    (lambda: ("stripe", BODY, "{}"), 400, "missing_signature", "Headers"),
    (lambda: ("stripe", BODY, "nonsense"), 400, "malformed_signature", "t="),
    (lambda: ("stripe", BODY, "x" * 100_000), 400, "malformed_signature", "64 KiB"),
    (lambda: ("stripe", BODY, signature(BODY, "whsec_x")), 400, "bad_signature", "secret"),
    (lambda: ("stripe", BODY.replace(b" ", b""), signature(BODY)), 400, "bad_signature", "serial"),
    (aged(400), 400, "timestamp_out_of_range", "clock"),
    (aged(-400), 400, "timestamp_out_of_range", "clock"),
    (lambda: ("Stripe", BODY, signature(BODY)), 404, "unknown_source", "case"),
    (lambda: (None, BODY, signature(BODY)), 404, "unknown_source", "add_source"),
    (lambda: ("s" * 9999, BODY, signature(BODY)), 404, "unknown_source", "add_source"),
    (signed(b" " * (4 * 2**20 + 1)), 413, "body_too_large", "max_body_bytes"),
    (lambda: ("stripe", None, signature(b"")), 422, "unreadable_body", "NULL"),
    (signed(b""), 422, "unreadable_body", "not JSON"),
    (signed(b"id=evt_1"), 422, "unreadable_body", "not JSON"),
    (signed(b'{"type": "x"}'), 422, "no_event_id", "/id"),
    (signed(b'{"id": null}'), 422, "no_event_id", "/id"),
    (signed(b'{"id": ""}'), 422, "bad_event_id", "empty"),
    (signed(b'{"id": {}}'), 422, "bad_event_id", "string or a number"),
    (signed(b'{"id": "a", "id": "b"}'), 422, "bad_event_id", "twice"),
    (signed(b'{"id": "a\\u0000"}'), 422, "bad_event_id", "zero character"),
    (signed(event("e" * 513)), 422, "bad_event_id", "512"),
]


def assert_rejected(db, delivery, status, reason, hint):
    verdict = db.row(TRY, *delivery)
    assert verdict[:3] == ("rejected", status, reason)
    assert hint in verdict.hint
    with raises(f"WH{status}", reason) as caught:
        db.sql(CALL, *delivery)
    assert hint in caught.value.diag.message_hint
    assert db.one("SELECT count(*) FROM webhook.events") == 0


def test_each_rejection_has_its_status_reason_and_hint_and_reserves_nothing(db, subtests):
    for number, (delivery, *expected) in enumerate(REJECTIONS):
        with subtests.test(expected[1], number=number):
            assert_rejected(db, delivery(), *expected)
    assert deliver(db, BODY).outcome == "accepted"


def test_a_paused_source_answers_503(db):
    db.sql("""SELECT webhook.alter_source('stripe', '{"paused": true}')""")
    assert_rejected(db, signed(BODY)(), 503, "source_paused", "alter_source")


def test_a_source_without_a_secret_answers_503(db):
    db.sql("SELECT webhook.retire_secret(source, secret_id) FROM webhook.secrets")
    assert_rejected(db, signed(BODY)(), 503, "no_active_secret", "add_secret")


def test_limits_are_options(db):
    options = json.dumps({"tolerance_seconds": 1000, "max_body_bytes": len(BODY)})
    db.sql("SELECT webhook.alter_source('stripe', %s)", options)
    assert db.row(TRY, *aged(900)()).outcome == "accepted"
    assert deliver(db, BODY + b" ").reason == "body_too_large"


@pytest.mark.parametrize(
    "headers",
    [
        lambda sig: sig.replace(",", ", "),
        lambda sig: f" {sig}\r\n",
        lambda sig: json.dumps({"STRIPE-SIGNATURE": sig, "Authorization": "x"}),
        lambda sig: json.dumps({"stripe-signature": [sig]}),
        lambda sig: json.dumps({"Stripe-Signature": sig.split(",")}),
        lambda sig: json.dumps({"stripe-signature": f"{sig}, {sig}"}),
    ],
)
def test_headers_as_frameworks_hand_them_over(db, headers):
    assert db.row(TRY, "stripe", BODY, headers(signature(BODY))).outcome == "accepted"


def test_headers_are_never_echoed(db):
    sig = json.dumps({"authorization": "hunter2", "stripe-signature": "t=hunter2,v1=hunter2"})
    assert "hunter2" not in str(db.row(TRY, "stripe", BODY, sig))
    with raises("WH400") as caught:
        db.sql(CALL, "stripe", BODY, sig)
    assert "hunter2" not in f"{caught.value}{caught.value.diag.context}"


def test_a_set_of_deliveries_loads_in_one_statement(db):
    outcomes = db.sql(
        """SELECT outcome, count(*) FROM generate_series(1, 300) n,
                  convert_to(format('{"id": %%s}', n %% 100), 'UTF8') raw,
                  webhook.try_ingest_event('stripe', raw, webhook.sign_delivery('stripe', raw, %s))
           GROUP BY 1 ORDER BY 1""",
        SECRET,
    )
    assert outcomes == [("accepted", 100), ("duplicate", 200)]


@pytest.mark.one_server
@pytest.mark.native("`CREATE EXTENSION` and `ALTER EXTENSION`")
def test_the_extension_can_be_dropped_and_made_again_in_one_session(db):
    with db.transaction():
        deliver(db, BODY)
        db.sql("DROP EXTENSION webhook_ledger CASCADE")
    db.sql("CREATE EXTENSION webhook_ledger")
    assert deliver(db, BODY).reason == "unknown_source"
    db.sql("SELECT webhook.add_source('stripe', 'stripe', 'whsec_new', %s)", NO_WORK)
    assert deliver(db, BODY).reason == "bad_signature"
    db.sql("SELECT webhook.add_secret('stripe', %s)", SECRET)
    assert deliver(db, BODY).outcome == "accepted"
