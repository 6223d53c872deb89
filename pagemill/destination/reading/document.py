"""One document's results: its KEY.json, and the files that it vouches for."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from pagemill.core.errors import InputError
from pagemill.core.types import Json
from pagemill.destination.reading.item import Item
from pagemill.destination.reading.job import Job
from pagemill.destination.reading.omissions import Omissions, Reason
from pagemill.destination.reading.overlap import ahead
from pagemill.kinds.traits import STATUS_FIELD
from pagemill.source.records import fields
from pagemill.storage import Store

_RESULT_FIELDS = {"correct": "corrected", "generate": "output"}
_STATUSES = ("done", "partial", "failed")


class Unusable(Exception):
    def __init__(self, reason: Reason, name: str) -> None:
        self.reason = reason
        self.name = name


def read_vouched(store: Store, file: Json) -> bytes:
    """An entry of a KEY.json's `files`. Raises `Unusable` unless its hash holds."""
    try:
        data = store.read(file["name"])
    except InputError:
        raise Unusable("unreadable", file["name"]) from None
    if data is None:
        raise Unusable("missing", file["name"])
    if hashlib.sha256(data).hexdigest() != file["sha256"]:
        raise Unusable("altered", file["name"])
    return data


@dataclass(frozen=True)
class Document:
    sidecar: Json
    job: Job
    store: Store
    left_out: Omissions
    text: str | None = None
    """The content of KEY.md, or of a corrected text file. A record file has parts instead."""
    original: str | None = None
    """A corrected text file's source."""

    @property
    def key(self) -> str:
        return str(self.sidecar["source"]["key"])

    @property
    def files(self) -> list[Json]:
        return self.sidecar.get("files") or []

    @property
    def is_unopened(self) -> bool:
        """Whether it failed as a whole, and so has no items."""
        return self.sidecar["status"] == "failed" and not self.files

    def items(self) -> Iterator[Item]:
        source = self.sidecar["source"]
        if self.job.kind == "ocr":
            for page in self.sidecar.get("pages", ()):
                yield Item(source, page["text"], page, page.get("uncorrected"), page["number"])
        elif self.text is not None:
            yield Item(source, self.text, self.sidecar, self.original)
        else:
            yield from self._records()

    def contents(self, files: list[Json]) -> Iterator[tuple[str, bytes | None]]:
        """Each file's name and content, or None for one that has been noted as left out."""
        for file, reading in ahead(lambda file: read_vouched(self.store, file), files):
            try:
                yield file["name"], reading.result()
            except Unusable as unusable:
                self.left_out.add(unusable.reason, unusable.name)
                yield file["name"], None

    def _records(self) -> Iterator[Item]:
        parts = sorted(self.files, key=lambda file: file["name"])
        number = 0
        for part, (_, data) in zip(parts, self.contents(parts), strict=True):
            if data is None:
                number += part.get("records", 0)
            for line in (data or b"").splitlines():
                number += 1
                # The standard library keeps integers of any size exact.
                yield self._record(json.loads(line), number)

    def _record(self, record: Json, number: int) -> Item:
        account, text = record.get(STATUS_FIELD), ""
        if not isinstance(account, dict) or account.get("status") not in _STATUSES:
            message = f"the record came with a field named {STATUS_FIELD!r}"
            account = {"status": "failed", "error": {"cause": "field-exists", "message": message}}
        else:
            del record[STATUS_FIELD]
            if (account.get("error") or {}).get("cause") != "field-exists":
                text = record.pop(_RESULT_FIELDS[self.job.kind], "")
        return Item(self.sidecar["source"], text, account, self._original(record), number, record)

    def _original(self, record: Json) -> str | None:
        if self.job.kind == "correct":
            with suppress(InputError):
                text = fields.find(record, self.job.settings.get("text_field") or "text")
                return text if isinstance(text, str) else None
        return None
