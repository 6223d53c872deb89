"""Finds rules and pictures from pixels, which works alike for scans and digital pages."""

import math
from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np

from pagemill.documents.formats.page import Pixels
from pagemill.documents.imaging import ink
from pagemill.documents.imaging.pixels import as_pixels, morphed
from pagemill.documents.layout.pieces import Rect, Text, usual_size

_CONTRAST = 22
_SCANNED_CONTRAST = 40
_MOST_RULES = 3000
_EM = 15
_MOST_PIXELS = 8_000_000


def drawing_scale(width: float, height: float, em: float) -> float:
    """The scale at which to draw a page with text of size `em`, to find its graphics."""
    wanted = max(_EM / em, 1000 / max(width, height))
    return min(wanted, math.sqrt(_MOST_PIXELS / (width * height)), 30_000 / max(width, height))


class Graphics:
    """The ink on a page that its known words do not explain."""

    def __init__(self, pixels: Pixels, width: float, words: Sequence[Text], digital: bool) -> None:
        """`pixels` is a grey image of a page that is `width` wide."""
        self.pixels = pixels
        self._digital = digital
        self._scale = pixels.shape[1] / width
        self._em = min(30.0, max(7.0, usual_size(words) * self._scale)) if words else 16.0
        self._ink = ink.above(ink.darkness(pixels), _CONTRAST if digital else _SCANNED_CONTRAST)
        self._written = np.zeros_like(pixels)
        self._fringed = np.zeros_like(pixels)
        for word in words:
            self._written[self._window(word)] = 255
            self._fringed[self._window(word, 0.3 * word.size)] = 255

    @cached_property
    def rules(self) -> list[Rect]:
        rules = []
        for level, lines in zip((True, False), self._straight, strict=True):
            for left, top, width, height, area in ink.marks(lines).tolist():
                length = width if level else height
                window = np.s_[top : top + height, left : left + width]
                # The stems of large letters, underlines and rows of serifs are straight too.
                written = np.count_nonzero(self._written[window] & lines[window])
                if area < 0.4 * self._em * length and written < 0.6 * area:
                    rules.append(self._rect(left, top, width, height))
        return rules if len(rules) < _MOST_RULES else []

    @cached_property
    def unread(self) -> Pixels:
        """Ink that no word and no rule accounts for."""
        straight = morphed(self._straight[0] | self._straight[1], cv2.MORPH_DILATE, 3, 3)
        return self._ink & ~self._fringed & ~straight

    def patches(self) -> list[Rect]:
        """Stretches of unread ink that are large enough to be a word or more."""
        joined = morphed(self.unread, cv2.MORPH_CLOSE, 1.2 * self._em, 0.9 * self._em)
        return [
            self._rect(left, top, width, height)
            for left, top, width, height, area in ink.marks(joined).tolist()
            if min(width, height) >= 4 and max(width, height) > 1.5 * self._em and area > 60
        ]

    def pictures(self) -> list[Rect]:
        """Drawings, charts and photographs."""
        rows, columns = self.pixels.shape
        drawn = self.unread | self._shapes()
        joined = morphed(drawn, cv2.MORPH_CLOSE, 1.5 * self._em, 1.5 * self._em)
        pictures = []
        for left, top, width, height, area in ink.marks(joined).tolist():
            margins = left, top, columns - left - width, rows - top - height
            # A scan's own dark borders and shadows.
            at_edge = min(margins) < 0.01 * columns
            large = min(width, height) > 3 * self._em and width * height > 0.01 * rows * columns
            inside = drawn[top : top + height, left : left + width]
            inked = np.count_nonzero(inside) > 0.012 * width * height
            if large and inked and area > 0.04 * width * height and (self._digital or not at_edge):
                pictures.append(self._rect(left, top, width, height))
        return pictures

    def shows(self, word: Text) -> bool:
        """Whether a word is visible, and not white on white or painted over."""
        area = self.pixels[self._window(word)]
        return not area.size or int(area.max()) - int(area.min()) > 5

    @cached_property
    def _straight(self) -> tuple[Pixels, Pixels]:
        level = morphed(self._ink, cv2.MORPH_OPEN, 2 * self._em, 1)
        upright = morphed(self._ink, cv2.MORPH_OPEN, 1, 1.1 * self._em)
        mend = 0.5 * self._em * (not self._digital)
        return morphed(level, cv2.MORPH_CLOSE, mend, 1), morphed(upright, cv2.MORPH_CLOSE, 1, mend)

    def _shapes(self) -> Pixels:
        """Solid areas with hardly a word on them, such as a chart's bars."""
        paper = float(np.median(self.pixels[::8, ::8]))
        solid = np.zeros_like(self.pixels)
        # A light tint must be broad, or it is the shading of a table's rows.
        for shade, breadth in ((0.7, 0.6), (0.93, 2.5))[: 1 + self._digital]:
            side = breadth * self._em
            solid |= morphed(~ink.above(self.pixels, shade * paper), cv2.MORPH_OPEN, side, side)
        count, labels = cv2.connectedComponents(solid)
        sparse = np.asarray(labels, np.int32)[::2, ::2]
        written = np.bincount(sparse[self._fringed[::2, ::2] > 0], minlength=count)
        bare = written < 0.1 * np.bincount(sparse.ravel(), minlength=count)
        bare[0] = False
        return as_pixels((255 * bare).astype(np.uint8)[np.asarray(labels, np.intp)])

    def _window(self, rect: Rect, margin: float = 0) -> tuple[slice, slice]:
        left, top = (max(0, int((edge - margin) * self._scale)) for edge in (rect.x0, rect.y0))
        right, bottom = (
            max(0, int((edge + margin) * self._scale) + 1) for edge in (rect.x1, rect.y1)
        )
        return slice(top, bottom), slice(left, right)

    def _rect(self, left: int, top: int, width: int, height: int) -> Rect:
        return Rect(*(edge / self._scale for edge in (left, top, left + width, top + height)))
