"""Puts lines of print in the order in which a reader would most likely give them."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pagemill.documents.builtin.detection import Trace

Indices = NDArray[np.intp]
Numbers = NDArray[np.float64]

_PROSE = 8
"""The length, in line heights, from which a line is prose and not a table's cell."""


def levelled_boxes(traces: Sequence[Trace]) -> Numbers:
    """Each line's left, top, right and bottom, once the page is turned so that most are level."""
    angles = np.array([math.atan2(*trace.direction[::-1]) for trace in traces])
    order = np.argsort(angles)
    lengths = np.cumsum([traces[index].length for index in order])
    angle = angles[order[np.searchsorted(lengths, lengths[-1] / 2)]]
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    ends = np.array([trace.spine[[0, -1]] for trace in traces]) @ turn
    middle, half = ends[:, :, 1].mean(axis=1), np.array([trace.height / 2 for trace in traces])
    left, right = np.sort(ends[:, :, 0]).T
    return np.stack([left, middle - half, right, middle + half], axis=1)


def reading_order(boxes: Numbers) -> list[int]:
    """Order levelled lines: prose column by column, and anything else row by row."""
    left, top, right, bottom = boxes.T
    height, length = bottom - top, right - left
    across = np.stack([left + 0.2 * height, right - 0.2 * height], axis=1)
    down = np.stack([top + 0.35 * height, bottom - 0.35 * height], axis=1)
    is_prose = length > _PROSE * height

    def is_column(lines: Indices) -> bool:
        prose = lines[is_prose[lines]]
        return len(prose) >= 3 and bool(length[prose].sum() > 0.6 * length[lines].sum())

    def are_columns(first: Indices, second: Indices) -> bool:
        """Prose beside prose, or beside something whose rows are not its own."""
        count = is_column(first) + is_column(second)
        if count != 1 or min(len(first), len(second)) < 3:
            return count == 2
        fewer, more = sorted((first, second), key=len)
        offsets = np.abs((top + bottom)[fewer, None] - (top + bottom)[more]).min(axis=1) / 2
        return bool(np.median(offsets / height[fewer]) > 0.15)

    ordered: list[int] = []
    pending = [np.arange(len(boxes))]
    while pending:
        lines = pending.pop()
        beside = _cuts(lines, across) if len(lines) > 1 else []
        columns = [parts for parts in beside if are_columns(*parts)]
        if cuts := len(lines) > 1 and (columns or _cuts(lines, down) or beside):
            pending += reversed(cuts[0])
        else:
            ordered += lines[np.argsort(top[lines], stable=True)].tolist()
    return ordered


def _cuts(lines: Indices, spans: Numbers) -> list[tuple[Indices, Indices]]:
    """The ways to part lines at a gap between their spans, the widest gap first."""
    lines = lines[np.argsort(spans[lines, 0], stable=True)]
    gaps = spans[lines[1:], 0] - np.maximum.accumulate(spans[lines[:-1], 1])
    widest = np.argsort(-gaps, stable=True)[: min(4, np.count_nonzero(gaps > 0))]
    return [(lines[: cut + 1], lines[cut + 1 :]) for cut in widest]
