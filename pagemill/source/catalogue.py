"""The table that `--metadata` names, and the row that belongs to each document."""

import posixpath
import sqlite3
import unicodedata
from collections.abc import Iterator
from typing import Any

from pagemill.core import jsontext
from pagemill.core.environment import Environment
from pagemill.core.errors import Fault, SettingsError, SourceChanged
from pagemill.core.types import BadLine, Json
from pagemill.core.unicode import printable
from pagemill.settings import JobSettings
from pagemill.source.records import fields, formats
from pagemill.storage import Access, open_source
from pagemill.storage.job_stores import source_access
from pagemill.storage.packages.names import possible_packages, stem

KEY = "key"


class Catalogue:
    """Holds its rows in a temporary database, so that memory stays flat however many there are."""

    def __init__(self, location: str, settings: JobSettings, environment: Environment) -> None:
        """Raises `SettingsError` unless the whole table can be read."""
        self._source = settings.source
        access = source_access(settings.model_dump(), environment)
        self._rows = sqlite3.connect("", check_same_thread=False)
        self._rows.execute("CREATE TABLE rows (key TEXT UNIQUE, line, row, matched DEFAULT 0)")
        try:
            for number, row in _read(location, access, settings.patience, settings.encoding):
                self._add(number, row)
            if not self._rows.execute("SELECT count(key) FROM rows").fetchone()[0]:
                raise Fault("empty", f"it has no row with a {KEY}")
        except (Fault, SourceChanged, SettingsError) as error:
            self.close()
            raise SettingsError(f"--metadata {location} cannot be used: {error}") from None

    def _add(self, number: int, row: Json) -> None:
        value = fields.find(row, KEY)
        if value is fields.ABSENT:
            remedy = "add one with each document's path below the source"
            raise Fault("", f"line {number}: {fields.missing(row, f'column {KEY!r}', remedy)}")
        if isinstance(value, list | dict | bool):
            raise Fault("", f"line {number}: {fields.wrong_type(KEY, value, 'text')}")
        key = None if value is None else self._plain(str(value)) or None
        text = jsontext.dumps(row)
        earlier = self._rows.execute("SELECT line, row FROM rows WHERE key = ?", [key]).fetchone()
        if not earlier:
            self._rows.execute("INSERT INTO rows VALUES (?, ?, ?, 0)", [key, number, text])
        elif earlier[1] != text:
            problem = f"both have the key {printable(str(value), 200)!r}; keep one of them"
            raise Fault("", f"lines {earlier[0]} and {number} {problem}")

    def _plain(self, key: str) -> str:
        """A key without the ways in which people and systems spell one path differently."""
        key = unicodedata.normalize("NFC", key.strip()).translate({ord("\\"): "/", 0xA0: " "})
        key = key.removeprefix(f"{self._source}/").removeprefix("./").strip("/")
        return key.encode(errors="replace").decode()

    def row_for(self, key: str) -> Json | None:
        """The row with this key, or with it less its extension, or else its package's row."""
        key = self._plain(key)
        packages = reversed([*possible_packages(key)])
        names = [key, posixpath.splitext(key)[0], *(n for p in packages for n in (p, stem(p)))]
        for name in names:
            if found := self._rows.execute("SELECT row FROM rows WHERE key = ?", [name]).fetchone():
                self._rows.execute("UPDATE rows SET matched = 1 WHERE key = ?", [name])
                return dict(jsontext.loads(found[0]))
        return None

    def unmatched(self) -> tuple[int, str]:
        """How many rows no document has asked for, and which the first of them is."""
        query = "SELECT count(*), min(line), key FROM rows WHERE NOT matched"
        count, line, key = self._rows.execute(query).fetchone()
        return count, f"{printable(key or '', 200)!r} in line {line}"

    def close(self) -> None:
        self._rows.close()


def _read(
    location: str, access: Access, patience: float, encoding: str | None
) -> Iterator[tuple[int, Json]]:
    store = open_source(location, access, patience)
    if not store.only or not (entry := store.stat(store.only)):
        raise Fault("", "it is a folder; name the table itself")
    # Excel saves "Unicode Text", which has tabs, under this name.
    name = "table.tsv" if entry.key.lower().endswith(".txt") else entry.key
    if not formats.is_record_file(name):
        raise Fault("", "it is not named as CSV, TSV, JSONL or Parquet; save it as one of those")
    with store.open(entry) as stream:
        for item in formats.read_records(name, stream, lambda row: fields.has(row, KEY), encoding):
            if isinstance(item, BadLine):
                raise item.error
            yield item[0], item[1].fields


def language_in(row: Json | None) -> str | None:
    """A row's language as it is written there, such as `ger` or `de; la`."""
    return _text_in(row, "language", "languages", "lang", "dc.language", "dc:language")


def title_in(row: Json | None) -> str | None:
    return _text_in(row, "title", "dc.title", "dc:title")


def author_in(row: Json | None) -> str | None:
    return _text_in(row, "author", "authors", "creator", "dc.creator", "dc:creator")


def _text_in(row: Json | None, *names: str) -> str | None:
    """The first of these columns that has text. A list's items are parted by semicolons."""
    cells = {name.strip().lower(): value for name, value in (row or {}).items()}
    for value in map(cells.get, names):
        parts: list[Any] = value if isinstance(value, list) else [value]
        texts = (str(part).strip() for part in parts if type(part) in (str, int))
        if text := "; ".join(filter(None, texts)):
            return text
    return None
