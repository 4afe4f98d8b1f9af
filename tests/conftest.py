from uuid import uuid4

import pytest

from support.cluster import Cluster
from support.deliveries import add_stripe
from support.editions import EDITION


def pytest_runtest_setup(item):
    if EDITION == "sql" and (mark := item.get_closest_marker("native")):
        pytest.skip(f"only the native edition has: {mark.args[0]}")


@pytest.fixture(scope="session")
def cluster():
    """Shared by the tests that never stop their server."""
    settings = {"fsync": "off", "max_prepared_transactions": 4, "deadlock_timeout": "200ms"}
    with Cluster(settings, loopback=True) as cluster:
        cluster.default_to_icu()
        yield cluster


@pytest.fixture
def new_database(cluster):
    """Makes empty databases, and drops them after the test."""
    made = []
    with cluster.database() as admin:
        # Without fsync, copying files is the quicker way. It is the only one before 15.
        strategy = "STRATEGY file_copy" if admin.conn.info.server_version >= 150000 else ""

        def make(options=""):
            name = f"test_{uuid4().hex[:12]}"
            admin.sql(f"CREATE DATABASE {name} {options} {strategy}")
            made.append(cluster.database(name))
            return made[-1]

        yield make
        for db in made:
            db.close()
            admin.sql(f"DROP DATABASE {db.name} WITH (FORCE)")


@pytest.fixture(scope="session")
def template(cluster):
    """Copying a database is quicker than installing into one."""
    with cluster.database() as admin:
        admin.sql("CREATE DATABASE installed")
    cluster.ledger("installed").close()
    return "installed"


@pytest.fixture
def bare(new_database, template):
    """A superuser's connection to a database with the ledger and no source."""
    return new_database(f"TEMPLATE {template}")


@pytest.fixture
def db(bare):
    """The same, with a Stripe source named `stripe`, whose receivers do no work."""
    add_stripe(bare)
    return bare
