"""Writing a stream of rows as numbered files of bounded size."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from pagemill.core import jsontext
from pagemill.core.errors import OutageError
from pagemill.core.types import Json
from pagemill.storage import Store

SHARD_BYTES = 256 * 2**20
_STEM = "pagemill-"


@dataclass(frozen=True)
class Written:
    rows: int
    files: int
    counts: dict[str, int] = field(default_factory=dict)
    """What else the format counts."""


Fill = Callable[[BinaryIO, Iterable[Json]], None]


def write_shards(store: Store, suffix: str, fill: Fill, rows: Iterator[Json]) -> Written:
    """Write the rows, using `fill` to encode each file.

    There is always at least one file, so that readers find an empty table and not an error.
    """
    names: list[str] = []
    counter = count()

    def until_full(file: BinaryIO, first: Json | None) -> Iterator[Json]:
        for row in chain([first] if first else [], rows):
            next(counter)
            yield row
            if file.tell() >= SHARD_BYTES:
                return

    try:
        with TemporaryDirectory(prefix="pagemill-") as folder:
            path = Path(folder, "shard")
            while (first := next(rows, None)) or not names:
                with path.open("wb") as file:
                    fill(file, until_full(file, first))
                names.append(f"{_STEM}{len(names):05}{suffix}")
                store.upload(names[-1], path)
    except OSError as error:
        raise OutageError(
            f"cannot write a temporary file ({error.strerror}); "
            "free some space, or set TMPDIR to a larger disk"
        ) from None
    _remove_leftovers(store, suffix, set(names))
    return Written(next(counter), len(names))


def _remove_leftovers(store: Store, suffix: str, current: set[str]) -> None:
    """Delete the last files of an earlier, larger export, which would be read as part of this."""
    ours = re.compile(rf"{_STEM}\d{{5,}}{re.escape(suffix)}")
    found = {entry.key for batch in store.list(_STEM, lambda _: True) for entry in batch}
    for name in filter(ours.fullmatch, found - current):
        store.delete(name)


def fill_with_lines(file: BinaryIO, rows: Iterable[Json]) -> None:
    for row in rows:
        file.write(jsontext.encode(row) + b"\n")
