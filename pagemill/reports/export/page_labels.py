"""The numbers that are printed on a document's pages, for citations."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from pagemill.core.blocks import FURNITURE
from pagemill.destination.sidecar_format import PageEntry

_ROMAN = {"m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50, "xl": 40}
_ROMAN |= {"x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1}
_NUMBER = re.compile(r"\b(?:[0-9]{1,5}|[ivxlc]{1,8}|[IVXLC]{1,8})\b")
_NEARBY = 4
"""Within how many pages another must continue a page's numbering to confirm it."""

Numbering = tuple[str, int]
"""A style (`1`, `i` or `I`), and how far the printed number is from the page's own."""


def page_labels(pages: Sequence[PageEntry]) -> dict[int, str]:
    """The printed number of each page that has a known one.

    A label from METS or the PDF comes first. A number in a page's margin counts if a page nearby
    continues it, so a misread number or a year does not. Pages between two such pages follow them.
    """
    seen = {page["number"]: set(_numberings(page)) for page in pages}

    def support(number: int, numbering: Numbering) -> int:
        near = range(number - _NEARBY, number + _NEARBY + 1)
        return sum(numbering in seen.get(other, ()) for other in near)

    confirmed = {}
    for number, numberings in seen.items():
        counted = [(support(number, numbering), numbering) for numbering in numberings]
        # A document of one page has no other to ask.
        if counted and (max(counted)[0] > 1 or len(pages) == len(counted) == 1):
            confirmed[number] = max(counted)[1]
    for (first, numbering), (last, following) in pairwise(sorted(confirmed.items())):
        if numbering == following:
            confirmed |= dict.fromkeys(range(first, last), numbering)
    labels = {n: _written(style, n + offset) for n, (style, offset) in confirmed.items()}
    return labels | {page["number"]: str(label) for page in pages if (label := page.get("label"))}


def _numberings(page: PageEntry) -> Iterator[Numbering]:
    for block in page["blocks"]:
        for word in _NUMBER.findall(block["text"]) if block["label"] in FURNITURE else ():
            style = "1" if word.isdigit() else "i" if word.islower() else "I"
            value = int(word) if word.isdigit() else _roman_value(word.lower())
            if _written(style, value) == word:
                yield style, value - page["number"]


def _roman_value(word: str) -> int:
    return sum(_ROMAN[sign] for sign in re.findall("c[md]|x[cl]|i[xv]|.", word))


def _written(style: str, value: int) -> str:
    if style == "1":
        return str(value)
    signs = ""
    for sign, worth in _ROMAN.items():
        times, value = divmod(value, worth)
        signs += sign * times
    return signs if style == "i" else signs.upper()
