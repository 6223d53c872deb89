"""The text that is to be placed on a page, and the result. Light enough for any process."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pagemill.core.blocks import Box

Point = tuple[float, float]
OldLayer = Literal["keep", "remove", "mask"]
"""What becomes of a PDF page's own text. Text that is drawn must stay, and can only be masked."""


def around(boxes: Iterable[Box]) -> Box:
    x0, y0, x1, y1 = zip(*boxes, strict=True)
    return min(x0), min(y0), max(x1), max(y1)


@dataclass(frozen=True)
class BlockText:
    label: str
    box: Box
    """As fractions of the upright page."""
    words: list[str]


@dataclass(frozen=True)
class PageText:
    blocks: list[BlockText]
    rotation: int
    origin: Literal["text-layer", "image", "changed"]
    """Where the text was read from, unless it has been corrected or edited since."""


@dataclass(frozen=True)
class PlacedWord:
    """A word, or the part of it that stands on one line.

    Places are in the page's unit, on the page as a viewer shows it, which may not be upright.
    """

    text: str
    box: Box
    start: Point
    end: Point
    """The ends of its baseline, from left to right as the text stands."""
    size: float
    whole: str | None = None
    """The whole word, if a hyphen divides it."""
    continues: bool = False
    """The rest of the word is on the next line."""
    confirmed: float | None = None
    """The share of its letters that were read at that place. None if only its width fits."""
    is_placed: bool = True
    """False if it was not found on the page, and only lies in its block."""
    in_layer: bool = False
    """The page's own text layer has it."""

    @property
    def has_hyphen(self) -> bool:
        return self.continues and self.whole is not None


@dataclass(frozen=True)
class PlacedBlock:
    label: str
    box: Box
    lines: list[list[PlacedWord]]


@dataclass(frozen=True)
class PlacedPage:
    width: float
    height: float
    unit: Literal["pt", "px"]
    blocks: list[PlacedBlock]
    old_layer: OldLayer = "keep"

    def words(self) -> Iterator[PlacedWord]:
        return (word for block in self.blocks for line in block.lines for word in line)


@dataclass(frozen=True)
class PdfSheet:
    """One page of a searchable PDF: a page of a source file, and the text to put on it."""

    number: int
    path: Path
    index: int
    text: PlacedPage | None
    has_failed: bool = False
    """The job could not read it either, so if it cannot be opened, it stays blank."""


@dataclass(frozen=True)
class PdfFacts:
    original: Path | None
    """The source, if that is one PDF."""
    is_last: bool
    """These are the document's last pages."""
    info: dict[str, str]
    labels: dict[int, str]
