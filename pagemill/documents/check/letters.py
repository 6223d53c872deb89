"""Reduces text to the letters and digits on which two honest readers must agree."""

import copy
import html
import re
import unicodedata
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import cache, lru_cache

import numpy as np

from pagemill.core.blocks import FURNITURE, WHOLE_PAGE, Block, Box
from pagemill.documents.builtin import models
from pagemill.documents.writing_systems import is_unspaced, script, word_count

UNKNOWN = "?"
_TAG = re.compile(r"</?[A-Za-z][^<>]{0,200}>")
_MATHS = re.compile(r"(\$\$[^$]+\$\$|\$[^\s$][^$\n]{0,500}(?<!\s)\$(?!\d)|\\\(.{1,500}?\\\))")
_COMMAND = re.compile(r"\\(?:(?:begin|end)\{\w+\*?\}(?:\{[lcr| ]+\})?|[A-Za-z]+)")
_NUMBER = re.compile(r"\d\S*")
_FEW_WORDS = 4
_KNOWN_SCRIPTS = ("LATIN", "CJK", "DIGIT")
_SAME = str.maketrans({"ß": "s", "ı": "i", "ꝛ": "r", "ø": "o", "ł": "l", "æ": "ae", "œ": "oe"})


class Kind(IntEnum):
    """What the check may expect of a letter in a reply."""

    TEXT = 0
    TABLE = 1
    """It may rightly stand more often than on the page, where cells are merged."""
    LABEL = 2
    """It stands in a line of a few words, as do the labels of a figure, which are hard to find."""
    LOOSE = 3
    """It need not match print: LaTeX, a running head, or figures read off a chart."""
    FOREIGN = 4
    """It is in a script that the recogniser does not know."""


@lru_cache(maxsize=8192)
def folded(character: str) -> str:
    """A character without case or accents, and nothing for spacing and punctuation.

    A Chinese, Japanese or Korean character is given twice, as it holds two letters' worth of print.
    """
    parts = unicodedata.normalize("NFKD", character).lower().translate(_SAME)
    if script(character) == "HANGUL":
        return character * 2
    return "".join(part * (1 + is_unspaced(part)) for part in parts if part.isalnum())


def letters_of(text: str) -> str:
    return "".join(map(folded, text))


@lru_cache(maxsize=8192)
def _readable(character: str) -> str:
    is_known = character.isascii() or unicodedata.normalize("NFKC", character)[0] in _alphabet()
    return folded(character) if is_known else UNKNOWN * len(folded(character))


@cache
def _alphabet() -> frozenset[str]:
    return frozenset(models.alphabet())


def _distinct_words(line: str) -> float:
    return word_count(" ".join(set(_NUMBER.sub(" ", line).split())))


class Claim:
    """What a reply says is on the page, as one string of letters."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.figures = [block.box for block in blocks if block.label == "figure"]
        parts = [
            (text, kind, index)
            for index, block in enumerate(blocks)
            for text, kind in self._parts(block)
        ]
        lengths = [len(letters_of(text)) for text, _, _ in parts]
        whole = "".join(text for text, _, _ in parts)
        self.letters = letters_of(whole)
        self.readable = "".join(map(_readable, whole))
        """The same, with `UNKNOWN` for each letter that is not in the recogniser's alphabet."""
        self.kinds = np.repeat(np.array([kind for _, kind, _ in parts], int), lengths)
        foreign = {letter for letter in set(self.letters) if script(letter) not in _KNOWN_SCRIPTS}
        if foreign:
            self.kinds[[letter in foreign for letter in self.letters]] = Kind.FOREIGN
        self.is_foreign = bool(np.count_nonzero(self.kinds == Kind.FOREIGN) > len(self.kinds) / 2)
        self._boxes = [block.box for block in blocks]
        self._blocks = np.repeat(np.array([index for _, _, index in parts], int), lengths)

    def as_known_script(self) -> "Claim":
        """The claim with nothing excused for its script, for a page that plainly has no other."""
        claim = copy.copy(self)
        claim.kinds = np.where(self.kinds == Kind.FOREIGN, Kind.TEXT, self.kinds)
        claim.is_foreign = False
        return claim

    def box_at(self, position: int) -> Box | None:
        """The box of the block that holds a letter, if the reader placed it."""
        box = self._boxes[self._blocks[position]]
        return None if box == WHOLE_PAGE else box

    def in_figure(self, box: Box) -> bool:
        """Whether the middle of a box lies in a figure that the reader placed."""
        x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
        placed = (figure for figure in self.figures if figure != WHOLE_PAGE)
        return any(x0 <= x <= x1 and y0 <= y <= y1 for x0, y0, x1, y1 in placed)

    def _parts(self, block: Block) -> Iterator[tuple[str, Kind]]:
        if block.label == "figure":  # Its text describes it.
            return
        text, kind = unicodedata.normalize("NFC", block.text), Kind.TEXT
        if block.label == "table":
            text, kind = html.unescape(_TAG.sub(" ", text)), Kind.TABLE
        is_chart = block.box != WHOLE_PAGE and block.box in self.figures and kind == Kind.TABLE
        if block.label in FURNITURE or block.label == "formula" or is_chart:
            kind = Kind.LOOSE
        for index, part in enumerate(_MATHS.split(text)):
            for line in _COMMAND.sub(" ", part).splitlines():
                is_label = kind == Kind.TEXT and _distinct_words(line) < _FEW_WORDS
                yield line, Kind.LOOSE if index % 2 else Kind.LABEL if is_label else kind
