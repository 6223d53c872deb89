"""The turn that makes a page's lines level: a quarter turn, a scan's skew, or both."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from pagemill.core.blocks import Box
from pagemill.documents.formats.page import Pixels
from pagemill.documents.imaging.pixels import as_pixels, turned


@dataclass(frozen=True)
class Frame:
    """The coordinates of a page after it has been turned and deskewed."""

    page_width: float
    page_height: float
    turn: int
    skew: float = 0
    """Further clockwise degrees, around the page's middle."""

    @cached_property
    def size(self) -> tuple[float, float]:
        size = self.page_width, self.page_height
        return size[::-1] if self.turn % 180 else size

    def point(self, x: float, y: float) -> tuple[float, float]:
        """A point of the page in the frame."""
        cos, sin = self._rotation
        x, y = x - self.page_width / 2, y - self.page_height / 2
        return x * cos - y * sin + self.size[0] / 2, x * sin + y * cos + self.size[1] / 2

    def box(self, box: Box) -> Box:
        """The frame's box around a box of the page."""
        corners = [self.point(x, y) for x in box[0::2] for y in box[1::2]]
        xs, ys = zip(*corners, strict=True)
        return min(xs), min(ys), max(xs), max(ys)

    def on_page(self, box: Box) -> Box:
        """A box of the frame as fractions of the page."""
        x0, y0, x1, y1 = Frame(*self.size, -self.turn, -self.skew).box(box)
        width, height = self.page_width, self.page_height
        shares = x0 / width, y0 / height, x1 / width, y1 / height
        x0, y0, x1, y1 = (min(1.0, max(0.0, share)) for share in shares)
        return x0, y0, x1, y1

    def image(self, pixels: Pixels) -> Pixels:
        """An image of the whole page, at any scale, as it looks in the frame."""
        pixels = turned(pixels, self.turn)
        if not self.skew:
            return pixels
        rows, columns = pixels.shape[:2]
        matrix = cv2.getRotationMatrix2D((columns / 2, rows / 2), -self.skew, 1)
        paper = (float(np.median(pixels[::16, ::16])),) * 3
        return as_pixels(cv2.warpAffine(pixels, matrix, (columns, rows), borderValue=paper))

    @cached_property
    def _rotation(self) -> tuple[float, float]:
        angle = math.radians(self.turn + self.skew)
        return round(math.cos(angle), 12), round(math.sin(angle), 12)
