"""A part of a page, drawn at the size that suits the built-in reader's models."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from pagemill.core.blocks import Box
from pagemill.documents.builtin.detection import Trace, find_lines
from pagemill.documents.builtin.lines import Line, read_line
from pagemill.documents.builtin.missed_text import find_missed_text
from pagemill.documents.formats.page import Page, extent
from pagemill.documents.imaging.pixels import turned, without_idle_colour
from pagemill.documents.layout.frame import Frame

_READ_GLYPH = 22
_FIND_GLYPH = 9
"""The height of a small letter, in pixels, for the recogniser and for the detector."""
_MOST_PIXELS = 40_000_000


class Scan:
    def __init__(self, page: Page, box: Box, rotation: int, glyph: float, least_side: int) -> None:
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

    def lines(self) -> Iterator[Line]:
        """Read the lines, longest first, in the page's own coordinates."""
        traces = sorted(find_lines(self.pixels, self._finding), key=lambda trace: -trace.length)
        lines = []
        for trace in traces:
            lines.append(read_line(self.pixels, trace))
            yield self._on_page(lines[-1])
        for trace in find_missed_text(self.pixels, lines):
            line = read_line(self.pixels, trace)
            if line.confidence > 0.95 and abs(line.angle) < 20 and any(map(str.isalnum, line.text)):
                yield self._on_page(line)

    def _on_page(self, line: Line) -> Line:
        spine = line.trace.spine.copy()
        spine[:] = [self._unturn.point(x, y) for x, y in spine]
        trace = Trace(spine / self._scale + self._corner, line.trace.height / self._scale)
        return replace(
            line, trace=trace, size=line.size / self._scale, stroke=line.stroke / self._scale
        )
