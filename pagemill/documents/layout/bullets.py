"""Finds bullets that are drawn as shapes, as browsers draw them, and so are in no text layer."""

from collections.abc import Sequence

import numpy as np

from pagemill.documents.formats.page import Pixels
from pagemill.documents.layout.pieces import Rect, Text

_CONTRAST = 60


def with_drawn_bullets(pixels: Pixels, width: float, words: Sequence[Text]) -> list[Text]:
    """The words, with `•` before each line that has a small dot, ring or square to its left."""
    scale = pixels.shape[1] / width
    found: list[Text] = []
    for word in words:
        last = found[-1] if found else None
        opens = not last or last.shared_height(word) <= 0 or last.shared_width(word) < -word.size
        dot = _dot(pixels, scale, word) if opens and not word.tilt else None
        if dot and not any(other.shared_area(dot) for other in words):
            found.append(Text(dot.x0, word.y0, dot.x1, word.y1, "•", word.size, word.order))
        found.append(word)
    return found


def _dot(pixels: Pixels, scale: float, word: Text) -> Rect | None:
    em = word.size * scale
    left, right = max(0, round(word.x0 * scale - 2.2 * em)), round(word.x0 * scale - 0.15 * em)
    top, bottom = max(0, round(word.y0 * scale)), round(word.y1 * scale)
    window = pixels[top : max(top, bottom), left : max(left, right)]
    if min(window.shape) < 6 or int(window.max()) - int(window.min()) < _CONTRAST:
        return None
    ys, xs = np.nonzero(np.abs(window.astype(np.int16) - window[0, -1]) > _CONTRAST / 2)
    x0, y0, x1, y1 = int(xs.min()), int(ys.min()), int(xs.max()) + 1, int(ys.max()) + 1
    clear = x0 > 0 and y0 > 0 and x1 < window.shape[1] and y1 < window.shape[0]
    small, large = sorted((x1 - x0, y1 - y0))
    centred = 0.3 < (y0 + y1) / 2 / window.shape[0] < 0.75
    if not (clear and centred and small > 0.18 * em and large < min(0.56 * em, 1.35 * small)):
        return None
    return Rect(*(edge / scale for edge in (left + x0, top + y0, left + x1, top + y1)))
