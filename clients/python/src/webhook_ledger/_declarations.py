"""The sources and handlers that an application has declared."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

DEFAULT_MAX_BODY_BYTES = 4 * 2**20


def covers(pattern: str, event_type: str) -> bool:
    return event_type.startswith(pattern[:-1]) if pattern.endswith("*") else event_type == pattern


@dataclass(frozen=True)
class Source:
    provider: str
    secrets: list[str] = field(repr=False)
    needs_secret: bool
    options: dict[str, Any]


@dataclass(frozen=True)
class Handler:
    function: Callable[..., Any]
    in_transaction: bool


@dataclass
class Subscription:
    handlers: dict[str, Handler] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)


class Declarations:
    def __init__(self) -> None:
        self.sources: dict[str, Source] = {}
        self.subscriptions: dict[tuple[str, str], Subscription] = {}

    def add_source(self, name: str, source: Source) -> None:
        if self.sources.setdefault(name, source) != source:
            raise ValueError(f"source {name!r} is declared twice, in different ways")

    def add_handler(
        self,
        consumer: str,
        source: str,
        types: Sequence[str],
        options: dict[str, Any],
        handler: Handler,
    ) -> None:
        if not types or not all(isinstance(each, str) and each for each in (source, *types)):
            raise ValueError('give a source and its event types, or "*" for every type')
        subscription = self.subscriptions.setdefault((consumer, source), Subscription())
        for name, value in options.items():
            if subscription.options.setdefault(name, value) != value:
                raise ValueError(f"the handlers of consumer {consumer!r} differ on option {name}")
        for each in types:
            if subscription.handlers.setdefault(each, handler) != handler:
                raise ValueError(
                    f"consumer {consumer!r} already has a handler for {each!r}. An event has one "
                    "job for each consumer, so give this handler another"
                )

    def handler(self, consumer: str, source: str, event_type: str) -> Handler | None:
        """The one for exactly this type, or else the one whose pattern is longest."""
        handlers = self.subscriptions.get((consumer, source), Subscription()).handlers
        if event_type in handlers:
            return handlers[event_type]
        patterns = [each for each in handlers if covers(each, event_type)]
        return handlers[max(patterns, key=len)] if patterns else None

    def max_body_bytes(self, source: str) -> int:
        options = self.sources[source].options if source in self.sources else {}
        return int(options.get("max_body_bytes") or DEFAULT_MAX_BODY_BYTES)

    def secrets(self) -> Iterator[str]:
        for source in self.sources.values():
            yield from source.secrets
