"""Finds lines of print from the shapes of their ink, at a small part of the detector's cost.

It finds lines that are roughly level, whether straight or curved. It cannot tell letters from
other small marks that stand in a row, and it misses vertical writing.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from pagemill.documents.builtin.detection import Trace
from pagemill.documents.formats.page import DocumentPage, Pixels
from pagemill.documents.imaging import ink
from pagemill.documents.imaging.pixels import morphed, turned

Numbers = NDArray[np.float64]

_PIXELS = 1_900_000
_MOST_PIXELS = 24_000_000
_SMALL_GLYPH, _GLYPH = 8, 11
"""Heights of a small letter in pixels: too small to check, and what such a page is redrawn for."""
_SMALLEST = 4
"""The least height of a letter, in pixels."""
_CELL = 16
_REACH = 0.65
"""How far a letter reaches for its neighbour, in letter heights. Two reaches span a space."""
_LEVEL = 0.006
"""On a page with more slope than this, a narrow gutter is not upright."""
_MARGIN = 0.14
_KNOTS = np.linspace(0, 1, 12)


def drawn_lines(page: DocumentPage, rotation: int) -> tuple[Pixels, list[Trace], float]:
    """Draw the page large enough for its print, and find its lines. Also give a letter's height."""
    scale = min(math.sqrt(_PIXELS / (page.width * page.height)), 3 * page.finest_scale)
    finest = min(math.sqrt(_MOST_PIXELS / (page.width * page.height)), 2 * page.finest_scale)
    for is_last in (False, True):
        pixels = turned(page.draw(scale), rotation)
        found = ink.mask(ink.darkness(pixels))
        traces = find_text_lines(found)
        heights = [trace.height for trace in traces if trace.length > 4 * trace.height]
        glyph = 0.42 * float(np.median(heights)) if heights else _GLYPH
        if is_last or glyph >= _SMALL_GLYPH or finest < 1.2 * scale:
            break
        scale = min(finest, scale * _GLYPH / glyph)
    return pixels, traces, glyph


def find_text_lines(found: Pixels) -> list[Trace]:
    """Trace the lines in a mask of ink whose small letters are about 8 to 30 pixels high.

    A wide gap ends a line, so columns and a table's cells come apart. The order is arbitrary.
    """
    letters, usual = _letters(found)
    if not len(letters):
        return []
    groups = _rows(letters, usual, 0.0)
    slopes = [_slope(group) for group in groups if len(group) >= 10]
    slope = float(np.median(slopes)) if slopes else 0.0
    if abs(slope) > _LEVEL:
        groups = _rows(letters, usual, slope)
    typical = float(np.median(letters[:, 3]))
    return [trace for group in groups if (trace := _trace(group, slope, typical))]


def _letters(found: Pixels) -> tuple[Numbers, Numbers]:
    """The marks that may be letters, as middle, width and height, and the usual height near each.

    Dots, rules, pictures and letters that touch the next line are left out.
    """
    left, top, width, height, area = ink.marks(found).T.astype(float)
    marks = np.stack([left + width / 2, top + height / 2, width, height], axis=1)
    plausible = (height >= _SMALLEST) & (height < len(found) / 5) & (width < 15 * height)
    plausible &= (height < 14 * width) & (area > 0.12 * width * height)
    marks = marks[plausible]
    cells = tuple((marks[:, axis] // _CELL).astype(int) for axis in (1, 0))
    # Weighing by height keeps dots and commas from lowering the usual height.
    sums = np.zeros((found.shape[0] // _CELL + 1, found.shape[1] // _CELL + 1, 2))
    np.add.at(sums, cells, np.stack([marks[:, 3] ** 2, marks[:, 3]], axis=1))
    near = cv2.blur(sums, (13, 3))[cells]
    usual = near[:, 0] / near[:, 1]
    fits = (marks[:, 3] > 0.5 * usual) & (marks[:, 3] < 1.75 * usual)
    return marks[fits], usual[fits]


def _rows(letters: Numbers, usual: Numbers, slope: float) -> list[Numbers]:
    """Group letters into lines, by joining bands drawn through their middles at half scale."""
    x, y, width, height = letters.T / 2
    x, y = x + slope * y, y - slope * x
    x, y = x - x.min(), y - y.min()
    reach, band = width / 2 + _REACH * usual / 2, 0.2 * np.minimum(height, usual / 2)
    canvas = np.zeros((int(y.max()) + 1, int(x.max()) + 1), np.uint8)
    corners = np.stack([x - reach, y - band, x + reach, y + band], axis=1).astype(int)
    for left, top, right, bottom in corners.tolist():
        cv2.rectangle(canvas, (left, top), (right, bottom), 1, cv2.FILLED)
    # A wide space is bridged unless it is part of a gutter, which runs past several lines.
    size = float(np.median(height))
    gutters = morphed(1 - canvas, cv2.MORPH_OPEN, 1, 8 * size)
    canvas = morphed(canvas, cv2.MORPH_CLOSE, 2 * size, 1) & (1 - gutters)
    labels = cv2.connectedComponents(canvas, connectivity=4)[1]
    rows = labels[y.astype(int), x.astype(int)]
    order = np.argsort(rows, stable=True)
    return np.split(letters[order], np.flatnonzero(np.diff(rows[order])) + 1)


def _slope(letters: Numbers) -> float:
    x, y = (letters[:, :2] - letters[:, :2].mean(axis=0)).T
    return float(x @ y / max(1, x @ x))


def _trace(letters: Numbers, slope: float, typical: float) -> Trace | None:
    """Fit a line to letters. None if they are scattered, as the specks of a picture are."""
    x, y, width, height = letters.T
    size = float(np.sort(height)[len(height) // 2])
    start, end = (x - width / 2).min(), (x + width / 2).max()
    if end - start < 2 * size and not 0.8 * typical < size < 4 * typical:
        return None
    middle = (start + end) / 2
    if len(letters) >= 10 and end - start > 12 * size:
        curve = np.polyfit(x - middle, y, 3 if len(letters) >= 30 else 1)
    else:
        curve = np.array([slope, np.mean(y - slope * (x - middle))])
    offsets = y - np.polyval(curve, x - middle)
    if np.abs(offsets).mean() > 0.35 * size:
        return None
    spare = len(letters) // 15
    top, bottom = np.sort(offsets - height / 2)[spare], np.sort(offsets + height / 2)[-1 - spare]
    along = start - 0.5 * size + _KNOTS * (end - start + size)
    across = np.polyval(curve, np.clip(along, start, end) - middle) + (top + bottom) / 2
    thickness = max(bottom - top, 1.3 * size) * (1 + 2 * _MARGIN)
    return Trace(np.stack([along, across], axis=1) - 0.5, float(thickness))
