"""The small value types that storage, the record readers and the kinds pass to each other."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pagemill.core.errors import Fault

Json = dict[str, Any]


@dataclass(frozen=True)
class LocalFile:
    path: Path
    sha256: str


@dataclass(frozen=True)
class Segment:
    """The records of one part, compressed. Equal records always give an equal digest."""

    digest: str
    data: bytes
    records: int
    encoding: str | None = None
    """The encoding of its file, as far as that has been read. None for Parquet."""


@dataclass(frozen=True)
class BadLine:
    """A line of a record file that is no usable record."""

    number: int
    error: Fault
    breaks_off: bool = False
    """Whether the file ends or stops being readable here, so that records may be missing."""
