"""Noticing that nearly all recent units fail, or get the same reply."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

from pagemill.core.errors import ReplyError
from pagemill.core.messages import Model, Reply, Request

T = TypeVar("T")

_OPENING = 200
"""A reply that was cut off is compared by this many characters, since token limits differ."""
_MOST_REPEATS = 50
"""Equal requests may get equal replies, so they count once, until there are this many of each."""


@dataclass(frozen=True)
class Exchange:
    """A request and its reply, in a form that can be compared with others."""

    request_hash: int
    reply: str


class RecordingModel:
    """A `Model` that remembers its last exchange."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.exchange: Exchange | None = None

    async def engine(self) -> str:
        return await self._model.engine()

    async def ask(self, request: Request) -> Reply:
        try:
            reply = await self._model.ask(request)
        except ReplyError as error:
            # A stage may call its unit done all the same, as correction does after a loop.
            self.exchange = Exchange(_hash(request), f"({error.cause})")
            raise
        text = reply.text[:_OPENING] if reply.finish_reason == "length" else reply.text
        self.exchange = Exchange(_hash(request), text.strip())
        return reply


def _hash(request: Request) -> int:
    if isinstance(request.content, str):
        return hash(request.content)
    contents = (message.content for message in request.content)
    return hash(tuple(part if isinstance(part, str) else tuple(part) for part in contents))


@dataclass(frozen=True)
class _Entry(Generic[T]):
    value: T
    has_failed: bool
    exchange: Exchange | None


class Streak(Generic[T]):
    """The latest outcome of each recent unit, as far back as nine in ten of them look bad.

    An outcome looks bad if it is a failure, or has the streak's commonest reply. Once the streak
    covers `length` units it is full, and drops nothing more.
    """

    def __init__(self, length: int) -> None:
        self._length = length
        self._entries: dict[Hashable, _Entry[T]] = {}
        self.is_full = False

    def get(self, unit: Hashable) -> T | None:
        entry = self._entries.get(unit)
        return entry.value if entry else None

    def add(
        self, unit: Hashable, value: T, *, has_failed: bool, exchange: Exchange | None = None
    ) -> None:
        """Note a unit's latest outcome. A success with no `exchange` always counts as good."""
        self._entries.pop(unit, None)
        self._entries[unit] = _Entry(value, has_failed, None if has_failed else exchange)
        if self.is_full:
            return
        tolerated = self._length // 10
        while True:
            entries = self._entries.values()
            failures, alike = sum(entry.has_failed for entry in entries), self._most_alike()
            good = len(entries) - failures - len(alike)
            if good <= tolerated:
                break
            del self._entries[next(iter(self._entries))]
        requests = len({entry.exchange for entry in alike})
        bad = failures + (requests if requests > 1 else 0)
        self.is_full = (
            failures + requests + good >= self._length and bad >= self._length - tolerated
        ) or len(entries) >= self._length * _MOST_REPEATS

    def _most_alike(self) -> list[_Entry[T]]:
        by_reply = defaultdict(list)
        for entry in self._entries.values():
            if entry.exchange:
                by_reply[entry.exchange.reply].append(entry)
        return max(by_reply.values(), key=len, default=[])

    @property
    def failures(self) -> list[T]:
        return [entry.value for entry in self._entries.values() if entry.has_failed]

    @property
    def repeated_reply(self) -> str | None:
        replies = Counter(e.exchange.reply for e in self._entries.values() if e.exchange)
        return next((reply for reply, count in replies.most_common(1) if count > 1), None)

    @property
    def repeats(self) -> list[T]:
        """The outcomes with the repeated reply."""
        alike = self._most_alike()
        return [entry.value for entry in alike] if len(alike) > 1 else []

    @property
    def latest_reply(self) -> list[T]:
        """The last outcome, if its reply may turn out to be the first of many alike."""
        last = next(reversed(self._entries.values()), None)
        return [last.value] if last and last.exchange else []
