"""What is too large is refused before it is read."""

import pytest

from support.database import raises

HUGE = "convert_to(repeat('x', (32 << 20) + 1), 'UTF8')"


@pytest.mark.parametrize(
    "call",
    [
        f"payload({HUGE})",
        f"inspect_delivery('stripe', {HUGE}, '', 's', '{{\"max_body_bytes\": 268435456}}')",
        f"sign_delivery('stripe', {HUGE}, 's')",
    ],
)
def test_a_body_that_anyone_may_pass(db, call):
    with raises("54000", "32 MiB"):
        db.role().sql(f"SELECT webhook.{call}")


@pytest.mark.parametrize(
    "call",
    [
        "alter_source('stripe', jsonb_build_object('url', repeat('x', 2 << 20)))",
        "subscribe('c', 'stripe', ARRAY[repeat('x', 1 << 20)])",
        "recover_event('stripe', '{}', 'id', repeat('x', 1 << 20))",
        "once('a', repeat('x', 1 << 20))",
    ],
)
def test_an_argument(db, call):
    with raises("22023"):
        db.sql(f"SELECT webhook.{call}")
