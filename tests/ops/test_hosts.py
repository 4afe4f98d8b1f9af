"""What managed services and their settings do differently."""

import re

import pytest

from support.cluster import Cluster
from support.deliveries import SECRET, signature

pytestmark = pytest.mark.one_server

BODIES = """SELECT proname, prosrc, proparallel::text FROM pg_proc
            WHERE pronamespace = 'webhook'::regnamespace"""


def code(body):
    return re.sub(r"--[^\n]*|'(?:[^']|'')*'", "", body)


def test_fsync_off_is_no_error_on_neon():
    neon = {"fsync": "off", "synchronous_standby_names": "walproposer"}
    with Cluster(neon | {"synchronous_commit": "local"}) as cluster, cluster.ledger() as db:
        assert db.sql("SELECT * FROM webhook.doctor()") == []


def test_no_update_or_delete_lacks_the_where_that_safeupdate_demands(bare):
    writes = [
        statement
        for _, body, _ in bare.sql(BODIES)
        for statement in re.findall(r"\b(?:UPDATE \S+ (?:\w+\s+)?SET|DELETE FROM)\b[^;]*", body)
    ]
    assert len(writes) > 30
    assert [statement for statement in writes if "WHERE" not in statement] == []


def test_no_routine_that_catches_an_error_can_be_reached_in_a_parallel_plan(bare):
    routines = [(name, code(body), parallel) for name, body, parallel in bare.sql(BODIES)]
    unsafe = {name for name, body, _ in routines if re.search(r"EXCEPTION\s+WHEN", body)}
    for _ in range(10):
        unsafe |= {n for n, body, _ in routines if unsafe & set(re.findall(r"\.(\w+)\(", body))}
    assert [name for name, _, parallel in routines if name in unsafe and parallel != "u"] == []


def test_verifying_over_a_table_when_parallel_plans_are_free(bare):
    bare.sql("CREATE TABLE log AS SELECT 'x'::bytea raw, %s sig FROM generate_series(1, 500)", "{")
    bare.sql("INSERT INTO log VALUES ('x', %s)", signature(b"x"))
    bare.sql(
        """SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
           SET min_parallel_table_scan_size = 0"""
    )
    count = "SELECT count(*) FROM log WHERE webhook.verify_webhook(raw, sig, %s)"
    assert bare.one(count, SECRET) == 1
