"""The manual's move, followed from the native edition to the SQL edition and back."""

import os
import subprocess

from editions.hosting import errors, grant_everything_by_default, once, tenant
from support.database import raises
from support.deliveries import deliver, event
from support.editions import OWNER, install, sql_file
from support.filled import assert_promises_hold, contents, fill
from support.pages import blocks, run_page

pytestmark = once

PAGE = "docs/editions.md#Moving between editions"


def move(old, new, folder):
    [commands] = blocks(PAGE, "sh")
    env = {"OLD": old.dsn, "NEW": new.dsn, "PATH": f"{old.cluster.bin}:{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-c", commands], cwd=folder, env=env, capture_output=True)
    assert (done.returncode, done.stderr.decode()) == (0, "")
    run_page(new, PAGE)
    assert errors(new) == []


def holdings(db):
    """The editions' private routines differ, so levels stand in for grants."""
    levels = db.sql("SELECT role::text, level FROM webhook._role_levels() ORDER BY 1, 2")
    return contents(db) | {"grants": levels, "orders": db.sql("SELECT * FROM order_events")}


def test_there_and_back(new_database, tmp_path):
    native, hosted, home = new_database(), new_database(), new_database()
    install(native, "native")
    fill(native)
    native.sql(
        """CREATE VIEW order_events AS
           SELECT id, origin FROM orders JOIN webhook.events ON event_id = id ORDER BY 1"""
    )
    receiver, worker = native.role("ingest").user, native.role("work").user
    deliver(native, event("leased", id="pi_2"))
    receipt = native.one("SELECT receipt FROM webhook.claim_jobs('c', 9) WHERE event_id = 'leased'")

    owner = tenant(hosted)
    hosted.sql(f"GRANT CREATE ON SCHEMA public TO {OWNER}")
    grant_everything_by_default(owner, hosted)
    owner.sql(sql_file())
    move(native, owner, tmp_path)
    assert holdings(hosted) == holdings(native)
    assert deliver(hosted.another(receiver), event("while_hosted")).outcome == "accepted"
    hosted.another(worker).sql("SELECT webhook.complete_job(%s)", receipt)
    assert hosted.one("SELECT state FROM webhook.jobs WHERE event_id = 'leased'") == "done"
    with raises("23505"):
        owner.sql("INSERT INTO orders VALUES ('o1', true)")
    owner.sql("INSERT INTO orders VALUES ('o3', true)")
    with raises("42501"):
        deliver(hosted.another("anon"), event("from_a_stranger"))

    install(home, "native")
    move(owner, home, tmp_path)
    assert holdings(home) == holdings(hosted)
    assert deliver(home.another(receiver), event("while_hosted")).outcome == "duplicate"
    with raises("23505"):
        home.sql("INSERT INTO orders VALUES ('o3', true)")
    assert_promises_hold(home)
