"""Compares a line's ink with its transcript: what was left unread, and what is raised."""

import re
import unicodedata
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from pagemill.documents.builtin.recognition import HEIGHT, Transcript
from pagemill.documents.formats.page import Pixels
from pagemill.documents.imaging import ink
from pagemill.documents.imaging.pixels import grey
from pagemill.documents.writing_systems import is_unspaced

_CAP_HEIGHT = 0.7
"""The height of a capital letter, as a share of the font size."""
_SEVERAL_LETTERS = 1.3
"""In ems. Less unread ink than this may be worn type, unless an accent was left unread too."""
_HAS_ACCENT = re.compile(r'(?=["“”])|[ij\W]|[^\x00-\x7f]')
"""Matches once for each small mark in a word, and so twice for a double quote."""
_ODD_SPELLING = re.compile(r"[a-z]{2}[A-Z0-9Α-ω]+[a-z]|[0-9Α-ω][a-z]+[0-9A-Z]|[Α-Ω][a-z]{3}")
"""What is left of a word whose letters only look like Latin ones."""
_RAISED = dict(zip("0123456789+-−–", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻", strict=True))
_LOWERED = dict(zip("0123456789", "₀₁₂₃₄₅₆₇₈₉", strict=True))
_ON_BASELINE = frozenset("abcdehiklmnorstuvwxzABCDEFGHIKLMNOPRSTUVWXYZ")


def usual_width(character: str) -> float:
    """About how wide a character is in a book face, in ems."""
    if is_unspaced(character):
        return 1.0
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0.0
    base = unicodedata.normalize("NFKD", character)[0]
    if base in "ijlſtfrI.,:;!'’‘|()[]-/ ":
        return 0.3
    if base in "mwMW—%@&…шщжюыæœ":
        return 0.82
    return 0.68 if base.isupper() else 0.48


@dataclass(frozen=True)
class Unread:
    """The ink of one word that its characters do not explain."""

    place: float
    ems: float
    is_certain: bool
    """Other signs agree that the word has letters which the recogniser does not know."""


class LineInk:
    """The ink in the strip of one line."""

    def __init__(self, strip: Pixels) -> None:
        plain = grey(strip)
        dark = cv2.threshold(plain, 0, 1, cv2.THRESH_OTSU | cv2.THRESH_BINARY_INV)[1] > 0
        self.contrast = float(np.ptp(np.percentile(plain[:, ::3], (2, 98))))
        self.found = found = np.asarray(dark if dark.mean() < 0.55 else ~dark)
        # Underlines and the borders of a table's cells.
        found[found.mean(axis=1) > 0.93] = False
        found[:, found.mean(axis=0) > 0.97] = False
        self.top, self.bottom, self.baseline = _levels(found)
        # Leaders and blanks to fill in lie on the baseline, and are no sign of letters.
        self.lettered = found[self.top : (self.top + 2 * self.baseline) // 3 + 1].max(axis=0)
        self._columns = np.flatnonzero(found[self.top : self.baseline + 1].max(axis=0))

    @property
    def stroke(self) -> float:
        """The mean width of strokes, in pixels."""
        found = self.found
        outline = int(np.sum(found[:, 1:] != found[:, :-1]) + np.sum(found[1:] != found[:-1]))
        return 2 * int(found.sum()) / max(1, outline)

    @property
    def pitch(self) -> float | None:
        """The usual distance between strokes, in pixels. None if there are too few to tell."""
        rows = self.found[HEIGHT // 2 - 2 : HEIGHT // 2 + 5 : 3]
        pitches = np.concatenate([np.diff(np.flatnonzero(row[1:] > row[:-1])) for row in rows])
        count = len(pitches)
        return float(np.sort(pitches)[count // 4 : -count // 4].mean()) if count > 30 else None

    def size(self, transcript: Transcript) -> float:
        """The font size, in pixels."""
        square = any(map(is_unspaced, transcript.text))
        size = (
            (self.bottom - self.top) / 0.92 if square else (self.baseline - self.top) / _CAP_HEIGHT
        )
        return min(max(size, 0.4 * HEIGHT), 1.1 * HEIGHT)

    def unread(self, transcript: Transcript) -> list[Unread]:
        """Measure how much of each word was skipped.

        The recogniser skips letters that it does not know, and is sure of the rest. Both the
        word's ink and the gaps between its characters must show that, as either varies by font.
        """
        words, size = _word_indices(transcript), self.size(transcript)
        before = np.r_[0, np.cumsum(self.lettered)]
        if not words:
            return [Unread(0.5, before[-1] / size, before[-1] > _SEVERAL_LETTERS * size)]
        kept = [index for word in words for index in word]
        places = np.array(transcript.places) * len(self.lettered)
        widths = np.array([usual_width(character) for character in transcript.characters])
        between = np.diff(before[np.r_[0, places[kept], len(self.lettered)].astype(int)])
        halves = np.convolve(widths[kept], [0.5, 0.5])
        em = 0.85 * size
        if len(kept) > 8:
            em = max(0.7 * size, float(np.median(between / np.maximum(halves, 0.1))))
        excess = between / em - halves
        excess[excess < 0.25] = 0
        cuts = np.array(self._cuts(words, places), int)
        inked = np.diff(before[cuts])
        expected = np.array([max(0.1, widths[word].sum()) for word in words])
        if len(words) > 3:
            em = min(1.1 * em, max(0.6 * size, float(np.median(inked / expected))))
        firsts = np.cumsum([0, *map(len, words)])
        gaps = [excess[first : last + 1].sum() for first, last in pairwise(firsts)]
        ems = np.minimum(inked / em - expected, gaps)
        accents, _ = np.histogram(self._accents(size), cuts)
        unread = []
        for word, own, count in zip(words, ems.tolist(), accents.tolist(), strict=True):
            text = "".join(transcript.characters[index] for index in word)
            parts = unicodedata.normalize("NFD", text)
            explained = len(_HAS_ACCENT.findall(parts))
            # An unknown letter is often read as an accented one, where the ink has no accent.
            is_odd = _ODD_SPELLING.search(text) is not None or (parts != text and not count)
            weakest, second, *_ = sorted([1.0, *(_sureness(transcript, i) for i in word)])
            # Capitals, figures and long words vary too much in width to show one missing letter.
            is_syllable = len(text) < 8 and not text.isupper() and not re.search(r"\d", text)
            is_certain = (
                own > max(_SEVERAL_LETTERS, 0.45 * widths[word].sum())
                or (own > 0.3 and count > explained and is_syllable)
                or (own > 0.45 and weakest < 0.8)
                or (weakest < 0.6 and (second < 0.6 or is_odd))
            )
            unread.append(Unread(transcript.places[word[0]], own, is_certain))
        return unread

    def _accents(self, size: float) -> NDArray[np.float64]:
        """The columns of small marks that lie wholly above the small letters or below the line."""
        left, top, width, height, area = ink.marks(self.found.astype(np.uint8)).T
        apart = (top + height < self.baseline - 0.42 * size) | (top > self.baseline)
        small = (area > 0.006 * size**2) & (np.maximum(width, height) < 0.45 * size)
        return np.asarray((left + width / 2)[apart & small & (top > 0) & (top + height < HEIGHT)])

    def words(self, transcript: Transcript) -> list[tuple[str, float, float]]:
        """Split a transcript at spaces and wide gaps, and give each word the ends of its ink."""
        length, size, columns = len(self.lettered), self.size(transcript), self._columns
        wide = columns[:-1][np.diff(columns) > 0.9 * size] + 0.45 * size
        places = np.array(transcript.places) * length
        parts = np.searchsorted(wide, places)
        groups = [
            list(group)
            for word in _word_indices(transcript)
            for _, group in groupby(word, parts.__getitem__)
        ]
        words = []
        for group, (left, right) in zip(groups, pairwise(self._cuts(groups, places)), strict=False):
            first, last = places[group[0]], places[group[-1]]
            own = columns[
                (columns >= max(left, first - size)) & (columns <= min(right, last + size))
            ]
            start, end = (own[0], own[-1] + 1) if len(own) else (first - 1, last + 1)
            text = "".join(transcript.characters[index] for index in group)
            words.append((text, float(start / length), float(end / length)))
        return words

    def _cuts(self, words: list[list[int]], places: NDArray[np.float64]) -> list[float]:
        """The line's ends, and the middle of the widest gap between each two words."""
        cuts, columns = [0.0], self._columns
        for before, after in pairwise(words):
            left, right = places[before[-1]], places[after[0]]
            edges = np.r_[left, columns[(columns > left) & (columns < right)], right]
            widest = int(np.diff(edges).argmax())
            cuts.append(float(edges[widest : widest + 2].mean()))
        return [*cuts, len(self.lettered)]

    def with_indices(self, transcript: Transcript) -> Transcript:
        """Write raised and lowered digits as such. The recogniser reads most as plain ones."""
        letters = list(transcript.characters)
        if not any(map(str.isdigit, letters)) or len(self._marks) < 2:
            return transcript
        marks = self._marks_of(transcript)
        standing = [marks[index] for index in marks if letters[index] in _ON_BASELINE]
        standing = standing or [marks[index] for index in marks if letters[index].isalnum()]
        for index in sorted(marks, reverse=True):
            if letters[index] not in _RAISED or letters[index + 1 : index + 2] == ["/"]:
                continue
            left, top, _, height = marks[index]
            near = np.array(sorted(standing, key=lambda mark: abs(mark[0] - left))[:7])
            baseline = np.percentile(near[:, 1] + near[:, 3], 70, method="higher")
            capital = max(near[:, 3].max(), 0.55 * self.size(transcript))
            rise = (baseline - top - height) / capital
            if not letters[index].isdigit():
                if re.fullmatch(r"\w.[⁰¹²³⁴-⁹]", "".join(letters[max(0, index - 1) : index + 2])):
                    letters[index] = _RAISED[letters[index]]
            elif rise > 0.36 and height > 0.35 * capital and top < near[:, 1].max() - 3:
                letters[index] = _RAISED[letters[index]]
            # Old-style digits hang below the baseline too, but do not follow a letter.
            elif rise < -0.14 and _follows_letter(letters, index):
                letters[index] = _LOWERED[letters[index]]
        return replace(transcript, characters=letters)

    @cached_property
    def _marks(self) -> NDArray[np.int32]:
        """Left, top, width and height of each mark, less dots and bits of neighbouring lines."""
        marks = ink.marks(self.found.astype(np.uint8))
        _, top, _, height, area = marks.T
        own = (top + height > np.where(top == 0, 0.3, 0.1) * HEIGHT) & (top < 0.8 * HEIGHT)
        is_dot = (marks[:, 2] < 7) & (height < 7) & (top < HEIGHT // 2)
        marks = marks[own & ~is_dot & (area > 5), :4]
        return marks[marks[:, 0].argsort()]

    def _marks_of(self, transcript: Transcript) -> dict[int, NDArray[np.int32]]:
        """Each character's mark: in order where a word has as many of both, else the nearest."""
        places = np.array(transcript.places) * len(self.lettered)
        left, _, width, _ = self._marks.T
        distance = np.maximum(left - places[:, None], places[:, None] - left - width)
        written = np.flatnonzero(np.array(transcript.characters) != " ")
        nearest = written[distance[written].argmin(axis=0)]
        marks: dict[int, NDArray[np.int32]] = {}
        for word in _word_indices(transcript):
            own = np.flatnonzero((nearest >= word[0]) & (nearest <= word[-1]))
            chosen = own if len(own) == len(word) else distance[word].argmin(axis=1)
            marks |= dict(zip(word, self._marks[chosen], strict=True))
        return marks


def _word_indices(transcript: Transcript) -> list[list[int]]:
    letters = transcript.characters
    runs = groupby(range(len(letters)), lambda index: letters[index].isspace())
    return [list(run) for is_space, run in runs if not is_space]


def _sureness(transcript: Transcript, index: int) -> float:
    """The confidence in a letter or digit, whatever its case. Punctuation counts as sure."""
    letter = transcript.characters[index].lower()
    chances = [p for other, p in transcript.choices[index].items() if other.lower() == letter]
    return sum(chances) if letter.isalnum() and chances else 1.0


def _follows_letter(letters: list[str], index: int) -> bool:
    before = "".join(letters[:index]).rstrip("0123456789")[-1:]
    return before.isalpha() or before == ")"


def _levels(found: np.ndarray) -> tuple[int, int, int]:
    """The rows of the line's top, bottom and baseline. Bits of its neighbours are left out."""
    profile = found.sum(axis=1)
    peak = HEIGHT // 4 + int(profile[HEIGHT // 4 : -HEIGHT // 4].argmax())
    faint = np.flatnonzero(profile <= 0.035 * profile[peak])
    top = int(faint[faint < peak].max(initial=-1)) + 1
    bottom = int(faint[faint > peak].min(initial=HEIGHT))
    dense = np.flatnonzero(profile[:bottom] >= 0.4 * profile[peak])
    return top, bottom, int(dense.max(initial=peak)) + 1
