"""The ready receiver and both clients' workers, on a sharded ledger."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from cli.program import Program
from clients import checkout  # noqa: F401
from clients.conftest import PROGRAMS
from clients.harness import Site, body, handler
from support.deliveries import SECRET

SOURCES = [f"tenant_{number}" for number in range(8)]


@pytest.mark.parametrize("client", PROGRAMS)
def test_each_payment_that_serve_takes_is_worked_once(bare, tmp_path, client):
    def post(number):
        name = f"{number // 2:02}"
        raw = body(f"evt_{name}", ["once", "credit", name], ["insert", name])
        return server.deliver(raw, SOURCES[number // 2 % 8])

    with Site(PROGRAMS[client], bare, tmp_path) as site:
        site.prepare()
        for source in SOURCES:
            bare.sql("SELECT webhook.add_source(%s, 'stripe', %s)", source, SECRET)
            site.subscribe(source=source)
        with Program(bare.role("ingest")).listen("serve") as server, ThreadPoolExecutor(12) as pool:
            assert set(pool.map(post, range(120))) == {200}
        handlers = [handler(source=source) for source in SOURCES]
        assert site.drain(handlers=handlers, concurrency=3, batch=4) == 60
        assert site.effects() == [f"{number:02}" for number in range(60)]
