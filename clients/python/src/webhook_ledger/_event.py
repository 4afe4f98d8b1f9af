"""What a handler is given."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """One event, on one attempt at its job. Its repr leaves out the body and the headers."""

    source: str
    id: str
    type: str | None
    object_id: str | None
    occurred_at: datetime | None
    body: Any = field(repr=False)
    """The parsed JSON, or None for a body that is not JSON."""
    raw: bytes = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    """Those that the source's option `keep_headers` kept, in lower case. They are unsigned."""
    attempts: int
    """Counts this one."""
    ordering: str | None
    """For an ordered consumer, how its time compares with that of its object's last event."""
    idempotency_key: str
    """The same on every attempt at this job: pass it to outside services."""
