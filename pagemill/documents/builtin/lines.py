"""The lines that the built-in reader finds in an image, each with its words."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby, pairwise

import cv2
import numpy as np

from pagemill.documents import clock
from pagemill.documents.builtin.detection import Trace
from pagemill.documents.builtin.recognition import HEIGHT, Transcript, joined, recognise
from pagemill.documents.formats.page import Pixels
from pagemill.documents.imaging.pixels import grey, resized
from pagemill.documents.writing_systems import is_unspaced, script, word_count

_CAP_HEIGHT = 0.7
"""The height of a capital letter, as a share of the font size."""
_STROKE_PITCH = 7.5
"""The usual distance between strokes, in pixels, below which the recogniser drops letters."""
_SURE = 0.95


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
        letters = _weight(filter(str.isalnum, self.text))
        least = 0.6 if letters > 6 else 0.75 if letters > 1 else 0.9 if letters else 0.97
        return self.confidence > least and not self._mostly_unread

    @property
    def foreign(self) -> bool:
        """Whether it is a long line that the model cannot read. It knows only some Greek."""
        greek = 2 * sum(script(letter) == "GREEK" for letter in self.text) > len(self.text)
        return self.inked > 4 and (self.confidence < 0.8 or self._mostly_unread or greek)

    @property
    def _mostly_unread(self) -> bool:
        """Whether it has much more ink than letters, as the model skips unknown scripts."""
        return self.inked > 4 and _weight(self.text.replace(" ", "")) < 0.8 * self.inked

    @property
    def wordy(self) -> bool:
        return word_count(self.text) >= 5 and sum(map(str.isalpha, self.text)) > 8


def _weight(letters: Iterable[str]) -> int:
    return sum(2 if is_unspaced(letter) else 1 for letter in letters)


def read_line(pixels: Pixels, trace: Trace) -> Line:
    """Recognise one line, and try it upside down too if the first reading is unsure."""
    clock.restart()
    strip = trace.strip(pixels)
    transcript = _first_look(strip)
    if transcript.confidence < (0.97 if abs(trace.direction[1]) > 0.5 else 0.7):
        other = trace.reversed().strip(pixels)
        flipped = _first_look(other)
        if flipped.confidence > 0.9 and flipped.evidence > 1.2 * transcript.evidence + 1:
            trace, strip, transcript = trace.reversed(), other, flipped
    return _measured(trace, _second_look(strip, transcript), _ink(strip))


def _first_look(strip: Pixels) -> Transcript:
    """Read a line quickly: narrowed as far as its letters stay apart."""
    middle = _ink(strip)[HEIGHT // 2 - 2 : HEIGHT // 2 + 5 : 3]
    pitches = np.concatenate([np.diff(np.flatnonzero(row[1:] > row[:-1])) for row in middle])
    share = np.clip(_STROKE_PITCH / np.median(pitches), 0.65, 1) if len(pitches) > 30 else 1
    return recognise(resized(strip[3:-3], round(share * strip.shape[1]), HEIGHT))


def _second_look(strip: Pixels, first: Transcript) -> Transcript:
    """Reread closely the words that have an unsure letter, and keep the surer reading of each."""
    if first.confidence < 0.6:
        return first
    spaces = [place for c, place in zip(first.characters, first.places, strict=True) if c == " "]
    words = pairwise([0.0, *spaces, 1.001])
    parts, done = [], -1.0
    for unsure, run in groupby(words, lambda word: 0 < first.between(*word).weakest < _SURE):
        edges = list(run)
        start, end = edges[0][0], edges[-1][1]
        piece = strip[:, round(start * strip.shape[1]) : round(end * strip.shape[1])]
        if unsure and piece.size:
            old, new = first.between(start, end), recognise(piece, closely=True).moved(start, end)
            is_whole = len(new.text.replace(" ", "")) >= len(old.text.replace(" ", ""))
            if is_whole and new.confidence > old.confidence:
                parts += [first.between(done, start + 1e-6), new]
                done = end - 1e-6
    return joined([*parts, first.between(done, 2)])


def _measured(trace: Trace, transcript: Transcript, found: np.ndarray) -> Line:
    """Add the font size, stroke width and word edges that the line's ink shows."""
    top, bottom, baseline = _levels(found)
    square = any(map(is_unspaced, transcript.text))
    size = (bottom - top) / 0.92 if square else (baseline - top) / _CAP_HEIGHT
    size = min(max(size, 0.4 * HEIGHT), 1.1 * HEIGHT)
    outline = int(np.sum(found[:, 1:] != found[:, :-1]) + np.sum(found[1:] != found[:-1]))
    stroke = 2 * int(found.sum()) / max(1, outline)
    words = _words(transcript, found[top : baseline + 1].max(axis=0), size)
    # Leaders and blanks to fill in lie on the baseline, and are no sign of letters.
    inked = int(found[top : (top + 2 * baseline) // 3 + 1].max(axis=0).sum()) / size
    unit = float(trace.height) / HEIGHT
    return Line(trace, words, transcript.confidence, size * unit, stroke * unit, inked)


def _ink(strip: Pixels) -> np.ndarray:
    dark = cv2.threshold(grey(strip), 0, 1, cv2.THRESH_OTSU | cv2.THRESH_BINARY_INV)[1] > 0
    found = dark if dark.mean() < 0.55 else ~dark
    # Underlines and the borders of a table's cells.
    found[found.mean(axis=1) > 0.93] = False
    found[:, found.mean(axis=0) > 0.97] = False
    return np.asarray(found)


def _levels(found: np.ndarray) -> tuple[int, int, int]:
    """The rows of the line's top, bottom and baseline. Bits of its neighbours are left out."""
    profile = found.sum(axis=1)
    peak = HEIGHT // 4 + int(profile[HEIGHT // 4 : -HEIGHT // 4].argmax())
    faint = np.flatnonzero(profile <= 0.035 * profile[peak])
    top = int(faint[faint < peak].max(initial=-1)) + 1
    bottom = int(faint[faint > peak].min(initial=HEIGHT))
    dense = np.flatnonzero(profile[:bottom] >= 0.4 * profile[peak])
    return top, bottom, int(dense.max(initial=peak)) + 1


def _words(transcript: Transcript, inked: np.ndarray, size: float) -> list[Word]:
    """Split a transcript into words at spaces and wide gaps, and fit each word to its ink."""
    length = len(inked)
    columns = np.flatnonzero(inked)
    wide = columns[:-1][np.diff(columns) > 0.9 * size] + 0.45 * size
    places = np.array(transcript.places) * length
    is_space = np.array([letter.isspace() for letter in transcript.characters], bool)
    numbers = np.cumsum(is_space) + np.searchsorted(wide, places)
    groups = [list(group) for _, group in groupby(np.flatnonzero(~is_space), numbers.__getitem__)]
    cuts = [0.0]
    for before, after in pairwise(groups):
        cuts.append(_widest_gap(columns, places[before[-1]], places[after[0]]))
    words = []
    for group, left, right in zip(groups, cuts, [*cuts[1:], length], strict=False):
        first, last = places[group[0]], places[group[-1]]
        own = columns[(columns >= max(left, first - size)) & (columns <= min(right, last + size))]
        start, end = (own[0], own[-1] + 1) if len(own) else (first - 1, last + 1)
        text = "".join(transcript.characters[index] for index in group)
        words.append(Word(text, float(start / length), float(end / length)))
    return words


def _widest_gap(columns: np.ndarray, left: float, right: float) -> float:
    edges = np.r_[left, columns[(columns > left) & (columns < right)], right]
    widest = int(np.diff(edges).argmax())
    return float(edges[widest : widest + 2].mean())
