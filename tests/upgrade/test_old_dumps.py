"""Dumps of an earlier release, and of a ledger that was updated from one."""

import re

import pytest

from editions.hosting import errors
from support.editions import EDITION
from support.filled import GRANTS
from support.releases import UPDATE, version
from upgrade.in_use import COLUMNS, assert_it_carries_on, rows
from upgrade.test_dump import dump

native = pytest.mark.native("`CREATE EXTENSION` and `ALTER EXTENSION`")
either_way = pytest.mark.parametrize("options", [[], ["-j", "4"]], ids=["serial", "parallel"])


def restore(db, copy, options=()):
    db.cluster.tool("pg_restore", "--exit-on-error", "-d", copy.dsn, *options, dump(db))
    return copy


def mend_grants(db):
    """Does what doctor() says, and gives the number of its hints."""
    hints = db.column("SELECT hint FROM webhook.doctor() WHERE problem ~ 'lacks part of level'")
    for hint in hints:
        db.sql(re.search(r"SELECT webhook\.grant_access\(.*?\)", hint)[0])
    return len(hints)


@either_way
def test_an_earlier_dump_opens_whole_and_needs_no_new_grant(used, release, new_database, options):
    copy = restore(used.db, new_database(), options)
    if EDITION == "sql":
        copy.sql(UPDATE)
    assert version(copy) != release
    assert errors(copy) == []
    columns = used.db.sql(COLUMNS)
    assert rows(copy, columns) == rows(used.db, columns)
    assert_it_carries_on(used, copy)


@either_way
def test_a_dump_after_the_update_has_every_row_and_grant(used, new_database, options):
    used.db.sql(UPDATE)
    copy = restore(used.db, new_database(), options)
    columns = used.db.sql(COLUMNS)
    assert rows(copy, columns) == rows(used.db, columns)
    assert copy.sql(GRANTS) == used.db.sql(GRANTS)
    assert mend_grants(copy) == 0
    assert_it_carries_on(used, copy)


@native
def test_the_doctors_hint_mends_a_restored_role(used, new_database):
    copy = restore(used.db, new_database())
    # So that one role is behind even in a release that adds no call.
    copy.sql(f"REVOKE ALL ON FUNCTION webhook.once FROM {used.roles['ingest']}")
    assert mend_grants(copy) >= 1
    assert mend_grants(copy) == 0
    used.db.sql(UPDATE)
    roles = used.roles.values()
    mended, updated = ([g for g in db.sql(GRANTS) if g.grantee in roles] for db in (copy, used.db))
    assert mended == updated
