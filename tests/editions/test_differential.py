"""Both editions make the same of the same deliveries.

For a longer or another run, set DIFFERENTIAL_SCALE (1) or DIFFERENTIAL_SEED (1).
"""

import json
import os
import random
import re
import time
from pathlib import Path

import pytest

from editions import oddities
from editions.pair import both_editions
from providers import signers
from providers.events import subscription_update
from providers.keys import CERTIFICATE
from providers.table import ROWS
from support.editions import EDITION

pytestmark = pytest.mark.skipif(EDITION != "native", reason="the native run tests both editions")

SCALE, SEED = int(os.getenv("DIFFERENTIAL_SCALE", "1")), os.getenv("DIFFERENTIAL_SEED", "1")
PROVIDERS = [name for name, row in ROWS.items() if not row.curve]
# These have code of their own, so they get more deliveries.
PARTICULAR = [
    "adyen",
    "sns",
    "hmac",
    "stripe",
    "slack",
    "coinbase_cdp",
    "standard_webhooks",
    "gocardless",
    "lemon_squeezy",
]
VERDICTS = Path(__file__).parents[2] / "src/core/verdict.rs"
ENDPOINT = "webhook._endpoint(provider, options::jsonb)"
# With a secret in hand, the editions number it differently.
OPENED = """
    SELECT jsonb_agg(jsonb_strip_nulls(to_jsonb(e) || jsonb_build_object(
        'secret_id', e.secret_id IS NOT NULL, 'facts', NULL, 'told',
        CASE WHEN e.cause IS NOT NULL THEN webhook._rejection(e, {endpoint}, raw, {sig}) END)))
    FROM unnest({call}) e"""
STORED = [
    """SELECT source, event_id, event_type, object_id, occurred_at::text, origin, md5(raw)
       FROM webhook.events""",
    "SELECT source, event_id, variant, claimed_id, md5(raw) FROM webhook.variants",
    "SELECT * FROM webhook._body_digests",
    "SELECT * FROM webhook._transmissions",
    "SELECT * FROM webhook._event_headers",
]


@pytest.fixture(scope="module")
def pair(cluster):
    with both_editions(cluster) as pair:
        yield pair


@pytest.fixture
def rng(request):
    return random.Random(f"{SEED} {request.node.name}")


def template(rng, provider, at):
    """A good body, which may be a retry of another."""
    row, number = ROWS[provider], rng.randrange(40 * SCALE)
    text = json.loads(b"%s" % oddities.string(rng).decode(errors="ignore").encode())
    text = text.encode(errors="ignore").decode()
    if provider == "adyen":
        changes = [{}, {}, {"eventCode": "REPORT_AVAILABLE"}, {"merchantAccountCode": text}]
        changes += [{"pspReference": text}, {"eventDate": oddities.moment(rng)}]
        changes += [{"eventCode": "RECURRING_CONTRACT", "originalReference": text}]
        items = [
            signers.adyen_item(f"P{number + n}", **rng.choice(changes))
            for n in range(rng.randint(1, 3))
        ]
        return {"notificationItems": items}
    if provider == "sns":
        kind = rng.choice(["Notification"] * 3 + ["SubscriptionConfirmation"])
        changes = [{}, {"Subject": None}, {"TopicArn": "other"}, {"Token": "a\nb"}]
        changes += [{"Message": text}, {"MessageId": text}, {"Timestamp": oddities.moment(rng)}]
        changed = {"MessageId": f"m{number}"} | rng.choice(changes)
        return signers.sns_message(kind, rng.choice("12"), **changed)
    if provider == "lemon_squeezy" and rng.random() < 0.7:
        return json.loads(subscription_update(attempt=number, note=text).body)
    if provider == "woocommerce" and rng.random() < 0.5:
        return {"id": number}
    if provider == "paystack":
        return {"event": rng.choice(["transfer.success", text]), "data": {"id": number}}
    if provider in ("slack", "zoom") and rng.random() < 0.1:
        return {"type": "url_verification", "event": "endpoint.url_validation"}
    body = row.deliver(row.retry if rng.random() < 0.4 else None, at).body.decode()
    known_id = (row.event[0] or "Zo").split(":")[0]
    return json.loads(body.replace(f'"{known_id}', f'"{known_id}{number}'))


def sign(rng, provider, raw, at):
    if provider == "wise":
        return {"X-Signature-SHA256": CERTIFICATE.sign(raw.decode(errors="replace"))}
    if provider == "woocommerce":
        topic = rng.choice(["order.deleted", "customer.deleted", "order.updated"])
        return {"X-WC-Webhook-Topic": topic} | ROWS[provider].sign(raw, at)
    if provider == "hmac":
        shapes = [ROWS[name].sign for name in ("stripe", "paddle", "github", "shopify", "dwolla")]
        [signature] = rng.choice(shapes)(raw, at).values()
        return {"x-signature": signature}
    if provider == "standard_webhooks":
        return signers.standard_webhooks(raw, at, f"msg{rng.choice('_._')}{rng.randrange(999)}")
    return ROWS[provider].sign(raw, at)


def deliveries(rng, each, now, skews):
    for provider in PROVIDERS:
        for _ in range(each * SCALE * (4 if provider in PARTICULAR else 1)):
            at = now + rng.choice([0] * 25 + skews)
            forms = 0.3 if provider in ("slack", "github") else 0.02
            raw = oddities.body(rng, template(rng, provider, at), forms)
            signed = raw if rng.random() < 0.95 else raw + b" "
            headers = {"Accept": "*/*"} | ROWS[provider].unsigned_headers
            yield provider, raw, oddities.sig(rng, headers | sign(rng, provider, signed, at))


def options(rng, provider):
    chosen = rng.choice([None] * 12 + ["/id", "/data/0", ["/type", "header:Accept"], "body_sha256"])
    return json.dumps(ROWS[provider].options | ({"event_id": chosen} if chosen else {}))


def bodies(rng, count):
    for _ in range(count * SCALE):
        yield oddities.body(rng, ROWS[rng.choice(PROVIDERS)].body, forms=0.15)


def test_deliveries_are_opened_alike(pair, rng):
    now = 1_750_000_000
    cases = [
        (provider, options(rng, provider), ROWS[provider].secret, raw, sig)
        for provider, raw, sig in deliveries(rng, 60, now, [300, -300, 301, -301, 10**7])
    ]
    crowd = b'{"events": [%s]}' % b",".join([b"1"] * 10_001)
    signed = json.dumps(sign(rng, "gocardless", crowd, now))
    cases.append(("gocardless", "{}", signers.SECRET, crowd, signed))
    call = f"webhook._open_with({ENDPOINT}, secret, raw, sig, to_timestamp({now}.5))"
    answers = pair.agree(
        OPENED.format(endpoint=ENDPOINT, sig="sig", call=call),
        "provider text, options text, secret text, raw bytea, sig text",
        cases,
    )

    firsts = [json.loads(answer)[0] for answer in answers]
    accepted = {case[0] for case, first in zip(cases, firsts, strict=True) if "event_id" in first}
    assert accepted == set(PROVIDERS)
    causes = re.findall(r"^    (\w+),$", VERDICTS.read_text(), re.M)
    missed = {name.lower() for name in causes} - {
        first.get("cause", "").replace("_", "") for first in firsts
    }
    assert len(missed) <= len(causes) // 5, missed


def test_deliveries_leave_the_same_ledger_and_jobs(pair, rng):
    def set_up(db):
        for provider in PROVIDERS:
            row = ROWS[provider]
            settings = json.dumps(row.options | {"tolerance_seconds": 86_400, "confirm": False})
            add = "SELECT webhook.add_source(%s, %s, %s, %s::jsonb)"
            db.sql(add, provider, provider, row.secret, settings)
            db.sql("SELECT webhook.subscribe('worker', %s)", provider)

    pair.each(set_up)
    # A stale signature's hint tells the time.
    verdicts = pair.agree(
        """SELECT jsonb_agg(to_jsonb(v) - CASE WHEN v.reason ~ 'stale|time' THEN 'hint' ELSE '' END)
           FROM webhook.try_ingest_event(provider, raw, sig) v""",
        "provider text, raw bytea, sig text",
        list(deliveries(rng, 25, int(time.time()), [-(10**7)])),
    )
    outcomes = {verdict["outcome"] for answer in verdicts for verdict in json.loads(answer)}
    assert outcomes == {"accepted", "duplicate", "rejected"}

    fetched = []
    for provider in rng.choices(PROVIDERS + ["adyen", "gocardless", "hubspot"] * 5, k=500 * SCALE):
        whole = template(rng, provider, 1)
        parts = [node for node in oddities.containers(oddities.tree(whole))]
        raw = rng.choice([oddities.body(rng, whole), oddities.write(rng.choice(parts))])
        given = rng.choice([None] * 4 + [f"given_{len(fetched)}", ""]), rng.choice([None, "a.b"])
        fetched.append((provider, raw, *given))
    pair.agree(
        "SELECT jsonb_agg(v) FROM webhook.recover_event(provider, raw, id, kind) v",
        "provider text, raw bytea, id text, kind text",
        fetched,
    )

    for query in STORED:
        native, plain = pair.each(lambda db, query=query: set(map(repr, db.sql(query))))
        assert native == plain, query

    def payloads(db):
        claim = """SELECT source, event_id, md5(payload::text)
                   FROM webhook.claim_jobs('worker', 500)"""
        return {job for jobs in iter(lambda: db.sql(claim), []) for job in jobs}

    native, plain = pair.each(payloads)
    assert native == plain
    assert len(native) > 500


def test_payloads_are_the_same(pair, rng):
    answers = pair.agree(
        "ARRAY[md5(webhook.payload(raw)::text), md5((webhook._job_payload(raw)).payload::text)]",
        "raw bytea",
        [(raw,) for raw in bodies(rng, 1500)],
    )
    assert len(set(answers)) > 500


def test_times_are_read_alike(pair, rng):
    cases = []
    for provider in rng.choices(["dwolla", "woocommerce"], k=3000 * SCALE):
        written = oddities.moment(rng)
        raw = json.dumps({"id": "1", "timestamp": written, "date_modified_gmt": written}).encode()
        [signature] = ROWS[provider].sign(raw, 0).values()
        cases.append((provider, json.dumps(ROWS[provider].options), raw, signature))
    answers = pair.agree(
        f"(webhook._open_with({ENDPOINT}, '{signers.SECRET}', raw, sig, now()))[1].occurred_at",
        "provider text, options text, raw bytea, sig text",
        cases,
    )
    assert 0.2 < answers.count(None) / len(answers) < 0.8


def test_secrets_are_read_and_deliveries_signed_alike(pair, rng):
    cases = []
    for raw in bodies(rng, 600):
        provider = rng.choice(PROVIDERS)
        secret = ROWS[provider].secret
        secret = rng.choice([secret, secret, oddities.mangle(rng, secret), "whsec_" + secret])
        headers = rng.choice([{}, {"X-A": "1", "b": " é "}, {"webhook-id": "a.b"}, {"a": ""}])
        settings = json.dumps(ROWS[provider].options | {"headers": headers})
        cases.append((provider, raw, secret, settings, rng.uniform(-1e9, 4e9)))
    answers = pair.agree(
        "webhook.sign_delivery(provider, raw, secret, options::jsonb, to_timestamp(at))",
        "provider text, raw bytea, secret text, options text, at float8",
        cases,
    )
    assert sum(answer.startswith("{") for answer in answers) > len(answers) / 2


def test_verify_webhook_agrees(pair, rng):
    cases = []
    for raw in bodies(rng, 1000):
        [value] = sign(rng, "hmac", raw, int(time.time()) - rng.choice([0, 0, 0, 9999])).values()
        value = rng.choice([value, oddities.mangle(rng, value), oddities.mangle(rng, value)])
        secret = rng.choice([signers.SECRET] * 20 + ["other", "", None])
        cases.append((rng.choice([raw] * 30 + [None]), rng.choice([value] * 30 + [None]), secret))
    query, arguments = (
        "webhook.verify_webhook(raw, sig, secret)",
        "raw bytea, sig text, secret text",
    )
    assert set(pair.agree(query, arguments, cases)) == {"true", "false", "raised 22023"}


def test_idempotency_keys_are_the_same(pair, rng):
    texts = [oddities.string(rng).decode(errors="replace") for _ in range(100)] + ["", None]
    cases = [(rng.choice(texts), key) for key in texts * 3]
    answers = pair.agree("webhook.idempotency_key(action, key)", "action text, key text", cases)
    assert len(set(answers)) > 250
