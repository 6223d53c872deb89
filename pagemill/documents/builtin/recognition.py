"""Reads one straight line of text."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import cv2
import numpy as np

from pagemill.documents.builtin import models
from pagemill.documents.formats.page import Pixels
from pagemill.documents.imaging.pixels import as_pixels, resized

HEIGHT = 48
_QUICK_HEIGHT = 32
"""The model reads a line that is squeezed to this height almost as well, in two thirds the time."""
_STEP = 8
"""The model gives one prediction for this many columns."""
_WIDEST = 3200


@dataclass(frozen=True)
class Transcript:
    characters: list[str]
    places: list[float]
    """Each character's middle, as a fraction of the line's length."""
    choices: list[dict[str, float]]
    """For each character, what it may be and how likely that is."""

    @property
    def text(self) -> str:
        return "".join(self.characters).strip()

    @cached_property
    def confidence(self) -> float:
        return float(np.mean(self._inked_scores))

    @property
    def weakest(self) -> float:
        """The confidence in its least sure letter."""
        return min(self._inked_scores)

    @property
    def evidence(self) -> float:
        """A score that grows with the number of letters, and steeply with confidence."""
        return sum(map(str.isalnum, self.characters)) * self.confidence**6

    @property
    def _inked_scores(self) -> list[float]:
        pairs = zip(self.characters, self.choices, strict=True)
        return [max(choice.values()) for character, choice in pairs if character != " "] or [0.0]

    def between(self, start: float, end: float) -> "Transcript":
        """The characters that lie strictly between two places."""
        kept = slice(
            np.searchsorted(self.places, start, "right"), np.searchsorted(self.places, end)
        )
        return Transcript(self.characters[kept], self.places[kept], self.choices[kept])

    def moved(self, start: float, end: float) -> "Transcript":
        """Place the transcript of a piece in the line that it was cut from."""
        places = [start + place * (end - start) for place in self.places]
        return Transcript(self.characters, places, self.choices)


def joined(parts: Sequence[Transcript]) -> Transcript:
    return Transcript(
        [character for part in parts for character in part.characters],
        [place for part in parts for place in part.places],
        [choice for part in parts for choice in part.choices],
    )


def step_scores(line: Pixels, *, closely: bool = False) -> models.Scores:
    """The probability of each of `models.alphabet()` at even steps along a line."""
    width = max(_STEP, _STEP * round(line.shape[1] * HEIGHT / line.shape[0] / _STEP))
    sized = resized(line, width, HEIGHT if closely else _QUICK_HEIGHT)
    padded = cv2.copyMakeBorder(sized, 0, 0, 0, max(0, HEIGHT - width), cv2.BORDER_REPLICATE)
    return models.run("rec", as_pixels(padded))


def recognise(line: Pixels, *, closely: bool = False) -> Transcript:
    """Read a line. `closely` takes half as long again, and sees small marks better."""
    width = line.shape[1] * HEIGHT / line.shape[0]
    if width > _WIDEST:
        return _in_halves(line, closely)
    scores = step_scores(line, closely=closely)
    best = scores.argmax(axis=1)
    alphabet = models.alphabet()
    characters, places, choices = [], [], []
    for start, end in pairwise(np.flatnonzero(np.diff(best, prepend=-1, append=-1)).tolist()):
        if index := best[start]:
            # A character that lasts for several steps is as sure as its surest one.
            row = scores[start + scores[start:end, index].argmax()]
            likely = {index, *np.flatnonzero(row > 0.001)}
            characters.append(alphabet[index])
            places.append(min(1, (start + 0.5) / max(1, round(width / _STEP))))
            choices.append({alphabet[other]: float(row[other]) for other in likely})
    return Transcript(characters, places, choices)


def _in_halves(line: Pixels, closely: bool) -> Transcript:
    """Read a long line in two halves, since memory grows with the square of its length."""
    rows, columns = line.shape[:2]
    start = columns * 2 // 5
    middle = line[:, start : columns - start].reshape(rows, columns - 2 * start, -1)
    busy = np.convolve(middle.std(axis=(0, 2)), np.ones(rows // 4 + 1), "valid")
    cut = start + int(busy.argmin()) + rows // 8
    left, right = (recognise(half, closely=closely) for half in (line[:, :cut], line[:, cut:]))
    share = cut / columns
    return joined(
        [left.moved(0, share), Transcript([" "], [share], [{" ": 1.0}]), right.moved(share, 1)]
    )
