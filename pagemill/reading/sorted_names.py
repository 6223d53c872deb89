"""Sorting more names than should be held in memory."""

import heapq
import json
import weakref
from collections.abc import Iterator
from tempfile import TemporaryFile
from typing import IO

IN_MEMORY = 200_000


class SortedNames:
    """Collects names, and yields them sorted. Most are kept in temporary files.

    Two passes over them may not overlap.
    """

    def __init__(self) -> None:
        self._held: list[str] = []
        self._runs: list[IO[str]] = []
        self._count = 0

    def add(self, name: str) -> None:
        self._held.append(name)
        self._count += 1
        if len(self._held) >= IN_MEMORY:
            run = TemporaryFile("w+")  # noqa: SIM115 (closed when this object goes)
            weakref.finalize(self, run.close)
            run.writelines(json.dumps(held) + "\n" for held in sorted(self._held))
            self._runs.append(run)
            self._held = []

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        yield from heapq.merge(sorted(self._held), *map(_read, self._runs))

    def without(self, others: "SortedNames") -> Iterator[str]:
        """Yield, in order, the names that are not among `others`."""
        remaining = iter(others)
        other = next(remaining, None)
        for name in self:
            while other is not None and other < name:
                other = next(remaining, None)
            if name != other:
                yield name


def _read(run: IO[str]) -> Iterator[str]:
    run.seek(0)
    return map(json.loads, run)
