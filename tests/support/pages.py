"""Runs the SQL of a page of the manual, as a reader would."""

import re
from pathlib import Path

import pglast
import psycopg

from support.database import raises
from support.deliveries import SECRET, event, signature

ROOT = Path(__file__).parents[2]


def text_of(page):
    """`path#Title` is that page from this heading on, and `path#..Title` the part before it."""
    path, _, title = page.partition("#")
    before, _, after = (ROOT / path).read_text().partition(f"\n## {title.lstrip('.')}\n")
    return after if title[:1].isalpha() else before


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.M | re.S)


def run(db, block, values=None):
    """`values` are $1, $2 and $3: by default a body, its signature and its secret."""
    body = event("evt_1")
    values = values or [body, signature(body), SECRET]
    for place in pglast.split(block, only_slices=True):
        statement = block[place]
        params = values[: len(set(re.findall(r"\$\d", statement)))] or None
        claim, expected = re.match(r";(?:  -- (gives|raises) (.*))?", block[place.stop :]).groups()
        cursor = psycopg.RawCursor(db.conn)
        if claim == "raises":
            with raises(expected):
                cursor.execute(statement, params)
            continue
        cursor.execute(statement, params)
        if claim == "gives":
            assert [", ".join(map(str, row)) for row in cursor] == [expected], statement


def run_page(db, page, values=None):
    found = blocks(page, "sql")
    assert found
    for block in found:
        run(db, block, values)
