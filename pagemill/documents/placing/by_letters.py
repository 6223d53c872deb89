"""Places words where the same letters were read."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from rapidfuzz import fuzz
from rapidfuzz.distance import Levenshtein

from pagemill.documents import clock
from pagemill.documents.check.letters import folded
from pagemill.documents.placing.printed import PrintedLine

_TAKEN = "\0"
_SHORT = 8
"""A line of fewer letters could match anywhere, so it must match whole words."""


@dataclass(frozen=True)
class Part:
    """The stretch of one printed line on which a word, or a part of it, stands."""

    text: str
    line: int
    start: float
    end: float
    confirmed: float | None = None


def match(words: Sequence[str], lines: Sequence[PrintedLine]) -> list[list[Part]]:
    """Each word's parts, or none if under half of its letters were found."""
    matching = _Matching(words, lines)
    # Aligning all at once tells repeated lines apart. Those out of order are then sought singly.
    for number, low, high in list(matching.windows_in_order()):
        matching.settle(number, low, high)
    for number in sorted(range(len(lines)), key=lambda number: -len(matching.seen[number])):
        if number not in matching.settled and matching.seen[number]:
            clock.restart()
            any(matching.settle(number, *window) for window in matching.search(number))
    return matching.parts()


class _Matching:
    def __init__(self, words: Sequence[str], lines: Sequence[PrintedLine]) -> None:
        self._words, self._lines = words, lines
        letters = [
            (letter, number, offset)
            for number, word in enumerate(words)
            for offset, character in enumerate(word)
            for letter in folded(character)
        ]
        self._free = [letter for letter, _, _ in letters]
        self._word_of = np.array([number for _, number, _ in letters], int)
        self._offsets = [offset for _, _, offset in letters]
        self._firsts = np.searchsorted(self._word_of, range(len(words) + 1)).tolist()
        self.seen = ["".join(letter.text for letter in line.letters) for line in lines]
        self.settled: set[int] = set()
        self._found: dict[int, tuple[int, int]] = {}
        """For a letter of the text, its line and its place among that line's letters."""

    def windows_in_order(self) -> Iterator[tuple[int, int, int]]:
        """For each line that fits where the reading order puts it, its stretch of the text."""
        offsets = np.full(sum(map(len, self.seen)), np.nan)
        for run in Levenshtein.opcodes("".join(self.seen), "".join(self._free)):
            if run.tag == "equal" and run.src_end - run.src_start >= min(4, len(self._free)):
                offsets[run.src_start : run.src_end] = run.dest_start - run.src_start
        start = 0
        for number, seen in enumerate(self.seen):
            own = offsets[start : (end := start + len(seen))]
            own = own[~np.isnan(own)]
            # Words in a script that the recogniser skips make the text longer than the reading.
            if len(own) and own[-1] - own[0] < 0.3 * len(seen) + 2 * self._lines[number].inked:
                yield number, max(0, start + int(own[0])), end + int(own[-1])
            start = end

    def search(self, number: int) -> Iterator[tuple[int, int]]:
        seen, free = self.seen[number], "".join(self._free)
        if len(seen) < _SHORT:
            yield from (found.span() for found in re.finditer(re.escape(seen), free))
        elif best := fuzz.partial_ratio_alignment(seen, free, score_cutoff=65):
            yield best.dest_start, best.dest_end

    def settle(self, number: int, low: int, high: int) -> bool:
        """Give a line the letters that it shares with a stretch of the text, if they are enough."""
        seen = self.seen[number]
        pairs = {
            low + run.dest_start + step: (number, run.src_start + step)
            for run in Levenshtein.opcodes(seen, "".join(self._free[low:high]))
            if run.tag == "equal"
            for step in range(run.src_end - run.src_start)
        }
        if len(pairs) < max(0.55 * len(seen), 0.4 * self._lines[number].inked):
            return False
        if len(seen) < _SHORT:
            first, last = self._word_of[[min(pairs), max(pairs)]]
            touched = self._free[self._firsts[first] : self._firsts[last + 1]]
            if len(touched) - touched.count(_TAKEN) > 1.4 * len(pairs):
                return False
        for position in pairs:
            self._free[position] = _TAKEN
        self._found |= pairs
        self.settled.add(number)
        return True

    def parts(self) -> list[list[Part]]:
        groups = [self._groups(number) for number in range(len(self._words))]
        owned = defaultdict(set)
        for line, place in (self._found[at] for word in groups for group in word for at in group):
            owned[line].add(place)
        placed = []
        for number, (word, own) in enumerate(zip(self._words, groups, strict=True)):
            confirmed = sum(map(len, own)) / max(1, self._firsts[number + 1] - self._firsts[number])
            cuts = [0, *(self._offsets[group[0]] for group in own[1:]), len(word)]
            parts = []
            for index, group in enumerate(own):
                (line, first), (_, last) = self._found[group[0]], self._found[group[-1]]
                span = self._span(line, first, last, owned[line])
                parts.append(Part(word[cuts[index] : cuts[index + 1]], line, *span, confirmed))
            placed.append([part for part in parts if part.text])
        return placed

    def _groups(self, number: int) -> list[list[int]]:
        """The letters of a word that were found, line by line."""
        letters = range(self._firsts[number], self._firsts[number + 1])
        found = filter(self._found.__contains__, letters)
        groups = [list(group) for _, group in groupby(found, lambda at: self._found[at][0])]
        if len(groups) > 1:  # One letter on another line is a chance match.
            groups = [group for group in groups if len(group) > 1]
        return groups if 2 * sum(map(len, groups)) >= len(letters) else []

    def _span(self, line: int, first: int, last: int, owned: set[int]) -> tuple[float, float]:
        """Widen a run of letters to the ends of the printed words, as far as no other has them."""
        letters = self._lines[line].letters

        def outermost(place: int, step: int) -> int:
            while 0 <= (beside := place + step) < len(letters) and beside not in owned:
                if letters[beside].word != letters[place].word:
                    break
                place = beside
            return place

        return letters[outermost(first, -1)].start, letters[outermost(last, 1)].end
