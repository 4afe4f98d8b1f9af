"""`sync()`: makes the database hold at least what the application has declared."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from importlib.resources import files
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

from ._database import Link, transaction
from ._declarations import Declarations, Source
from ._errors import LedgerError, log
from ._runtime import run
from ._transaction import LOCAL_SOURCE, to_json
from ._version import __version__

Roles = Mapping[str, str | Sequence[str]]
ACTIVE = "SELECT secret_id FROM webhook.secrets WHERE source = %s AND retired_at IS NULL ORDER BY 1"
USABLE = "SELECT 1 FROM webhook.secrets WHERE source = %s AND coalesce(retired_at > now(), true)"


def script(declared: Declarations, roles: Roles | None) -> str:
    sources = {LOCAL_SOURCE: Source("local", [], False, {})} | declared.sources
    plan = {
        "version": __version__,
        "sources": [
            {"source": name, "provider": each.provider, "options": each.options}
            for name, each in sources.items()
        ],
        "subscriptions": [
            {"consumer": name, "source": source, "types": [*each.handlers], "options": each.options}
            for (name, source), each in declared.subscriptions.items()
        ],
        "roles": {
            role: [levels] if isinstance(levels, str) else [*levels]
            for role, levels in (roles or {}).items()
        },
    }
    template, edition = (
        files("webhook_ledger").joinpath(name).read_text("utf-8")
        for name in ("sync.sql", "webhook_ledger.sql")
    )
    # With no dollar sign in it, no name can end the quotes around it.
    quoted = to_json(plan).replace("$", "\\u0024")
    return template.replace("@EDITION@", edition).replace("@PLAN@", quoted, 1)


async def _add_secrets(link: Link, name: str, source: Source) -> list[str]:
    notes, ours = [], set()
    for secret in source.secrets:
        await link.sql("SAVEPOINT secret")
        try:
            ours.add((await link.sql("SELECT webhook.add_secret(%s, %s)", name, secret))[0][0])
        except LedgerError as error:
            if error.sqlstate != "55000":
                raise LedgerError(f'source "{name}": {error}', error.sqlstate) from None
            await link.sql("ROLLBACK TO secret")
            notes.append(f'A secret that is declared for source "{name}" stays retired.')
        await link.sql("RELEASE secret")
    if source.needs_secret and not await link.sql(USABLE, name):
        raise LedgerError(
            f'source "{name}" would have no secret: the declared one is missing, empty or retired. '
            "Check that its environment variable is set where sync() runs"
        )
    if source.secrets:
        notes += [
            f'Secret {other} of source "{name}" stays active, and is not declared here.'
            for (other,) in await link.sql(ACTIVE, name)
            if other not in ours
        ]
    return notes


async def sync(
    acquire: Callable[[], AbstractAsyncContextManager[Link]],
    declared: Declarations,
    roles: Roles | None,
) -> list[str]:
    async with transaction(acquire) as link:
        await link.sql(script(declared, roles))
        [[text]] = await link.sql("SELECT current_setting('webhook_ledger_client.notes')")
        notes: list[str] = json.loads(text)
        for name, source in declared.sources.items():
            notes += await _add_secrets(link, name, source)
    for note in notes:
        log.warning("%s", note)
    return notes


def sync_in_migration(connection: Any, declared: Declarations, roles: Roles | None) -> list[str]:
    """Runs in the transaction of psycopg's, Django's or SQLAlchemy's connection, if it has one."""
    raw = connection
    finish: Callable[[Any], list[str]] = run
    if hasattr(connection, "ensure_connection"):
        connection.ensure_connection()
        raw = connection.connection
    elif hasattr(connection, "exec_driver_sql"):
        if not connection.in_transaction():
            connection.begin()  # Otherwise its commit() would do nothing.
        raw = connection.connection.driver_connection
        if connection.dialect.is_async:  # As under Alembic's run_sync.
            from sqlalchemy.util import await_only

            finish = await_only
    elif not isinstance(connection, psycopg.Connection):
        raise TypeError("sync() takes a URL, or a connection of psycopg, Django or SQLAlchemy")
    link = Link(raw)
    link.nested = not raw.autocommit or raw.info.transaction_status != TransactionStatus.IDLE
    return finish(sync(lambda: nullcontext(link), declared, roles))
