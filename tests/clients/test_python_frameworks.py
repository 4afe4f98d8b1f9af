"""The Python client in real frameworks, each run as its users run it."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from clients.harness import Process, Site, body, post
from support.cluster import free_port
from support.deliveries import SECRET, signature
from support.editions import OWNER, installer

# What differs between the editions is below the client, and the scenarios cover it.
pytestmark = pytest.mark.once

HERE = Path(__file__).parent / "frameworks"
ENV = {
    "PYTHONPATH": f"{HERE}:{HERE / 'django_site'}:{os.environ['PYTHONPATH']}",
    "DJANGO_SETTINGS_MODULE": "shop.settings",
}
DJANGO_WORKER = "from shop.hooks import ledger; ledger.work(poll=0.05, concurrency=2)"
# Each one's server, less its port, and its worker.
FRAMEWORKS = {
    "fastapi_sync": ("uvicorn fastapi_sync:app --port", ["fastapi_sync"]),
    "fastapi_async": ("uvicorn fastapi_async:app --port", None),
    "flask": ("flask --app flask_site run --port", ["flask_site"]),
    "django": ("django runserver --noreload", ["django", "shell", "-c", DJANGO_WORKER]),
}


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def python(*arguments, **env):
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, env=os.environ | ENV | env, capture_output=True, text=True)


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_over_http(name, bare, tmp_path):
    with Site(None, bare, tmp_path) as site:
        site.prepare()
        role, port = bare.role("ingest", "work").user, free_port()
        serve, work = FRAMEWORKS[name]
        for command in filter(None, [[*serve.split(), str(port)], work]):
            env = ENV | {"DATABASE_URL": site.url(role)}
            site.processes.append(Process([sys.executable, "-m", *command], env, tmp_path))
        server, worker = site.processes[0], site.processes[-1]
        server.until(lambda: is_listening(port))

        def send(place, raw, secret=SECRET):
            headers = {"Stripe-Signature": signature(raw, secret)}
            headers["Content-Type"] = "application/json"
            return post(port, f"/{place}/stripe", raw, headers).status

        assert send("webhooks", body("evt_1")) == send("webhooks", body("evt_1")) == 200
        assert send("webhooks", body("evt_2", fail=True)) == 200
        assert send("webhooks", body("evt_3"), "whsec_forged") == 400
        worker.until(lambda: site.job("evt_1").state == "done" and site.job("evt_2").last_error)
        assert site.job("evt_2").last_error == "RuntimeError: asked to fail"

        for place, cause in [("consumed", "some middleware"), ("parsed", "already been parsed")]:
            assert send(place, body("evt_3")) == 500
            assert cause in server.log

        key = {"Idempotency-Key": "k1"}
        if name == "django":
            assert post(port, "/orders?fail", b"", key).status == 500
            assert site.effects() == ["evt_1"]
        first, repeat = (post(port, "/orders", b"", key) for _ in range(2))
        assert (first.status, first.text) == (200, repeat.text)

        bare.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s", role)
        if name == "django":
            assert send("failing", body("evt_4")) == 500
        else:
            assert send("webhooks", body("evt_4")) == 200
        assert site.job("evt_4")
        bare.sql("SELECT webhook.requeue_jobs('credit')")
        worker.until(lambda: site.job("evt_4").state == "done")
        assert site.effects() == ["evt_1", "evt_4", "order"]
        worker.popen.terminate()
        # Once it has shut down, uvicorn raises the signal again.
        worker.ends(0 if work else -signal.SIGTERM)


def test_djangos_own_runner_with_sync_in_a_migration(new_database):
    done = python("django", "test", "shop", DATABASE_URL=new_database().dsn, SECRET=SECRET)
    assert done.returncode == 0, done.stderr
    assert "Ran 9 tests" in done.stderr


@pytest.mark.parametrize("kind", ["blocking", "async"])
def test_sync_is_part_of_an_alembic_migration(new_database, tmp_path, kind):
    db = new_database()
    db.sql(f"ALTER DATABASE {db.name} OWNER TO {installer(db, 'sql')}")
    command = "alembic", "-c", HERE / "alembic_site/alembic.ini", "upgrade", "head"
    env = {"DATABASE_URL": Site(None, db, tmp_path).url(OWNER), "SECRET": SECRET, "KIND": kind}
    assert "a later step failed" in python(*command, **env, FAIL="1").stderr
    assert db.one("SELECT to_regnamespace('webhook')") is None
    done = python(*command, **env)
    assert done.returncode == 0, done.stderr
    assert db.column("SELECT source FROM webhook.secrets") == ["stripe"]
