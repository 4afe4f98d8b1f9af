"""The SQL edition in PGlite."""

from clients.node.running import node_tests
from editions.hosting import once

pytestmark = once


def test_in_pglite():
    assert node_tests("pglite.test.js") == 4
