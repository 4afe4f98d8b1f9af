"""Makes the shop's tables and its ledger. Run it at each deploy, as the database's owner.

Usage: deploy.py [ROLE], where ROLE is the one that the receiver and the worker log in as.
"""

import os
import sys
from pathlib import Path

import psycopg
from psycopg.sql import SQL, Identifier
from shop import ledger


def deploy(role: str | None = None) -> None:
    with psycopg.connect(os.environ["DATABASE_URL"]) as connection:
        connection.execute(Path(__file__).with_name("schema.sql").read_bytes())
        if role:
            grant = SQL("GRANT SELECT, INSERT, UPDATE ON wallets, payments, entries TO {}")
            connection.execute(grant.format(Identifier(role)))
        ledger.sync(connection, roles={role: ["ingest", "work"]} if role else {})


if __name__ == "__main__":
    deploy(*sys.argv[1:])
