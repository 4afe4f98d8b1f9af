"""The code and the warnings in docs/drivers.md."""

import asyncio
import json
import logging
import subprocess
from pathlib import Path
from typing import Annotated

import httpx
import pytest
from fastapi import Depends, FastAPI, Request, Response
from psycopg_pool import AsyncConnectionPool

from support.database import raises
from support.deliveries import SECRET, event, signature
from support.pages import blocks, run

HERE = Path(__file__).parent
PAGE = "docs/drivers.md#..Answering the provider"
JDBC = "/usr/share/java/postgresql.jar"
BODY = event("evt_1")[:-1] + ', "note": "Zoë said \\"C:\\\\temp\\""}'.encode()

RAILS = """
    ActiveRecord::Base.establish_connection(ARGV[0])
    base, body, headers = ActiveRecord::Base, $stdin.binmode.read, JSON.parse(ARGV[1])
    cached = -> { base.connection.select_value("SELECT webhook.once('credit', 'pi_2')") }
    base.connection.cache do
      puts JSON.generate([
        Array.new(2) { Ledger.receive("stripe", body, headers)["outcome"] },
        (Ledger.receive("unheeded", body, headers) rescue $!.message[/not confirmed/]),
        Array.new(2) { base.transaction { Ledger.once("credit", "pi_1") } },
        base.transaction { Array.new(2) { cached.call } },
      ])
    end"""


@pytest.fixture
def shop(bare):
    """Source `unheeded` has no subscription, so that its events fail as they commit."""
    for source in ("stripe", "unheeded"):
        bare.sql("SELECT webhook.add_source(%s, 'stripe', %s)", source, SECRET)
    run(bare, blocks(PAGE, "sql")[0])
    return bare


def headers(secret=SECRET):
    return {"Stripe-Signature": signature(BODY, secret)}


def assert_one_job(shop):
    assert shop.column("SELECT raw FROM webhook.claim_jobs('billing', 10)") == [BODY]
    assert shop.one("SELECT count(*) FROM webhook.events") == 1


def test_the_jdbc_class(shop, tmp_path):
    [code] = blocks(PAGE, "java")
    (tmp_path / "Webhooks.java").write_text(code)
    javac = ["javac", "-J-XX:TieredStopAtLevel=1", "-d", tmp_path, "-Xlint:all,-path", "-Werror"]
    classes = ["-cp", f"{JDBC}:{tmp_path}"]
    subprocess.run(
        [*javac, *classes, tmp_path / "Webhooks.java", HERE / "Deliver.java"], check=True
    )

    (tmp_path / "body").write_bytes(BODY)
    good, forged = json.dumps(headers()), json.dumps(headers("whsec_other"))
    deliveries = ["stripe", forged, "unheeded", good, "stripe", good, "stripe", good]
    user = shop.role("ingest").user
    url = f"jdbc:postgresql://127.0.0.1:{shop.cluster.port}/{shop.name}?user={user}"
    command = ["java", *classes, "Deliver", url, tmp_path / "body", *deliveries]
    answers = subprocess.check_output(command, text=True)
    assert answers.split() == ["400", "WH500", "200", "200", "42809"]
    assert_one_job(shop)


def test_the_rails_module_and_the_cache_that_it_avoids(shop):
    [code] = blocks(PAGE, "ruby")
    url = f"postgresql://{shop.role('ingest').user}@127.0.0.1:{shop.cluster.port}/{shop.name}"
    ruby = ["ruby", "-ractive_record", "-ractive_support/json", "-e", code + RAILS]
    printed = subprocess.check_output([*ruby, url, json.dumps(headers())], input=BODY)
    received, at_commit, uncached, cached = json.loads(printed)
    assert (received, at_commit) == (["accepted", "duplicate"], "not confirmed")
    assert (uncached, cached) == ([True, False], [True, True])
    assert_one_job(shop)


def test_the_fastapi_route_sees_a_commit_fail_where_a_dependency_does_not(shop, caplog):
    app = FastAPI()
    pool = AsyncConnectionPool(shop.role("ingest").dsn, min_size=1, open=False)
    names = {"app": app, "pool": pool, "Request": Request, "Response": Response, "logging": logging}
    [code] = blocks(PAGE, "python")
    exec(code, names)
    exec(code.replace("/stripe", "/unheeded").replace("'stripe'", "'unheeded'"), names)

    async def connection():
        async with pool.connection() as conn:
            yield conn

    @app.post("/webhooks/late")
    async def late(conn: Annotated[object, Depends(connection)]):
        await conn.execute("SELECT webhook.receive('unheeded', %s, %s)", [BODY, signature(BODY)])

    async def statuses(*requests):
        transport = httpx.ASGITransport(app, raise_app_exceptions=False)
        async with pool, httpx.AsyncClient(transport=transport, base_url="http://shop") as client:
            return [
                (await client.post(f"/webhooks/{path}", content=BODY, headers=sent)).status_code
                for path, sent in requests
            ]

    good = [(path, headers()) for path in ("stripe", "stripe", "unheeded", "late")]
    answers = asyncio.run(statuses(("stripe", headers("whsec_other")), *good))
    assert answers == [400, 200, 200, 500, 200]
    assert "bad_signature" in caplog.text
    assert_one_job(shop)


def test_a_body_bound_as_a_string_breaks_at_a_backslash_unless_converted(db):
    bare = "CALL webhook.ingest_event('stripe', %s, %s)"
    converted = "CALL webhook.ingest_event('stripe', convert_to(%s, 'UTF8'), %s)"
    bodies = [event("evt_1", note='"'), event("evt_2", note="\\")]
    for body, sqlstate in zip(bodies, ["22P02", "WH400"], strict=True):
        with raises(sqlstate):
            db.sql(bare, body.decode(), signature(body))
        db.sql(converted, body.decode(), signature(body))
    assert db.column("SELECT raw FROM webhook.events ORDER BY event_id") == bodies
