"""Reads one straight line of text."""

from dataclasses import dataclass

import cv2
import numpy as np

from pagemill.documents.builtin import models
from pagemill.documents.formats.page import Pixels
from pagemill.documents.imaging.pixels import as_pixels, resized

HEIGHT = 48
_STEP = 8
"""The model gives one prediction for this many columns."""
_WIDEST = 3200


@dataclass(frozen=True)
class Transcript:
    characters: list[str]
    places: list[float]
    """Each character's middle, as a fraction of the line's length."""
    confidence: float
    weakest: float
    """The confidence in its least sure letter."""

    @property
    def text(self) -> str:
        return "".join(self.characters).strip()

    @property
    def evidence(self) -> float:
        """A score that grows with the number of letters, and steeply with confidence."""
        return sum(map(str.isalnum, self.characters)) * self.confidence**6


def recognise(line: Pixels) -> Transcript:
    width = max(_STEP, round(line.shape[1] * HEIGHT / line.shape[0]))
    if width > _WIDEST:
        return _in_halves(line)
    spare = max(-width % _STEP, HEIGHT - width)
    padded = cv2.copyMakeBorder(resized(line, width, HEIGHT), 0, 0, 0, spare, cv2.BORDER_REPLICATE)
    scores = models.run("rec", as_pixels(padded))
    best = scores.argmax(axis=1)
    steps = np.flatnonzero((best != 0) & (best != np.r_[0, best[:-1]]))
    alphabet = models.alphabet()
    characters = [alphabet[index] for index in best[steps]]
    inked = [step for step, letter in zip(steps, characters, strict=True) if letter != " "]
    sureness = scores[inked, best[inked]] if inked else np.zeros(1)
    places = np.minimum(1, (steps + 0.5) * _STEP / width).tolist()
    return Transcript(characters, places, float(sureness.mean()), float(sureness.min()))


def _in_halves(line: Pixels) -> Transcript:
    """Read a long line in two halves, since memory grows with the square of its length."""
    rows, columns = line.shape[:2]
    start = columns * 2 // 5
    middle = line[:, start : columns - start].reshape(rows, columns - 2 * start, -1)
    busy = np.convolve(middle.std(axis=(0, 2)), np.ones(rows // 4 + 1), "valid")
    cut = start + int(busy.argmin()) + rows // 8
    left, right, share = recognise(line[:, :cut]), recognise(line[:, cut:]), cut / columns
    places = [x * share for x in left.places] + [
        share + x * (1 - share) for x in (0, *right.places)
    ]
    return Transcript(
        [*left.characters, " ", *right.characters],
        places,
        (left.confidence + right.confidence) / 2,
        min(left.weakest, right.weakest),
    )
