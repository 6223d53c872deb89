"""The unit that results are scored, reviewed and exported in."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pagemill.core.types import Json
from pagemill.destination.sidecar_format import (
    BlockEntry,
    DoubtEntry,
    ErrorEntry,
    SourceEntry,
    doubts_of,
)


@dataclass(frozen=True, slots=True)
class ResultItem:
    """A page, a record or a whole text file."""

    source: SourceEntry
    text: str
    details: Mapping[str, Any]
    """A page of KEY.json, a record's `pagemill` object, or a text file's KEY.json."""
    original: str | None = None
    """The text before correction, where there was one and it is known."""
    number: int = 1
    """A page's number or a record's place in its file, from 1."""
    record: Json | None = None
    """A record's own fields."""

    @property
    def key(self) -> str:
        return self.source["key"]

    @property
    def status(self) -> str:
        return str(self.details["status"])

    @property
    def is_page(self) -> bool:
        return "blocks" in self.details

    @property
    def blocks(self) -> list[BlockEntry]:
        return self.details.get("blocks") or []

    @property
    def confidence(self) -> float | None:
        return self.details.get("confidence") if self.is_page else None

    @property
    def doubts(self) -> list[DoubtEntry]:
        return doubts_of(self.details) if self.is_page else []

    @property
    def id(self) -> str | None:
        return None if self.details.get("id") is None else str(self.details["id"])

    @property
    def chunks(self) -> list[Json]:
        return self.details.get("chunks") or []

    @property
    def error(self) -> ErrorEntry | None:
        """Its own error, or else that of its first failed chunk."""
        errors = (part.get("error") for part in (self.details, *self.chunks))
        return next(filter(None, errors), None)

    @property
    def name(self) -> str:
        """What reports call it, such as `a.pdf, page 3`."""
        if self.is_page:
            return f"{self.key}, page {self.number}"
        if self.record is None:
            return self.key
        return f"{self.key}, record {self.id or self.number}"
