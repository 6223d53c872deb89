"""Telling a repaired misreading from a change of wording, in any language.

OCR mistakes letters for others of like shape, and leaves a word about as long as it was. An
editor adds, drops and swaps letters freely. No word list is involved.
"""

import re
import unicodedata
from enum import IntEnum
from functools import lru_cache

from rapidfuzz.distance import Levenshtein

from pagemill.correction.chunks import IDEOGRAPHS


class Risk(IntEnum):
    PLAIN = 0
    """A letter or two, spacing, or a stray mark."""
    LIKELY = 1
    DOUBTFUL = 2
    """As often an editor's habit as a repair. The rest of the reply has to vouch for it."""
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
_MOST_LIKELY_COST, _MOST_DOUBTFUL_COST = 3, 6


@lru_cache(maxsize=4096)
def _letter(char: str) -> str:
    """A character as it counts when words are compared: without case or accent, or not at all."""
    if unicodedata.category(char)[0] not in "LMN":
        return ""
    parts = unicodedata.normalize("NFKD", char).lower()
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", parts))


def _letters(text: str) -> str:
    return text.lower() if text.isascii() and text.isalnum() else "".join(map(_letter, text))


def _marks(text: str) -> int:
    return 0 if text.isalnum() else sum(unicodedata.category(char)[0] in "PS" for char in text)


def assess(old: str, new: str) -> Risk:
    if not old or not new or any(new.count(mark) > old.count(mark) for mark in _MARKUP & {*new}):
        return Risk.REWRITE
    before, after = _letters(old), _letters(new)
    marks_lost = _marks(old) - _marks(new)
    if before == after:
        return _assess_marks(old, new, marks_lost)
    if _changes_number(before, after):
        return Risk.REWRITE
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
        if more_words or (growth < 0 and " " not in old):
            return Risk.DOUBTFUL
    # One letter for another of like shape counts half.
    unlike = Levenshtein.distance(before.translate(_SHAPES), after.translate(_SHAPES))
    change = (distance + unlike) / 2 - unread
    if not damaged and change > max(2, 0.6 * max(len(before), len(after))):
        return Risk.REWRITE
    cost = change + max(0, stretch - 1) + len(_IDEOGRAPH.findall(new)) - damaged - len(before) / 10
    if cost <= _MOST_LIKELY_COST:
        return Risk.PLAIN if distance <= 2 and stretch <= 1 else Risk.LIKELY
    return Risk.DOUBTFUL if cost <= _MOST_DOUBTFUL_COST else Risk.REWRITE


def _room_in_dashes(text: str) -> int:
    """How many unread letters the dashes can stand for. One before a space divides a word."""
    dashes = "".join(_DASHES.findall(text))
    return 2 * len(dashes) + dashes.count("—")


def _assess_marks(old: str, new: str, marks_lost: int) -> Risk:
    """For an edit that changes only spacing, punctuation, case or accents."""
    if marks_lost < 0 or _FIGURE.findall(old) != _FIGURE.findall(new):
        return Risk.DOUBTFUL
    recased = sum(map(str.isupper, old)) != sum(map(str.isupper, new))
    return Risk.DOUBTFUL if recased and not _DAMAGE.search(old) else Risk.PLAIN


def _changes_number(before: str, after: str) -> bool:
    """Whether only digits differ. Context cannot tell a model which digit was printed."""
    return bool(_DIGITS.search(before)) and _DIGITS.sub("", before) == _DIGITS.sub("", after)
