"""The lines that the built-in reader finds in an image, each with its words."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import numpy as np

from pagemill.documents import clock
from pagemill.documents.builtin.detection import Trace
from pagemill.documents.builtin.line_ink import LineInk
from pagemill.documents.builtin.recognition import HEIGHT, Transcript, joined, recognise
from pagemill.documents.formats.page import Pixels
from pagemill.documents.imaging.pixels import resized
from pagemill.documents.writing_systems import is_unspaced, word_count

_STROKE_PITCH = 8.3
"""The usual distance between strokes, in pixels, below which the recogniser drops letters."""
_SURE = 0.95
_PERHAPS_SKIPPED = 0.25
"""Unread ink in a word, in ems."""
_PARTLY_KNOWN = re.compile(r"[ơưƠƯẠồ]|(?=\w{4})\w*[Α-ω]\w*[Α-ω]")
"""Vietnamese letters and Greek words. The recogniser has only part of either alphabet."""
_FAINT = 100


@dataclass(frozen=True)
class Word:
    text: str
    start: float
    end: float
    """As fractions of the line's length."""


@dataclass(frozen=True)
class Line:
    trace: Trace
    words: list[Word]
    confidence: float
    size: float
    """The font size in pixels, estimated."""
    stroke: float
    """The mean width of its strokes in pixels."""
    inked: float
    """How much of its length has ink, in ems. Latin script has over two letters to each."""
    skips: bool = False
    """Some of its letters were left unread."""
    contrast: float = 255
    mirrored: bool = False
    """It reads better in a mirror, so it shows through from the back of the sheet."""
    by_tesseract: bool = False

    @property
    def text(self) -> str:
        return " ".join(word.text for word in self.words)

    @property
    def angle(self) -> float:
        """Clockwise degrees from level, left to right."""
        return math.degrees(math.atan2(*self.trace.direction[::-1]))

    @property
    def legible(self) -> bool:
        """Whether it is text. Specks and drawings read as a letter or two of low confidence."""
        if self.by_tesseract or self.mirrored:
            return self.by_tesseract
        letters = _weight(filter(str.isalnum, self.text))
        least = 0.6 if letters > 6 else 0.75 if letters > 1 else 0.9 if letters else 0.97
        return self.confidence > least and not self._mostly_unread

    @property
    def foreign(self) -> bool:
        """Whether it is a line of which the recogniser cannot read all or some words."""
        if self.by_tesseract or self.mirrored:
            return self.by_tesseract and self.confidence < 0.6
        unread = self.confidence < 0.8 or self._mostly_unread or self.skips
        return (self.inked > 3 and unread) or bool(_PARTLY_KNOWN.search(self.text))

    @property
    def _mostly_unread(self) -> bool:
        """Whether it has much more ink than letters, as the model skips unknown scripts."""
        return self.inked > 4 and _weight(self.text.replace(" ", "")) < 0.8 * self.inked

    @property
    def wordy(self) -> bool:
        return word_count(self.text) >= 5 and sum(map(str.isalpha, self.text)) > 8


def _weight(letters: Iterable[str]) -> int:
    return sum(2 if is_unspaced(letter) else 1 for letter in letters)


def read_line(pixels: Pixels, trace: Trace, *, may_be_turned: bool = True) -> Line:
    """Recognise one line. If the first reading is unsure, try it upside down and mirrored too."""
    clock.restart()
    strip = trace.strip(pixels)
    ink = LineInk(strip)
    transcript = first_look(strip, ink)
    if may_be_turned and transcript.confidence < (0.97 if abs(trace.direction[1]) > 0.5 else 0.7):
        other = trace.reversed().strip(pixels)
        if _is_far_better(flipped := first_look(other, ink), transcript):
            trace, strip, transcript, ink = trace.reversed(), other, flipped, LineInk(other)
    if may_be_turned and transcript.confidence < _SURE and ink.contrast < _FAINT:
        mirrors = (first_look(np.flip(strip, axis), ink) for axis in (1, 0))
        if any(_is_far_better(mirror, transcript) for mirror in mirrors):
            return replace(_measured(trace, transcript, ink), mirrored=True)
    return _measured(trace, ink.with_indices(_second_look(strip, transcript, ink)), ink)


def _is_far_better(other: Transcript, first: Transcript) -> bool:
    return other.confidence > 0.9 and other.evidence > 1.2 * first.evidence + 1


def first_look(strip: Pixels, ink: LineInk) -> Transcript:
    """Read a line quickly, at the least width where its letters stay apart."""
    share = np.clip(_STROKE_PITCH / (ink.pitch or _STROKE_PITCH), 0.65, 1.3)
    return recognise(resized(strip[3:-3], round(share * strip.shape[1]), HEIGHT))


def _second_look(strip: Pixels, first: Transcript, ink: LineInk) -> Transcript:
    """Reread closely the words with an unsure or a skipped letter, and keep the better readings."""
    if first.confidence < 0.6:
        return first
    gaps = [word.place for word in ink.unread(first) if word.ems > _PERHAPS_SKIPPED]

    def is_unsure(word: tuple[float, float]) -> bool:
        start, end = word
        has_gap = any(start <= gap < end for gap in gaps)
        return has_gap or 0 < first.between(start, end).weakest < _SURE

    spaces = [place for c, place in zip(first.characters, first.places, strict=True) if c == " "]
    stretch = np.clip(1.15 * _STROKE_PITCH / (ink.pitch or HEIGHT), 1, 1.5)
    edges, length = [0.0, *spaces, 1.001], strip.shape[1]
    parts, done = [], -1.0
    for unsure, run in groupby(pairwise(edges), is_unsure):
        words = list(run)
        start, end = words[0][0], words[-1][1]
        # A word alone is read worse than between its neighbours.
        left = max(0, round(start * length) - HEIGHT)
        right = min(length, round(end * length) + HEIGHT)
        if not unsure or right <= left:
            continue
        piece = resized(strip[:, left:right], round(stretch * (right - left)), HEIGHT)
        whole = recognise(piece, closely=True).moved(left / length, right / length)
        own = _nearest_space(whole, start, length), _nearest_space(whole, end, length)
        old, new = first.between(start, end), whole.between(*own)
        gained = len(new.text.replace(" ", "")) - len(old.text.replace(" ", ""))
        fills_gap = gained > 0 and new.confidence > 0.9 and any(start <= gap < end for gap in gaps)
        if fills_gap or (gained >= 0 and new.confidence > old.confidence):
            parts += [first.between(done, start + 1e-6), new]
            done = end - 1e-6
    return joined([*parts, first.between(done, 2)])


def _nearest_space(transcript: Transcript, place: float, length: int) -> float:
    """Where another reading has the space that lies about here."""
    near = transcript.between(place - 0.3 * HEIGHT / length, place + 0.3 * HEIGHT / length)
    spaces = [at for letter, at in zip(near.characters, near.places, strict=True) if letter == " "]
    return min(spaces, key=lambda at: abs(at - place), default=place)


def _measured(trace: Trace, transcript: Transcript, ink: LineInk) -> Line:
    """Add the font size, stroke width and word edges that the line's ink shows."""
    size, unit = ink.size(transcript), float(trace.height) / HEIGHT
    return Line(
        trace,
        [Word(*word) for word in ink.words(transcript)],
        transcript.confidence,
        size * unit,
        ink.stroke * unit,
        inked=int(ink.lettered.sum()) / size,
        skips=any(word.is_certain for word in ink.unread(transcript)),
        contrast=ink.contrast,
    )
