"""docs/upgrading.md, followed step by step from the first release, which has the most to do."""

import pytest

from support.pages import blocks, run
from support.releases import RELEASES, create, early_indexes
from upgrade.catalog import assert_same_catalog

pytestmark = pytest.mark.native("`CREATE EXTENSION` and `ALTER EXTENSION`")

PAGE = "docs/upgrading.md"
INDEXES = """SELECT relname, relfilenode FROM pg_class
             WHERE relnamespace = 'webhook'::regnamespace AND relkind = 'i'"""


@pytest.fixture
def oldest(new_database):
    return create(new_database(), RELEASES[0])


def test_it_lists_the_indexes_that_the_update_script_builds(oldest):
    wanted = "".join(f"{statement};\n" for statement in early_indexes(oldest))
    assert blocks(PAGE, "sql")[0].split() == wanted.split(), f"{PAGE} should list:\n{wanted}"


def test_the_update_adopts_those_indexes_as_they_are(oldest, bare):
    indexes, update = blocks(PAGE, "sql")
    before = set(oldest.sql(INDEXES))
    run(oldest, indexes)
    built = set(oldest.sql(INDEXES)) - before
    run(oldest, update)
    assert built <= set(oldest.sql(INDEXES))
    assert_same_catalog(oldest, bare)
