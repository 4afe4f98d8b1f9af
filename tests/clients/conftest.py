"""One list of scenarios for every client. Each drives a small application, as a process.

An application is run as `PROGRAM COMMAND`, with DATABASE_URL, and with APP, a JSON object:

    sources        {name: {"secret": text or null, "options": {...}}}. The name is the provider.
    handlers       [{"kind": "on" or "task", "source", "types": [...], "consumer", "options": {}}]
    roles          {role: [level, ...]}, for sync()
    lease, poll    seconds, for the worker
    batch          the most jobs in one claim
    concurrency    how many jobs run at once
    seconds        the limit of drain(), or null

Every key is always given. Options have the names that they have in SQL. The client's whole log goes
to stderr. Stdout has only what is listed here, one JSON value to a line, flushed at once. If the
client raises an error, the application prints all that it can of it to stderr, and exits with 1.

    sync     Calls sync(), and prints its list of sentences on what it left alone.
    work     Works until SIGTERM, and then exits with 0.
    drain    Calls drain(), and prints its count: the jobs that were completed.
    serve    Listens on a free port of 127.0.0.1, even with no database, and prints the port.

        POST /webhooks/<source> is the client's own HTTP handler. A database error is 500.
        POST /transaction takes {"steps"}, and runs them in transaction(). It answers 200 with {}.
        POST /idempotent takes {"action", "scope", "key", "request", "steps", "result"}. Its work
            runs the steps and gives `result`. It answers 200 with {"result": what the call gave}.
        For an error, those two answer 409 with {"error": "Conflict", "InFlight" or "Expired"}, or
            else 500 with {"error": its message}.

Every handler runs the steps in its event's body, under "steps", if there are any. A task has no
`tx`, and gets no step that needs one.

    ["insert", text]            INSERT INTO effects (what) VALUES (text), bound, through tx
    ["sql", statement, ...]     Runs it through tx. Any further values are bound to $1 and so on.
    ["once", action, key]       tx.once. If that is false, the remaining steps are skipped.
    ["emit", type, key, body]   tx.emit
    ["swallow", step]           Runs the step, and ignores its error
    ["first", step]             Runs the step only if event.attempts is 1
    ["raise", message]          Raises an ordinary error
    ["later", seconds]          Raises Later
    ["say", value]              Prints the value
    ["wait", path]              Waits until that file exists, without blocking other work
    ["kill"]                    Sends SIGKILL to its own process
    ["describe"]                Prints the event: source, id, type, object_id, occurred_at (seconds
                                since 1970), body, raw (as text), headers, attempts, ordering and
                                idempotency_key, under those names

So that one client can repeat another's request, `idempotent` calls `once` with the action, with
`jsonb_build_array(scope::text, key::text)::text`, and with `fingerprint(request)`. It remembers the
result as it is, and waits about two seconds for a rival.

A handler's COMMIT must commit nothing. One way is to have the server refuse it: open the
transaction with a cursor WITH HOLD whose query fails, and close that just before the real COMMIT.
"""

import sys
from pathlib import Path

import pytest

from clients import checkout  # noqa: F401
from clients.harness import Site

HERE = Path(__file__).parent
PROGRAMS = {
    "python_sync": [sys.executable, HERE / "python_app.py", "sync"],
    "python_async": [sys.executable, HERE / "python_app.py", "async"],
    "node": ["node", HERE / "node/app.js"],
}


@pytest.fixture(params=PROGRAMS)
def program(request):
    return PROGRAMS[request.param]


@pytest.fixture
def site(program, bare, tmp_path):
    """A ledger that is set up for the usual application."""
    with Site(program, bare, tmp_path) as site:
        yield site.prepare()


@pytest.fixture
def empty(program, new_database, tmp_path):
    """A database with no ledger."""
    with Site(program, new_database(), tmp_path) as site:
        yield site
