"""One document's results: its KEY.json, and the files that are listed there."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from pagemill.core.errors import InputError
from pagemill.core.types import Json
from pagemill.destination.sidecar import Unusable, read_file
from pagemill.destination.sidecar_format import FileEntry, PageEntry, Sidecar
from pagemill.kinds.traits import STATUS_FIELD
from pagemill.reading.item import ResultItem
from pagemill.reading.job import StoredJob
from pagemill.reading.omissions import Omissions
from pagemill.reading.prefetch import prefetched
from pagemill.source.records import fields
from pagemill.storage import Store

_STATUSES = ("done", "partial", "failed")


@dataclass(frozen=True)
class ResultDocument:
    """The result of one source file. A record file's parts are read on demand."""

    sidecar: Sidecar
    job: StoredJob
    store: Store
    left_out: Omissions
    text: str | None = None
    """The content of KEY.md, or of a corrected text file. A record file has parts instead."""
    original: str | None = None
    """A corrected text file's source."""
    withheld: Sequence[PageEntry] = ()
    """The pages that an export took out of `pages`."""

    @property
    def key(self) -> str:
        return self.sidecar["source"]["key"]

    @property
    def pages(self) -> list[PageEntry]:
        return self.sidecar.get("pages", [])

    @property
    def is_unopened(self) -> bool:
        """Whether it failed as a whole, and so has no items."""
        return self.sidecar["status"] == "failed" and not self.sidecar["files"]

    def items(self) -> Iterator[ResultItem]:
        """Yield its pages, its records, or the text file itself."""
        source = self.sidecar["source"]
        if self.job.traits.has_pages:
            for page in self.pages:
                yield ResultItem(
                    source, page["text"], page, page.get("uncorrected"), page["number"]
                )
        elif self.text is not None:
            yield ResultItem(source, self.text, self.sidecar, self.original)
        else:
            yield from (item for item in self.records() if isinstance(item, ResultItem))

    def records(self) -> Iterator[ResultItem | Unusable]:
        """Yield a record file's records in order, with the error in place of a damaged part's."""
        number = 0
        for part, data in self.read(sorted(self.sidecar["files"], key=lambda file: file["name"])):
            if isinstance(data, Unusable):
                number += part.get("records", 0)
                yield data
                continue
            for line in data.splitlines():
                number += 1
                # The standard library keeps integers of any size exact.
                yield self._record(json.loads(line), number)

    def read(self, files: list[FileEntry]) -> Iterator[tuple[FileEntry, bytes | Unusable]]:
        """Yield each file with its content, or with an error that is also noted in `left_out`."""
        for file, reading in prefetched(lambda file: read_file(self.store, file), files):
            try:
                yield file, reading.result()
            except Unusable as unusable:
                self.left_out.add(unusable.reason, unusable.name)
                yield file, unusable

    def _record(self, record: Json, number: int) -> ResultItem:
        """Separate the fields that pagemill added from the record's own, which may share a name."""
        details, text = record.get(STATUS_FIELD), ""
        if not isinstance(details, dict) or details.get("status") not in _STATUSES:
            message = f"the record came with a field named {STATUS_FIELD!r}"
            details = {"status": "failed", "error": {"cause": "field-exists", "message": message}}
        else:
            del record[STATUS_FIELD]
            if (details.get("error") or {}).get("cause") != "field-exists":
                text = record.pop(self.job.traits.result_field, "")
        source = self.sidecar["source"]
        return ResultItem(source, text, details, self._original(record), number, record)

    def _original(self, record: Json) -> str | None:
        if self.job.traits.corrects_source:
            with suppress(InputError):
                text = fields.find(record, self.job.settings.get("text_field") or "text")
                return text if isinstance(text, str) else None
        return None
