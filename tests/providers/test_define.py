"""Providers that a user defines: all that the format can say, and changing one."""

import hmac
import json
import time
from base64 import b64encode
from datetime import UTC, datetime

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from providers.defined import ACME, Defined, define, mac, receive
from providers.keys import CERTIFICATE
from providers.signers import SECRET
from providers.source import ACCEPTED, DUPLICATE, FORGED
from providers.table import ROWS
from support.database import raises
from support.editions import EDITION

BODY = b'{"id": "e1", "amount": 1.5}'
KEY = bytes(range(200, 232))
CURVES = pytest.mark.native("verifying with an elliptic-curve key")


def base64(data):
    return b64encode(data).decode()


def public(private_key, form):
    encoding = Encoding.PEM if form == "pem" else Encoding.DER
    key = private_key.public_key().public_bytes(encoding, PublicFormat.SubjectPublicKeyInfo)
    return {"pem": bytes.decode, "hex": bytes.hex, "base64": base64}[form](key)


def takes_only_what_is_signed(acme, headers):
    assert acme.answer(BODY.replace(b"1.5", b"9.5"), headers) == FORGED
    assert [acme.answer(BODY, headers) for _ in range(2)] == [ACCEPTED, DUPLICATE]
    assert acme.ids() == ["e1"]


@pytest.mark.parametrize("digest", ["sha1", "sha256", "sha512"])
@pytest.mark.parametrize(
    ("form", "secret", "key"),
    [
        ("text", "clé", "clé".encode()),
        ("hex", KEY.hex(), KEY),
        ("base64", base64(KEY), KEY),
        ("whsec", "whsec_" + base64(KEY), KEY),
        (["hex", "text"], KEY.hex(), KEY.hex().encode()),
    ],
)
def test_each_hmac_with_each_form_of_key(ledger, digest, form, secret, key):
    acme = Defined(ledger, {"algorithm": f"hmac_{digest}", "key": form}, secret)
    takes_only_what_is_signed(acme, {"X-Sig": hmac.digest(key, BODY, digest).hex()})


@pytest.mark.parametrize("digest", [hashes.SHA1, hashes.SHA256, hashes.SHA512])
@pytest.mark.parametrize("form", ["pem", "hex", "base64", "certificate"])
def test_each_rsa_with_each_form_of_key(ledger, digest, form):
    secret = CERTIFICATE.pem if form == "certificate" else public(CERTIFICATE.key, form)
    acme = Defined(ledger, {"algorithm": f"rsa_{digest.name}", "key": form}, secret)
    signature = CERTIFICATE.key.sign(BODY, padding.PKCS1v15(), digest())
    assert acme.answer(BODY, {"X-Sig": mac(BODY, secret)}) == FORGED
    takes_only_what_is_signed(acme, {"X-Sig": signature.hex()})


@CURVES
@pytest.mark.parametrize("form", ["pem", "hex", "base64", "bare"])
def test_ed25519(ledger, form):
    key = ed25519.Ed25519PrivateKey.generate()
    secret = key.public_key().public_bytes_raw().hex() if form == "bare" else public(key, form)
    acme = Defined(ledger, {"algorithm": "ed25519", "key": form.replace("bare", "hex")}, secret)
    takes_only_what_is_signed(acme, {"X-Sig": key.sign(BODY).hex()})


@CURVES
@pytest.mark.parametrize("form", ["pem", "hex", "base64"])
def test_ecdsa_in_der_or_as_two_numbers(ledger, form):
    key = ec.generate_private_key(ec.SECP256R1())
    der = key.sign(BODY, ec.ECDSA(hashes.SHA256()))
    for signature in (der, b"".join(n.to_bytes(32) for n in decode_dss_signature(der))):
        acme = Defined(ledger, {"algorithm": "ecdsa_p256", "key": form}, public(key, form))
        takes_only_what_is_signed(acme, {"X-Sig": signature.hex()})


@CURVES
def test_a_public_key_is_never_also_a_shared_secret(ledger):
    key = ed25519.Ed25519PrivateKey.generate()
    secret = "whpk_" + base64(key.public_key().public_bytes_raw())
    acme = Defined(ledger, {"format": "v1,{signature}", "key": ["whsec", "text"]}, secret)
    assert acme.answer(BODY, {"X-Sig": f"v1,{mac(BODY, secret)}"}) == FORGED
    takes_only_what_is_signed(acme, {"X-Sig": f"v1a,{key.sign(BODY).hex()}"})


@pytest.mark.parametrize(
    ("encoding", "write"),
    [("hex", lambda mac: mac.hex().upper()), ("lower_hex", bytes.hex), ("base64", base64)],
)
@pytest.mark.parametrize("format", ["{signature}", "sha256={signature}", "v1,{signature}"])
def test_each_untimed_format_in_each_encoding(ledger, format, encoding, write):
    acme = Defined(ledger, {"format": format, "encoding": encoding})
    value = format.format(signature=write(bytes.fromhex(mac(BODY))))
    takes_only_what_is_signed(acme, {"X-Sig": value})


UNITS = {
    "seconds": str,
    "milliseconds": lambda at: f"{at}123",
    "rfc3339": lambda at: f"{datetime.fromtimestamp(at, UTC):%FT%TZ}",
}


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize(
    "format",
    [
        "t={timestamp},v1={signature}",
        "t={timestamp}, s={signature}",
        "ts={timestamp};h1={signature}",
        "{timestamp},{signature}",
        "v0={signature}",
    ],
)
def test_each_timed_format_in_each_unit(ledger, format, unit):
    changes = {"format": format, "timestamp_unit": unit, "signs": "{timestamp}:{body}"}
    acme = Defined(ledger, changes | {"timestamp_header": None if "{t" in format else "X-Time"})

    def headers(age, claimed_age=None):
        now = int(time.time())
        signature = mac(f"{UNITS[unit](now - age)}:".encode() + BODY)
        claimed = UNITS[unit](now - (claimed_age or age))
        return {"X-Sig": format.format(timestamp=claimed, signature=signature), "X-Time": claimed}

    for age in (1000, -1000):
        assert acme.answer(BODY, headers(age)) == ("rejected", "timestamp_out_of_range")
    assert acme.answer(BODY, headers(1000, claimed_age=1)) == FORGED
    takes_only_what_is_signed(acme, headers(0))
    signed = ledger.one("SELECT webhook.sign_delivery(%s, %s, %s)", acme.name, BODY, SECRET)
    assert acme.answer(BODY, signed) == DUPLICATE


@pytest.mark.parametrize("unit", UNITS)
def test_a_timestamp_in_the_body(ledger, unit):
    acme = Defined(ledger, {"timestamp_pointer": "/sent", "timestamp_unit": unit})

    def sent(age):
        return json.dumps({"id": "e1", "sent": UNITS[unit](int(time.time()) - age)}).encode()

    assert acme.answer(sent(1000)) == ("rejected", "timestamp_out_of_range")
    assert acme.answer(BODY) == ("rejected", "malformed_signature")
    assert acme.answer(sent(0)) == ACCEPTED


def test_a_signed_option_and_header(ledger):
    changes = {"signs": "POST {option:url} {header:X-Nonce|Nonce} {body}"}
    with raises("22023", 'needs option "url"'):
        Defined(ledger, changes)
    acme = Defined(ledger, changes, url="https://shop.example/")
    signed = {"X-Sig": mac(b"POST https://shop.example/ n1 " + BODY)}
    assert acme.answer(BODY, signed) == ("rejected", "missing_signature")
    assert acme.answer(BODY, signed | {"X-Nonce": "n2"}) == FORGED
    takes_only_what_is_signed(acme, signed | {"nonce": "n1"})


def test_fields_are_tried_in_turn_joined_and_filled_in(ledger):
    fields = {
        "id": ["/absent", {"join": ["/a~1b", "/n"]}],
        "type": {"join": ["/kind", "header:X-Action"]},
        "object": "/links/{type_word_singular}",
        "time": "/at",
        "time_is_utc": True,
    }
    acme = Defined(ledger, fields)
    body = b'{"a/b":"x:y","n":7,"kind":"orders","links":{"order":"o1"},"at":"2024-05-06T07:08:09"}'
    assert acme.answer(body, {"X-Sig": mac(body), "X-Action": "paid"}) == ACCEPTED
    [event] = acme.events()
    assert event[1:5] == (r"x\:y:7", "orders.paid", "o1", datetime(2024, 5, 6, 7, 8, 9, tzinfo=UTC))


@pytest.mark.parametrize(
    ("changes", "body"),
    [
        ({"batch": ""}, b' [{"id": "a"}, {"id": "b"}]\n'),
        ({"batch": "/all"}, b'{"all": [{"id": "a"}, {"id": "b"}]}'),
        ({"batch": "", "batch_item": "/e"}, b'[{"e": {"id": "a"}}, {"e": {"id": "b"}}]'),
    ],
)
def test_a_batch_at_the_root_or_below(ledger, changes, body):
    acme = Defined(ledger, changes)
    assert acme.answer(BODY) == ("rejected", "no_event_id")
    assert [acme.answer(body) for _ in range(2)] == [ACCEPTED, DUPLICATE]
    assert [event.raw for event in acme.events()] == [b'{"id": "a"}', b'{"id": "b"}']


def test_every_built_in_can_be_copied(ledger):
    senders = "SELECT * FROM webhook.providers WHERE builtin AND provider <> 'local'"
    for built_in in ledger.sql(senders):
        if EDITION == "sql" and ROWS[built_in.provider].curve:
            continue
        query = "SELECT builtin, definition FROM webhook.providers WHERE provider = %s"
        assert ledger.row(query, define(ledger, built_in.definition)) == (
            False,
            built_in.definition,
        )


def test_it_says_whether_anything_changed(ledger):
    query = "SELECT webhook.define_provider('changed', %s::jsonb)"
    definitions = [ACME, ACME, ACME | {"type": None}, ACME | {"type": "/type"}]
    assert [ledger.one(query, json.dumps(d)) for d in definitions] == [True, False, False, True]


def test_of_many_that_define_one_name_at_once_one_does(ledger):
    query = "SELECT webhook.define_provider('raced', %s::jsonb)"
    assert sum(ledger.race(8, lambda db, _: db.one(query, json.dumps(ACME)))) == 1


@pytest.mark.parametrize(
    "change",
    [
        {"id": "/other"},
        {"batch": ""},
        {"form": {}},
        {"id_scope": {"types": ["a"], "add": "/shop"}},
    ],
)
def test_how_ids_are_made_can_change_only_before_the_first_event(ledger, change):
    acme = Defined(ledger)
    define(ledger, ACME | change, acme.name)
    define(ledger, ACME, acme.name)
    assert acme.answer(BODY) == ACCEPTED
    with raises("55000", acme.name):
        define(ledger, ACME | change, acme.name)
    define(ledger, ACME | {"type": "/amount", "object": "/id"}, acme.name)
    assert acme.answer(BODY) == DUPLICATE


@pytest.mark.one_server
def test_a_change_of_ids_waits_for_an_event_that_has_not_committed(ledger):
    acme = Defined(ledger)
    with ledger.another() as admin:
        with ledger.transaction():
            assert acme.answer(BODY) == ACCEPTED
            change = admin.blocked(lambda: define(admin, ACME | {"id": "/other"}, acme.name))
        with raises("55000"):
            change.result()


def test_a_change_must_leave_its_sources_usable_and_safe(ledger):
    acme = Defined(
        ledger, {"algorithm": "rsa_sha256", "key": "hex"}, public(CERTIFICATE.key, "hex")
    )
    with raises("22023", 'needs option "url"'):
        define(ledger, ACME | {"algorithm": "rsa_sha256", "signs": "{option:url}{body}"}, acme.name)
    with raises("55000", "has a public key"):
        define(ledger, ACME, acme.name)
    retire = (
        "SELECT webhook.retire_secret(source, secret_id) FROM webhook.secrets WHERE source = %s"
    )
    ledger.sql(retire, acme.name)
    define(ledger, ACME, acme.name)


def test_another_connection_sees_a_change_at_once_and_never_one_that_rolled_back(ledger):
    acme, renamed = Defined(ledger), ACME | {"header": "X-New"}
    with ledger.another() as other:

        def reason():
            return receive(other, acme.name, BODY, {"X-New": mac(BODY)}).reason

        assert reason() == "missing_signature"
        with ledger.conn.transaction(force_rollback=True):
            define(ledger, renamed, acme.name)
        assert reason() == "missing_signature"
        define(ledger, renamed, acme.name)
        assert reason() is None


def test_a_name_that_a_later_release_builds_in_stays_the_users(bare):
    with raises("22023", "is built in"):
        define(bare, ACME, "mollie")
    # As if it had been defined under a release that lacked it.
    bare.sql("INSERT INTO webhook._providers VALUES ('mollie', %s::jsonb)", json.dumps(ACME))
    bare.sql("SELECT webhook.add_source('m', 'mollie', %s, %s)", SECRET, '{"confirm": false}')
    assert receive(bare, "m", BODY, {"X-Sig": mac(BODY)}).outcome == "accepted"
    define(bare, ACME | {"type": "/type"}, "mollie")
    listed = bare.row("SELECT builtin, definition FROM webhook.providers WHERE provider = 'mollie'")
    assert listed == (False, ACME | {"type": "/type"})


def test_an_admin_defines_and_everyone_reads(bare):
    name = define(bare.role("admin"), ACME)
    with raises("42501"):
        define(bare.role("ingest", "work", "read"), ACME)
    nobody = bare.role()
    assert nobody.column("SELECT provider FROM webhook.providers WHERE NOT builtin") == [name]
    query = "SELECT event_id FROM webhook.inspect_delivery(%s, %s, %s, %s)"
    assert nobody.one(query, name, BODY, mac(BODY), SECRET) == "e1"
