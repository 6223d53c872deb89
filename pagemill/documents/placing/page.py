"""Places a page's text: on its text layer where that has the words, and else on its image."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from pagemill.core.blocks import WHOLE_PAGE, Box
from pagemill.documents.builtin.detection import find_lines
from pagemill.documents.builtin.line_ink import usual_width
from pagemill.documents.check.letters import letters_of
from pagemill.documents.formats.page import DocumentPage, turned_box
from pagemill.documents.formats.pdf import PdfPage
from pagemill.documents.imaging.text_lines import drawn_lines
from pagemill.documents.layer.layer import Layer
from pagemill.documents.layout.frame import Frame
from pagemill.documents.placing import by_letters, by_widths
from pagemill.documents.placing.by_letters import Part
from pagemill.documents.placing.printed import PrintedLine, lines_of_image, lines_of_layer
from pagemill.documents.placing.types import (
    BlockText,
    OldLayer,
    PageText,
    PlacedBlock,
    PlacedPage,
    PlacedWord,
    around,
)
from pagemill.documents.writing_systems import is_right_to_left, script

_ENOUGH = 0.97
"""With this share of the words placed, no further look is taken."""
_DETECTED_GLYPH = 9
_NO_HYPHENS = ("CJK", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN", "ARABIC")
_LOOSE = ("figure", "formula")
"""The text of these blocks need not be printed as it is written."""


def place_text(page: DocumentPage, text: PageText, only_new: bool) -> PlacedPage:
    """With `only_new`, a page whose text is that of its sound layer comes back with no words."""
    placing = _Placing(page, text)
    layer = list(lines_of_layer(page)) if isinstance(page, PdfPage) else []
    is_own = bool(layer) and text.origin == "text-layer" and placing.share_spelled_in(layer) > 0.98
    if is_own and only_new:
        return PlacedPage(page.width, page.height, page.unit, [])
    lines, parts = layer, by_letters.match(placing.words, layer)
    in_layer = [bool(own) and own[0].confirmed == 1 for own in parts]
    covered = placing.share(in_layer)
    old: OldLayer = "keep"
    is_scan = False
    if isinstance(page, PdfPage) and layer and not is_own:
        own_layer = Layer(page, paths=False)
        is_scan = own_layer.scanned
        # A model also reads pictures, and their words are added to a digital page's own.
        is_sound = covered == 1 if is_scan else text.origin == "image" and covered >= 0.5
        if not is_sound or (is_scan and not placing.words):
            old = "remove" if _is_all_hidden(own_layer) else "mask"
    # Earlier OCR may have put the right words in the wrong places.
    if not placing.words or (covered >= _ENOUGH and not is_scan):
        placing.fill(parts, lines)
    else:
        lines, parts = placing.on_image()
    known = [old == "keep" and found for found in in_layer]
    return PlacedPage(page.width, page.height, page.unit, placing.blocks(lines, parts, known), old)


def _is_all_hidden(layer: Layer) -> bool:
    """Whether all text is invisible or under the scan, so that removing it changes no pixel."""
    width, height = layer.page.width, layer.page.height
    scans = [
        step
        for step, shape in enumerate(layer.painting.shapes)
        for x0, y0, x1, y1 in [shape.box]
        if shape.kind == "image" and shape.opaque and (x1 - x0) * (y1 - y0) > 0.97 * width * height
    ]
    last = max(scans, default=-1)
    return all(not run.pen.visible or run.step <= last for run in layer.painting.runs)


class _Placing:
    def __init__(self, page: DocumentPage, text: PageText) -> None:
        self._page, self._text = page, text
        self.words = [word for block in text.blocks for word in block.words]
        self._blocks = [block for block in text.blocks for _ in block.words]
        self._counted = [
            number
            for number, word in enumerate(self.words)
            if self._blocks[number].label not in _LOOSE and letters_of(word)
        ]

    def share(self, flags: Sequence[object]) -> float:
        """Of the words that should be in print, the share whose flag is set."""
        flagged = sum(bool(flags[number]) for number in self._counted)
        return flagged / len(self._counted) if self._counted else float(all(flags))

    def share_spelled_in(self, lines: Sequence[PrintedLine]) -> float:
        letters = letters_of("".join(word for line in lines for word, _, _ in line.words))
        return self.share([letters_of(word) in letters for word in self.words])

    def on_image(self) -> tuple[list[PrintedLine], list[list[Part]]]:
        rotation, leftward = self._text.rotation, is_right_to_left(" ".join(self.words))
        pixels, traces, glyph = drawn_lines(self._page, rotation)
        tries: list[tuple[float, list[PrintedLine], list[list[Part]]]] = []
        while len(tries) < 2:
            lines = lines_of_image(self._page, rotation, pixels, traces, leftward)
            parts = by_letters.match(self.words, lines)
            by_reading = self.share(parts)
            self.fill(parts, lines)
            tries.append((by_reading + self.share(parts), lines, parts))
            if self.share(parts) >= _ENOUGH and not 0.2 < by_reading < 0.6:
                break
            if len(tries) == 1:  # The detector is slower, but finds vertical and ornate lines too.
                scale = max(_DETECTED_GLYPH / glyph, 800 / max(pixels.shape))
                traces = find_lines(pixels, min(1, scale))
        return max(tries, key=lambda each: each[0])[1:]

    def fill(self, parts: list[list[Part]], lines: Sequence[PrintedLine]) -> None:
        def may_lie(numbers: range, points: NDArray[np.float64]) -> NDArray[np.bool_]:
            boxes = np.array([self._on_page(box) for box in {self._blocks[n].box for n in numbers}])
            slack = 0.02 * self._page.width
            x, y = points.T[:, :, None]
            x0, y0, x1, y1 = boxes.T
            inside = (x > x0 - slack) & (x < x1 + slack) & (y > y0 - slack) & (y < y1 + slack)
            return np.asarray(inside.any(axis=1))

        # A figure's text may describe it, so only the words that are read in it count.
        kept = [n for n, own in enumerate(parts) if own or self._blocks[n].label != "figure"]
        own = [parts[number] for number in kept]
        by_widths.fill(
            [self.words[number] for number in kept],
            own,
            lines,
            lambda stretch, points: may_lie(range(kept[stretch[0]], kept[stretch[-1]] + 1), points),
        )
        for number, filled in zip(kept, own, strict=True):
            parts[number] = filled

    def blocks(
        self, lines: Sequence[PrintedLine], parts: Sequence[list[Part]], in_layer: Sequence[bool]
    ) -> list[PlacedBlock]:
        blocks, first = [], 0
        last: PlacedWord | None = None
        for block in self._text.blocks:
            own = range(first, first := first + len(block.words))
            numbers = [number for number in own if parts[number] or block.label != "figure"]
            rows: list[list[PlacedWord]] = []
            for is_placed, stretch in groupby(numbers, lambda number: bool(parts[number])):
                if is_placed:
                    words = [
                        (line, replace(word, in_layer=in_layer[number]))
                        for number in stretch
                        for line, word in _placed(self.words[number], parts[number], lines)
                    ]
                    rows += [[w for _, w in row] for _, row in groupby(words, lambda w: w[0])]
                    last = rows[-1][-1]
                else:
                    texts = [self.words[number] for number in stretch]
                    rows += self._unplaced(texts, block, last if rows else None, last)
            if rows or block.label == "figure":
                boxes = [word.box for row in rows for word in row]
                if block.label == "figure":
                    boxes.append(self._on_page(block.box))
                blocks.append(PlacedBlock(block.label, around(boxes), rows))
        return blocks

    def _unplaced(
        self,
        words: Sequence[str],
        block: BlockText,
        before: PlacedWord | None,
        last: PlacedWord | None,
    ) -> Iterator[list[PlacedWord]]:
        """Set words in small rows: under the word before them, or else from their block's top."""
        turn = Frame(self._page.width, self._page.height, self._text.rotation)
        unturn = Frame(*turn.size, -turn.turn)
        left, top, right, bottom = turn.box(self._on_page(block.box))
        if beside := before or (last if block.box == WHOLE_PAGE else None):
            x, y = turn.point(*beside.start)
            left = max(left, min(x, right - 6 * beside.size))
            top = max(top, min(y, bottom - 0.5 * beside.size))
            bottom = top + 0.5 * beside.size
        widths = [sum(map(usual_width, word)) + 0.3 for word in words]
        room = max(1e-3, right - left), max(1e-3, bottom - top)
        size = math.sqrt(room[0] * room[1] / (2 * sum(widths)))
        size = min(size, room[0] / max(widths), room[1], 0.015 * self._page.height)
        row: list[PlacedWord] = []
        x = left
        for word, width in zip(words, widths, strict=True):
            if row and x + width * size > right:
                yield row
                row, x, top = [], left, top + size
            end, baseline = x + (width - 0.3) * size, top + 0.78 * size
            box = unturn.box((x, top, end, top + size))
            ends = unturn.point(x, baseline), unturn.point(end, baseline)
            row.append(PlacedWord(word, box, *ends, size, is_placed=False))
            x += width * size
        yield row

    def _on_page(self, box: Box) -> Box:
        x0, y0, x1, y1 = turned_box(box, -self._text.rotation)
        width, height = self._page.width, self._page.height
        return x0 * width, y0 * height, x1 * width, y1 * height


def _placed(
    word: str, parts: Sequence[Part], lines: Sequence[PrintedLine]
) -> Iterator[tuple[int, PlacedWord]]:
    is_hyphenated = len(parts) == 2 and not any(script(letter) in _NO_HYPHENS for letter in word)
    for part in parts:
        placed = lines[part.line].word(part.text, part.start, part.end)
        whole, continues = word if is_hyphenated else None, part is not parts[-1]
        yield part.line, replace(placed, whole=whole, continues=continues, confirmed=part.confirmed)
