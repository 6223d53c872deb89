"""Measures how letters stand to their neighbours, which hints at which way is up."""

import math
from dataclasses import dataclass
from typing import cast

import cv2
import numpy as np
from numpy.typing import NDArray

from pagemill.documents.formats.page import Pixels

Indices = NDArray[np.intp]

_BAND = 420
"""Rows enough for a dozen lines. The rest of the page would only cost time."""
_REACH = 10


@dataclass(frozen=True)
class Letters:
    band: slice
    """The rows that were looked at."""
    height: float
    beside: int
    """Letters that have another close to their right."""
    stacked: int
    """Letters that have another close below."""
    baseline: float
    """By how many standard errors neighbours share a bottom edge more often than a top edge.

    Latin script has more ascenders than descenders, so it is high on an upright page.
    """
    stops: float
    """The same for full stops and commas that sit low after a letter, against high before one."""

    @property
    def upright(self) -> bool:
        return self.level and self.baseline + 3 * min(0, self.stops + 1) > 4.5

    @property
    def level(self) -> bool:
        return self.beside > 2.5 * self.stacked + 10

    @property
    def sideways(self) -> bool:
        return self.stacked > 2.5 * self.beside + 10

    @property
    def plenty(self) -> bool:
        return self.beside + self.stacked > 100


def survey(ink: Pixels) -> Letters:
    """Measure the letters in the band of the page that has most strokes."""
    strokes = np.count_nonzero(ink[::10, 1:] > ink[::10, :-1], axis=1)
    top = 10 * int(np.convolve(strokes, np.ones(min(len(strokes), _BAND // 10)), "valid").argmax())
    band = slice(top, top + _BAND)
    marks = _Marks(ink[band])
    first, second = marks.pairs()
    tops, bottoms = (abs(edge[first] - edge[second]) for edge in (marks.top, marks.bottom))
    rise = np.maximum(2, 0.2 * np.minimum(marks.height[first], marks.height[second]))
    standing, hanging = (bottoms <= 1) & (tops >= rise), (tops <= 1) & (bottoms >= rise)
    baseline = _lead(standing.sum(), hanging.sum())
    return Letters(band, marks.typical, len(first), marks.stacked(), baseline, marks.stops())


class _Marks:
    def __init__(self, ink: Pixels) -> None:
        _, labels, stats, _ = cv2.connectedComponentsWithStats(ink, connectivity=8)
        self._labels = cast(Indices, labels)
        self.left, self.top, self.width, self.height, _ = np.asarray(stats, np.intp).T
        self.right, self.bottom = self.left + self.width, self.top + self.height
        size = np.maximum(self.width, self.height)
        self._is_letter = (size >= 5) & (size < 120)
        self._is_letter[0] = False
        self._letters = np.flatnonzero(self._is_letter)
        self.typical = float(np.median(self.height[self._letters])) if len(self._letters) else 10

    def pairs(self) -> tuple[Indices, Indices]:
        """Each letter that has another close to its right, and that other."""
        own = self._letters
        other, gap = _next(self._labels, (self.top + self.bottom)[own] // 2, self.right[own], 1)
        close = self._is_letter[other] & (gap <= self.height[own] / 2)
        return own[close], other[close]

    def stacked(self) -> int:
        own = self._letters
        other, gap = _next(self._labels.T, (self.left + self.right)[own] // 2, self.bottom[own], 1)
        return int(np.sum(self._is_letter[other] & (gap <= self.width[own] / 2)))

    def stops(self) -> float:
        dots = np.flatnonzero((self.height < 0.65 * self.typical) & (self.width < self.typical / 2))
        top, bottom, space = self.top[dots], self.bottom[dots], 0.45 * self.typical
        before, gap_before = _next(self._labels, top, self.left[dots] - 1, -1)
        after, gap_after = _next(self._labels, bottom - 1, self.right[dots], 1)
        middles = (self.top + self.bottom) / 2
        low = self._is_letter[before] & (gap_before < space) & (gap_after > space)
        low &= (top > middles[before]) & (bottom >= self.bottom[before] - 1)
        high = self._is_letter[after] & (gap_after < space) & (gap_before > space)
        high &= (bottom < middles[after]) & (top <= self.top[after] + 1)
        return _lead(low.sum(), high.sum())


def _next(labels: Indices, rows: Indices, starts: Indices, step: int) -> tuple[Indices, Indices]:
    """The first mark met along each row of pixels, or 0, and how far away it is."""
    along = starts[:, None] + step * np.arange(_REACH)
    inside = (along >= 0) & (along < labels.shape[1])
    seen = labels[rows[:, None], along * inside] * inside
    gap = (seen != 0).argmax(axis=1)
    other = seen[np.arange(len(rows)), gap]
    return other, np.where(other, gap, _REACH)


def _lead(ours: float, theirs: float) -> float:
    """By how many standard errors one count exceeds the other."""
    return float(ours - theirs) / math.sqrt(max(1, ours + theirs))
