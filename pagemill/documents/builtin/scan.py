"""A part of a page, drawn at the size that suits the built-in reader's models."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import median

import cv2
import numpy as np

from pagemill.core.blocks import Box
from pagemill.documents.builtin import tesseract
from pagemill.documents.builtin.detection import Trace, find_lines
from pagemill.documents.builtin.lines import Line, read_line
from pagemill.documents.formats.page import DocumentPage, Pixels, extent
from pagemill.documents.imaging import ink
from pagemill.documents.imaging.pixels import grey, morphed, scaled, turned, without_idle_colour
from pagemill.documents.layout.frame import Frame

_READ_GLYPH = 22
_FIND_GLYPH = 9
"""The height of a small letter, in pixels, for the recogniser and for the detector."""
_MOST_PIXELS = 40_000_000
_MISSED_TEXT_EM = 18
_MOST_MISSED = 80


class Scan:
    def __init__(
        self, page: DocumentPage, box: Box, rotation: int, glyph: float, least_side: int
    ) -> None:
        """Draw `box` of the page. `glyph` is a small letter's height in the page's unit.

        The detector sees a longer side of at least `least_side`, so that small print is not lost.
        """
        width, height = extent(page, box)
        most = math.sqrt(_MOST_PIXELS / (width * height))
        finding = min(most, max(_FIND_GLYPH / glyph, least_side / max(width, height)))
        finding = min(
            finding, page.finest_scale * max(1.5, min(3, _FIND_GLYPH / glyph / page.finest_scale))
        )
        self._scale = min(most, page.finest_scale, max(_READ_GLYPH / glyph, 1.5 * finding))
        self._finding = finding / self._scale
        self.pixels = turned(without_idle_colour(page.draw(self._scale, box)), rotation)
        self._corner = box[0] * page.width, box[1] * page.height
        self._unturn = Frame(self.pixels.shape[1], self.pixels.shape[0], -rotation)

    def hide(self, boxes: Iterable[Box]) -> None:
        """Paint over text that is known already. The boxes are in the page's unit."""
        self.pixels = self.pixels.copy()
        turn = Frame(*self._unturn.size, -self._unturn.turn)
        (x, y), scale = self._corner, self._scale
        for x0, y0, x1, y1 in boxes:
            drawn = (x0 - x) * scale, (y0 - y) * scale, (x1 - x) * scale, (y1 - y) * scale
            left, top, right, bottom = turn.box(drawn)
            area = self.pixels[
                max(0, int(top)) : max(0, int(bottom) + 1),
                max(0, int(left)) : max(0, int(right) + 1),
            ]
            if area.size:
                area[:] = np.median(area[::2, ::2], axis=(0, 1))

    def lines(self, packs: Sequence[str] = ()) -> Iterator[Line]:
        """Read the lines, longest first, in the page's own coordinates.

        With `packs`, Tesseract reads those that are in their scripts.
        """
        lines: Iterable[Line] = self._recognised()
        if packs:
            lines = tesseract.reread(self.pixels, list(lines), packs)
        return map(self._on_page, lines)

    def _recognised(self) -> Iterator[Line]:
        traces = sorted(find_lines(self.pixels, self._finding), key=lambda trace: -trace.length)
        lines = []
        for trace in traces:
            lines.append(read_line(self.pixels, trace))
            yield lines[-1]
        for trace in _find_missed_text(self.pixels, lines):
            line = read_line(self.pixels, trace, may_be_turned=False)
            if line.confidence > 0.95 and abs(line.angle) < 20 and any(map(str.isalnum, line.text)):
                yield line

    def _on_page(self, line: Line) -> Line:
        spine = line.trace.spine.copy()
        spine[:] = [self._unturn.point(x, y) for x, y in spine]
        trace = Trace(spine / self._scale + self._corner, line.trace.height / self._scale)
        return replace(
            line, trace=trace, size=line.size / self._scale, stroke=line.stroke / self._scale
        )


def _find_missed_text(pixels: Pixels, lines: Sequence[Line]) -> list[Trace]:
    """Find level, isolated marks as tall as the text that belong to no detected line.

    The detector misses such text as a lone digit in a table, or a line under a stamp.
    """
    level = [line for line in lines if line.legible and abs(line.angle) < 20]
    if len(level) <= sum(line.foreign for line in lines):
        return []
    scale = min(1, _MISSED_TEXT_EM / median(line.size for line in level))
    em = scale * median(line.size for line in level)
    found = ink.mask(ink.darkness(scaled(grey(pixels), scale)))
    rules = morphed(found, cv2.MORPH_OPEN, 2 * em, 1) | morphed(found, cv2.MORPH_OPEN, 1, 1.2 * em)
    found &= ~rules
    for line in lines:
        if line.legible and not 20 < line.angle % 90 < 70:
            spine = (line.trace.spine * scale).astype(np.int32)
            cv2.polylines(found, [spine], False, 0, max(1, round(line.trace.height * scale)))
    traces = []
    words = morphed(found, cv2.MORPH_CLOSE, em, 3)
    for left, top, width, height, area in ink.marks(words).tolist():
        if not (0.45 * em < height < 1.3 * em and area > 0.05 * em**2):
            continue
        reach = round(0.4 * em)
        around = found[
            max(0, top - reach) : top + height + reach, max(0, left - reach) : left + width + reach
        ]
        if around.sum() < 1.1 * found[top : top + height, left : left + width].sum():
            y = top + height / 2
            spine = np.array([(left - reach, y), (left + width + reach, y)]) / scale
            traces.append(Trace(spine, max(height + reach, 1.2 * em) / scale))
    return sorted(traces, key=lambda trace: -trace.length)[:_MOST_MISSED]
