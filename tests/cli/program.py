"""Running the program that `scripts/cli build` makes, and talking to its servers."""

import json
import os
import re
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode

from support.database import wait_until
from support.deliveries import SECRET, signature
from support.pages import ROOT

TARGET = Path(os.getenv("CARGO_TARGET_DIR") or ROOT / "target")
PROGRAM = TARGET / "debug/webhook-ledger"


def socket_url(cluster, name, user):
    place = {"host": cluster.dir, "port": cluster.port, "user": user}
    return f"postgres:///{name}?{urlencode(place)}"


def url_of(db):
    return socket_url(db.cluster, db.name, db.user)


class Done(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Answer(NamedTuple):
    status: int
    text: str
    headers: dict


class Program:
    """It inherits no variable, so it can find no database, proxy or key but the test's own."""

    def __init__(self, db, path=PROGRAM, **env):
        assert path.exists(), "run scripts/cli build first"
        self.path = path
        own = {"DATABASE_URL": url_of(db), "PGHOST": db.cluster.dir, "HOME": db.cluster.dir}
        env = own | {"WEBHOOK_SECRET": SECRET} | env
        self.env = {name: str(value) for name, value in env.items() if value is not None}

    def run(self, *args, stdin=b""):
        command = [self.path, *map(str, args)]
        done = subprocess.run(command, env=self.env, input=stdin, capture_output=True, cwd="/")
        done = Done(done.returncode, done.stdout.decode(), done.stderr.decode())
        assert "panicked" not in done.err and SECRET not in done.out + done.err, done
        return done

    def ok(self, *args, **options):
        done = self.run(*args, **options)
        assert done.code == 0, done
        return done

    def fails(self, *args, code=1, **options):
        """Gives what it said on standard error."""
        done = self.run(*args, **options)
        assert done.code == code, done
        return done.err

    @contextmanager
    def start(self, *args):
        with tempfile.NamedTemporaryFile("ab") as log:
            command = [self.path, *map(str, args)]
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            with subprocess.Popen(command, env=self.env, cwd="/", **streams) as process:
                running = Running(process, Path(log.name))
                try:
                    yield running
                finally:
                    process.kill()
            assert "panicked" not in running.log, running.log

    @contextmanager
    def listen(self, *args, port=0):
        with self.start(*args, "--listen", port) as server:
            found = server.wait_for(r"http://127\.0\.0\.1:(\d+)/(?:\?token=(\w+)\n|webhooks)")
            server.port, server.token = int(found[1]), found[2]
            server.url = f"http://127.0.0.1:{server.port}"
            yield server


class Running:
    def __init__(self, process, log):
        self.process, self._log = process, log

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def wait_for(self, pattern):
        wait_until(lambda: self.process.poll() is not None or re.search(pattern, self.log))
        found = re.search(pattern, self.log)
        assert found, self.log
        return found

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def request(self, method, path, body=None, headers=None):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, path, body, headers or {})
            answer = connection.getresponse()
            text = answer.read().decode(errors="replace")
            return Answer(answer.status, text, dict(answer.getheaders()))
        finally:
            connection.close()

    def deliver(self, body, source="stripe", secret=SECRET):
        headers = {"Stripe-Signature": signature(body, secret)}
        return self.request("POST", f"/webhooks/{source}", body, headers).status

    def get(self, path):
        """A page of the console, as a browser that has followed its link."""
        return self.request("GET", path, headers=self.cookie)

    @property
    def cookie(self):
        return {"Cookie": f"webhook_ledger_{self.port}={self.token}"}


class Quiet(BaseHTTPRequestHandler):
    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def mock(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        # The same server, under a name that the program does not count as loopback.
        server.other_url = f"http://0.0.0.0:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield server
        finally:
            server.shutdown()
