"""Finds the lines of text in an image, straight or curved, and cuts each out as a level strip."""

from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from pagemill.documents import clock
from pagemill.documents.builtin import models
from pagemill.documents.builtin.recognition import HEIGHT
from pagemill.documents.formats.page import Pixels
from pagemill.documents.imaging.ink import above
from pagemill.documents.imaging.pixels import as_pixels, resized, scaled

Points = NDArray[np.float64]

_WINDOW_PIXELS = 600_000
"""The model needs about 250 bytes for each pixel, so a page is shown to it in windows."""
_OVERLAP = 32
_TEXT, _SURE = 0.3 * 255, 0.5 * 255
_GROWTH = 1.8
"""The model marks a line's core. This undoes the shrinking that it was trained with."""


@dataclass(frozen=True)
class Trace:
    """The place of one line of text in an image: its centre line and its height."""

    spine: Points
    """Evenly spaced points along the middle of the line, from its start to its end."""
    height: float

    @property
    def length(self) -> float:
        return float(np.hypot(*(self.spine[-1] - self.spine[0])))

    @property
    def direction(self) -> Points:
        return np.asarray((self.spine[-1] - self.spine[0]) / self.length)

    def reversed(self) -> "Trace":
        return Trace(self.spine[::-1], self.height)

    def at(self, share: float | Points) -> Points:
        """The point at this fraction of the line's length."""
        knots = np.linspace(0, 1, len(self.spine))
        return np.stack([np.interp(share, knots, axis) for axis in self.spine.T], axis=-1)

    def strip(self, pixels: Pixels, height: int = HEIGHT) -> Pixels:
        """The line, straightened and by default at the recogniser's height."""
        rows = height * min(4, max(1, round(self.height / height)))
        columns = min(32_000, max(4, round(self.length * rows / self.height)))
        along = self.at(np.linspace(0, 1, columns)).astype(np.float32)
        across = np.linspace(-self.height / 2, self.height / 2, rows, dtype=np.float32)[:, None]
        dx, dy = self.direction.astype(np.float32)
        # OpenCV cannot remap from more than 32,767 rows, so it gets only the line's surroundings.
        last = np.array(pixels.shape[1::-1]) - 1
        left, top = np.clip(along.min(axis=0) - self.height, 0, last).astype(int).tolist()
        right, bottom = np.clip(along.max(axis=0) + self.height, 0, last).astype(int).tolist()
        strip = cv2.remap(
            pixels[top : bottom + 1, left : right + 1],
            along[:, 0] - left - dy * across,
            along[:, 1] - top + dx * across,
            cv2.INTER_LINEAR,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return resized(as_pixels(strip), round(columns * height / rows), height)


def find_lines(pixels: Pixels, scale: float) -> list[Trace]:
    """Detect lines in the image shrunk by `scale`. They are returned in its own pixels."""
    small = scaled(pixels, scale)
    likelihood = _likelihood(small)
    _, labels, stats, _ = cv2.connectedComponentsWithStats(above(likelihood, _TEXT), connectivity=4)
    stretch = np.array(pixels.shape[1::-1]) / small.shape[1::-1]
    traces = []
    for label, (left, top, width, height, area) in enumerate(stats[1:].tolist(), 1):
        window = np.s_[top : top + height, left : left + width]
        core = labels[window] == label
        if area >= 8 and likelihood[window][core].mean() > _SURE:
            trace = _trace(np.argwhere(core)[:, ::-1] + (left + 0.5, top + 0.5))
            traces.append(Trace(trace.spine * stretch - 0.5, trace.height / scale))
    return traces


def _likelihood(pixels: Pixels) -> Pixels:
    """Run the detector window by window, and give each pixel's score for being text."""
    rows, columns = pixels.shape[:2]
    likelihood = np.zeros((rows, columns), np.uint8)
    across = _edges(columns, 1600)
    for top, bottom in pairwise(_edges(rows, _WINDOW_PIXELS // across[1])):
        for left, right in pairwise(across):
            if np.ptp(pixels[top:bottom, left:right]) < 6:
                continue
            y, x = max(0, top - _OVERLAP), max(0, left - _OVERLAP)
            window = pixels[y : bottom + _OVERLAP, x : right + _OVERLAP]
            spare_rows, spare_columns = (-side % 32 for side in window.shape[:2])
            padded = cv2.copyMakeBorder(
                window, 0, spare_rows, 0, spare_columns, cv2.BORDER_REPLICATE
            )
            clock.restart()
            scores = models.run("det", as_pixels(padded))[0]
            likelihood[top:bottom, left:right] = (
                255 * scores[top - y : bottom - y, left - x : right - x]
            )
    return likelihood


def _edges(length: int, longest: int) -> list[int]:
    parts = -(-length // longest)
    return [length * part // parts for part in range(parts + 1)]


def _trace(points: Points) -> Trace:
    """Fit a straight or curved centre line to the pixels that the detector marked as one line."""
    centre = points.mean(axis=0)
    spread, axes = np.linalg.eigh(np.cov((points - centre).T))
    direction = axes[:, 1]
    # A word of a letter or two has no direction of its own.
    if spread[1] < (6 if abs(direction[1]) > 0.7 else 9) * spread[0]:
        direction = np.array([1.0, 0.0])
    direction = direction * np.sign(direction[int(abs(direction[1]) > 0.9)])
    normal = np.array([-direction[1], direction[0]])
    along, across = (points - centre) @ direction, (points - centre) @ normal
    length = np.ptp(along) + 1
    bend = np.polynomial.Polynomial.fit(along, across, 3 if length**2 > 14 * len(points) else 0)
    thickness = 1.12 * len(points) / length + 1
    margin = _GROWTH * length * thickness / (2 * (length + thickness))
    steps = np.linspace(along.min() - margin, along.max() + margin, 24)
    offsets = bend(np.clip(steps, along.min() + thickness, along.max() - thickness))
    spine = centre + steps[:, None] * direction + offsets[:, None] * normal
    return Trace(spine, thickness + 2 * margin)
