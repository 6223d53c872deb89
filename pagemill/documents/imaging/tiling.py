"""Cuts a huge or very long page into pieces whose text a model can read."""

import math

import numpy as np

from pagemill.documents.formats.page import Page, Pixels
from pagemill.documents.imaging import ink
from pagemill.ocr.blocks import WHOLE_PAGE, Box

MOST_TILES = 64
_LARGE = {"pt": 1300, "px": 4000}
"""A longer side than A3's, or than A4's at 300 dpi."""
_LONG = 2.2
_MOST_LETTERS = 330
"""The longest side that is left whole, in heights of a small letter. A letter page has 180."""
_TILE_LETTERS = 220
_OVERVIEW_PIXELS = 12_000_000
_OVERVIEW_SIDE = 60_000

Window = tuple[int, int, int, int]


def is_long(page: Page) -> bool:
    return max(page.width, page.height) > _LONG * min(page.width, page.height)


def may_hide_text(page: Page, found: Pixels) -> bool:
    """Whether the page may have text that is too small to read in this image of its ink."""
    if max(page.width, page.height) < _LARGE[page.unit] and not is_long(page):
        return False
    glyph = ink.glyph_height(found) or 0
    return (
        glyph < 3.5
        or max(found.shape) > _MOST_LETTERS * glyph
        or min(found.shape) < 12 * glyph < 60
    )


def overview_scale(page: Page) -> float:
    by_area = math.sqrt(_OVERVIEW_PIXELS / (page.width * page.height))
    return min(page.finest_scale, by_area, _OVERVIEW_SIDE / max(page.width, page.height))


def tiles(found: Pixels) -> list[Box]:
    """Boxes in reading order that hold all the ink, cut along gutters and between lines."""
    glyph = ink.glyph_height(found)
    rows, columns = found.shape
    if glyph is None or max(rows, columns) <= _MOST_LETTERS * glyph:
        return [WHOLE_PAGE]
    while len(windows := _split(found, (0, 0, columns, rows), glyph)) > MOST_TILES:
        glyph *= 1.3
    return [(x0 / columns, y0 / rows, x1 / columns, y1 / rows) for x0, y0, x1, y1 in windows]


def _split(found: Pixels, window: Window, glyph: float) -> list[Window]:
    left, top, right, bottom = window
    part = found[top:bottom, left:right]
    if np.count_nonzero(part) < glyph:
        return []
    x0, y0, x1, y1 = ink.bounds(part, 4 * glyph)
    across, down = right - left, bottom - top
    left, right = left + round(x0 * across), left + round(x1 * across)
    top, bottom = top + round(y0 * down), top + round(y1 * down)
    part = found[top:bottom, left:right]
    across, down, side = right - left, bottom - top, _TILE_LETTERS * glyph
    if across > 1.3 * side:
        column, crossing = _clearest(
            np.count_nonzero(part, axis=0), 1.2 * glyph, across / 2, 0.4 * across
        )
        if crossing < 0.3 or across > 3 * side > down:
            halves = (left, top, left + column, bottom), (left + column, top, right, bottom)
            return [tile for half in halves for tile in _split(found, half, glyph)]
    if down > max(1.3 * side, across) or (down > side and across > 3 * side):
        parts = math.ceil(down / side)
        wanted = down * (parts // 2) / parts
        row, _ = _clearest(np.count_nonzero(part, axis=1), glyph, wanted, 0.15 * side)
        halves = (left, top, right, top + row), (left, top + row, right, bottom)
        return [tile for half in halves for tile in _split(found, half, glyph)]
    return [(left, top, right, bottom)]


def _clearest(profile: np.ndarray, width: float, wanted: float, leeway: float) -> tuple[int, float]:
    """The place near the one wanted with least ink, and that ink as a share of the usual."""
    kernel = np.hanning(round(width) + 3)
    crossing = np.convolve(profile / max(1, profile.mean()), kernel / kernel.sum(), "same")
    distance = abs(np.arange(len(profile)) - wanted) / leeway
    place = int(np.where(distance <= 1, crossing + 0.02 * distance, np.inf).argmin())
    return place, float(crossing[place])
