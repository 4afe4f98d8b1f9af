"""Whatever a handler does, its work commits with its job or not at all."""

import json
from urllib.parse import quote
from uuid import UUID

from clients.harness import PAID, body, handler
from support.deliveries import signature


def test_a_handler_sees_its_event_and_what_it_emits_is_run_too(site):
    site.db.sql("""SELECT webhook.alter_source('stripe', '{"keep_headers": ["X-Shop"]}')""")
    emit = ["emit", "receipt.due", "pi_1", {"steps": [["say", "mailed"]]}]
    raw = body("evt_1", ["describe"], ["insert", "é'%s"], emit)
    headers = json.dumps({"Stripe-Signature": signature(raw), "X-Shop": "north"})
    site.db.sql("SELECT webhook.receive('stripe', %s, %s)", raw, headers)
    seen, mailed, count = site.start("drain").ends().said
    assert UUID(seen.pop("idempotency_key"))
    assert seen == {
        "source": "stripe",
        "id": "evt_1",
        "type": PAID,
        "object_id": "pi_1",
        "occurred_at": 1_700_000_000,
        "body": json.loads(raw),
        "raw": raw.decode(),
        "headers": {"x-shop": "north"},
        "attempts": 1,
        "ordering": None,
    }
    assert (mailed, count, site.effects(), site.states()) == ("mailed", 2, ["é'%s"], {"done": 2})


def test_a_body_reads_the_same_whether_the_client_or_the_database_parses_it(site):
    saying = b'{"steps": [["say", "%s"]]}'
    bodies = {
        saying % "é".encode(): "é",
        saying % b"cut \xf0\x9f": "cut \ufffd",
        saying % rb"nul \u0000": "nul \ufffd",
        saying % rb"half \uD800": "half \ufffd",
        saying % rb"pair \ud83d\ude00": "pair 😀",
        b"\xef\xbb\xbf" + saying % b"mark": "mark",
        b"payload=" + quote(saying % b"form").encode(): "form",
    }
    site.db.sql("""SELECT webhook.alter_source('stripe', '{"confirm": false}')""")
    for raw, said in bodies.items():
        site.db.sql("SELECT webhook.recover_event('stripe', %s, %s, %s)", raw, said, PAID)
    *said, count = site.start("drain").ends().said
    assert (sorted(said), count) == (sorted(bodies.values()), len(bodies))


def test_a_handler_that_goes_wrong_leaves_nothing_and_fails_only_its_job(site):
    site.db.sql("CREATE TABLE late (id int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    site.db.sql("GRANT INSERT ON late TO PUBLIC")
    after = ["swallow", ["insert", "after"]]
    mistakes = {
        "raises": [["raise", "out of stock"]],
        "raises_a_nul": [["raise", "a\0b"]],
        "bad_sql": [["sql", "SELECT 1/0"]],
        "swallows": [["swallow", ["sql", "SELECT 1/0"]]],
        "commits": [["sql", "COMMIT"]],
        "commits_quietly": [["swallow", ["sql", "/* done */ END"]], after],
        "commits_and_chains": [["swallow", ["sql", "COMMIT AND CHAIN"]], after],
        "commits_and_raises": [["swallow", ["sql", "COMMIT"]], ["raise", "too late"]],
        "rolls_back": [["swallow", ["sql", "ROLLBACK"]], after],
        "starts_again": [["swallow", ["sql", "ROLLBACK AND CHAIN"]], after],
        "fails_at_commit": [["sql", "INSERT INTO late VALUES (1), (1)"]],
        "emits_to_nobody": [["emit", "misspelt", "key", {}]],
    }
    for name, steps in mistakes.items():
        site.send(
            name, ["once", "do", name], ["insert", name], ["emit", "receipt.due", name, {}], *steps
        )
    site.send("good", ["insert", "good"])
    site.subscribe(max_attempts=1)
    assert site.drain() == 1
    assert site.effects() == ["good"]
    assert site.states() == {"dead": len(mistakes), "done": 1}
    assert site.db.one("SELECT count(*) FROM webhook.once_keys") == 0
    assert "out of stock" in site.job("raises").last_error
    assert "division by zero" in site.job("bad_sql").last_error
    assert "commit" in site.job("commits").last_error.lower()


def test_a_failed_job_is_retried_with_the_same_key(site):
    site.send("evt_1", ["describe"], ["insert", "credit"], ["first", ["raise", "not now"]])
    first, count = site.start("drain").ends().said
    assert (count, site.job("evt_1").state) == (0, "pending")
    site.db.sql("SELECT webhook.requeue_jobs('credit')")
    second, count = site.start("drain").ends().said
    assert (second["idempotency_key"], second["attempts"]) == (first["idempotency_key"], 2)
    assert (count, site.effects()) == (1, ["credit"])


def test_a_jobs_error_holds_no_value_that_was_bound(site):
    site.db.sql("CREATE TABLE cards (number text CHECK (number = ''))")
    site.db.sql("GRANT INSERT ON cards TO PUBLIC")
    site.db.sql(f"ALTER DATABASE {site.db.name} SET log_parameter_max_length_on_error = -1")
    site.send("in_detail", ["sql", "INSERT INTO cards VALUES ($1)", "4242-private"])
    site.send("in_message", ["sql", "SELECT $1::text::int", "4242-private"])
    log = site.start("drain").ends().log
    errors = site.job("in_detail").last_error + site.job("in_message").last_error
    assert "cards_number_check" in errors
    assert "22P02" in errors
    assert "4242-private" not in errors + log


def test_later_rolls_back_and_costs_no_attempt(site):
    site.send("evt_1", ["once", "credit", "pi_1"], ["insert", "credit"], ["later", 600])
    assert site.drain() == 0
    job = site.job("evt_1")
    assert (job.state, job.attempts, job.postponed, job.last_error) == ("pending", 0, True, None)
    assert 500 < (job.next_attempt_at - site.db.one("SELECT now()")).total_seconds() <= 600
    assert (site.effects(), site.db.sql("SELECT FROM webhook.once_keys")) == ([], [])


def test_a_job_with_no_handler_is_postponed(site):
    site.subscribe(types=["payment_intent.*", "refund.created"])
    site.send("evt_1", ["insert", "paid"])
    site.send("evt_2", ["insert", "refunded"], event_type="refund.created")
    assert site.drain(handlers=[handler(types=["payment_intent.*"])]) == 1
    job = site.job("evt_2")
    assert (job.state, job.attempts, job.postponed) == ("pending", 0, True)
    assert site.effects() == ["paid"]


def test_a_task_runs_with_no_transaction_open_and_can_fail_or_wait(site):
    site.send("evt_1", ["say", "calling"], ["wait", site.gate])
    site.send("evt_2", ["raise", "no answer"])
    site.send("evt_3", ["later", 600])
    worker = site.start("drain", handlers=[handler(kind="task")])
    worker.hear("calling")
    query = "SELECT count(xact_start) FROM pg_stat_activity WHERE usename = %s"
    assert site.db.one(query, site.users["work"]) == 0
    site.open_gate()
    assert worker.ends().said[-1] == 1
    assert "no answer" in site.job("evt_2").last_error
    assert site.job("evt_3").postponed
