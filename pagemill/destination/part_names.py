"""Names for a record file's parts, which sort in input order and survive edits to the file.

A name holds a number: seven digits, then a fraction in base 16 written with the letters k to z.
Those sort after the `j` of `.jsonl`, so the order holds in every locale too.
"""

import math
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping
from fractions import Fraction
from typing import Generic, TypeVar

from pagemill.storage import Store

T = TypeVar("T")

_LETTERS = "klmnopqrstuvwxyz"
_NAME = re.compile(rf"part-(\d{{7}})([{_LETTERS}]*)\.jsonl")
_LONGEST_FRACTION = 24


def name_of(position: Fraction) -> str:
    whole, rest = divmod(position, 1)
    letters = ""
    while rest:
        digit, rest = divmod(rest * 16, 1)
        letters += _LETTERS[digit]
    return f"part-{whole:07d}{letters}.jsonl"


def position_of(name: str) -> Fraction | None:
    if not (match := _NAME.fullmatch(name)):
        return None
    digits = (Fraction(_LETTERS.index(c), 16**place) for place, c in enumerate(match[2], 1))
    return sum(digits, Fraction(int(match[1])))


def stored(destination: Store, key: str) -> list[str]:
    """List the parts that a record file has in DEST, whether KEY.json lists them or not."""
    paths = (entry.key for batch in destination.list(f"{key}/") for entry in batch)
    return [path for path in paths if _NAME.fullmatch(path.removeprefix(f"{key}/"))]


class PartNamer(Generic[T]):
    """Names segments as they stream past. One that is unchanged keeps its name."""

    def __init__(self, earlier: Mapping[str, str | None]) -> None:
        """`earlier` gives the digest, if any, that each name had."""
        found = ((position_of(name), digest) for name, digest in earlier.items())
        digests = {position: digest for position, digest in found if position is not None}
        self._positions = sorted(digests)
        self._by_digest: dict[str | None, list[Fraction]] = defaultdict(list)
        for position in self._positions:
            self._by_digest[digests[position]].append(position)
        self._last = Fraction(0)
        self._waiting: list[T] = []

    def add(self, digest: str, segment: T) -> list[tuple[str, T]]:
        """Take a segment, and return those that can be named now, each after its name.

        A new segment waits for the next unchanged one, since its name must sort before that one's.
        """
        candidates = self._by_digest.get(digest, [])
        later = bisect_right(candidates, self._last)
        if later < len(candidates) and (fill := self._between(candidates[later])) is not None:
            self._waiting.append(segment)
            return self._name([*fill, candidates[later]])
        self._waiting.append(segment)
        return [] if self._positions and self._last < self._positions[-1] else self.finish()

    def finish(self) -> list[tuple[str, T]]:
        """Name the segments that are still waiting, with the next whole numbers."""
        first = math.floor(self._last) + 1
        return self._name([Fraction(first + step) for step in range(len(self._waiting))])

    def _between(self, end: Fraction) -> list[Fraction] | None:
        """Find positions before `end` for the waiting segments, reusing old ones first.

        None if the gap is so narrow that the names would be too long.
        """
        count = len(self._waiting)
        start, stop = bisect_right(self._positions, self._last), bisect_left(self._positions, end)
        reused = self._positions[start : min(stop, start + count)]
        low, more = (reused[-1] if reused else self._last), count - len(reused)
        step = (end - low) / 2 ** more.bit_length()
        if more and step.denominator > 16**_LONGEST_FRACTION:
            return None
        return reused + [low + step * n for n in range(1, more + 1)]

    def _name(self, positions: list[Fraction]) -> list[tuple[str, T]]:
        named = list(zip(map(name_of, positions), self._waiting, strict=True))
        self._waiting = []
        self._last = positions[-1] if positions else self._last
        return named
