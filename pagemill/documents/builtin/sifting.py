"""Sorts a page's lines into text, show-through, and what the built-in reader cannot read."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from pagemill.core.blocks import Box
from pagemill.core.doubts import Doubt
from pagemill.documents.builtin.lines import Line
from pagemill.documents.formats.page import DocumentPage, turned_box

FOREIGN_SCRIPT = (
    "Some of this page is in a script or a hand that the built-in reader cannot read. It knows "
    "printed Latin, Chinese and Japanese. Name the language with --tesseract-languages, read the "
    "page with a model (--engine or --server), or if it has embedded text, try --text-layer always."
)
_FOREIGN_LINE = (
    "A line has letters that the built-in reader cannot read, so they are missing or wrong. "
    "Name their language with --tesseract-languages, or read the page with a model."
)
_UNSURE_LINE = "Tesseract is unsure of a line. Check the languages, or read the page with a model."
_MOST_DOUBTS = 10


@dataclass(frozen=True)
class Sifted:
    kept: list[Line]
    foreign: list[Line]
    """Lines that are not read in full. Those that are partly read are kept too."""
    is_beyond: bool
    """So much is foreign that the whole page is in doubt."""
    shows_through: bool

    @property
    def warnings(self) -> list[str]:
        return [FOREIGN_SCRIPT] * self.is_beyond

    def doubts(self, page: DocumentPage, rotation: int) -> tuple[Doubt, ...]:
        """A doubt for each of the longest foreign lines, unless the page has a warning."""
        longest = sorted(self.foreign, key=lambda line: -line.inked)[:_MOST_DOUBTS]
        return tuple(
            Doubt(
                "unknown-script",
                _UNSURE_LINE if line.by_tesseract else _FOREIGN_LINE,
                turned_box(_box(line, page), rotation),
            )
            for line in ([] if self.is_beyond else longest)
        )


def sift(lines: Sequence[Line]) -> Sifted:
    if mirrored := [line.contrast for line in lines if line.mirrored]:
        # Not every line from the back is legible in a mirror, but all are about as faint.
        faint = 1.4 * median(mirrored)
        lines = [line for line in lines if line.contrast > faint or _is_plainly_written(line)]
    foreign = [line for line in lines if line.foreign]
    unread = sum(line.inked for line in foreign if not line.legible or line.confidence < 0.9)
    is_beyond = unread > min(60, 0.25 * sum(line.inked for line in lines))
    kept = [line for line in lines if line.legible]
    return Sifted(kept, foreign, is_beyond or len(foreign) > 2 * _MOST_DOUBTS, bool(mirrored))


def _is_plainly_written(line: Line) -> bool:
    return not line.mirrored and line.confidence > 0.95 and len(line.text) > 3


def _box(line: Line, page: DocumentPage) -> Box:
    across = line.trace.direction[::-1] * (1, -1) * line.trace.height / 2
    outline = np.vstack([line.trace.spine + across, line.trace.spine - across])
    shares = np.clip(outline / (page.width, page.height), 0, 1).round(5)
    (x0, y0), (x1, y1) = shares.min(axis=0).tolist(), shares.max(axis=0).tolist()
    return x0, y0, x1, y1
