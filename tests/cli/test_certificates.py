"""`maintain` fetching certificates, from an HTTPS server on loopback."""

import ssl
import threading
from contextlib import suppress
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from cli.program import Program
from cli.tls import self_signed
from providers.defined import Defined
from providers.keys import CERTIFICATE, OTHER_CERTIFICATE, Certificate
from support.jobs import claim, ids, subscribe

EXPIRED, EARLY = Certificate(timedelta(days=-1)), Certificate(timedelta(days=400))
FILES = {
    "/new.pem": OTHER_CERTIFICATE.pem,
    "/expired.pem": EXPIRED.pem,
    "/early.pem": EARLY.pem,
    "/large.pem": OTHER_CERTIFICATE.pem + "\n" * 65536,
    "/page.html": "<html>",
}


class Host(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_response({"/moved.pem": 302, "/absent.pem": 404}.get(self.path, 200))
        self.send_header("Location", "/new.pem")
        if self.path != "/endless.pem":
            self.send_header("Content-Length", len(FILES.get(self.path, "")))
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(FILES.get(self.path, "").encode())
            while self.path == "/endless.pem" and not self.server.done.wait(0.05):
                self.wfile.write(b"\n")

    def log_message(self, *_):
        pass


@pytest.fixture
def host(tmp_path):
    tls = self_signed(tmp_path / "tls.pem")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tls)
    with ThreadingHTTPServer(("127.0.0.1", 0), Host) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.asked, server.done, server.tls = [], threading.Event(), tls
        server.name = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.done.set()
        server.shutdown()


@pytest.fixture
def acme(bare, host):
    """The database's only source, so the program can be led to no other host."""
    definition = {"algorithm": "rsa_sha256", "encoding": "base64", "key": "certificate"}
    definition["certificate_url"] = {"header": "X-Cert", "hosts": [host.name]}
    source = Defined(bare, definition, CERTIFICATE.pem)
    subscribe(bare, source=source.name)
    return source


def reject(acme, host, event_id, path, certificate=OTHER_CERTIFICATE):
    body = f'{{"id": "{event_id}"}}'
    headers = {"X-Sig": certificate.sign(body), "X-Cert": f"https://{host.name}{path}"}
    assert acme.answer(body.encode(), headers) == ("rejected", "bad_signature")


def run(acme, *args, **env):
    done = Program(acme.db.role("admin"), **env).run("maintain", *args)
    return done.code, done.out + done.err


def active_secrets(acme):
    return acme.db.one("SELECT count(*) FROM webhook.secrets WHERE retired_at IS NULL")


def test_it_adds_the_new_certificate_and_recovers_what_that_signed(acme, host):
    for event_id in "ab":
        reject(acme, host, event_id, "/new.pem")
    reject(acme, host, "forged", "/new.pem", EXPIRED)
    for count in (2, 0):
        assert run(acme, SSL_CERT_FILE=host.tls) == (0, f"{acme.name}: {count} new events\n")
    assert sorted(ids(claim(acme.db))) == ["a", "b"]
    assert (host.asked, active_secrets(acme)) == (["/new.pem"] * 2, 2)

    acme.db.sql("SELECT webhook.retire_secret(source, secret_id) FROM webhook.secrets")
    status, log = run(acme, SSL_CERT_FILE=host.tls)
    assert (status, active_secrets(acme)) == (1, 0)
    assert "which is retired" in log


def test_it_refuses_all_but_a_current_certificate(acme, host):
    refusals = {
        "/expired.pem": "it is valid only from",
        "/early.pem": "it is valid only from",
        "/large.pem": "it is over 65536 bytes",
        "/moved.pem": "the answer was 302",
        "/absent.pem": "the answer was 404",
        "/endless.pem": "it took over 3 s",
        "/page.html": "it is not a certificate",
    }
    for path in refusals:
        certificate = {"/expired.pem": EXPIRED, "/early.pem": EARLY}.get(path, OTHER_CERTIFICATE)
        reject(acme, host, path, path, certificate)
    status, log = run(acme, "--timeout", "3s", SSL_CERT_FILE=host.tls)
    for path, why in refusals.items():
        assert f"{path} is not added: {why}" in log
    assert (status, active_secrets(acme), acme.ids()) == (1, 1, [])
    assert sorted(host.asked) == sorted(refusals)


def test_it_refuses_a_host_that_it_cannot_trust(acme, host):
    reject(acme, host, "a", "/new.pem")
    status, log = run(acme)
    assert (status, host.asked, acme.ids()) == (1, [], [])
    assert "invalid peer certificate" in log


def test_made_up_addresses_cost_only_so_many_requests(acme, host):
    for n in range(30):
        reject(acme, host, n, f"/made-up-{n}.pem")
    assert run(acme, SSL_CERT_FILE=host.tls)[0] == 1
    assert len(set(host.asked)) == len(host.asked) == 20
