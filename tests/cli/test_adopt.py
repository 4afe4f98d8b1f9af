import os
import pty
import signal
import subprocess
import termios
from contextlib import suppress

import pytest

from cli.program import Program
from support.database import raises, wait_until
from support.deliveries import deliver, event

ADOPT = ("adopt", "orders", "event_id", "--source", "stripe", "--repeat-when", "in_table")
STATE = "SELECT state, imported FROM webhook.guarded_tables"


@pytest.fixture
def owner(db):
    role = db.role("admin")
    db.sql(
        f"""CREATE TABLE orders (event_id text, amount numeric, paid bool DEFAULT true);
            ALTER TABLE orders OWNER TO {role.user};
            INSERT INTO orders VALUES ('a', 25.10), ('a', 25.10), ('b', 9)"""
    )
    return role


def test_it_shows_the_repeats_and_enforces_only_when_told(db, owner):
    db.sql("INSERT INTO orders VALUES ('open', 1, false)")
    program, adopt = Program(owner), (*ADOPT, "--only-when", "paid", "--amount", "amount")
    out = program.ok(*adopt).out
    assert "Found 1 repeated id, with 25.10 in excess." in out and "--enforce" in out
    assert db.row(STATE) == ("imported", 2)
    assert [deliver(db, event(name)).outcome for name in ("b", "open")] == ["duplicate", "accepted"]
    db.sql("INSERT INTO orders VALUES ('b', 9)")
    assert "let 1 new repeat through" in program.ok(*adopt, "--enforce").out
    assert "Enforcing" in program.ok(*adopt).out
    with raises("23505"):
        db.sql("INSERT INTO orders VALUES ('a', 1)")


def test_mistakes_are_named_and_guard_nothing(db, owner):
    program = Program(owner)
    assert '"order" does not exist' in program.fails("adopt", '"order"', *ADOPT[2:])
    assert "evt" in program.fails("adopt", "orders", "evt", *ADOPT[3:])
    assert "--source" in program.fails(*ADOPT[:3], *ADOPT[5:], code=2)
    assert "strype" in program.fails(*ADOPT[:4], "strype", *ADOPT[5:])
    assert db.sql(STATE) == []


def test_it_is_interrupted_and_goes_on_with_a_progress_bar(db, owner):
    db.sql("INSERT INTO orders SELECT 'evt_' || n FROM generate_series(1, 10000) n")
    program, watcher = Program(owner, TERM="xterm"), db.another()
    importing = "SELECT FROM pg_stat_activity WHERE usename = %s AND state = 'active'"
    db.sql("SELECT webhook.guard_table('orders', 'event_id', 'in_table', 'stripe')")
    # The import cannot get past an id that an open transaction holds.
    with db.transaction():
        deliver(db, event("evt_9000"))
        with program.start(*ADOPT) as first:
            first.wait_for("importing")
            first.process.send_signal(signal.SIGINT)
            assert first.process.wait(60) == 1
            assert "Run the same command again" in first.log
        wait_until(lambda: not watcher.sql(importing, owner.user))
    assert db.row(STATE).state == "observing"

    db.sql("VACUUM FULL orders")
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    with subprocess.Popen(
        [program.path, *ADOPT, "--enforce"], env=program.env, stderr=theirs
    ) as second:
        os.close(theirs)
        shown = b""
        with suppress(OSError):
            while True:
                shown += os.read(ours, 1000)
    assert (second.returncode, db.row(STATE).state) == (0, "enforcing")
    assert "░" in shown.decode()
    assert db.one("SELECT count(*) FROM webhook.events") == 10002
