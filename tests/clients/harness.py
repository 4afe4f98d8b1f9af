"""Starts applications, each as a role with only the levels that it needs, and talks to them."""

import http.client
import json
import os
import subprocess
from collections import namedtuple
from contextlib import suppress
from uuid import uuid4

from support.database import wait_until
from support.deliveries import SECRET, event, signature
from support.editions import installer

PAID = "payment_intent.succeeded"
Reply = namedtuple("Reply", "status content_type text")


def handler(consumer="credit", types=(PAID,), source="stripe", kind="on", **options):
    return {
        "kind": kind,
        "source": source,
        "types": list(types),
        "consumer": consumer,
        "options": options,
    }


def stripe(secret=SECRET, **options):
    return {"stripe": {"secret": secret, "options": options}}


USUAL = {
    "sources": stripe(),
    "handlers": [handler(), handler("mail", ["receipt.due"], "app", "task")],
    "roles": {},
    "lease": 60,
    "poll": 0.05,
    "batch": 10,
    "concurrency": 1,
    "seconds": None,
}


def body(event_id, *steps, event_type=PAID, **fields):
    return json.dumps(json.loads(event(event_id, event_type)) | {"steps": steps} | fields).encode()


def post(port, path, content, headers=(), method="POST"):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        # A server may answer before it has read everything.
        with suppress(BrokenPipeError, ConnectionResetError):
            connection.request(method, path, content, dict(headers))
        reply = connection.getresponse()
        return Reply(reply.status, reply.getheader("Content-Type"), reply.read().decode())
    finally:
        connection.close()


class Process:
    def __init__(self, command, env, folder):
        self.out, self.err = (folder / f"{uuid4().hex}.{name}" for name in ("out", "err"))
        with self.out.open("w") as out, self.err.open("w") as err:
            self.popen = subprocess.Popen(command, env=os.environ | env, stdout=out, stderr=err)

    @property
    def said(self):
        return [json.loads(line) for line in self.out.read_text().split("\n")[:-1]]

    @property
    def log(self):
        return self.err.read_text()

    def until(self, condition):
        """Waits for something that this process must be alive to bring about."""
        wait_until(lambda: self.popen.poll() is not None or condition(), 30)
        assert condition(), self.log

    def hear(self, value):
        self.until(lambda: value in self.said)

    def ends(self, status=0):
        assert self.popen.wait(60) == status, self.log
        return self

    def stop(self):
        self.popen.terminate()
        return self.ends()

    @property
    def port(self):
        self.until(lambda: self.said)
        return self.said[0]

    def deliver(self, raw, source="stripe", secret=SECRET, **headers):
        headers |= {"Stripe-Signature": signature(raw, secret), "Content-Type": "application/json"}
        return post(self.port, f"/webhooks/{source}", raw, headers)

    def ask(self, path, **fields):
        reply = post(self.port, path, json.dumps(fields), {"Content-Type": "application/json"})
        return reply.status, json.loads(reply.text)


class Site:
    def __init__(self, program, db, folder):
        self.program, self.db, self.folder = program, db, folder
        self.address = f"host=127.0.0.1&port={db.cluster.port}"
        self.gate = str(folder / "gate")
        self.processes = []
        self.users = {"sync": installer(db)}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.popen.kill()
            process.popen.wait()
            print(process.log[-4000:])

    def prepare(self):
        db = self.db
        db.sql("CREATE TABLE effects (what text); GRANT SELECT, INSERT ON effects TO PUBLIC")
        db.sql("SELECT webhook.add_source('stripe', 'stripe', %s)", SECRET)
        db.sql("SELECT webhook.add_source('app', 'local')")
        for each in USUAL["handlers"]:
            self.subscribe(each["consumer"], each["source"], each["types"])
        worker = db.role("work").user
        self.users |= {"serve": db.role("ingest").user, "work": worker, "drain": worker}
        return self

    def subscribe(self, consumer="credit", source="stripe", types=(PAID,), **options):
        query = "SELECT webhook.subscribe(%s, %s, %s, %s)"
        self.db.sql(query, consumer, source, list(types), json.dumps(options))

    def url(self, user, address=None):
        place = dict(pair.split("=") for pair in (address or self.address).split("&"))
        if place["host"].startswith("/"):
            return f"postgresql://{user}@localhost/{self.db.name}?{address or self.address}"
        return f"postgresql://{user}:hunter2pw@{place['host']}:{place['port']}/{self.db.name}"

    def start(self, command, user=None, address=None, **settings):
        url = self.url(user or self.users[command], address)
        env = {"DATABASE_URL": url, "APP": json.dumps(USUAL | settings)}
        self.processes.append(Process([*self.program, command], env, self.folder))
        return self.processes[-1]

    def api(self, **settings):
        """A server that may call transaction() and idempotent()."""
        return self.start("serve", self.users["work"], **settings)

    def sync(self, **settings):
        return self.start("sync", **settings).ends().said[-1]

    def drain(self, **settings):
        return self.start("drain", **settings).ends().said[-1]

    def send(self, event_id, *steps, **fields):
        """Records an event, with no client."""
        raw = body(event_id, *steps, **fields)
        query = "SELECT outcome FROM webhook.receive('stripe', %s, %s)"
        assert self.db.one(query, raw, signature(raw)) == "accepted"
        return raw

    def open_gate(self):
        (self.folder / "gate").touch()

    def effects(self):
        return sorted(self.db.column("SELECT what FROM effects"))

    def job(self, event_id):
        return self.db.row("SELECT * FROM webhook.jobs WHERE event_id = %s", event_id)

    def states(self):
        return dict(self.db.sql("SELECT state, count(*) FROM webhook.jobs GROUP BY 1"))

    def is_done(self):
        return set(self.states()) == {"done"}
