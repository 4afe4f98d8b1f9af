"""A definition is refused, or it is safe: it breaks nothing, and lets no replay become an event."""

import json
import random
import time

import psycopg
import pytest

from providers.defined import ACME, Defined, define, mac, receive
from providers.keys import CERTIFICATE
from providers.signers import SECRET
from providers.source import ACCEPTED
from support.database import raises

ADYEN = {"header": None, "scheme": "adyen", "key": "hex", "id": "/pspReference"}
SCOPE = {"types": ["a"], "add": "/merchantAccountCode"}
TIMED = {"timestamp_header": "X-Time"}


@pytest.mark.parametrize(
    ("key", "changes"),
    [
        ("heder", {"heder": "X-Sig"}),
        ("header", {"header": None}),
        ("header", {"header": "X Sig"}),
        ("algorithm", {"algorithm": "none"}),
        ("encoding", {"encoding": ["hex"]}),
        ("key", {"key": "pem"}),
        ("key", {"algorithm": "rsa_sha256", "key": "text"}),
        ("format", {"format": "{signature}!"}),
        ("signs", {"signs": "constant"}),
        ("signs", TIMED | {"signs": "{timestamp}"}),
        ("signs", {"signs": "{body}{body}"}),
        ("signs", {"signs": "{body}{secret}"}),
        ("signs", {"signs": "{header:Authorization}{body}"}),
        ("signs", {"signs": "{option:paused}{body}"}),
        ("signs", {"format": "t={timestamp},v1={signature}"}),
        ("signs", {"signs": "{timestamp}.{body}"}),
        ("signs", {"signs": "{body_crc32}"}),
        ("signs", {"signs": "{header:A}{body_crc32}"}),
        ("signs", {"signs": "{header:A}-{header:B}|{body_crc32}"}),
        ("signs", {"signs": "{header:A}.{body}.{header:B}"}),
        ("signs", TIMED | {"timestamp_unit": "rfc3339", "signs": "{timestamp}:{header:A}{body}"}),
        ("timestamp_header", TIMED | {"signs": "{timestamp}{body}", "timestamp_pointer": "/t"}),
        ("id", {"id": "id"}),
        ("id", {"id": []}),
        ("id", {"id": "header:Cookie"}),
        ("id", {"id": "header:X-Id", "batch": ""}),
        ("id", ADYEN | {"id": "/eventDate"}),
        ("id", ADYEN | {"id": "body_sha256"}),
        ("type", ADYEN | {"type": "/reason", "id_scope": SCOPE}),
        ("type", {"type": "body_sha256"}),
        ("id_scope", {"type": "header:X-Type", "id_scope": SCOPE}),
        ("id_scope", {"form": {"type": "header:X-Type"}, "id_scope": SCOPE}),
        ("id_scope", {"type": "header:X-Type", "id_scope": {"sole_key": "id", "add": "type"}}),
        ("id_scope", {"type": "header:X-Type", "id_scope": [SCOPE | {"sole_key": "id"}, SCOPE]}),
        ("id_scope", {"id_scope": []}),
        ("id_scope", {"id_scope": {"types": ["a"]}}),
        ("id_scope", {"id_scope": {"use": "/a"}}),
        ("id_scope", {"id_scope": {"add": "/a", "use": {"fields": ""}}}),
        ("id_scope", {"id_scope": {"add": {"fields": "/a", "except": "b"}}}),
        ("id", ADYEN | {"id_scope": [{"add": "/eventDate"}]}),
        ("id", ADYEN | {"id_scope": {"use": {"fields": ""}}}),
        ("object_prefixes", {"object_prefixes": "a."}),
        ("repeats", {"repeats": ["a"]}),
        ("repeats", TIMED | {"signs": "{timestamp}{body}", "repeats": ["a"], "type": "header:T"}),
        ("mode", {"mode": {"at": "/live"}}),
        ("mode", {"mode": {"at": "/live", "test": False}}),
        ("mode", ADYEN | {"mode": {"at": "/live", "test": "false"}}),
        ("account", {"account": "header:X-Account"}),
        ("unsigned", {"unsigned": {"starts": "id="}}),
        ("form", {"form": {}, "batch": ""}),
        ("form", {"form": {}, "signs": "{body}{header:A}"}),
        ("batch_item", {"batch_item": "/e"}),
        ("handshakes", {"handshakes": [{"when": {}}]}),
        ("handshakes", {"handshakes": [{"when": {"/a": "b"}, "status": 500}]}),
        ("answer", {"answer": {"content_type": "a\r\nSet-Cookie: b"}}),
        ("bad_signature_status", {"bad_signature_status": 200}),
        ("certificate_url", {"certificate_url": {"header": "U", "hosts": ["*.example"]}}),
        ("certificate_url", {"certificate_url": {"header": "U", "hosts": ["a.example"]}}),
        ("options", {"options": {"replay_guard": False}}),
        ("keep_headers", {"options": {"keep_headers": ["x-sig"]}}),
    ],
)
def test_a_refusal_names_the_key(ledger, key, changes):
    with raises("22023", f'"{key}"') as caught:
        define(ledger, ACME | changes)
    assert caught.value.diag.message_hint


@pytest.mark.parametrize(
    "text",
    [None, "[]", "null", json.dumps(ACME | {"notes": "x" * 9000}), '{"a":' * 999 + "1" + "}" * 999],
    ids=range(5),
)
def test_a_definition_is_a_small_object(ledger, text):
    with raises("22023", "must be a JSON object"):
        ledger.sql("SELECT webhook.define_provider('small', %s::jsonb)", text)


def cuts(template, signed, parts=()):
    """Every way to read the signed text as this template's parts, given as text or as names."""
    if not template:
        yield from [] if signed else [dict(parts)]
    elif not template[0].isalpha():
        if signed.startswith(template[0]):
            yield from cuts(template[1:], signed[len(template[0]) :], parts)
    else:
        for end in range(1, len(signed) + 1):
            yield from cuts(template[1:], signed[end:], (*parts, (template[0], signed[:end])))


@pytest.mark.parametrize("id", ["header:Id", "header:Unsigned", "body_sha256", "/id"])
@pytest.mark.parametrize(
    "template",
    [
        "Id body",
        "Id . body",
        "body . Id",
        "Id . timestamp . body",
        "Id timestamp body",
        "timestamp . Id . body",
        "body . Id . timestamp",
        "Kind . Id . body",
        "Id . timestamp . Kind . body",
    ],
)
def test_the_signed_bytes_cut_up_another_way_are_no_new_event(ledger, template, id):
    template = template.split()
    blanks = {"Id": "{header:Id}", "Kind": "{header:Kind}"}
    blanks |= {"body": "{body}", "timestamp": "{timestamp}"}
    signs = "".join(blanks.get(part, part) for part in template)
    timed = {"timestamp_header": "timestamp"} if "timestamp" in template else {}
    acme = Defined(ledger, {"signs": signs, "id": id} | timed)
    real = {"Id": "a.b", "Kind": "c.d", "timestamp": str(int(time.time())), "body": '{"id":1.5}'}
    signed = "".join(real.get(part, part) for part in template)
    signature = {"X-Sig": mac(signed.encode())}

    assert acme.answer(real["body"].encode(), real | signature | {"Unsigned": "u"}) == ACCEPTED
    for number, parts in enumerate(cuts(template, signed)):
        acme.receive(parts["body"].encode(), parts | signature | {"Unsigned": f"u{number}"})
    assert len(acme.ids()) == 1


@pytest.mark.parametrize(
    ("signs", "second"),
    [("{header:Id}.{body}", ACCEPTED), ("1.{body}", ("duplicate", "replayed_body"))],
)
def test_only_an_unsigned_id_gets_the_replay_guard(ledger, signs, second):
    acme, answers = Defined(ledger, {"signs": signs, "id": "header:Id"}), []
    for id in "12":
        signed = signs.replace("{header:Id}", id).replace("{body}", "{}").encode()
        answers.append(acme.answer(b"{}", {"Id": id, "X-Sig": mac(signed)}))
    assert answers == [ACCEPTED, second]


ODD = [
    None,
    True,
    0,
    -1,
    204,
    1e40,
    0.5,
    "",
    " ",
    "é",
    "%s",
    "'",
    "\\",
    "{",
    "}",
    "/",
    "/~",
    [],
    {},
]
ODD += ["/{}", "header:", "header:A|", "{body}", "\n", [[]], [None], {"join": []}, "/a" * 17]
BODIES = [b'{"id": "1", "type": "url_verification"}', b"[]", b'[{"id": 1}]', b"a=1", b"\xff", b""]


def mutated(chance, value, spare):
    """`value` with one part, at any depth, replaced."""
    if isinstance(value, dict | list) and value and chance.random() < 0.7:
        at = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value = value.copy()
        value[at] = mutated(chance, value[at], spare)
        return value
    if isinstance(value, str) and chance.random() < 0.5:
        at = chance.randint(0, len(value))
        return (
            value[:at] + chance.choice(["", *"{}/~|,;=%'é "]) + value[at + chance.randint(0, 1) :]
        )
    return chance.choice(chance.choice([ODD, spare]))


def use(db, name, definition):
    """Gives whether a source could be made. Only a set-up call may refuse."""
    needed = {"url": "u", "webhook_id": "w", "topic_arns": ["t"]}
    text = json.dumps(definition).replace('"sns"', "option:topic_arns}")
    options = {option: value for option, value in needed.items() if f"option:{option}}}" in text}
    options = json.dumps(options | ({} if definition.get("id") else {"event_id": ["/id"]}))
    is_shared = (definition.get("algorithm") or "hmac").startswith("hmac")
    secret = SECRET if is_shared else CERTIFICATE.pem
    if refused(db, "SELECT webhook.add_source(%s, %s, %s, %s::jsonb)", name, name, secret, options):
        return False
    db.sql("""SELECT webhook.alter_source(%s, '{"keep_rejected": 3, "confirm": false}')""", name)
    for body in BODIES:
        sign = ("SELECT webhook.sign_delivery(%s, %s, %s, %s::jsonb)", name, body, secret, options)
        sig = None if refused(db, *sign) else db.one(*sign)
        inspect = "SELECT * FROM webhook.inspect_delivery(%s, %s, %s, %s, %s::jsonb)"
        for verdict in db.sql(inspect, name, body, sig, secret, options):
            assert verdict.event_id or (verdict.reason and verdict.hint)
        assert 200 <= receive(db, name, body, sig).http_status <= 599
        assert receive(db, name, body + b" ", sig).outcome == "rejected"
    db.sql("SELECT webhook.retry_rejected(%s)", name)
    return True


def refused(db, query, *params):
    try:
        db.sql(query, *params)
    except (psycopg.errors.InvalidParameterValue, psycopg.errors.FeatureNotSupported) as error:
        assert error.diag.message_hint, error
        return True
    return False


def test_a_mangled_definition_is_refused_or_works(bare):
    chance, used = random.Random(1), 0
    known = bare.column("SELECT definition - 'notes' FROM webhook.providers ORDER BY provider")
    members = [member for definition in known for member in definition.items()]
    spare = [value for _, value in members]
    for number in range(200):
        definition = chance.choice(known) | dict(chance.sample(members, chance.randint(0, 2)))
        key = chance.choice(list(definition))
        definition[key] = mutated(chance, definition[key], spare)
        name, query = f"p{number}", "SELECT webhook.define_provider(%s, %s::jsonb)"
        try:
            if not refused(bare, query, name, json.dumps(definition)):
                used += use(bare, name, definition)
        except Exception as error:
            error.add_note(json.dumps(definition))
            raise
    assert used >= 10
