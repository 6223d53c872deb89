"""Finds text that the detector missed, such as a lone digit in a table or a line under a stamp."""

from collections.abc import Sequence
from statistics import median

import cv2
import numpy as np

from pagemill.documents.builtin.detection import Trace
from pagemill.documents.builtin.lines import Line
from pagemill.documents.formats.page import Pixels
from pagemill.documents.imaging import ink
from pagemill.documents.imaging.pixels import grey, morphed, scaled

_EM = 18
_MOST = 80


def find_missed_text(pixels: Pixels, lines: Sequence[Line]) -> list[Trace]:
    """Find level, isolated marks as tall as the text that belong to no detected line."""
    level = [line for line in lines if line.legible and abs(line.angle) < 20]
    if len(level) <= sum(line.foreign for line in lines):
        return []
    scale = min(1, _EM / median(line.size for line in level))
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
    return sorted(traces, key=lambda trace: -trace.length)[:_MOST]
