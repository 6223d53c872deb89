"""A page's embedded text as a whole: which way it runs, and whether OCR made it."""

import math
from collections import Counter
from functools import cached_property
from statistics import median
from typing import Any

import pymupdf

from pagemill.documents.formats.pdf import PdfPage, TextLine
from pagemill.documents.layer import glyphs
from pagemill.documents.layout.frame import Frame
from pagemill.documents.layout.pieces import Rect
from pagemill.documents.writing_systems import is_unspaced

_LEVEL = 8
_PAINTED = pymupdf.mupdf.FZ_STEXT_FILLED | pymupdf.mupdf.FZ_STEXT_STROKED


class Layer:
    """The text that is embedded in one PDF page."""

    def __init__(self, page: PdfPage) -> None:
        self.page = page
        texts = ("".join(span["text"] for span in line["spans"]).strip() for line in page.lines)
        self.lines = [(line, text) for line, text in zip(page.lines, texts, strict=True) if text]
        self.characters = sum(len(text) for _, text in self.lines)

    @cached_property
    def text(self) -> str:
        """The plain text, in the order that it is painted."""
        lines = ("".join(map(span_text, line["spans"])).strip() for line, _ in self.lines)
        return ("" if self.vertical else "\n").join(lines)

    @cached_property
    def vertical(self) -> bool:
        """Whether it is Chinese or Japanese in columns, declared so or placed one by one."""
        stacked = sum(len(text) for line, text in self.lines if _is_stacked(line, text))
        return stacked > 0.6 * self.characters

    @cached_property
    def frame(self) -> Frame:
        """The turn and skew that make most of the text level."""
        votes: Counter[int] = Counter()
        for line, text in self.lines:
            votes[round(-self._angle(line) / 90) % 4 * 90] += len(text)
        turn = max(votes, key=lambda turn: votes[turn] * (1.5 if turn == 0 else 1), default=0)
        skews = [(self._angle(line) + turn + 180) % 360 - 180 for line, _ in self.lines]
        skew = median([skew for skew in skews if abs(skew) < 45] or [0])
        return Frame(self.page.width, self.page.height, turn, -skew if abs(skew) > 0.1 else 0)

    @property
    def rotation(self) -> int:
        """Clockwise degrees that make the page upright. Columns then run down it."""
        return (self.frame.turn + 90 * self.vertical) % 360

    def tilt(self, line: TextLine) -> float:
        """A line's angle in the frame, in clockwise degrees. Nearly level counts as 0."""
        tilt = (self._angle(line) + self.frame.turn + self.frame.skew + 180) % 360 - 180
        return tilt if abs(tilt) > _LEVEL else 0

    def _angle(self, line: TextLine) -> float:
        """Clockwise degrees from left to right."""
        dx, dy = line["dir"]
        single = sum(len(span.get("text") or span["chars"]) for span in line["spans"]) == 1
        in_column = self.vertical and single and not line["wmode"]
        return math.degrees(math.atan2(dy, dx)) + 90 * in_column

    @cached_property
    def pictures(self) -> list[Rect]:
        return [Rect(*box) for box, text in self.page.painted if text is None]

    @cached_property
    def pictured(self) -> float:
        """The share of the page that images cover, roughly."""
        page = Rect(0, 0, self.page.width, self.page.height)
        return min(1, sum(map(page.shared_area, self.pictures)) / page.area)

    @cached_property
    def scanned(self) -> bool:
        """Whether the text is hidden behind or over a scan, as OCR programs leave it."""
        spans = (span for line, _ in self.lines for span in line["spans"])
        hidden = sum(
            len(span["text"])
            for span in spans
            if not span["alpha"] or not span["char_flags"] & _PAINTED
        )
        later: list[Rect] = []
        for box, text in reversed(self.page.painted if self.pictures else []):
            rect = Rect(*box)
            if text is None:
                later += [rect] * (rect.area > 0.02 * self.page.width * self.page.height)
            elif any(image.holds(rect) for image in later):
                hidden += len(text.strip())
        return bool(self.pictures) and hidden > 0.5 * self.characters


def span_text(span: dict[str, Any]) -> str:
    raw: str = span["text"] if "text" in span else "".join(c["c"] for c in span["chars"])
    font = span["font"]
    if raw.isascii() and raw.isprintable() and not glyphs.PICTURE_FONT.search(font):
        return raw
    return "".join(glyphs.meaning(character, font) for character in raw)


def _is_stacked(line: TextLine, text: str) -> bool:
    return bool(line["wmode"]) or (len(text) == 1 and is_unspaced(text))
