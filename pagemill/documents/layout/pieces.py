"""What a layout is made of. Coordinates are in a frame where lines run level."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple, Self

from pagemill.core.blocks import Block, Box

_SYNTAX = re.compile(r"[{}]|^[-+*:!<>=]?=$|\w[(\[=]\S|[a-z]_[a-z]|\);")
"""What code has and typewritten prose does not."""
_EDGES = attrgetter("x0", "y0", "x1", "y1")


@dataclass(slots=True, eq=False)
class Rect:
    x0: float
    y0: float
    x1: float
    y1: float

    @classmethod
    def around(cls, rects: Iterable["Rect"]) -> Self:
        x0, y0, x1, y1 = zip(*map(_EDGES, rects), strict=True)
        return cls(min(x0), min(y0), max(x1), max(y1))

    @property
    def box(self) -> Box:
        return self.x0, self.y0, self.x1, self.y1

    @property
    def width(self) -> float:
        return self.x1 - self.x0

    @property
    def height(self) -> float:
        return self.y1 - self.y0

    @property
    def area(self) -> float:
        return self.width * self.height

    @property
    def x(self) -> float:
        return (self.x0 + self.x1) / 2

    @property
    def y(self) -> float:
        return (self.y0 + self.y1) / 2

    def holds(self, other: "Rect", margin: float = 0) -> bool:
        """Whether the other's middle is inside."""
        return (
            self.y0 - margin <= other.y <= self.y1 + margin
            and self.x0 - margin <= other.x <= self.x1 + margin
        )

    def shared_width(self, other: "Rect") -> float:
        """The horizontal overlap, which is negative where there is a gap."""
        # Layout calls this more than anything else, and `min` and `max` take twice as long.
        end = self.x1 if self.x1 < other.x1 else other.x1
        return end - (self.x0 if self.x0 > other.x0 else other.x0)

    def shared_height(self, other: "Rect") -> float:
        end = self.y1 if self.y1 < other.y1 else other.y1
        return end - (self.y0 if self.y0 > other.y0 else other.y0)

    def shared_area(self, other: "Rect") -> float:
        height = self.shared_height(other)
        return height * max(0, self.shared_width(other)) if height > 0 else 0


class Mark(NamedTuple):
    """Something that a stretch of text shows besides its characters."""

    start: int
    end: int
    kind: str
    """`bold`, `italic`, `struck`, `link`, `sup`, `sub`, or `choice` for a box that is no bullet."""
    target: str = ""


@dataclass(slots=True, eq=False)
class Text(Rect):
    """A word, or several that have been joined."""

    text: str
    size: float
    order: int = 0
    """Its place in the order of painting."""
    bold: bool = False
    monospaced: bool = False
    maths: int = 0
    """How many of its characters are mathematical."""
    opens_bold: bool = False
    tilt: float = 0
    """Clockwise degrees, for text that does not run with the rest."""
    smallish: bool = False
    """On a scan, it measured below the usual size, but by too little for `size` to show."""
    marks: tuple[Mark, ...] = ()


class Trust(IntEnum):
    """How far a table's division into cells can be relied on."""

    SURE = 0
    """Rules part all its cells, or the layout model divides it in the same way."""
    LIKELY = 1
    """Nothing speaks against it, but it has had no second opinion."""
    DISPUTED = 2
    """The layout model divides it otherwise, or it is sparse. An OCR model should read it."""
    DOUBTFUL = 3


@dataclass(slots=True, eq=False)
class AtomicBlock(Rect):
    """A finished table, figure or listing, which the text flows around."""

    label: str
    text: str
    trust: Trust = Trust.SURE

    def block(self) -> Block:
        return Block(self.label, self.box, self.text)


Piece = Text | AtomicBlock


@dataclass(frozen=True)
class PageWords:
    """The input of layout analysis: a page's words, rules and pictures."""

    width: float
    height: float
    words: list[Text]
    digital: bool
    """Sizes, weights and the order of painting are the author's, and not estimates."""
    rules: Sequence[Rect] = ()
    pictures: Sequence[Rect] = ()
    running: Sequence[Text] = ()
    """Lines in the margins of the pages nearby. `order` is how many pages on each one is."""
    body_size: float | None = None
    """The size of ordinary text, where the pages nearby tell it better than this one."""

    @cached_property
    def typewritten(self) -> bool:
        """Whether fixed-width type is the page's ordinary type, and so no sign of code."""
        fixed = [word.text for word in self.words if word.monospaced]
        syntax = sum(bool(_SYNTAX.search(word)) for word in fixed)
        return len(fixed) > 0.85 * len(self.words) and syntax < 0.12 * len(fixed)


def texts(pieces: Iterable[Piece]) -> list[Text]:
    return [piece for piece in pieces if isinstance(piece, Text)]


def usual_size(words: Sequence[Text]) -> float:
    """The size that the median character has."""
    if len(sizes := {word.size for word in words}) == 1:
        return sizes.pop()
    remaining = sum(len(word.text) for word in words) / 2
    for word in sorted(words, key=lambda word: word.size):
        remaining -= len(word.text)
        if remaining <= 0:
            return word.size
    return 10.0


def merged(rects: Iterable[Rect], reach: float = 0) -> list[Rect]:
    """Rectangles that overlap, or come within reach of each other, as one."""
    found: list[Rect] = []
    for rect in rects:
        while near := [
            other
            for other in found
            if min(other.shared_width(rect), other.shared_height(rect)) > -reach
        ]:
            found = [other for other in found if other not in near]
            rect = Rect.around([rect, *near])
        found.append(rect)
    return found
