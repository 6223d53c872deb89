"""True texts: a folder of text files, or a record file."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from pagemill.core.errors import Fault, SettingsError
from pagemill.core.types import BadLine, Json
from pagemill.reading import Omissions
from pagemill.reading.results import PATIENCE
from pagemill.source.records import fields, formats
from pagemill.source.records.encoding import check_name
from pagemill.storage import Access, Entry, open_source

_SUFFIXES = (".gt.txt", ".txt", ".md")
_TEXT_FIELDS = ("truth", "ground_truth", "gt", "reference", "text")
_ID_FIELDS = ("id", "url", "key")
_PLACE = "\0"
"""Starts the name of a record that has no id, which no id can then be taken for."""


@dataclass(frozen=True)
class TrueText:
    name: str
    read: Callable[[], str]
    """Raises `Fault` if it cannot be used."""
    is_markdown: bool = False


class Truth:
    """Finds the true text for a result. Records are held in memory, and files are read on use."""

    def __init__(
        self,
        location: str,
        field: str | None = None,
        id_field: str | None = None,
        encoding: str | None = None,
    ) -> None:
        check_name(encoding)
        self._store = open_source(location, Access(), PATIENCE)
        self.location = self._store.location
        self.field = field
        """The records' field that holds the text, once one has been read."""
        self._text_fields = (field,) if field else _TEXT_FIELDS
        self._id_fields = (id_field, *_ID_FIELDS) if id_field else _ID_FIELDS
        self._encoding = encoding
        self.problems = Omissions()
        self._entries = {entry.key: entry for batch in self._store.list() for entry in batch}
        self._files = {
            key: TrueText(key, partial(self._read_text, entry), key.lower().endswith(".md"))
            for key, entry in sorted(self._entries.items())
            if key.lower().endswith(_SUFFIXES)
        }
        self._records: dict[str, dict[str, TrueText]] = {}
        only = self._store.only
        self._sole_records = self._load(only) if only and formats.is_record_file(only) else {}
        if only and not (self._files or self._sole_records):
            raise SettingsError(
                f"{self.location} holds no true text; give a folder of .txt or .md files, "
                "or a JSONL, JSON, CSV, TSV or Parquet file"
            )

    def names(self) -> Iterator[str]:
        """Yield the name of every true text, and of each record file that was never needed."""
        yield from self._files
        unread = self._entries.keys() - self._records.keys()
        yield from sorted(filter(formats.is_record_file, unread))
        for records in self._records.values():
            yield from (text.name for text in records.values())

    def find(self, names: Iterable[str]) -> list[TrueText]:
        """The texts that go by any of these names, best first."""
        names = list(dict.fromkeys(names))
        # `a.gt.txt` comes before `a.txt`, which may be the very file that was corrected.
        keys = [name + suffix for suffix in (_SUFFIXES[0], "", *_SUFFIXES[1:]) for name in names]
        found = [self._files.get(key) for key in keys] + [self._sole_records.get(n) for n in names]
        return [text for text in found if text]

    def for_document(self, key: str, is_alone: bool) -> list[TrueText]:
        """Find a document's true texts. `is_alone` says that the results hold no other."""
        found = self.find([key, posixpath.splitext(key)[0]])
        return found or (list(self._files.values()) if self._store.only and is_alone else [])

    def for_record(self, key: str, name: str | None, number: int, is_alone: bool) -> list[TrueText]:
        """Find a record's true texts by its id, or by its position in the truth for its file."""
        only = self._store.only
        is_for_file = is_alone or only == posixpath.basename(key)
        if not only and key in self._entries:
            own = self._load(key)
        else:
            own = self._sole_records if is_for_file else {}
        by_id = [own.get(_plain_id(name)), *self.find([name, _plain_id(name)])] if name else []
        return [text for text in (*by_id, own.get(_place(number))) if text]

    def _read_text(self, entry: Entry) -> str:
        with TemporaryDirectory(prefix="pagemill-") as folder:
            path = self._store.fetch(entry, Path(folder, "truth")).path
            return formats.read_text(entry.key, path, self._encoding)

    def _load(self, key: str) -> dict[str, TrueText]:
        if key not in self._records:
            try:
                versions = self._versions(key)
            except Fault as fault:
                raise SettingsError(f"the truth in {key!r} cannot be read: {fault}") from None
            self._records[key] = {
                name: TrueText(f"{key}, record {name.lstrip(_PLACE)}", partial(_only, texts))
                for name, texts in versions.items()
            }
        return self._records[key]

    def _versions(self, key: str) -> dict[str, set[str]]:
        """The different texts that the file gives under each id."""
        versions: dict[str, set[str]] = {}
        problem, number = None, 0
        with self._store.open(self._entries[key]) as stream:
            for item in formats.read_records(key, stream, self._has_text, self._encoding):
                try:
                    if isinstance(item, BadLine):
                        raise item.error
                    number += 1
                    record = item[1].fields
                    name, text = self._id(record) or _place(number), self._text(record)
                    versions.setdefault(name, set()).add(text)
                except Fault as fault:
                    line = item.number if isinstance(item, BadLine) else item[0]
                    self.problems.add("bad-truth", f"{key}, line {line}: {fault}")
                    problem = problem or fault
        if problem and not versions:
            raise problem
        return versions

    def _has_text(self, record: Json) -> bool:
        return any(fields.has(record, name) for name in self._text_fields)

    def _text(self, record: Json) -> str:
        # One field serves all records, so that a gap in `truth` is never filled from `text`.
        self.field = self.field or next((n for n in _TEXT_FIELDS if fields.has(record, n)), None)
        text = fields.find(record, self.field) if self.field else fields.ABSENT
        if text is fields.ABSENT:
            wanted = f"field {self.field!r}" if self.field else "field for the true text"
            raise fields.missing(record, wanted, "name it with --truth-field")
        if not isinstance(text, str):
            raise fields.wrong_type(self.field or "", text, "text")
        if not text.strip():
            raise Fault("bad-field", f"the field {self.field!r} is empty; fill it in")
        return text

    def _id(self, record: Json) -> str | None:
        values = (fields.find(record, name) for name in self._id_fields)
        return next((_plain_id(v) for v in values if v not in (fields.ABSENT, None, "")), None)


def _plain_id(value: object) -> str:
    """An id as text. `7.0` becomes `7`, since a spreadsheet or pandas may have changed it."""
    return re.sub(r"^(\d+)\.0$", r"\1", str(value).strip())


def _place(number: int) -> str:
    return f"{_PLACE}{number}"


def _only(texts: set[str]) -> str:
    if len(texts) > 1:
        raise Fault("ambiguous", f"{len(texts)} different texts have this id; make the ids unique")
    return next(iter(texts))
