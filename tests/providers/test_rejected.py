"""Rejected deliveries that are kept, and judged again once the right secret is there."""

import json
import time
from itertools import chain

import pytest

from providers import signers
from providers.defined import Defined, mac, receive
from providers.keys import CERTIFICATE, OTHER_CERTIFICATE, Certificate
from providers.signers import SECRET, TOPIC
from providers.source import ACCEPTED, DUPLICATE, FORGED, Source
from providers.table import Delivery, encode
from support.database import raises
from support.deliveries import SECRET as STRIPE_SECRET
from support.deliveries import event, signature
from support.jobs import claim, ids, subscribe

SNS_URL = "https://sns.eu-west-1.amazonaws.com/SimpleNotificationService-9c64.pem"


def listed(source, column="raw"):
    query = f"SELECT {column} FROM webhook.rejected_deliveries WHERE source = %s"
    return source.db.column(query + " ORDER BY received_at", source.name)


def retry(source, db=None):
    return (db or source.db).one("SELECT webhook.retry_rejected(%s)", source.name)


def add_secret(source, secret=SECRET):
    return source.db.one("SELECT webhook.add_secret(%s, %s)", source.name, secret)


def alter(source, **options):
    source.db.sql("SELECT webhook.alter_source(%s, %s::jsonb)", source.name, json.dumps(options))


def subscribed(source, event_types=None):
    subscribe(source.db, source.name, source.name, event_types)
    return source


def jobs(source):
    return sorted(ids(claim(source.db, 1000, consumer=source.name)))


def misconfigured(db, changes=None, **options):
    return Defined(db, changes, "the wrong secret", **({"keep_rejected": 100} | options))


def message(message_id, certificate=OTHER_CERTIFICATE, url=SNS_URL, **changes):
    fields = signers.sns_message(MessageId=message_id, certificate=certificate, **changes)
    return encode(fields | {"SigningCertURL": url})


def test_an_sns_certificate_that_changes_in_mid_stream_loses_nothing(bare):
    sns, forger = subscribed(Source(bare, "sns")), Certificate()
    stream = [message("1", CERTIFICATE), message("2"), message("x", forger), message("3")]
    stream += [message("2"), message("4", CERTIFICATE), message("y", TopicArn=TOPIC + "2")]
    statuses = [receive(bare, sns.name, body).http_status for body in stream]
    assert statuses == [200, 503, 503, 503, 503, 200, 503]
    waiting = "SELECT count(*) FROM webhook.doctor() d WHERE d::text ~ %s"
    assert bare.one(waiting, "has 4 rejections waiting for a certificate") == 1
    assert retry(sns) == 0

    add_secret(sns, OTHER_CERTIFICATE.pem)
    assert [retry(sns), retry(sns)] == [2, 0]
    assert jobs(sns) == sns.ids() == ["1", "2", "3", "4"]
    assert listed(sns) == [stream[2], stream[6]]
    assert receive(bare, sns.name, message("3")).outcome == "duplicate"
    bare.sql("CALL webhook.purge_bodies('0')")
    assert bare.one(waiting, "wait for a certificate") == 0


@pytest.mark.parametrize(
    "provider",
    ["stripe", "slack", "standard_webhooks", "shopify", "coinbase_cdp", "hmac", "adyen", "paypal"],
)
def test_a_wrong_secret_for_a_while_loses_nothing(new_source, provider):
    wrong = OTHER_CERTIFICATE.pem if provider == "paypal" else "FF" * 16
    source = subscribed(new_source(provider, wrong, keep_rejected=10))
    body, headers = source.row.deliver()
    forged = body.replace(b"1250", b"9250") + b" "
    for sent in (forged, body):
        assert source.answer(Delivery(sent, headers | {"Authorization": "hunter2"})) == FORGED
    kept = source.db.column("SELECT sig FROM webhook._rejected WHERE source = %s", source.name)
    assert "hunter2" not in str(kept)

    add_secret(source, source.row.secret)
    assert retry(source) == len(source.ids()) > 0
    assert jobs(source) == source.ids()
    assert listed(source) == [forged]
    assert {verdict.outcome for verdict in source.verdicts(source.row.deliver())} == {"duplicate"}


@pytest.mark.parametrize(
    "shape", [lambda h: h["X-Sig"], lambda h: list(h.items()), lambda h: {"HTTP_X_SIG": h["X-Sig"]}]
)
def test_every_shape_of_sig_is_kept(ledger, shape):
    acme, body = subscribed(misconfigured(ledger)), b'{"id": "a"}'
    assert acme.answer(body, shape({"X-Sig": mac(body)})) == FORGED
    add_secret(acme)
    assert retry(acme) == 1


def test_a_retried_event_keeps_its_headers(ledger):
    acme, body = subscribed(misconfigured(ledger, keep_headers=["X-Shop"])), b'{"id": "a"}'
    acme.receive(body, {"X-Sig": mac(body), "X-Shop": "s"})
    add_secret(acme)
    retry(acme)
    assert ledger.one("SELECT webhook.event_headers(%s, 'a')", acme.name) == {"x-shop": "s"}


def test_a_signed_time_is_judged_as_of_arrival(ledger):
    timed = {"format": "{timestamp},{signature}", "signs": "{timestamp}{body}"}
    acme, now = subscribed(misconfigured(ledger, timed)), int(time.time())
    for body, at in {b'{"id": "fresh"}': now - 3600, b'{"id": "replay"}': now - 7200}.items():
        acme.receive(body, f"{at},{mac(b'%d' % at + body)}")
    earlier = "UPDATE webhook._rejected SET received_at = received_at - interval '1 hour'"
    ledger.sql(earlier + " WHERE source = %s", acme.name)
    add_secret(acme)
    assert retry(acme) == 1
    assert acme.ids() == ["fresh"]


def test_a_secret_that_has_since_been_retired_proves_nothing(ledger):
    acme = subscribed(misconfigured(ledger, paused=True))
    leaked = add_secret(acme)
    assert acme.answer(b'{"id": "a"}') == ("rejected", "source_paused")
    assert retry(acme) == 0
    ledger.sql("SELECT webhook.retire_secret(%s, %s)", acme.name, leaked)
    alter(acme, paused=False)
    assert (retry(acme), acme.ids()) == (0, [])


def test_it_is_judged_with_todays_options(ledger):
    acme = subscribed(Defined(ledger, keep_rejected=5))
    assert acme.answer(b'{"key": "a"}') == ("rejected", "no_event_id")
    alter(acme, event_id=["/key"])
    assert (retry(acme), acme.ids()) == (1, ["a"])


def test_an_event_that_would_get_no_job_stays_listed_and_unrecorded(ledger):
    acme = misconfigured(ledger, {"batch": "", "type": "/type"})
    body = b'[{"id": "a", "type": "paid"}, {"id": "b", "type": "other"}]'
    acme.receive(body)
    add_secret(acme)
    assert (retry(acme), acme.ids(), listed(acme)) == (0, [], [body])
    subscribed(acme, ["paid"])
    assert (retry(acme), acme.ids(), listed(acme)) == (1, ["a"], [body])
    assert acme.answer(body) == ACCEPTED
    assert (retry(acme), jobs(acme), listed(acme)) == (0, ["a"], [])


def test_a_handshake_leaves_the_list_and_is_no_event(ledger):
    acme = subscribed(misconfigured(ledger, {"handshakes": [{"when": {"/id": "ping"}}]}))
    acme.receive(b'{"id": "ping"}')
    add_secret(acme)
    assert (retry(acme), acme.ids(), listed(acme)) == (0, [], [])


@pytest.mark.parametrize(
    ("option", "entry", "is_retried"),
    [
        (None, "receive", True),
        (None, "try_ingest_event", False),
        (None, "0.2.0", False),
        (True, "receive", False),
        (False, "try_ingest_event", True),
        (False, "0.2.0", True),
    ],
)
def test_a_delivery_whose_receiver_does_the_work_stays_listed(ledger, option, entry, is_retried):
    acme, body = subscribed(misconfigured(ledger, confirm=option)), b'{"id": "a"}'
    call = entry.replace("0.2.0", "receive")
    ledger.sql(f"SELECT * FROM webhook.{call}(%s, %s, %s)", acme.name, body, mac(body))
    if entry == "0.2.0":
        ledger.sql("UPDATE webhook._rejected SET entry = NULL WHERE source = %s", acme.name)
    add_secret(acme)
    expected = (1, ["a"], []) if is_retried else (0, [], [body])
    assert (retry(acme), jobs(acme), listed(acme)) == expected


def test_with_no_option_a_wrong_secret_loses_nothing(bare):
    bare.sql("SELECT webhook.add_source('stripe', 'stripe', 'whsec_mistyped')")
    subscribe(bare)
    body = event("a")
    assert receive(bare, "stripe", body, signature(body)).http_status == 400
    bare.sql("SELECT webhook.add_secret('stripe', %s)", STRIPE_SECRET)
    assert bare.one("SELECT webhook.retry_rejected('stripe')") == 1
    assert ids(claim(bare)) == ["a"]


@pytest.mark.parametrize("paused", [False, True])
@pytest.mark.parametrize("sig", [None, "", "junk", "t=1", '{"Host": "a"}'])
def test_a_request_with_no_well_formed_signature_is_never_kept(new_source, sig, paused):
    stripe = new_source("stripe", paused=paused)
    assert receive(stripe.db, stripe.name, b"{}", sig).outcome == "rejected"
    assert listed(stripe) == []


def test_a_test_event_is_not_retried_into_a_source_that_has_been_live(new_source):
    def marked(event_id, live):
        body = json.dumps({"id": event_id, "livemode": live}).encode()
        return body, signature(body, SECRET)

    for has_been_live in (False, True):
        stripe = subscribed(new_source("stripe", SECRET))
        if has_been_live:
            assert receive(stripe.db, stripe.name, *marked("live", True)).outcome == "accepted"
        assert receive(stripe.db, stripe.name, *marked("test", False)).outcome == "ignored"
        assert (retry(stripe), listed(stripe, "reason")) == (0, ["test_event"])
        alter(stripe, test_mode=True)
        retry(stripe)
        assert stripe.ids() == (["live"] if has_been_live else ["test"])


def test_a_live_event_that_a_test_source_kept_is_not_lost(new_source):
    stripe = subscribed(new_source("stripe", SECRET, test_mode=True))
    body = b'{"id": "live", "livemode": true}'
    assert receive(stripe.db, stripe.name, body, signature(body, SECRET)).http_status == 503
    assert retry(stripe) == 0
    alter(stripe, test_mode=None)
    assert (retry(stripe), jobs(stripe)) == (1, ["live"])


def test_an_unknown_source_cannot_be_retried(ledger):
    with raises("42704"):
        ledger.sql("SELECT webhook.retry_rejected('absent')")


def test_retries_that_race_each_other_and_the_sender_make_each_event_once(ledger):
    acme = subscribed(misconfigured(ledger))
    bodies = [b'{"id": %d}' % number for number in range(40)]
    for body in bodies:
        acme.receive(body)
    add_secret(acme)

    def work(db, number):
        if number % 2:
            return retry(acme, db)
        answers = [receive(db, acme.name, body, mac(body)) for body in reversed(bodies)]
        return sum(answer.outcome == "accepted" for answer in answers)

    assert sum(ledger.race(6, work)) == len(jobs(acme)) == 40
    assert listed(acme) == []


def test_what_is_not_kept(ledger):
    plain, small = Defined(ledger, keep_rejected=0), misconfigured(ledger, max_body_bytes=12)
    assert plain.answer(b"{}", "00") == FORGED
    assert small.receive(b" " * 13).http_status == 413
    with raises("WH400"):
        ledger.sql("CALL webhook.ingest_event(%s, '{}', '00')", small.name)
    ledger.sql("SELECT webhook.recover_event(%s, '{}')", small.name)
    add_secret(small)
    assert [small.answer(b'{"id": 1}') for _ in range(2)] == [ACCEPTED, DUPLICATE]
    assert listed(plain) == listed(small) == []


def test_a_new_one_replaces_the_oldest(ledger):
    acme = misconfigured(ledger, keep_rejected=3)
    for number in range(5):
        acme.receive(b"%d" % number)
    assert listed(acme) == [b"2", b"3", b"4"]
    alter(acme, keep_rejected=1)
    acme.receive(b"5")
    assert listed(acme) == [b"5"]


@pytest.mark.parametrize(
    ("size", "rounds", "most", "isolation"),
    [
        (10, 25, 20, "read committed"),
        (10, 25, 20, "repeatable read"),
        (4 << 20, 3, 15, "read committed"),
    ],
)
def test_a_flood_stays_within_both_caps(ledger, size, rounds, most, isolation):
    acme = misconfigured(ledger, keep_rejected=20)
    query = "SELECT http_status FROM webhook.receive(%s, repeat('x', %s)::bytea, '00')"

    def flood(db, _):
        db.sql("SELECT set_config('default_transaction_isolation', %s, false)", isolation)
        with db.another() as watcher:
            count = "SELECT count(*) FROM webhook.rejected_deliveries WHERE source = %s"
            return [
                (db.one(query, acme.name, size), watcher.one(count, acme.name))
                for _ in range(rounds)
            ]

    statuses, counts = zip(*chain(*ledger.race(8, flood)), strict=True)
    assert set(statuses) == {400}
    # A caller cannot see what the other seven are keeping or dropping.
    assert 0 < max(counts) <= most + 14
    ledger.sql(query, acme.name, size)
    assert len(listed(acme, "1")) <= most


@pytest.mark.one_server
def test_an_open_transaction_holds_up_no_rejection(ledger):
    acme = misconfigured(ledger)
    with ledger.another() as other, ledger.transaction():
        acme.receive(b"1")
        assert receive(other, acme.name, b"2", "00").http_status == 400
    assert listed(acme) == [b"1", b"2"]


def forge(db, source, size, count):
    query = """SELECT count(*) FROM generate_series(1, %s) n,
               webhook.receive(%s, (n || repeat('x', %s))::bytea, '00')"""
    db.sql(query, count, source.name, size)


def test_a_flood_is_written_at_a_bounded_rate_and_leaves_room_for_others(bare):
    flooded, quiet = misconfigured(bare, keep_rejected=None), misconfigured(bare)
    started = time.monotonic()
    forge(bare, flooded, 1 << 20, 80)
    dropped = bare.one("SELECT dropped_24h FROM webhook.health WHERE source = %s", flooded.name)
    assert dropped + len(listed(flooded, "1")) == 80
    assert 80 - dropped <= 32 + time.monotonic() - started
    quiet.receive(b"1")
    assert listed(quiet) == [b"1"]


@pytest.mark.one_server
def test_all_sources_together_keep_about_256_mib_and_a_flood_evicts_its_own(bare):
    quiet = misconfigured(bare)
    quiet.receive(b"1")
    for _ in range(6):
        flooded = misconfigured(bare)
        for _ in range(2):
            bare.sql("SELECT setval('webhook._keeping_paid_at', 1)")
            forge(bare, flooded, (4 << 20) - 10, 7)
    assert 200 << 20 < bare.one("SELECT sum(bytes) FROM webhook._rejected") <= 260 << 20
    assert listed(quiet) == [b"1"]


def test_under_serializable_the_list_stays_bounded(bare):
    acme = misconfigured(bare, keep_rejected=5)
    bare.sql("SET default_transaction_isolation = serializable")
    forge(bare, acme, 10, 50)
    forge(bare, acme, 300_000, 1)
    assert len(listed(acme, "1")) >= 5
    forge(bare, acme, 300_000, 5)
    assert len(listed(acme, "1")) == 5


@pytest.mark.one_server
def test_keeping_one_reads_few_rows_however_many_are_kept(bare):
    acme = misconfigured(bare, keep_rejected=2000)
    forge(bare, acme, 10, 2000)
    fetched = """SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
                 WHERE relnamespace = 'webhook'::regnamespace AND relname ~ '^_rejected'"""
    with bare.transaction():
        before = bare.one(fetched)
        bare.sql("SELECT setseed(0.5)")  # So that this is not the rare call that adds up the total.
        acme.receive(b"1")
        assert bare.one(fetched) - before < 100


CHINA = "arn:aws-cn:sns:cn-north-1:111122223333:orders"


@pytest.mark.parametrize(
    ("topic", "url", "is_shown"),
    [
        (TOPIC, SNS_URL, True),
        (CHINA, "https://sns.cn-north-1.amazonaws.com.cn/a.pem", True),
        (CHINA, "https://sns.cn-north-1.amazonaws.com/a.pem", False),
        (TOPIC + "2", SNS_URL, False),
        (TOPIC, SNS_URL.replace("https", "http"), False),
        (TOPIC, SNS_URL.replace("eu-west-1", "us-east-1"), False),
        (TOPIC, SNS_URL.replace("eu-west-1", "s3-eu-west-1"), False),
        (TOPIC, SNS_URL.replace(".com/", ".com.evil.example/"), False),
        (TOPIC, SNS_URL.replace(".com/", ".com@evil.example/"), False),
        (TOPIC, SNS_URL.replace(".com/", ".com:8443/"), False),
        (TOPIC, SNS_URL.replace(".com/", ".com/../"), False),
        (TOPIC, SNS_URL + "?Action=Publish", False),
        (TOPIC, SNS_URL + "\n", False),
        (TOPIC, [SNS_URL], False),
    ],
)
def test_an_sns_address_is_shown_only_on_the_exact_host(new_source, topic, url, is_shown):
    sns = new_source("sns", topic_arns=[TOPIC, CHINA])
    assert sns.answer(Delivery(message("1", url=url, TopicArn=topic))) == FORGED
    assert listed(sns, "certificate_url") == [url if is_shown else None]


def test_a_paypal_address_is_shown_only_on_a_listed_host(new_source):
    paypal = new_source("paypal", OTHER_CERTIFICATE.pem)
    body, headers = paypal.row.deliver()
    hosts = ["api.paypal.com", "www.paypal.com", "api.paypal.com.evil.example"]
    urls = [f"https://{host}/v1/notifications/certs/CERT-360caa42" for host in hosts]
    for url in urls:
        paypal.answer(Delivery(body, headers | {"PayPal-Cert-Url": url}))
    assert listed(paypal, "certificate_url") == [urls[0], None, None]


def test_purging_clears_the_old_ones_of_its_source(bare):
    acme, other = misconfigured(bare), misconfigured(bare)
    for source in (acme, other):
        source.receive(b"1")
    bare.sql("CALL webhook.purge_bodies('1 hour')")
    assert listed(acme) == [b"1"]
    bare.sql("CALL webhook.purge_bodies('0', %s)", acme.name)
    assert (listed(acme), listed(other)) == ([], [b"1"])


def test_a_reader_sees_them_without_headers_and_only_an_admin_retries(bare):
    acme = misconfigured(bare)
    receive(bare.role("ingest"), acme.name, b"1", "00")
    row = bare.role("read").row("SELECT * FROM webhook.rejected_deliveries")
    assert row._fields == ("source", "received_at", "reason", "raw", "certificate_url", "hint")
    assert row[2:5] == ("bad_signature", b"1", None) and "secret" in row.hint
    with raises("42501"):
        bare.role("ingest", "work").sql("SELECT FROM webhook.rejected_deliveries")
    with raises("42501"):
        retry(acme, bare.role("ingest", "work", "read"))
    assert retry(acme, bare.role("admin")) == 0
