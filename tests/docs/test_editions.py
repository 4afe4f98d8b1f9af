"""docs/editions.md is true: what is the same, what is skipped or refused, and what is weaker."""

import ast
import json
import re

import pytest

from providers.keys import CERTIFICATE
from providers.table import ROWS
from providers.test_ed25519 import PUBLIC
from support.database import raises
from support.deliveries import SECRET, add_stripe, call, deliver, event
from support.editions import OWNER, install
from support.guards import guard, recorded
from support.pages import ROOT, run_page
from upgrade.test_interface import INTERFACE

pytestmark = pytest.mark.once

KEYS = """SELECT pg_get_indexdef(indexrelid) FROM pg_index JOIN pg_class c ON c.oid = indrelid
          WHERE relnamespace = 'webhook'::regnamespace"""
CURVES = [name for name, row in ROWS.items() if row.curve]


@pytest.fixture
def plain(new_database):
    db = new_database()
    install(db, "sql")
    add_stripe(db)
    return db


def reasons(path):
    """Of each `mark.native` in a file: its reason, or None if it has no literal one."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    given = {node.func: node.args for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:
        if isinstance(node, ast.Attribute) and ast.unparse(node).endswith("mark.native"):
            [reason] = given.get(node, [None])
            yield getattr(reason, "value", None)


def test_the_reasons_for_skipping_are_the_rows_of_the_table():
    page = (ROOT / "docs/editions.md").read_text()
    table = page.partition("| The native edition has |")[2].partition("\n\n")[0]
    files = [*ROOT.glob("tests/*/*.py"), *ROOT.glob("tests/providers/rows/*.py")]
    used = {reason for path in files for reason in reasons(path)}
    assert used == set(re.findall(r"^\| (.*?) \|", table, re.M))


def test_both_have_the_same_tables_calls_arguments_and_results(plain, new_database):
    native = new_database()
    install(native, "native")

    def shape(db):
        run_page(db, "docs/editions.md#..Moving between editions")
        lines = db.column(INTERFACE) + db.column(KEYS)
        return sorted(line for line in lines if not line.startswith("private"))

    add_stripe(native)
    native.sql("DROP VIEW webhook.drop_guard")
    plain.sql("DROP VIEW IF EXISTS webhook.drop_guard")
    assert shape(plain) == shape(native) != []
    editions = [db.one("SELECT edition FROM webhook.version()") for db in (native, plain)]
    assert editions == ["native", "sql"]


def test_what_it_cannot_do_is_refused_at_set_up_with_a_hint(plain):
    plain.sql("SELECT webhook.add_source('standard', 'standard_webhooks')")
    refused = [
        ("secret file", "add_secret('stripe', path => '/run/secrets/stripe')"),
        ("sharded", "distribute()"),
        ("elliptic-curve", f"add_source('s', 'standard_webhooks', '{PUBLIC}')"),
        ("elliptic-curve", f"add_secret('standard', '{PUBLIC}')"),
        ("elliptic-curve", f"inspect_delivery('standard_webhooks', '', '{{}}', '{PUBLIC}')"),
    ]
    assert CURVES == ["discord", "sendgrid"]
    for name in CURVES:
        copy = f"(SELECT definition FROM webhook.providers WHERE provider = '{name}')"
        options = f"options => '{json.dumps(ROWS[name].options)}'"
        refused += [
            ("elliptic-curve", f"add_source('s', '{name}', {options})"),
            ("elliptic-curve", f"add_source('s', '{name}', '{ROWS[name].secret}', {options})"),
            ("elliptic-curve", f"define_provider('mine', {copy})"),
        ]
    for words, statement in refused:
        with raises("0A000", words) as caught:
            plain.sql(f"SELECT webhook.{statement}")
        assert caught.value.diag.message_hint, statement
    add = """SELECT webhook.add_source('pay', 'paypal', %s, '{"webhook_id": "W"}')"""
    assert plain.one(add, CERTIFICATE.pem)


def test_checking_constraints_after_an_ingest_fires_the_trigger_early(plain):
    plain.sql("SET synchronous_commit = off")
    with plain.transaction():
        call(plain, event("a"))
        plain.sql("SET CONSTRAINTS ALL IMMEDIATE")
        assert plain.one("SHOW synchronous_commit") == "on"
    plain.sql("""SELECT webhook.alter_source('stripe', '{"confirm": true}')""")
    plain.sql("BEGIN")
    assert deliver(plain, event("b")).outcome == "accepted"
    with raises("WH500"):
        plain.sql("SET CONSTRAINTS ALL IMMEDIATE")
    plain.sql("ROLLBACK")
    assert recorded(plain) == ["a"]


def test_only_when_needs_temp_and_a_transaction_that_can_write(plain):
    plain.sql("CREATE TABLE orders (id text, paid bool)")
    audit = "SELECT * FROM webhook.audit_table('orders', 'id', only_when => %s)"
    with plain.transaction():
        plain.sql("SET TRANSACTION READ ONLY")
        assert plain.sql(audit, None) == []
        with raises("25006"), plain.transaction():
            plain.sql(audit, "paid")
    admin = plain.role("admin")
    plain.sql(f"ALTER TABLE orders OWNER TO {admin.user}")
    plain.sql(f"REVOKE TEMP ON DATABASE {plain.name} FROM PUBLIC")
    with raises("42501", "temporary"):
        guard(admin, only_when="paid")
    assert guard(admin)


def test_the_owner_can_read_secrets_and_drop_the_ledger(plain):
    assert plain.another(OWNER).one("SELECT secret FROM webhook._secrets") == SECRET
    plain.sql(f"DROP OWNED BY {OWNER}")
    assert plain.one("SELECT to_regnamespace('webhook')") is None
