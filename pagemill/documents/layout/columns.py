"""Tells columns that are read one after another from the columns of a table."""

import re
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from pagemill.documents.layout import gutters
from pagemill.documents.layout.gutters import Span
from pagemill.documents.layout.pieces import AtomicBlock, Piece, Rect, Text, texts
from pagemill.documents.layout.rows import BULLET, is_number, joined, rows
from pagemill.documents.writing_systems import is_unspaced, word_count

_LIKELY, _BESIDE_BLOCK, _PROSE, _CERTAIN = 1, 2, 3, 4


class Columns:
    """Pieces that stand side by side, with at least one gutter all the way down."""

    def __init__(self, pieces: Sequence[Piece], em: float, digital: bool) -> None:
        self._em = em
        self._digital = digital
        self._gutters = gutters.gaps(pieces, 0.45 * em)
        self._columns = gutters.divided(pieces, self._gutters)
        self._lines = [[joined(row) for row in rows(texts(column))] for column in self._columns]

    def parting(self) -> Span | None:
        """The gutter to read on either side of in turn, or None if the rows run across."""
        scores = [self._independence(place) for place in range(len(self._gutters))]
        best = max(range(len(scores)), key=lambda place: (scores[place], self._width(place)))
        return self._gutters[best] if scores[best] else None

    def has_prose_apart(self) -> bool:
        return any(self._independence(place) >= _PROSE for place in range(len(self._gutters)))

    def _width(self, place: int) -> float:
        return self._gutters[place][1] - self._gutters[place][0]

    def _independence(self, place: int) -> int:
        """How sure it is that the two sides of a gutter are unrelated, from 0."""
        near = self._lines[place], self._lines[place + 1]
        left = [line for lines in self._lines[: place + 1] for line in lines]
        right = [line for lines in self._lines[place + 1 :] for line in lines]
        before, after = self._columns[place : place + 2]
        if _is_mostly_atomic(before, beside=after) or _is_mostly_atomic(after, beside=before):
            return _PROSE if any(map(self._is_prose, near)) else _BESIDE_BLOCK
        apart = self._digital and _painted_apart(left, right)
        prose = [self._is_prose(lines) for lines in near]
        if all(prose):
            by_rows = self._digital and not apart and len(self._lines) > 2
            return 0 if by_rows and not self._is_prose(self._lines[0]) else _CERTAIN
        aligned = _aligned(left, right)
        if any(prose):
            text, other = (near[0], right) if prose[0] else (near[1], left)
            markers = median(len(line.text) for line in other) <= 4
            unrelated = (apart and not markers) or aligned < 0.7 or _flows_past(text, other)
            return _PROSE if unrelated else 0
        lone = len(self._lines) == 2 and min(len(left), len(right)) == 1
        if aligned < 0.5 or lone or all(map(_is_list, near)):
            return _LIKELY
        if place == 0 and aligned > 0.75 and self._are_names_of_values():
            return 0
        numeric = any(map(_are_numbers, near))
        # A table may be painted by columns too, but then every gutter looks the same.
        return _LIKELY if apart and (not numeric or self._only_parting(place)) else 0

    def _are_names_of_values(self) -> bool:
        """Whether the first column names rows of figures. Forms often paint it before them."""
        table = rows(piece for column in self._columns[1:] for piece in texts(column))
        filled = sum(len(row) > 1 and any(is_number(cell.text) for cell in row) for row in table)
        return filled > max(2, 0.6 * len(table)) and not _are_numbers(self._lines[0])

    def _only_parting(self, place: int) -> bool:
        others = [pair for index, pair in enumerate(pairwise(self._lines)) if index != place]
        return any(all(pair) and not _painted_apart(*pair) for pair in others)

    def _is_prose(self, lines: Sequence[Text]) -> bool:
        if len(lines) < 2:
            return False
        width = Rect.around(lines).width
        full = [line for line in lines if line.width > 0.7 * width and word_count(line.text) >= 3]
        narrow = width < 8 * min(self._em, median(line.size for line in lines))
        if narrow or len(full) < 0.4 * len(lines):
            return False
        wrapped = sum(_wraps(above, below, width) for above, below in pairwise(lines))
        lower_case = sum(line.text[0].islower() for line in lines[1:])
        return wrapped >= 0.25 * (len(lines) - 1) and wrapped >= 0.6 * lower_case


def _are_numbers(lines: Sequence[Text]) -> bool:
    return sum(is_number(line.text) for line in lines) > len(lines) / 2


def _is_mostly_atomic(column: Sequence[Piece], beside: Sequence[Piece]) -> bool:
    blocks = [piece for piece in column if isinstance(piece, AtomicBlock)]
    height = sum(
        block.height for block in blocks if any(block.shared_height(other) > 0 for other in beside)
    )
    return height > sum(line.height for line in texts(column))


def _wraps(above: Text, below: Text, width: float) -> bool:
    """Whether a sentence runs on to the next line because this one is full."""
    letter = below.text[0]
    runs_on = (letter.isalpha() and not letter.isupper()) or above.text[-1] in "-,"
    shouting = above.text.isupper() and word_count(above.text) > 4
    length = 0 if is_unspaced(letter) else min(15, len(below.text.split()[0]) + 1)
    word = below.width * length / len(below.text)
    full = above.width > 0.65 * width and above.width + word > width - 2 * above.size
    return (runs_on or shouting) and full and below.y - above.y < 2.6 * above.size


def _flows_past(prose: Sequence[Text], other: Sequence[Text]) -> bool:
    """Whether the other side's entries begin in mid-sentence, as a table's never do."""
    width = Rect.around(prose).width
    inner = [below for above, below in pairwise(prose) if _wraps(above, below, width)]
    starts = [line for line in other if not line.text[0].islower()]

    def met(lines: Sequence[Text]) -> int:
        return sum(any(abs(own.y - line.y) < 0.6 * own.size for line in lines) for own in inner)

    interrupted = met(starts) >= max(2, 0.3 * min(len(starts), len(inner)))
    return interrupted and (met(other) > 0.5 * len(inner) or len(inner) > 20)


def _aligned(left: Sequence[Text], right: Sequence[Text]) -> float:
    """The share of the emptier side's lines that are level with a line on the other side."""
    fewer, more = sorted((left, right), key=lambda side: len({round(line.y) for line in side}))
    heights = {round(line.y, 1) for line in more}
    level = sum(any(abs(line.y - y) < 0.35 * line.size for y in heights) for line in fewer)
    return level / max(1, len(fewer))


def _painted_apart(left: Sequence[Text], right: Sequence[Text]) -> bool:
    """Whether the author wrote one side and then the other, and not row by row."""
    painted = sorted([(line.order, 0) for line in left] + [(line.order, 1) for line in right])
    switches = sum(a != b for (_, a), (_, b) in pairwise(painted))
    return switches <= 1 + min(len(left), len(right)) // 8


def _is_list(lines: Sequence[Text]) -> bool:
    bullets = sum(bool(re.match(rf"{BULLET} ?\w", line.text)) for line in lines)
    return bullets >= max(2, len(lines) / 4)
