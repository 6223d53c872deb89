"""Telling a repaired misreading from a change of wording, in any language.

OCR mistakes letters for others of like shape, and leaves a word about as long as it was. An
editor adds, drops and swaps letters freely. No word list is involved.
"""

import re
import unicodedata
from enum import IntEnum

from rapidfuzz.distance import Levenshtein

from pagemill.kinds.correct.chunks import IDEOGRAPHS


class Risk(IntEnum):
    """How likely an edit is to be a change of wording rather than a repair."""

    PLAIN = 0
    """A letter or two, spacing, or a stray mark."""
    LIKELY = 1
    DOUBTFUL = 2
    """As often rewording as a repair. Accepted only if the reply has few such edits."""
    REWRITE = 3


_DASHES = re.compile(r"[-–—_]{2,}|[-–—_](?! )")
_MARKUP = frozenset("*_`#|<>[]{}\\\ufffd")
_IDEOGRAPH = re.compile(f"[{IDEOGRAPHS}]")
_DAMAGE = re.compile(
    r"[^\W\d][.,;:!?\"()]+\w|\d[^\W\d]|[^\W\d]\d|[a-z][A-Z]|(?<!\S)[.,;:]\w|[«»•■^~<>|%&*{}\\/=]"
)
_LOOK_ALIKE = ("iljtfr1", "ocea0", "numhbk", "s586", "qg", "vy")
_SHAPES = str.maketrans({char: group[0] for group in _LOOK_ALIKE for char in group})
_DIGITS = re.compile(r"\d")
_FIGURE = re.compile(r"\d+(?:[.,]\d+)*")
_ACCENTS = re.compile("[\u0300-\u036f]")
_MATTER_OF_STYLE = re.compile(r" (?=[?!;:])|(?<=\w)-(?=\w)")
_LIGATURES = str.maketrans({"œ": "oe", "æ": "ae"})
_MOST_STRAY_MARKS = 4
_MOST_LIKELY_COST, _MOST_DOUBTFUL_COST = 3, 6


class _Folding(dict[int, str]):
    """Turns a letter into one without case or accent, and any other mark into a full stop."""

    def __missing__(self, code: int) -> str:
        char = chr(code)
        if unicodedata.category(char)[0] in "LMN":
            plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", char).lower())
            self[code] = unicodedata.normalize("NFC", plain)
        else:
            self[code] = "" if char.isspace() else "."
        return self[code]


_FOLDING = _Folding()


def _letters_and_marks(text: str) -> tuple[str, int]:
    folded = text.translate(_FOLDING)
    return folded.replace(".", ""), folded.count(".")


def assess(old: str, new: str) -> Risk:
    """Rate the risk of writing `new` for `old`. Both have single spaces only."""
    if not old or _adds_markup(old, new):
        return Risk.REWRITE
    if _without_style(old) == _without_style(new):
        return Risk.DOUBTFUL
    (before, marks), (after, marks_left) = _letters_and_marks(old), _letters_and_marks(new)
    marks_lost = marks - marks_left
    if before == after:
        return _assess_marks(old, new, marks_lost)
    if not new or _changes_number(before, after):
        return Risk.REWRITE
    return _assess_letters(old, new, before, after, marks_lost)


def _without_style(text: str) -> str:
    """Remove what is a printer's style and no error: some spaces, hyphens and ligatures."""
    return _MATTER_OF_STYLE.sub("", text if text.isascii() else text.translate(_LIGATURES))


def _assess_letters(old: str, new: str, before: str, after: str, marks_lost: int) -> Risk:
    distance = Levenshtein.distance(before, after)
    growth = len(after) - len(before)
    more_words = new.count(" ") > old.count(" ")
    if marks_lost > 0 and not more_words and growth == distance <= _room_in_dashes(old):
        return Risk.PLAIN if distance <= marks_lost else Risk.LIKELY
    # A letter that was read as a mark took up room as well.
    unread = max(0, min(growth, marks_lost))
    stretch = abs(growth) - unread
    damaged = bool(_DAMAGE.search(old))
    if stretch == distance and not damaged:
        # Letters were only added or only dropped, which is how words are respelt and inflected.
        if distance > 1:
            return Risk.REWRITE
        if more_words or _recased(old, new) or (growth < 0 and " " not in old):
            return Risk.DOUBTFUL
    # One letter for another of like shape counts half.
    unlike = Levenshtein.distance(before.translate(_SHAPES), after.translate(_SHAPES))
    change = (distance + unlike) / 2 - unread
    if not damaged and change > max(2, min(len(before), len(after), 8) / 2):
        return Risk.REWRITE
    cost = change + max(0, stretch - 1) + len(_IDEOGRAPH.findall(new)) - damaged - len(before) / 10
    if cost <= _MOST_LIKELY_COST:
        return Risk.PLAIN if distance <= 2 and stretch <= 1 else Risk.LIKELY
    return Risk.DOUBTFUL if cost <= _MOST_DOUBTFUL_COST else Risk.REWRITE


def _room_in_dashes(text: str) -> int:
    """How many unread letters the dashes can stand for. One before a space is a hyphen."""
    dashes = "".join(_DASHES.findall(text))
    return 2 * len(dashes) + dashes.count("—")


def _assess_marks(old: str, new: str, marks_lost: int) -> Risk:
    """Rate an edit that changes only spacing, punctuation, case or accents."""
    if not 0 <= marks_lost <= _MOST_STRAY_MARKS or _FIGURE.findall(old) != _FIGURE.findall(new):
        return Risk.DOUBTFUL
    return Risk.DOUBTFUL if _recased(old, new) and not _DAMAGE.search(old) else Risk.PLAIN


def _recased(old: str, new: str) -> bool:
    return sum(map(str.isupper, old)) != sum(map(str.isupper, new))


def _adds_markup(old: str, new: str) -> bool:
    return not _MARKUP.isdisjoint(new) and any(new.count(c) > old.count(c) for c in _MARKUP)


def _changes_number(before: str, after: str) -> bool:
    """Whether only digits differ. Context cannot tell a model which digit was printed."""
    return bool(_DIGITS.search(before)) and _DIGITS.sub("", before) == _DIGITS.sub("", after)
