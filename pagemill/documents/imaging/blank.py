"""Whether a page holds nothing. Grain, dust, punch holes and scanner edges are nothing."""

import cv2
import numpy as np

from pagemill.documents.formats.page import Pixels
from pagemill.documents.imaging import ink
from pagemill.documents.imaging.pixels import as_pixels, grey, morphed, resized

_FAINTEST = 7
_SMALLEST_LETTER = 5
_EDGE = 0.015


def is_blank(pixels: Pixels) -> bool:
    plain = grey(pixels)
    darkest, lightest, _, _ = cv2.minMaxLoc(plain)
    if lightest - darkest < 3:
        return True
    contrast = _contrast(plain)
    grain = float(np.median(contrast[::3, ::3]))
    strongest = float(contrast.max())
    # A strong mark has a faint halo from compression, which must not change its shape.
    levels = {max(_FAINTEST, 7 * grain, share * strongest) for share in (0.08, 0.4)}
    return not any(_has_writing(ink.above(contrast, level)) for level in levels)


def _contrast(plain: Pixels) -> Pixels:
    """Distance from the local shade of paper, with single-pixel noise smoothed away."""
    rows, columns = plain.shape
    paper = as_pixels(cv2.medianBlur(resized(plain, columns // 6, rows // 6), 15))
    paper = as_pixels(cv2.resize(paper, (columns, rows)))
    return as_pixels(cv2.absdiff(cv2.GaussianBlur(plain, (3, 3), 0.7), paper))


def _has_writing(found: Pixels) -> bool:
    rows, columns = found.shape
    left, top, width, height, area = ink.marks(morphed(found, cv2.MORPH_CLOSE, 3, 3)).T
    long, short = np.maximum(width, height), np.minimum(width, height)
    margin_x, margin_y = _EDGE * columns, _EDGE * rows
    at_edge = (left < margin_x) | (left + width > columns - margin_x)
    at_edge |= (top < margin_y) | (top + height > rows - margin_y)
    # Shadows and streaks run along an edge or between two. Cropped text touches one briefly.
    shadow = at_edge & (long > 0.25 * min(rows, columns)) & (area < 0.2 * rows * columns)
    shadow &= (short < 0.08 * long) | (area < 0.25 * width * height)
    round_and_solid = (long < 1.6 * short) & (area > 0.68 * width * height)
    spot = round_and_solid & (long < 0.04 * max(rows, columns))
    marks = ~shadow & (long >= _SMALLEST_LETTER) & (area >= 12)
    return bool((marks & ~spot).any()) or _in_a_row(left[marks], top[marks], long[marks])


def _in_a_row(left: ink.Marks, top: ink.Marks, size: ink.Marks) -> bool:
    """Blurred letters look like spots, but spots do not stand side by side."""
    if len(size) > 300:
        return True
    distance = np.hypot(left[:, None] - left, top[:, None] - top)
    return bool(((distance < 2 * size).sum(axis=1) >= 3).any())
