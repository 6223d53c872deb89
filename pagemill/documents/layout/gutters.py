"""White channels that run down between columns of text or of a table."""

from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import inf

from pagemill.documents.layout.pieces import AtomicBlock, Piece, Rect

Band = list[Piece]
"""Pieces that no level line can be drawn between."""
Span = tuple[float, float]

_NARROWEST = 0.5
_BREAK = 1.6
"""In ems: white space across all columns that may end them."""


@dataclass(frozen=True)
class Channel:
    """A candidate gutter: a vertical strip of white that runs through several bands."""

    x0: float
    x1: float
    first: int
    last: int
    """The bands that it runs through."""
    left: float = 0
    right: float = 0
    """The height of what stands on each side."""


def bands(pieces: Sequence[Piece]) -> list[Band]:
    found: list[Band] = []
    bottom = -inf
    for piece in sorted(pieces, key=lambda piece: piece.y0):
        slack = min(0.2 * piece.height, 3)
        if piece.y0 + slack >= bottom:
            found.append([])
        found[-1].append(piece)
        bottom = max(bottom, piece.y1)
    return found


def gaps(pieces: Sequence[Rect], narrowest: float) -> list[Span]:
    """Find the horizontal stretches that no piece covers, at least `narrowest` wide."""
    found = []
    right = inf
    for piece in sorted(pieces, key=lambda piece: piece.x0):
        if piece.x0 - right >= narrowest:
            found.append((right, piece.x0))
        right = piece.x1 if right == inf else max(right, piece.x1)
    return found


def divided(pieces: Sequence[Piece], gutters: Sequence[Span]) -> list[list[Piece]]:
    """Sort pieces into the columns between the gutters."""
    edges = [(left + right) / 2 for left, right in gutters]
    columns: list[list[Piece]] = [[] for _ in range(len(edges) + 1)]
    for piece in pieces:
        columns[bisect(edges, piece.x)].append(piece)
    return columns


def tallest_channel(stack: Sequence[Band], em: float, digital: bool) -> Channel | None:
    """Find the gutter with most on both sides, trimmed to where it really parts them."""
    candidates = sorted(_channels(stack, _NARROWEST * em), key=_strength, reverse=True)
    for candidate in candidates[:12]:
        channel = _trimmed(candidate, stack, em, digital)
        if channel and _is_real(channel, stack, em):
            return channel
    return None


def _strength(channel: Channel) -> float:
    return min(channel.left, channel.right) + 0.1 * (channel.left + channel.right)


def _channels(stack: Sequence[Band], narrowest: float) -> list[Channel]:
    ended: list[Channel] = []
    running: list[Channel] = []
    for index, band in enumerate(stack):
        extent = Rect.around(band)
        white = [(-inf, extent.x0), *gaps(band, narrowest), (extent.x1, inf)]
        following: dict[Span, Channel] = {}
        for channel in [*running, Channel(-inf, inf, index, index)]:
            for left, right in white:
                x0, x1 = max(left, channel.x0), min(right, channel.x1)
                if x1 - x0 >= narrowest and (x0, x1) not in following:
                    on_left = channel.left + extent.height * (left > -inf)
                    on_right = channel.right + extent.height * (right < inf)
                    following[x0, x1] = Channel(x0, x1, channel.first, index, on_left, on_right)
        # One that narrows by much has met something else, and may be best as it was.
        ended += [
            channel
            for channel in running
            if channel.left
            and channel.right
            and not any(
                other.first == channel.first and _within(other, channel)
                for other in following.values()
            )
        ]
        running = list(following.values())
    return ended + [channel for channel in running if channel.left and channel.right]


def _within(inner: Channel, outer: Channel) -> bool:
    inside = outer.x0 <= inner.x0 and inner.x1 <= outer.x1
    return inside and inner.x1 - inner.x0 > 0.6 * (outer.x1 - outer.x0)


def _trimmed(channel: Channel, stack: Sequence[Band], em: float, digital: bool) -> Channel | None:
    """Cut off the channel's top and bottom sections that have text on one side only."""
    sections = [[channel.first]]
    for index in range(channel.first + 1, channel.last + 1):
        if Rect.around(stack[index]).y0 - Rect.around(stack[index - 1]).y1 > _BREAK * em:
            sections.append([])
        sections[-1].append(index)

    def pieces(sections: Sequence[list[int]]) -> list[Piece]:
        return [piece for section in sections for index in section for piece in stack[index]]

    def two_sided(section: list[int]) -> bool:
        return len({piece.x < channel.x0 for piece in pieces([section])}) == 2

    shared = [place for place, section in enumerate(sections) if two_sided(section)]
    if not shared:
        return None
    start, stop = shared[0], shared[-1] + 1
    if digital:
        # What was painted before the second column, or after its start, is part of a column.
        second = [piece for piece in pieces(sections[start:stop]) if piece.x > channel.x0]
        while stop < len(sections) and (_goes_on(pieces([sections[stop]]), second, channel)):
            stop += 1
    last = sections[stop - 1][-1]
    if last + 1 < len(stack) and last > sections[start][0] + 2 and not two_sided([last]):
        # A heading under the columns is nearer to what it heads.
        above, here, below = (Rect.around(band) for band in stack[last - 1 : last + 2])
        last -= here.y0 - above.y1 > max(0.5 * em, below.y0 - here.y1)
    return replace(channel, first=sections[start][0], last=last)


def _goes_on(below: list[Piece], second: list[Piece], channel: Channel) -> bool:
    if below[0].x > channel.x0:
        return False
    orders = [
        [piece.order for piece in part if not isinstance(piece, AtomicBlock)]
        for part in (below, second)
    ]
    return not orders[0] or max(orders[0]) < min(orders[1], default=-1)


def _is_real(channel: Channel, stack: Sequence[Band], em: float) -> bool:
    """Whether a channel is wide or tall enough not to be word spaces that line up by chance."""
    pieces = [piece for band in stack[channel.first : channel.last + 1] for piece in band]
    sides = divided(pieces, [(channel.x0, channel.x1)])
    if not all(sides) or Rect.around(sides[0]).shared_height(Rect.around(sides[1])) < 0.3 * em:
        return False
    if any(isinstance(piece, AtomicBlock) for piece in pieces):
        return True
    lines = [len(bands(side)) for side in sides]
    width = (min(piece.x0 for piece in sides[1]) - max(piece.x1 for piece in sides[0])) / em
    if min(lines) == 1:
        return max(lines) > 1 and width > 2
    return width > (1.4 if min(lines) < 3 else 0.9 if min(lines) < 5 else _NARROWEST)


def at_breaks(stack: Sequence[Band], em: float, least: float = 1.5) -> list[list[Piece]]:
    """The pieces, parted where white space of `least` breaks runs across all of them."""
    parts = [list(stack[0])]
    for above, below in pairwise(stack):
        if Rect.around(below).y0 - Rect.around(above).y1 > least * _BREAK * em:
            parts.append([])
        parts[-1] += below
    return parts
