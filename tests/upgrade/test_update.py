"""The update from each earlier release: what it leaves behind."""

import pytest

from editions.hosting import errors
from support.database import raises
from support.deliveries import SECRET, add_stripe
from support.jobs import claim, complete, fail, send, subscribe
from support.releases import UPDATE, create, version
from upgrade.catalog import assert_same_catalog
from upgrade.in_use import COLUMNS, assert_it_carries_on, rows

native = pytest.mark.native("`CREATE EXTENSION` and `ALTER EXTENSION`")

FILES = """SELECT relname, relfilenode FROM pg_class
           WHERE relnamespace = 'webhook'::regnamespace AND relkind = 'r'"""


@native
def test_the_old_release_works_with_the_new_files_in_place(used, release):
    default = "SELECT default_version FROM pg_available_extensions WHERE name = 'webhook_ledger'"
    assert used.db.one(default) != release
    assert_it_carries_on(used, used.db)
    assert version(used.db) == release


def test_every_row_stays_where_it_is(used):
    db = used.db
    columns, files = db.sql(COLUMNS), db.sql(FILES)
    before = rows(db, columns)
    db.sql(UPDATE)
    assert rows(db, columns) == before
    assert set(files) <= set(db.sql(FILES))
    assert errors(db) == []
    assert_it_carries_on(used, db)


def test_an_empty_ledger_gets_the_catalog_and_rows_of_a_fresh_install(earlier, bare):
    earlier.sql(UPDATE)
    assert_same_catalog(earlier, bare)
    assert rows(earlier, bare.sql(COLUMNS)) == rows(bare, bare.sql(COLUMNS))


def test_roles_get_their_levels_new_calls_and_default_privileges_give_nothing(used, bare):
    add_stripe(bare)
    for level, role in used.roles.items():
        bare.sql("SELECT webhook.grant_access(%s::regrole, %s)", role, level)
    for kind in ("TABLES", "SEQUENCES", "ROUTINES"):
        used.db.sql(f"ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO {used.roles['ingest']}")
    used.db.sql(UPDATE)
    assert_same_catalog(used.db, bare)


def test_an_update_that_is_rolled_back_changes_nothing(used, release):
    for statement in ("BEGIN", UPDATE, "ROLLBACK"):
        used.db.sql(statement)
    assert version(used.db) == release
    assert_it_carries_on(used, used.db)


@native
def test_it_needs_no_old_library(used):
    used.db.sql(
        """UPDATE pg_proc SET probin = 'webhook_ledger_gone'
           WHERE pronamespace = 'webhook'::regnamespace AND probin IS NOT NULL"""
    )
    db = used.db.another()
    with raises("58P01"):
        db.sql("SELECT webhook.idempotency_key('a', 'k')")
    db.sql(UPDATE)
    assert_it_carries_on(used, db)


def test_an_index_that_a_concurrent_build_left_invalid_is_refused(used):
    with raises("23505"):
        used.db.sql("CREATE UNIQUE INDEX CONCURRENTLY half_built ON webhook.events (source)")
    with raises("55000", "DROP INDEX CONCURRENTLY webhook.half_built"):
        used.db.sql(UPDATE)
    used.db.sql("DROP INDEX CONCURRENTLY webhook.half_built")
    used.db.sql(UPDATE)


@native
def test_what_the_first_release_left_behind_is_cleared(new_database):
    db = create(new_database(), "0.1.0")
    db.sql("SELECT webhook.add_source('stripe', 'stripe', %s)", SECRET)
    subscribe(db)
    send(db, "a")
    fail(db, *claim(db), "it quotes the body")
    complete(db, *claim(db))
    db.sql("CALL webhook.purge_bodies('0')")
    db.sql("SELECT webhook.retire_secret('stripe', 1)")
    left = "SELECT last_error, secret FROM webhook._jobs, webhook._secrets"
    assert db.row(left) == ("it quotes the body", SECRET)
    db.sql(UPDATE)
    assert db.row(left) == (None, None)
