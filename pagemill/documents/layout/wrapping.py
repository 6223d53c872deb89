"""Undoes the wrapping of lines."""

import re
from collections import Counter
from collections.abc import Iterable

from pagemill.documents.writing_systems import is_unspaced

_WORD = re.compile(r"[^\W\d_]+(?:-[^\W\d_]+)*")
_BROKEN = re.compile(r"((?:[^\W\d_]+-)*[^\W\d_]+)[-‐¬]$")
_ALWAYS_HYPHENATED = frozenset(
    "self well non half cross ill quasi tert cis twenty thirty forty fifty sixty seventy "  # noqa: SIM905
    "eighty ninety".split()
)
_ENDS_A_COMPOUND = frozenset(
    "based related specific dependent term scale level driven oriented owned known income quality "  # noqa: SIM905
    "year old range risk shaped friendly intensive effective".split()
)
_PREFIXES = frozenset({"inter", "over", "under", "thresh", "house", "back", "counter"})
_ADDRESS = re.compile(r"(?:://|\bwww\.|\w@\w|\b10\.\d{4,}/|\w\.[a-z]{2,4}/)\S*$")
_REST_OF_ADDRESS = re.compile(r"[a-z\d][\w%-]*[./=_?][\w/]|(?:com|org|gov|edu|net|html?|pdf)\b")
_LINKS = ("-of", "-the", "-to", "-and", "-by", "-a")
_LINKS_ON = ("of-", "the-", "to-", "and-", "by-", "a-", "in-")
_CONJUNCTIONS = frozenset({"and", "or", "und", "oder"})
SOFT_HYPHEN = "\u00ad"
WORD_JOINER = "\u2060"
"""Ends a line that the next one continues with no space, as in Thai and Korean."""


class Unwrapper:
    """Joins lines. The page's other words tell whether a final hyphen belongs to its word."""

    def __init__(self, page: Iterable[str]) -> None:
        self._words = Counter(word.lower() for text in page for word in _WORD.findall(text))

    def join_all(self, lines: Iterable[str]) -> str:
        text = ""
        for line in lines:
            text = self.join(text, line) if text else line
        return text

    def join(self, first: str, second: str) -> str:
        if first.endswith((SOFT_HYPHEN, WORD_JOINER)):
            return first[:-1] + second
        # Nobody adds a hyphen to an address, and it may break after any sign.
        if _ADDRESS.search(first[-200:]) and (
            first[-1] in "-‐_=&" or (first[-1] in ".?" and _REST_OF_ADDRESS.match(second))
        ):
            return first + second
        broken, rest = _BROKEN.search(first[-60:]), _WORD.match(second)
        if broken and rest:
            head, tail = broken[1], rest[0]
            if tail in _CONJUNCTIONS and (head + tail).lower() not in self._words:
                return f"{first} {second}"
            return first[:-1] + ("-" if self._is_compound(head, tail) else "") + second
        attached = len(first) > 1 and first[-1] in "-–—/" and first[-2] != " "
        if attached or is_unspaced(first[-1]) or is_unspaced(second[0]):
            return first + second
        return f"{first} {second}"

    def _is_compound(self, head: str, tail: str) -> bool:
        # No typesetter breaks off one letter, or a part with no vowel.
        if min(len(head.rpartition("-")[2]), len(tail.partition("-")[0])) == 1:
            return True
        if (head + tail).lower() in self._words:
            return False
        if head.isascii() and not re.search("[aeiouy]", head, re.IGNORECASE):
            return True
        if tail in _ENDS_A_COMPOUND and len(head) > 2 and head.lower() not in _PREFIXES:
            return True
        if f"{head}-{tail}".lower() in self._words or head.lower() in _ALWAYS_HYPHENATED:
            return True
        # The two halves count themselves once.
        both_words = all(len(half) > 3 and self._words[half.lower()] > 1 for half in (head, tail))
        changes_case = tail[0].isupper() != head[-2:].isupper()
        return both_words or changes_case or head.endswith(_LINKS) or tail.startswith(_LINKS_ON)


def ends_mid_word(text: str) -> bool:
    return text.endswith((SOFT_HYPHEN, WORD_JOINER)) or _BROKEN.search(text[-60:]) is not None
