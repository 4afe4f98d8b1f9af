"""The senders' changed ids and their upgrade step, on a sharded ledger of 0.2.0."""

import pytest

from support.releases import create
from upgrade.test_senders import (
    test_a_stored_id_still_refuses_its_retries,
    test_the_step_keeps_once_keys_good,
)

__all__ = ["test_a_stored_id_still_refuses_its_retries", "test_the_step_keeps_once_keys_good"]

pytestmark = pytest.mark.native("Citus")


@pytest.fixture
def db(formation):
    db = formation.database()
    try:
        create(db, "0.2.0").sql("SELECT webhook.distribute()")
        yield db
    finally:
        formation.drop(db)
