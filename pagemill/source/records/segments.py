"""Cuts records into segments where their content decides, so that an edit moves no other cut."""

import hashlib
import json
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import zstandard

from pagemill.core.errors import InputError
from pagemill.core.types import Segment
from pagemill.source.records.record import Record

FEWEST_RECORDS, USUAL_RECORDS, MOST_RECORDS = 32, 192, 1000
FEWEST_BYTES, USUAL_BYTES, MOST_BYTES = 2**18, 2**20, 2**23
_REMEMBERED = 1024


@dataclass(frozen=True, slots=True)
class SegmentEntry:
    """A record in a segment, with what its kind noted about it while it saw the whole file."""

    record: Record
    note: str


class Cutter:
    """Gathers records into segments. A record's hash and size decide whether it ends one."""

    def __init__(self) -> None:
        self._lines: list[bytes] = []
        self._size = 0
        self._repeats = 0
        self._recent: OrderedDict[bytes, int] = OrderedDict()

    def add(self, entry: SegmentEntry) -> Iterator[Segment]:
        content = entry.record.line.encode()
        if len(content) >= USUAL_BYTES or self._size + len(content) > MOST_BYTES:
            yield from self.flush()
        self._lines.append(b"%b\t%b\n" % (entry.note.encode(), content))
        self._size += len(content)
        if self._ends_segment(content):
            yield from self.flush()

    def flush(self) -> Iterator[Segment]:
        if self._lines:
            data, count = b"".join(self._lines), len(self._lines)
            self._lines, self._size, self._repeats = [], 0, 0
            packed = zstandard.ZstdCompressor(level=1, write_checksum=True).compress(data)
            yield Segment(hashlib.sha256(data).hexdigest(), packed, count)

    def _ends_segment(self, content: bytes) -> bool:
        digest = hashlib.sha256(content).digest()
        before = self._remember(digest)
        self._repeats += before > 0
        count = len(self._lines)
        if count >= MOST_RECORDS or len(content) >= USUAL_BYTES:
            return True
        if count < FEWEST_RECORDS and self._size < FEWEST_BYTES:
            return False
        if before:
            # A repeated record is hashed with its count, which an insertion far back can change.
            # So it may end only a segment that is nearly all repeats.
            if self._repeats < 0.9 * count:
                return False
            digest = hashlib.sha256(b"%b%d" % (digest, before)).digest()
        chance = max(1 / USUAL_RECORDS, len(content) / USUAL_BYTES)
        if not before and (count > MOST_RECORDS / 2 or self._size > MOST_BYTES / 2):
            # An end that the limit forces moves with every insertion, so make it rare.
            chance *= 4
        return int.from_bytes(digest[:4]) < chance * 2**32

    def _remember(self, digest: bytes) -> int:
        before = self._recent.pop(digest, 0)
        self._recent[digest] = before + 1
        if len(self._recent) > _REMEMBERED:
            self._recent.popitem(last=False)
        return before


def read(path: Path) -> list[SegmentEntry]:
    try:
        lines = zstandard.decompress(path.read_bytes()).split(b"\n")[:-1]
    except zstandard.ZstdError:
        raise InputError(
            "damaged", "this part's copy of its records, under _pagemill/ in DEST, is damaged"
        ) from None
    split = (line.decode().split("\t", 1) for line in lines)
    return [SegmentEntry(Record(line, json.loads(line)), note) for note, line in split]
