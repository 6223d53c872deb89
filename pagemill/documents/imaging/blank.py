"""Tells whether a page is blank. Grain, dust, punch holes and scanner edges do not count."""

import cv2
import numpy as np
from numpy.typing import NDArray

from pagemill.documents.formats.page import Pixels
from pagemill.documents.imaging import ink
from pagemill.documents.imaging.pixels import as_pixels, grey, morphed, resized

_FAINTEST = 7
_ROUGHEST = 25
"""The most contrast that paper's grain can have. A page with more holds dense text."""
_SMALLEST_LETTER = 5
_EDGE = 0.015


def is_blank(pixels: Pixels) -> bool:
    plain = grey(pixels)
    darkest, lightest, _, _ = cv2.minMaxLoc(plain)
    if lightest - darkest < 3:
        return True
    contrast = _contrast(plain)
    floor = max(_FAINTEST, min(7 * float(np.median(contrast[::3, ::3])), _ROUGHEST))
    contrast[_shadows(ink.above(contrast, floor))] = 0
    strongest = float(contrast.max())
    # A strong mark has a faint halo from compression, which must not change its shape.
    levels = {max(floor, share * strongest) for share in (0.08, 0.4)}
    return not any(_has_writing(ink.above(contrast, level)) for level in levels)


def _contrast(plain: Pixels) -> Pixels:
    """Distance from the local shade of paper, with single-pixel noise smoothed away."""
    rows, columns = plain.shape
    paper = as_pixels(cv2.medianBlur(resized(plain, columns // 6, rows // 6), 15))
    paper = as_pixels(cv2.resize(paper, (columns, rows)))
    return as_pixels(cv2.absdiff(cv2.GaussianBlur(plain, (3, 3), 0.7), paper))


def _shadows(found: Pixels) -> NDArray[np.bool_]:
    """Mark scanner borders and streaks: long, thin shapes that touch an edge of the page."""
    rows, columns = found.shape
    _, labels, stats, _ = cv2.connectedComponentsWithStats(found, connectivity=8)
    left, top, width, height, area = np.asarray(stats, np.int64).T
    long, short = np.maximum(width, height), np.minimum(width, height)
    at_edge = np.minimum(left, columns - left - width) < _EDGE * columns
    at_edge |= np.minimum(top, rows - top - height) < _EDGE * rows
    shadow = at_edge & (long > 0.25 * max(rows, columns)) & (area < 0.1 * rows * columns)
    shadow &= (short < 0.08 * long) | (area < 0.15 * width * height)
    shadow[0] = False
    return np.asarray(shadow[np.asarray(labels, np.intp)])


def _has_writing(found: Pixels) -> bool:
    left, top, width, height, area = ink.marks(morphed(found, cv2.MORPH_CLOSE, 3, 3)).T
    long, short = np.maximum(width, height), np.minimum(width, height)
    round_and_solid = (long < 1.6 * short) & (area > 0.68 * width * height)
    spot = (long <= _SMALLEST_LETTER + 1) | (round_and_solid & (long < 0.04 * max(found.shape)))
    marks = (long >= _SMALLEST_LETTER) & (area >= 12)
    return bool((marks & ~spot).any()) or _in_a_row(left[marks], top[marks], long[marks])


def _in_a_row(left: ink.Marks, top: ink.Marks, size: ink.Marks) -> bool:
    """Whether marks stand side by side, as blurred letters do and spots do not."""
    if len(size) > 300:
        return True
    distance = np.hypot(left[:, None] - left, top[:, None] - top)
    return bool(((distance < 2 * size).sum(axis=1) >= 3).any())
