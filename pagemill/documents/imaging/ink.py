"""Tells ink from paper, whatever the paper's shade and lighting."""

import cv2
import numpy as np
from numpy.typing import NDArray

from pagemill.core.blocks import Box
from pagemill.documents.formats.page import Pixels
from pagemill.documents.imaging.pixels import as_pixels, grey, morphed

Marks = NDArray[np.int32]
"""A row for each connected mark: left, top, width, height and its number of pixels."""

STROKE = 13
"""Wider than any stroke of body text on a page of about 1,300 pixels."""
_FAINTEST = 10


def darkness(pixels: Pixels) -> Pixels:
    """How much each pixel stands out from the paper around it. Light on dark counts too."""
    plain = grey(pixels)
    sample = plain[::8, ::8]
    light_on_dark = np.median(sample) < min(110, float(sample.mean()))
    return morphed(plain, cv2.MORPH_TOPHAT if light_on_dark else cv2.MORPH_BLACKHAT, STROKE, STROKE)


def mask(dark: Pixels) -> Pixels:
    """255 where there is ink."""
    level, _ = cv2.threshold(dark[::2, ::2], 0, 255, cv2.THRESH_OTSU)
    return above(dark, max(level, _FAINTEST))


def above(pixels: Pixels, level: float) -> Pixels:
    return as_pixels(cv2.threshold(pixels, level, 255, cv2.THRESH_BINARY)[1])


def marks(ink: Pixels) -> Marks:
    return np.asarray(cv2.connectedComponentsWithStats(ink, connectivity=8)[2][1:], np.int32)


def glyph_height(ink: Pixels) -> float | None:
    """The height of a typical small letter in pixels, or None if nothing looks like one."""
    _, _, widths, heights, areas = marks(ink).T
    letters = (areas >= 4) & (heights >= 2) & (widths < 25 * heights) & (heights < 6 * widths)
    if not letters.any():
        return None
    heights = np.sort(heights[letters])
    # Weighing by height keeps dust and dots from outvoting the letters.
    weights = np.cumsum(np.minimum(heights, 4 * np.median(heights)))
    return float(heights[np.searchsorted(weights, weights[-1] / 2)])


def bounds(ink: Pixels, margin: float) -> Box:
    """The box around all ink, with a margin in pixels, as fractions. Without ink, everything."""
    rows, columns = ink.shape
    left, top, width, height = cv2.boundingRect(ink) if ink.any() else (0, 0, columns, rows)
    return (
        max(0.0, (left - margin) / columns),
        max(0.0, (top - margin) / rows),
        min(1.0, (left + width + margin) / columns),
        min(1.0, (top + height + margin) / rows),
    )
