"""Sorting more names than should be held in memory."""

import heapq
import json
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

IN_MEMORY = 200_000


class SortedNames:
    """Add names, then iterate over them in order, as often as needed."""

    def __init__(self) -> None:
        self._held: list[str] = []
        self._runs: list[Path] = []
        self._folder: TemporaryDirectory[str] | None = None
        self._count = 0

    def add(self, name: str) -> None:
        self._held.append(name)
        self._count += 1
        if len(self._held) >= IN_MEMORY:
            self._folder = self._folder or TemporaryDirectory(prefix="pagemill-")
            self._runs.append(Path(self._folder.name, str(len(self._runs))))
            self._runs[-1].write_text("".join(json.dumps(n) + "\n" for n in sorted(self._held)))
            self._held = []

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        yield from heapq.merge(sorted(self._held), *map(_read, self._runs))

    def without(self, others: "SortedNames") -> Iterator[str]:
        remaining = iter(others)
        other = next(remaining, None)
        for name in self:
            while other is not None and other < name:
                other = next(remaining, None)
            if name != other:
                yield name


def _read(run: Path) -> Iterator[str]:
    with run.open() as lines:
        yield from map(json.loads, lines)
