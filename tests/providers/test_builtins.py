"""What must hold for every file in providers/, whether or not the table has a row for it."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from providers.signers import SECRET
from providers.table import ROWS, encode
from support.database import raises

ROOT = Path(__file__).parents[2]
FILES = {file.stem: json.loads(file.read_text()) for file in ROOT.glob("providers/*.json")}
SIGNABLE = sorted(
    name
    for name, definition in FILES.items()
    if definition.get("algorithm", "hmac").startswith("hmac") and "scheme" not in definition
)


def test_each_file_is_built_in_and_would_pass_as_a_users_definition(ledger):
    query = "SELECT provider, webhook._check_definition(definition) FROM webhook.providers"
    assert dict(ledger.sql(f"{query} WHERE builtin AND provider <> 'local'")) == FILES


def test_an_unknown_provider_gets_the_list(ledger):
    with raises("22023", ", ".join(sorted([*FILES, "local"]))):
        ledger.sql("SELECT webhook.add_source('a', 'no_such_provider', 'secret')")


def test_the_manual_lists_them_as_they_are():
    script = [sys.executable, ROOT / "scripts" / "provider_table.py", "--check"]
    result = subprocess.run(script, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_only_a_provider_that_sign_delivery_can_imitate_goes_without_a_row():
    assert ROWS.keys() | SIGNABLE == FILES.keys()


def id_pointers(field):
    first = field[0] if isinstance(field, list) else field
    places = first["join"] if isinstance(first, dict) else [first]
    return [place for place in places if place.startswith("/")]


def put(document, pointer, value):
    """The document with a value at this pointer."""
    if not pointer:
        return value
    key, slash, rest = pointer[1:].partition("/")
    return document | {key: put(document.get(key, {}), slash + rest, value)}


def least_body(definition, name):
    """One event, with nothing in it but a name and what the definition requires."""
    event = {"made_for": name}
    suggested = definition.get("suggested_id")
    chosen = {"join": suggested} if isinstance(suggested, list) else "body_sha256"
    for pointer in id_pointers(definition.get("id", chosen)):
        event = put(event, pointer, name)
    if "batch" in definition:
        event = put({}, definition["batch"], [put({}, definition.get("batch_item", ""), event)])
    if "timestamp_pointer" in definition:
        now = {
            "seconds": int(time.time()),
            "milliseconds": int(time.time() * 1000),
            "rfc3339": time.strftime("%FT%TZ", time.gmtime()),
        }[definition.get("timestamp_unit", "seconds")]
        event = put(event, definition["timestamp_pointer"], now)
    return encode(event)


@pytest.mark.parametrize("provider", SIGNABLE)
def test_a_delivery_made_from_the_definition_alone_is_accepted_once(ledger, provider):
    definition, source = FILES[provider], f"from_data_{provider}"
    signs = definition.get("signs", "")
    options = {"confirm": False} | dict.fromkeys(re.findall(r"{option:(\w+)}", signs), "value")
    if "id" not in definition:
        options["event_id"] = definition["suggested_id"]
    query = "SELECT webhook.add_source(%s, %s, %s, %s::jsonb)"
    ledger.sql(query, source, provider, SECRET, json.dumps(options))

    def outcome(body, signed):
        headers = dict.fromkeys(re.findall(r"{header:([\w-]+)", signs), signed.hex()[:200])
        return ledger.one(
            "SELECT outcome FROM webhook.receive(%s, %s,"
            " webhook.sign_delivery(%s, %s, %s, %s::jsonb))",
            *(source, body, provider, signed, SECRET, json.dumps(options | {"headers": headers})),
        )

    a, b = least_body(definition, "a"), least_body(definition, "b")
    outcomes = [outcome(a, a), outcome(a, a), outcome(b, a), outcome(b, b)]
    assert outcomes == ["accepted", "duplicate", "rejected", "accepted"]
