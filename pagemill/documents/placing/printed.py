"""The lines of print on a page, from its image or from its text layer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np
import pymupdf
from numpy.typing import NDArray

from pagemill.documents import clock
from pagemill.documents.builtin.detection import Trace
from pagemill.documents.builtin.line_ink import LineInk, usual_width
from pagemill.documents.builtin.lines import first_look
from pagemill.documents.builtin.recognition import HEIGHT
from pagemill.documents.check.letters import folded
from pagemill.documents.check.order import levelled_boxes, reading_order
from pagemill.documents.formats.page import DocumentPage, Pixels
from pagemill.documents.formats.pdf import PdfPage
from pagemill.documents.layout.frame import Frame
from pagemill.documents.placing.types import PlacedWord

_WORD_GAP = 0.2
"""In ems."""
_LAYER_EM, _LAYER_BASELINE = 40, 36
"""A line of a text layer is given the ink of a strip with these measures."""


@dataclass(frozen=True)
class Letter:
    """A folded letter of a printed line. Places along a line are fractions of its length."""

    text: str
    start: float
    end: float
    word: int


@dataclass(frozen=True)
class PrintedLine:
    trace: Trace
    """In the page's unit."""
    words: list[tuple[str, float, float]]
    """What was read there, each with its start and end."""
    ink: NDArray[np.bool_]
    baseline: float
    em: float
    """Like `baseline`, in rows of `ink`."""

    @property
    def size(self) -> float:
        return self.em * self.trace.height / HEIGHT

    @property
    def inked(self) -> float:
        """How much of its length has ink, in ems."""
        return float(self.ink.any(axis=0).sum() / self.em)

    @cached_property
    def letters(self) -> list[Letter]:
        """A word's first and last letters take in the punctuation beside them."""
        letters = []
        for number, (text, start, end) in enumerate(self.words):
            widths = np.cumsum([0, *(max(0.1, usual_width(character)) for character in text)])
            edges = start + (end - start) * widths / widths[-1]
            if own := [(part, i) for i, character in enumerate(text) for part in folded(character)]:
                edges[own[0][1]], edges[own[-1][1] + 1] = start, end
                letters += [Letter(part, edges[i], edges[i + 1], number) for part, i in own]
        return letters

    def free_spans(self, taken: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
        """The start and end of each word-like run of ink outside the spans that are taken."""
        inked = np.asarray(self.ink.any(axis=0))
        for start, end in taken:
            inked[max(0, int(start * len(inked)) - 1) : int(end * len(inked)) + 2] = False
        columns = np.flatnonzero(inked)
        runs = np.split(columns, np.flatnonzero(np.diff(columns) > _WORD_GAP * self.em) + 1)
        return [(run[0] / len(inked), (run[-1] + 1) / len(inked)) for run in runs if len(run) > 1]

    def word(self, text: str, start: float, end: float) -> PlacedWord:
        """Put a word on the ink between two places."""
        length = self.ink.shape[1]
        rows = np.flatnonzero(self.ink[:, int(start * length) : int(end * length) + 1].any(axis=1))
        top, bottom = (rows[0], rows[-1] + 1) if len(rows) else (0, HEIGHT)
        down = self.trace.direction[::-1] * (-1, 1) * self.trace.height / HEIGHT
        ends = self.trace.at(np.array([start, end]))
        corners = np.vstack([ends + (row - HEIGHT / 2) * down for row in (top, bottom)])
        (x0, y0), (x1, y1) = corners.min(axis=0).tolist(), corners.max(axis=0).tolist()
        first, last = (ends + (self.baseline - HEIGHT / 2) * down).tolist()
        return PlacedWord(text, (x0, y0, x1, y1), tuple(first), tuple(last), self.size)


def lines_of_image(
    page: DocumentPage, rotation: int, pixels: Pixels, traces: Sequence[Trace], leftward: bool
) -> list[PrintedLine]:
    """Read the lines of an upright image of the page, in reading order."""
    if not traces:
        return []
    boxes = levelled_boxes(traces)
    if leftward:
        boxes[:, [0, 2]] = -boxes[:, [2, 0]]
    unturn = Frame(pixels.shape[1], pixels.shape[0], -rotation)
    scale = page.width / unturn.size[0]
    lines = []
    for trace in (traces[index] for index in reading_order(boxes)):
        clock.restart()
        ink = LineInk(strip := trace.strip(pixels))
        transcript = first_look(strip, ink)
        found = ink.found.copy()
        found[: max(0, ink.top - 4)] = found[ink.bottom + 6 :] = False
        spine = np.array([unturn.point(x + 0.5, y + 0.5) for x, y in trace.spine]) * scale
        on_page = Trace(spine, trace.height * scale)
        words = ink.words(transcript)
        lines.append(PrintedLine(on_page, words, found, ink.baseline, ink.size(transcript)))
    return lines


def lines_of_layer(page: PdfPage) -> Iterator[PrintedLine]:
    """The text that a viewer would find on the page, right or wrong, as it is painted."""
    text = page.source.get_displaylist().get_textpage(pymupdf.TEXT_MEDIABOX_CLIP)
    for line in (
        ln for b in pymupdf.TextPage(text).extractRAWDICT()["blocks"] for ln in b["lines"]
    ):
        glyphs = [glyph for span in line["spans"] for glyph in span["chars"]]
        if not glyphs:
            continue
        span = max(line["spans"], key=lambda span: len(span["chars"]))
        along, origin, size = np.array(line["dir"]), np.array(span["origin"]), span["size"]
        corners = np.array([glyph["bbox"] for glyph in glyphs]).reshape(-1, 2, 2) - origin
        extents = np.sort(corners @ along)
        low, length = extents.min(), np.ptp(extents)
        if min(length, size) < 0.5:
            continue
        extents = (extents - low) / length
        ink = np.zeros((HEIGHT, min(20_000, round(length * _LAYER_EM / size) + 1)), bool)
        words = []
        for is_space, run in groupby(enumerate(glyphs), lambda pair: pair[1]["c"].isspace()):
            if not is_space:
                own = [index for index, _ in run]
                start, end = float(extents[own].min()), float(extents[own].max())
                words.append(("".join(glyphs[index]["c"] for index in own), start, end))
                ink[6:45, int(start * ink.shape[1]) : int(end * ink.shape[1])] = True
        middle = origin + along[::-1] * (1, -1) * size * (_LAYER_BASELINE - HEIGHT / 2) / _LAYER_EM
        spine = middle + np.outer([low, low + length], along)
        trace = Trace(spine, size * HEIGHT / _LAYER_EM)
        yield PrintedLine(trace, words, ink, _LAYER_BASELINE, _LAYER_EM)
