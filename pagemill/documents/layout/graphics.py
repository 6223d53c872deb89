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
        self._words = words
        self._fringed = self._mask(0.3)

    @cached_property
    def rules(self) -> list[Rect]:
        rules, words = [], self._mask(0)
        for level, lines in zip((True, False), self._straight, strict=True):
            for left, top, width, height, area in ink.marks(lines).tolist():
                length = width if level else height
                window = np.s_[top : top + height, left : left + width]
                # The stems of large letters, underlines and rows of serifs are straight too.
                written = np.count_nonzero(words[window] & lines[window])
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
        return [
            self._rect(left, top, width, height)
            for left, top, width, height, area in _joined(self.unread, 1.2, 0.9, self._em)
            if min(width, height) > 4 and max(width, height) > 1.5 * self._em and area > 60
        ]

    def pictures(self) -> list[Rect]:
        """Drawings, charts and photographs."""
        rows, columns = self.pixels.shape
        drawn = self.unread | self._shapes()
        pictures = []
        for left, top, width, height, area in _joined(drawn, 1.5, 1.5, self._em):
            margins = left, top, columns - left - width, rows - top - height
            # A scan's own dark borders and shadows.
            at_edge = min(margins) < 0.01 * columns
            large = min(width, height) > 3 * self._em and width * height > 0.01 * rows * columns
            inside = drawn[top : top + height, left : left + width]
            inked = large and np.count_nonzero(inside) > 0.012 * width * height
            if inked and area > 0.04 * width * height and (self._digital or not at_edge):
                pictures.append(self._rect(left, top, width, height))
        return pictures

    def hidden(self) -> set[Text]:
        """The words that are not visible, as white on white is not."""
        found = set()
        for word, (left, top, right, bottom) in zip(self._words, self._windows(0), strict=True):
            area = self.pixels[top:bottom, left:right]
            if area.size and (levels := cv2.minMaxLoc(area))[1] - levels[0] <= 5:
                found.add(word)
        return found

    @cached_property
    def _straight(self) -> tuple[Pixels, Pixels]:
        level = morphed(self._ink, cv2.MORPH_OPEN, 2 * self._em, 1)
        upright = morphed(self._ink, cv2.MORPH_OPEN, 1, 1.1 * self._em)
        mend = 0.5 * self._em * (not self._digital)
        return morphed(level, cv2.MORPH_CLOSE, mend, 1), morphed(upright, cv2.MORPH_CLOSE, 1, mend)

    def _shapes(self) -> Pixels:
        """Solid areas with hardly a word on them, such as a chart's bars."""
        paper = float(np.median(self.pixels[::8, ::8]))
        half = np.ascontiguousarray(self.pixels[::2, ::2])
        solid = np.zeros_like(half)
        # A light tint must be broad, or it is the shading of a table's rows.
        for shade, breadth in ((0.7, 0.6), (0.93, 2.5))[: 1 + self._digital]:
            side = breadth * self._em / 2
            solid |= morphed(~ink.above(half, shade * paper), cv2.MORPH_OPEN, side, side)
        if not solid.any():
            return np.zeros_like(self.pixels)
        count, found = cv2.connectedComponents(solid)
        labels = np.asarray(found, np.intp)
        sparse = labels[::2, ::2]
        written = np.bincount(sparse[self._fringed[::4, ::4] > 0], minlength=count)
        bare = written < 0.1 * np.bincount(sparse.ravel(), minlength=count)
        bare[0] = False
        shapes, size = (255 * bare).astype(np.uint8)[labels], self.pixels.shape[::-1]
        return as_pixels(cv2.resize(shapes, size, interpolation=cv2.INTER_NEAREST))

    def _mask(self, margin: float) -> Pixels:
        mask = np.zeros_like(self.pixels)
        for left, top, right, bottom in self._windows(margin):
            mask[top:bottom, left:right] = 255
        return mask

    def _windows(self, margin: float) -> list[list[int]]:
        """Each word's box in pixels, with a margin in ems."""
        boxes = np.array([(*word.box, word.size) for word in self._words]).reshape(-1, 5)
        edges = (boxes[:, :4] + margin * boxes[:, 4:] * (-1, -1, 1, 1)) * self._scale + (0, 0, 1, 1)
        return list(np.clip(edges, 0, max(self.pixels.shape)).astype(int).tolist())

    def _rect(self, left: int, top: int, width: int, height: int) -> Rect:
        return Rect(*(edge / self._scale for edge in (left, top, left + width, top + height)))


def _joined(mask: Pixels, across: float, down: float, em: float) -> list[list[int]]:
    """Like `ink.marks`, once gaps of some ems are closed. Half the resolution is enough for it."""
    left, top, width, height = cv2.boundingRect(mask)
    if not width:
        return []
    rim = round(em)
    part = mask[top : top + height, left : left + width]
    padded = cv2.copyMakeBorder(
        part, *(2 * rim, 2 * rim + height % 2, 2 * rim, 2 * rim + width % 2), cv2.BORDER_CONSTANT
    )
    half = as_pixels(cv2.resize(padded, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
    marks = ink.marks(morphed(ink.above(half, 0), cv2.MORPH_CLOSE, across * em / 2, down * em / 2))
    return list((marks * (2, 2, 2, 2, 4) + (left - 2 * rim, top - 2 * rim, 0, 0, 0)).tolist())
