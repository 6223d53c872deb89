"""Cutting a text into chunks that, joined, give it back exactly."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

Span = tuple[int, int]

IDEOGRAPHS = (
    "\u2e80-\u2fdf\u3001-\u312f\u3190-\u9fff\ua000-\ua4cf\uf900-\ufaff\U00020000-\U0003ffff"
)
UNSPACED_ALPHABETS = "\u0e00-\u109f\u1780-\u17ff\u1980-\u19df\u1a20-\u1aaf"
"""Thai, Lao, Tibetan, Myanmar, Khmer and the Tai scripts."""

# Where no spaces mark words, a few characters count as one. So does a long run of anything else.
_WORD = (
    rf"(?:\s{{0,32}}+(?:[^\s{IDEOGRAPHS}{UNSPACED_ALPHABETS}]{{1,24}}+"
    rf"|[{IDEOGRAPHS}]{{1,2}}+|[{UNSPACED_ALPHABETS}]{{1,4}}+)|\s{{1,32}}+)"
)
WORD = re.compile(_WORD)
_CLOSERS = r"""["'”’»«)\]」』）]*+"""
_UNSPACED_STOPS = "。！？｡។။།"
_BREAKS = [
    re.compile(pattern)
    for pattern in (
        r"\n[^\S\n]*+\n(?:[^\S\n]*+\n)*+|[\f\u2029]|\r\r+(?!\n)",
        # A full stop after a short capitalised word is more often an abbreviation's.
        rf"(?:[!?…؟۔।॥։።]|\.(?<!\b[A-Z]\.)(?<!\b[A-Z][a-z]\.)(?<!\b[A-Z][a-z]s\.)){_CLOSERS}\s++"
        rf"(?![a-z])|[{_UNSPACED_STOPS}]++{_CLOSERS}\s*+",
        rf"[.!?]{_CLOSERS}\s++",
        r"\n(?<![-¬\xad⸗]\n)(?<![-¬\xad⸗]\r\n)",
        r"[,;:]\s++|[，、；：་]\s*+",
        r"(?<![-¬\xad⸗\s])\s++",
        r"\s++",
    )
]
"""Places to cut, the best kind first. A chunk ends where a match does."""


def split(text: str, words: int) -> list[Span]:
    """The start and end of each chunk of about `words` words."""
    return list(_spans(text, words))


def halve(text: str) -> tuple[str, str]:
    """The text cut at the best break near its middle. It needs two characters or more."""
    third = len(text) // 3
    cut = _best_cut(text, max(third, 1), len(text) // 2, len(text) - max(third, 1))
    return text[:cut], text[cut:]


def words_before(text: str, start: int, words: int) -> str:
    """The last `words` words before `start`."""
    if not words or not start:
        return ""
    window = text[max(0, start - 56 * words) : start].rstrip()
    return "".join(WORD.findall(window)[-words:]).lstrip()


def _spans(text: str, words: int) -> Iterator[Span]:
    slack = words // 5
    start = 0
    while start < len(text):
        latest = _advance(text, start, words + slack)
        if _advance(text, latest, 1) == len(text) and not text[latest:].strip():
            yield start, len(text)
            return
        ideal = _advance(text, start, words)
        earliest = (start + ideal + 1) // 2
        if len(text) - start < 2 * (ideal - start):
            # Models do worse on short chunks, so the last two share what is left.
            ideal = (start + len(text) + 1) // 2
            earliest = (start + 2 * ideal + 2) // 3
        end = _best_cut(text, earliest, ideal, min(latest + 1, len(text) - 1))
        yield start, end
        start = end


@lru_cache(maxsize=16)
def _run_of(words: int) -> re.Pattern[str]:
    return re.compile(f"{_WORD}{{1,{min(words, 2**30)}}}")


def _advance(text: str, start: int, words: int) -> int:
    match = _run_of(words).match(text, start)
    return match.end() if match else start


def _best_cut(text: str, earliest: int, ideal: int, latest: int) -> int:
    for pattern in _BREAKS:
        # Looking a little past both ends finds the breaks that lie across them.
        matches = pattern.finditer(text, max(0, earliest - 4), latest + 4)
        cuts = [match.end() for match in matches if earliest <= match.end() <= latest]
        if cuts:
            return min(cuts, key=lambda cut: abs(cut - ideal))
    cut = ideal
    while cut > earliest and unicodedata.category(text[cut]).startswith("M"):
        cut -= 1
    return cut
