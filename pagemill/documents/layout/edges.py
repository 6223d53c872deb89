"""Finds a digital page's rules as long, straight edges, whatever their colour."""

from collections.abc import Sequence

import cv2
import numpy as np

from pagemill.documents.formats.page import Pixels
from pagemill.documents.imaging import ink
from pagemill.documents.imaging.pixels import as_pixels, morphed
from pagemill.documents.layout.pieces import Rect, Text, usual_size

_CONTRAST = 9
_MOST_RULES = 3000


def straight_edges(pixels: Pixels, width: float, words: Sequence[Text]) -> list[Rect]:
    """The rules in a grey drawing of a page that is `width` wide.

    A white line between coloured cells and the side of a shaded row count, as a black line does.
    """
    scale = pixels.shape[1] / width
    em = min(30.0, max(7.0, usual_size(words) * scale))
    bare = np.full_like(pixels, 255)
    for word in words:
        left, top, right, bottom = (max(0, round(edge * scale)) for edge in word.box)
        bare[top:bottom, left:right] = 0
    level = _edges(pixels[2:], pixels[:-2], bare[1:-1], (1.2 * em, 1), (0.4 * em, 4))
    upright = _edges(pixels[:, 2:], pixels[:, :-2], bare[:, 1:-1], (1, 0.8 * em), (4, 0.4 * em))
    boxes = [(x, y + 1, w, h) for x, y, w, h in level if w >= 2 * em and h < 0.6 * em]
    boxes += [(x + 1, y, w, h) for x, y, w, h in upright if h >= 1.1 * em and w < 0.6 * em]
    rules = [Rect(x / scale, y / scale, (x + w) / scale, (y + h) / scale) for x, y, w, h in boxes]
    return rules if len(rules) < _MOST_RULES else []


def _edges(
    after: Pixels, before: Pixels, bare: Pixels, run: tuple[float, float], mend: tuple[float, float]
) -> list[list[int]]:
    """Boxes around runs of contrast. Mending joins a line's two sides, and bridges crossings."""
    contrast = ink.above(as_pixels(cv2.absdiff(after, before)), _CONTRAST) & bare
    straight = morphed(contrast, cv2.MORPH_OPEN, *run)
    if not straight.any():
        return []
    mended = morphed(straight, cv2.MORPH_CLOSE, *mend)
    outlines, _ = cv2.findContours(mended, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [list(cv2.boundingRect(outline)) for outline in outlines]
