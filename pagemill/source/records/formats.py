"""Which reader a file's name calls for."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from pagemill.core import compression
from pagemill.core.errors import InputError, NotADocument
from pagemill.core.types import BadLine
from pagemill.core.unicode import first_surrogate
from pagemill.source.records import alto, encoding, json_files, tables
from pagemill.source.records.encoding import Note
from pagemill.source.records.record import LONGEST, Numbered, Wanted, too_large, undecodable_line

_JSON = (".jsonl", ".ndjson", ".jsonlines", ".json")
_TABLES = (".csv", ".tsv", ".tab")
_PARQUET = (".parquet", ".pq")
_TEXT = (".txt", ".text", ".md", ".markdown")
_ALTO = (".xml", ".alto")


def is_record_file(key: str) -> bool:
    return _suffix(key) in _PARQUET or _inner_suffix(key) in _JSON + _TABLES


def read_records(
    key: str, stream: BinaryIO, wanted: Wanted, fallback_encoding: str | None, note: Note = None
) -> Iterator[Numbered | BadLine]:
    """Read a file's records. Damage after the first record ends them with a `BadLine`."""
    last = 0
    try:
        for item in _reader(key, stream, wanted, fallback_encoding, note):
            last = item.number if isinstance(item, BadLine) else item[0]
            yield item
    except InputError as error:
        if not last:
            raise
        message = f"reading stopped after the record at line {last}: {error}"
        yield BadLine(last + 1, InputError(error.cause, message), breaks_off=True)


def is_text_file(key: str) -> bool:
    return _suffix(key) in _TEXT + _ALTO


def check_text_file(key: str) -> None:
    if not is_text_file(key):
        raise NotADocument(
            "not-text", "it is not a .txt, .md or ALTO file, nor JSONL, JSON, Parquet, CSV or TSV"
        )


def is_alto(key: str) -> bool:
    return _suffix(key) in _ALTO


def read_text(key: str, path: Path, fallback_encoding: str | None, note: Note = None) -> str:
    if is_alto(key):
        return alto.read(path)
    blocks, size = [], 0
    with path.open("rb") as stream:
        for block in encoding.decode(compression.read_blocks(stream), fallback_encoding, note):
            blocks.append(block)
            if (size := size + len(block)) > LONGEST:
                raise too_large("the file")
    text = "".join(blocks)
    if (place := first_surrogate(text)) is not None:
        raise undecodable_line(text.count("\n", 0, place) + 1).error
    return text


def _reader(
    key: str, stream: BinaryIO, wanted: Wanted, fallback_encoding: str | None, note: Note
) -> Iterator[Numbered | BadLine]:
    if _suffix(key) in _PARQUET:
        from pagemill.source.records import parquet

        return parquet.read(stream, wanted)
    blocks = encoding.decode(compression.read_blocks(stream), fallback_encoding, note)
    return _text_records(key, blocks, wanted)


def _text_records(key: str, blocks: Iterator[str], wanted: Wanted) -> Iterator[Numbered | BadLine]:
    """Read JSON or a table. A bad last line with no line end gets `breaks_off` set."""
    ends_line = True

    def watched() -> Iterator[str]:
        nonlocal ends_line
        for block in blocks:
            ends_line = block.endswith(("\n", "\r")) if block else ends_line
            yield block

    is_table = _inner_suffix(key) in _TABLES
    items = (
        tables.read(encoding.lines(watched()), wanted)
        if is_table
        else json_files.read(watched(), wanted)
    )
    held: list[BadLine] = []
    try:
        for item in items:
            yield from held
            held = [item] if isinstance(item, BadLine) else []
            if not held:
                yield item
    except InputError:
        yield from held
        raise
    yield from (line if ends_line else replace(line, breaks_off=True) for line in held)


def _suffix(key: str) -> str:
    return PurePosixPath(key).suffix.lower()


def _inner_suffix(key: str) -> str:
    packed = _suffix(key) in compression.SUFFIXES
    return _suffix(PurePosixPath(key).stem if packed else key)
