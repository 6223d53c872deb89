"""The unit that results are scored, reviewed and exported in."""

from dataclasses import dataclass

from pagemill.core.types import Json


@dataclass(frozen=True, slots=True)
class Item:
    """A page, a record or a whole text file."""

    source: Json
    """The `source` of its KEY.json."""
    text: str
    account: Json
    """A page of KEY.json, a record's `pagemill` object, or a text file's KEY.json."""
    original: str | None = None
    """The text before correction, where there was one and it is known."""
    number: int = 1
    """A page's number or a record's place in its file, from 1."""
    record: Json | None = None
    """A record's own fields."""

    @property
    def key(self) -> str:
        return str(self.source["key"])

    @property
    def status(self) -> str:
        return str(self.account["status"])

    @property
    def is_page(self) -> bool:
        return "blocks" in self.account

    @property
    def id(self) -> str | None:
        return None if self.account.get("id") is None else str(self.account["id"])

    @property
    def chunks(self) -> list[Json]:
        return self.account.get("chunks") or []

    @property
    def error(self) -> Json | None:
        """Its own, or that of its first failed chunk."""
        errors = (part.get("error") for part in (self.account, *self.chunks))
        return next(filter(None, errors), None)

    @property
    def name(self) -> str:
        if self.is_page:
            return f"{self.key}, page {self.number}"
        if self.record is None:
            return self.key
        return f"{self.key}, record {self.id or self.number}"
