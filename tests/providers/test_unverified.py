"""The limits on JSON that has to be read before its signature can be checked."""

import json

import pytest

from providers import signers
from providers.source import ACCEPTED
from providers.table import ROWS, Delivery
from support.editions import EDITION

REFUSED = ("rejected", "malformed_signature")
in_the_body = pytest.mark.parametrize("provider", ["adyen", "sns"])


def with_extra(provider, value):
    """An authentic delivery with one more field, which is unsigned."""
    return Delivery(ROWS[provider].deliver().body[:-1] + b', "extra": %s}' % value)


def nested(levels):
    return b"[" * levels + b"]" * levels


@in_the_body
@pytest.mark.parametrize(
    ("levels", "expected"), [(31, ACCEPTED), (32, REFUSED), (2_000_000, REFUSED)]
)
def test_a_body_may_have_32_levels(new_source, provider, levels, expected):
    assert new_source(provider).answer(with_extra(provider, nested(levels))) == expected


@pytest.mark.parametrize(("levels", "expected"), [(31, ACCEPTED), (32, REFUSED)])
def test_so_may_the_headers(new_source, levels, expected):
    body, headers = ROWS["stripe"].deliver()
    headers["extra"] = json.loads(nested(levels))
    assert new_source("stripe").answer(Delivery(body, headers)) == expected


@pytest.mark.parametrize("copies", [100, 30_000])
def test_the_brackets_and_escapes_of_a_message_do_not_count(new_source, copies):
    message = signers.sns_message(Message='[{"\\😀' * copies)
    assert new_source("sns").answer(Delivery(json.dumps(message).encode())) == ACCEPTED


@in_the_body
@pytest.mark.parametrize("piece", [b'"\xff",', rb'"\u0000",', rb'"\ud800",', b'"",', b"1,", b"[],"])
def test_the_sql_edition_reads_a_large_body_only_if_it_is_plain(new_source, provider, piece):
    def answer(copies, padding):
        value = b'[%s"%s"]' % (piece * copies, b"x" * padding)
        return new_source(provider).answer(with_extra(provider, value))

    assert answer(10, 0) == ACCEPTED
    is_odd = piece not in (b'"",', b"1,", b"[],")
    large = answer(1, 300_000) if is_odd else answer(200_000, 0)
    assert large == (REFUSED if EDITION == "sql" else ACCEPTED)
