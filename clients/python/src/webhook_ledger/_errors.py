"""What the client raises, and how it words other errors without the values in them."""

import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

import psycopg

log = logging.getLogger("webhook_ledger")

# Where PostgreSQL, SQLAlchemy and pydantic start to quote rows, statements and input.
QUOTING = re.compile(
    r"\n(DETAIL|HINT|CONTEXT|QUERY):|\nLINE \d"
    r"|\[SQL: |Original exception was|\[type=\w+, input_value="
)
REMEDIES = {
    "3F000": "Call ledger.sync() to install the ledger.",
    "42501": "ledger.sync(roles=...), run as the owner, gives a role its levels.",
}


class LedgerError(Exception):
    """A refusal by the client or the database. `sqlstate` is the database's code, if any."""

    def __init__(self, message: str, sqlstate: str | None = None) -> None:
        super().__init__(message)
        self.sqlstate = sqlstate


class Conflict(LedgerError):
    """The key was already used for another request, fingerprint or body."""


class InFlight(LedgerError):
    """Another call with this key is still running. Ask again shortly."""


class Expired(LedgerError):
    """The work for this key was done, but its result has been purged."""


class CommitUnknown(LedgerError):
    """The connection broke during COMMIT, which may or may not have happened."""


class Later(Exception):
    """Raise it to roll a handler back and run it again later. The attempt does not count."""

    def __init__(self, seconds: float | timedelta) -> None:
        self.wait = seconds if isinstance(seconds, timedelta) else timedelta(seconds=seconds)
        if not timedelta(0) <= self.wait <= timedelta(days=30):
            raise ValueError("Later takes from zero seconds to 30 days")
        super().__init__(seconds)


def database_error(error: BaseException | None) -> psycopg.Error | None:
    """The driver's error behind this one, however an ORM or the application has wrapped it."""
    for _ in range(20):
        if error is None or isinstance(error, psycopg.Error):
            return error
        error = error.__cause__ or error.__context__
    return None


def _message(error: BaseException) -> str:
    text = QUOTING.split(str(error), maxsplit=1)[0].strip()
    cause = database_error(error)
    if cause is None or not (code := cause.sqlstate):
        return text
    # A data exception quotes the value. The ledger's own, 22023, quotes only names.
    if code.startswith("22") and code != "22023":
        text = re.sub(r'(?s)".*"', '"..."', text)
    return f"{text} (SQLSTATE {code})"


def describe(error: BaseException, private: Iterable[str] = ()) -> str:
    """Text that is fit for a log or for a job's error."""
    text = str(error) if isinstance(error, LedgerError) else _message(error)
    for value in private:
        if len(value) >= 8:  # Anything shorter would also match ordinary words.
            text = text.replace(value, "...")
    text = f"{type(error).__name__}: {text[:1500]}".replace("\0", "\\0")
    return text.encode(errors="backslashreplace").decode()


@contextmanager
def plain_errors() -> Iterator[None]:
    """Around the client's own use of the database: raises LedgerError, with no bound value."""
    try:
        yield
    except LedgerError:
        raise
    except Exception as error:
        # Not the context: an error raised while the caller handles a driver's is not the driver's.
        cause = error if isinstance(error, psycopg.Error) else error.__cause__
        if not isinstance(cause, psycopg.Error):
            raise
        code = cause.sqlstate or ""
        is_the_ledgers = code.startswith(("WH", "55000", "42710", "22023"))
        detail = cause.diag.message_detail if is_the_ledgers else None
        # To a query of one of its views, a missing ledger is a missing table.
        is_missing = code == "42P01" and '"webhook.' in _message(cause)
        hint = cause.diag.message_hint or REMEDIES.get("3F000" if is_missing else code)
        message = " ".join(filter(None, [_message(cause) + ".", detail, hint]))
        raise (Conflict if code == "WH409" else LedgerError)(message, cause.sqlstate) from None
