"""Cuts a huge or very long page into pieces whose text a model can read."""

import math
from typing import Literal

import numpy as np

from pagemill.core.blocks import WHOLE_PAGE, Box
from pagemill.documents.formats.page import DocumentPage, Pixels
from pagemill.documents.imaging import ink
from pagemill.documents.imaging.letters import Letters

_MOST_TILES = 64
_LARGE = {"pt": 1300, "px": 4000}
"""A page is large beyond this longer side: A3's in points, or A4's at 300 dpi in pixels."""
_LONG = 2.2
_MOST_LETTERS = 330
"""The longest side that is left whole, in heights of a small letter. A letter page has 180."""
_TILE_LETTERS = 220
_OVERVIEW_PIXELS = 12_000_000
_OVERVIEW_SIDE = 60_000

Window = tuple[int, int, int, int]


def is_long(page: DocumentPage) -> bool:
    return max(page.width, page.height) > _LONG * min(page.width, page.height)


def may_hide_text(page: DocumentPage, letters: Letters) -> bool:
    """Whether the page may have text too small to be read when it is shown whole."""
    legible = letters.height >= 7 and letters.beside + letters.stacked > 30
    return is_long(page) or (max(page.width, page.height) > _LARGE[page.unit] and not legible)


def overview_scale(page: DocumentPage) -> float:
    by_area = math.sqrt(_OVERVIEW_PIXELS / (page.width * page.height))
    return min(page.finest_scale, by_area, _OVERVIEW_SIDE / max(page.width, page.height))


def tiles(found: Pixels) -> list[Box]:
    """Boxes in reading order that hold all the ink, cut along gutters and between lines."""
    glyph = ink.glyph_height(found)
    rows, columns = found.shape
    if glyph is None or max(rows, columns) <= _MOST_LETTERS * glyph:
        return [WHOLE_PAGE]
    while len(windows := _split(found, (0, 0, columns, rows), glyph)) > _MOST_TILES:
        glyph *= 1.3
    boxes = [(x0 / columns, y0 / rows, x1 / columns, y1 / rows) for x0, y0, x1, y1 in windows]
    return boxes or [WHOLE_PAGE]


def _split(found: Pixels, window: Window, glyph: float) -> list[Window]:
    left, top, right, bottom = window
    part = found[top:bottom, left:right]
    if np.count_nonzero(part) < glyph:
        return []
    x0, y0, x1, y1 = ink.bounds(part, 4 * glyph)
    across, down = right - left, bottom - top
    left, right = left + round(x0 * across), left + round(x1 * across)
    top, bottom = top + round(y0 * down), top + round(y1 * down)
    match _cut(found[top:bottom, left:right], glyph):
        case "column", place:
            halves = (left, top, left + place, bottom), (left + place, top, right, bottom)
        case "row", place:
            halves = (left, top, right, top + place), (left, top + place, right, bottom)
        case _:
            return [(left, top, right, bottom)]
    return [tile for half in halves for tile in _split(found, half, glyph)]


def _cut(part: Pixels, glyph: float) -> tuple[Literal["row", "column"], int] | None:
    """Choose where to cut in two. Gutters come first, so that each column is read to its end."""
    down, across = part.shape
    side = _TILE_LETTERS * glyph
    if max(down, across) <= 1.3 * side:
        return None
    rows = np.count_nonzero(part, axis=1)
    if across > 0.5 * side and across > 0.1 * down:
        columns = np.count_nonzero(part, axis=0)
        column, crossing = _clearest(columns, 1.2 * glyph, across / 2, 0.3 * across)
        crossed = np.flatnonzero(part[:, column])
        if crossing < 0.3 and len(crossed) and crossed[-1] < 0.3 * down:
            # A headline over the columns comes off whole.
            return "row", _clearest(rows, glyph, crossed[-1] + 8 * glyph, 8 * glyph)[0]
        if crossing < 0.3 or across > 3 * side > down:
            return "column", column
    if down <= max(1.3 * side, across / 2):
        return None
    parts = math.ceil(down / side)
    return "row", _clearest(rows, glyph, down * (parts // 2) / parts, 0.15 * side)[0]


def _clearest(profile: np.ndarray, width: float, wanted: float, leeway: float) -> tuple[int, float]:
    """The place near the one wanted with least ink, and that ink as a share of the usual."""
    kernel = np.hanning(round(width) + 3)
    crossing = np.convolve(profile / max(1, profile.mean()), kernel / kernel.sum(), "same")
    distance = abs(np.arange(len(profile)) - wanted) / leeway
    place = int(np.where(distance <= 1, crossing + 0.02 * distance, np.inf).argmin())
    return min(max(1, place), len(profile) - 1), float(crossing[place])
