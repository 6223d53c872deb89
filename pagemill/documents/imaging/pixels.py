"""Small operations on images."""

import math
from typing import Any, cast

import cv2
import numpy as np

from pagemill.core.blocks import Box
from pagemill.documents.formats.page import Pixels

cv2.setNumThreads(0)  # The pool has a process for each CPU already.

_TURNS = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}


def as_pixels(matrix: Any) -> Pixels:
    """Cast OpenCV's result, whose annotations do not say that bytes in give bytes out."""
    return cast(Pixels, matrix)


def grey(pixels: Pixels) -> Pixels:
    return pixels if pixels.ndim == 2 else as_pixels(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY))


def without_idle_colour(pixels: Pixels) -> Pixels:
    """Reduce an image to one channel if all three are equal."""
    if pixels.ndim == 2 or not np.array_equal(pixels[::16, ::4, 0], pixels[::16, ::4, 2]):
        return pixels
    red, green, blue = cv2.split(pixels)
    same = not cv2.norm(red, green, cv2.NORM_INF) and not cv2.norm(red, blue, cv2.NORM_INF)
    return as_pixels(red) if same else pixels


def turned(pixels: Pixels, degrees: int) -> Pixels:
    """Rotate clockwise by a multiple of 90 degrees."""
    return as_pixels(cv2.rotate(pixels, _TURNS[degrees % 360])) if degrees % 360 else pixels


def resized(pixels: Pixels, columns: int, rows: int) -> Pixels:
    size = (max(1, columns), max(1, rows))
    if size == pixels.shape[1::-1]:
        return pixels
    ratio = size[0] / pixels.shape[1]
    # Averaging areas is slow, and needed only where interpolation would skip pixels.
    method = cv2.INTER_CUBIC if ratio > 1 else cv2.INTER_LINEAR if ratio > 0.66 else cv2.INTER_AREA
    return as_pixels(cv2.resize(pixels, size, interpolation=method))


def scaled(pixels: Pixels, factor: float) -> Pixels:
    return resized(pixels, round(pixels.shape[1] * factor), round(pixels.shape[0] * factor))


def cut(pixels: Pixels, box: Box) -> Pixels:
    """The part inside a box of fractions: a view, of at least one pixel."""
    rows, columns = pixels.shape[:2]
    left = min(columns - 1, max(0, int(box[0] * columns)))
    top = min(rows - 1, max(0, int(box[1] * rows)))
    right, bottom = math.ceil(box[2] * columns), math.ceil(box[3] * rows)
    return pixels[top : max(top + 1, bottom), left : max(left + 1, right)]


def morphed(pixels: Pixels, operation: int, columns: float, rows: float) -> Pixels:
    """One of OpenCV's morphological operations, with a rectangle of about this size."""
    kernel = np.ones((int(rows) | 1, int(columns) | 1), np.uint8)
    return as_pixels(cv2.morphologyEx(pixels, operation, kernel))
