"""The print on a page, cut into pieces of a few words that are read only when asked for."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from pagemill.core.blocks import Box
from pagemill.documents import clock
from pagemill.documents.builtin.detection import Trace
from pagemill.documents.builtin.recognition import HEIGHT, Transcript, recognise
from pagemill.documents.check.letters import folded, letters_of
from pagemill.documents.check.order import Numbers, levelled_boxes, reading_order
from pagemill.documents.formats.page import Pixels
from pagemill.documents.imaging.pixels import as_pixels, resized, turned

LABEL_STROKES = 45
"""A line with fewer strokes, which is about four words, may be a label in a figure."""
_STROKES_IN_LETTER = 1.7
_STROKES_IN_PIECE = 30
_COLUMNS_FOR_STROKE = 9.5
"""The recogniser's cost follows a strip's width, but it drops letters that are packed closer."""
_NARROWEST_LETTER = 16
_LEGIBLE = 0.8
_FAINT = 110
"""Show-through stands out from the paper by fewer grey levels than this."""
_BLURRED = 0.3
"""Faint pencil and faded type have more `_detail` than this."""
_FEWEST_IN_GRID = 3
_MARGIN = 0.12
"""The share of a page's height, at its top and its foot, in which running heads lie."""


@dataclass(frozen=True)
class Piece:
    trace: Trace
    strip: Pixels
    strokes: float
    """How many strokes cross its middle. Unlike its width, that follows the number of letters
    whatever the size and spacing of the type."""
    box: Box
    line_strokes: float
    marginal: bool
    """It is a running head or foot, or print of the facing page, and a reader may leave it out."""


@dataclass(frozen=True)
class Seen:
    """What the recogniser made of a piece."""

    letters: str
    choices: list[dict[str, float]]
    """For each letter, what it may be and how likely that is."""
    sure: list[float]
    legible: bool
    mirrored: bool
    """It is faint, and reads well only in a mirror or is too blurred to read at all."""
    faint: bool


class Witness:
    """Holds a page's pieces in reading order, and what has been read of them."""

    def __init__(self, pixels: Pixels, traces: Sequence[Trace]) -> None:
        self._pixels = pixels
        self._showed_through = False
        self.pieces = list(_pieces(pixels, traces)) if traces else []
        self.seen: dict[int, Seen] = {}
        self.reread: dict[int, Seen] = {}
        """Closer readings, of pieces where the first differs from a reply."""
        self._strokes = np.array([piece.strokes for piece in self.pieces])
        widths = np.array([piece.strip.shape[1] for piece in self.pieces])
        self.rooms = np.maximum(
            1.3 * self._strokes / _STROKES_IN_LETTER, widths / _NARROWEST_LETTER
        )
        """The most letters that each piece may hold. Blur merges strokes, so width counts too."""

    @property
    def sizes(self) -> Numbers:
        """Each piece's number of letters, estimated from those that have been read."""
        legible = [index for index, seen in self.seen.items() if seen.legible]
        letters = [len(self.seen[index].letters) for index in legible]
        rate = (sum(letters) + 10) / (self._strokes[legible].sum() + 10 * _STROKES_IN_LETTER)
        sizes = self._strokes * rate
        sizes[legible] = letters
        return np.asarray(sizes)

    @cached_property
    def in_grid(self) -> NDArray[np.bool_]:
        """Mark the short lines that stand in rows and columns. A chart's labels do not."""
        short = np.array([piece.line_strokes < LABEL_STROKES for piece in self.pieces], bool)
        boxes = np.array([piece.box for piece in self.pieces]).reshape(-1, 4)[short]
        left, top, right, bottom = boxes.T
        same_row = (top < bottom[:, None]) & (bottom > top[:, None])
        same_column = (left < right[:, None]) & (right > left[:, None])
        in_row = same_row.sum(axis=1) >= _FEWEST_IN_GRID
        short[short] = in_row & ((same_column & in_row).sum(axis=1) >= _FEWEST_IN_GRID)
        return short

    @property
    def spent(self) -> float:
        """The work done so far, in letters read. The shortest piece costs as much as a word."""
        return sum(max(5, self._strokes[index] / _STROKES_IN_LETTER) for index in self.seen)

    @property
    def weakness(self) -> float:
        """How unsure the recogniser is of this print: under 0.01 if clean, 0.1 for Fraktur."""
        sure = [chance for seen in self.seen.values() if seen.legible for chance in seen.sure]
        return 1 - float(np.mean(sure)) if sure else 0.0

    @property
    def is_plain(self) -> bool:
        """Whether nearly all that was read is clean print in a known script."""
        read = list(self.seen)
        legible = self._strokes[[index for index in read if self.seen[index].legible]].sum()
        return bool(legible > max(100, 0.85 * self._strokes[read].sum()) and self.weakness < 0.015)

    @property
    def shows_through(self) -> bool:
        """Whether the page's faint print is the other side's. Some Cyrillic reads mirrored too."""
        faint = [seen for seen in self.seen.values() if seen.faint and not seen.legible]
        mirrored = sum(seen.mirrored for seen in faint)
        return self._showed_through or 2 * mirrored > len(faint)

    def is_show_through(self, index: int) -> bool:
        seen = self.seen[index]
        is_plain = seen.legible and len(seen.letters) > 3 and np.mean(seen.sure) > 0.95
        return seen.faint and not is_plain and self.shows_through

    @property
    def has_words(self) -> bool:
        """Whether any word has been read that is printed on this side of the leaf."""
        return any(
            seen.legible and len(seen.letters) > 5 and not self.is_show_through(index)
            for index, seen in self.seen.items()
        )

    def with_detected(self, detected: Sequence[Trace], settled: Iterable[int]) -> "Witness":
        """The page with the detector's lines, in place of all but the lines of `settled` pieces."""
        own = {id(self.pieces[index].trace): self.pieces[index].trace for index in settled}
        inked = self._painted(own.values(), 1)
        added = [trace for trace in detected if _share_on(inked, trace) < 0.6]
        replaced = self._painted(added, 0.4)
        kept = [trace for trace in own.values() if _share_on(replaced, trace) < 0.6]
        witness = Witness(self._pixels, [*kept, *added])
        witness._showed_through = self.shows_through
        known = {self.pieces[index].box: seen for index, seen in self.seen.items()}
        for index, piece in enumerate(witness.pieces):
            if piece.box in known:
                witness.seen[index] = known[piece.box]
        return witness

    def _painted(self, traces: Iterable[Trace], thickness: float) -> Pixels:
        canvas = np.zeros_like(self._pixels)
        for trace in traces:
            spine = trace.spine.astype(np.int32)
            cv2.polylines(canvas, [spine], False, 1, 1 + int(thickness * trace.height))
        return canvas

    def read(self, index: int) -> None:
        """Read a piece quickly, or closely if it has been read before."""
        clock.restart()
        piece, closely = self.pieces[index], index in self.seen
        darkest, lightest = np.percentile(piece.strip[::2, ::2], (2, 98))
        strip = (piece.strip[3:-3] - darkest) * (255 / max(1, lightest - darkest))
        share = np.clip(_COLUMNS_FOR_STROKE * piece.strokes / strip.shape[1], 0.65, 1.3)
        width = round(share * strip.shape[1] * (1.25 if closely else 1))
        strip = resized(strip.clip(0, 255).astype(np.uint8), width, HEIGHT)
        transcript = recognise(strip, closely=closely)
        faint, mirrored = bool(lightest - darkest < _FAINT), False
        if transcript.confidence < 0.95 and abs(piece.trace.direction[1]) > 0.7:
            transcript = max(transcript, recognise(turned(strip, 180)), key=lambda t: t.evidence)
        letters, choices = _folded(transcript)
        sure = [each[letter] for letter, each in zip(letters, choices, strict=True)]
        # The recogniser passes over scripts that it does not know, and is sure of what is left.
        expected = 0.6 * piece.strokes / _STROKES_IN_LETTER
        least = _LEGIBLE if len(letters) > 5 else 0.95
        legible = len(letters) > expected and bool(np.mean(sure) > least)
        if faint and not closely and not (legible and transcript.confidence > 0.88):
            flipped = recognise(as_pixels(cv2.flip(strip, 1)))
            mirrored = flipped.evidence > max(0.7 * expected, 2 * transcript.evidence + 1)
            mirrored |= not legible and _detail(piece.strip) < _BLURRED
        seen = Seen(letters, choices, sure, legible and not mirrored, mirrored, faint)
        (self.reread if closely else self.seen)[index] = seen


def _detail(strip: Pixels) -> float:
    """The share of a strip's contrast that is finer than half a letter."""
    smooth = cv2.GaussianBlur(strip.astype(np.float32), (0, 0), 1)[8:-8]
    return float((smooth - cv2.blur(smooth, (9, 9))).std() / max(0.1, smooth.std()))


def _share_on(canvas: Pixels, trace: Trace) -> float:
    x, y = np.clip(trace.spine, 0, np.array(canvas.shape[::-1]) - 1).astype(int).T
    return float(canvas[y, x].mean())


def _folded(transcript: Transcript) -> tuple[str, list[dict[str, float]]]:
    choices = []
    for character, options in zip(transcript.characters, transcript.choices, strict=True):
        for position, letter in enumerate(folded(character)):
            merged = {letter: 0.0}
            for option, chance in options.items():
                key = letters_of(option)[position : position + 1]
                merged[key] = merged.get(key, 0) + chance
            choices.append(merged)
    return letters_of("".join(transcript.characters)), choices


def _pieces(pixels: Pixels, traces: Sequence[Trace]) -> Iterator[Piece]:
    size = np.array(pixels.shape[1::-1])
    boxes = levelled_boxes(traces)
    cut_off = _of_facing_page(traces, size[0])
    marginal = cut_off | _running_heads(
        boxes, [trace.spine[:, 1].mean() / size[1] for trace in traces]
    )
    own = np.flatnonzero(~cut_off)
    for index in [*own[reading_order(boxes[own])], *np.flatnonzero(cut_off)]:
        trace = traces[index]
        strip = trace.strip(pixels)
        found = _ink(strip)
        middle = found[HEIGHT * 5 // 12 : HEIGHT * 5 // 8 : 4]
        strokes = np.r_[0, 0, np.cumsum((middle[:, 1:] > middle[:, :-1]).mean(axis=0))]
        for start, end in pairwise(_cuts(found, strokes)):
            ends = trace.at(np.array([start, end]) / strip.shape[1])
            reach = np.abs(trace.direction[::-1]) * trace.height / 2
            corners = np.clip([ends.min(axis=0) - reach, ends.max(axis=0) + reach] / size, 0, 1)
            left, top, right, bottom = corners.ravel().tolist()
            if (count := strokes[end] - strokes[start]) > 0.5:
                box = left, top, right, bottom
                yield Piece(trace, strip[:, start:end], count, box, strokes[-1], marginal[index])


def _ink(strip: Pixels) -> NDArray[np.bool_]:
    dark = cv2.threshold(strip, 0, 1, cv2.THRESH_OTSU | cv2.THRESH_BINARY_INV)[1] > 0
    return np.asarray(dark if dark.mean() < 0.55 else ~dark)


def _cuts(found: NDArray[np.bool_], strokes: Numbers) -> list[int]:
    """The columns at which to cut a line: the widest gaps near equal steps of print."""
    inked = found[HEIGHT // 4 : -HEIGHT // 4].sum(axis=0, dtype=np.float32)
    crowding = cv2.GaussianBlur(inked[None], (0, 0), 4)[0]
    count = max(1, round(strokes[-1] / _STROKES_IN_PIECE))
    steps = (np.arange(1, count)[:, None] + (-0.25, 0.25)) * strokes[-1] / count
    ranges = np.searchsorted(strokes, steps).tolist()
    return [0, *(low + int(crowding[low : high + 1].argmin()) for low, high in ranges), len(inked)]


def _running_heads(boxes: Numbers, places: Sequence[float]) -> NDArray[np.bool_]:
    """Mark the lines of up to three rows that stand apart at the top or foot of the page."""
    heads = np.zeros(len(boxes), bool)
    height = np.median(boxes[:, 3] - boxes[:, 1])
    middles = (boxes[:, 1] + boxes[:, 3]) / 2
    is_long = boxes[:, 2] - boxes[:, 0] > 3 * height
    if np.count_nonzero(boxes[:, 2] - boxes[:, 0] > 8 * (boxes[:, 3] - boxes[:, 1])) < 4:
        return heads
    for depth, outside in (
        (middles, np.less(places, _MARGIN)),
        (-middles, np.greater(places, 1 - _MARGIN)),
    ):
        rows = np.sort(depth[is_long])
        steps = np.diff(rows)
        breaks = np.flatnonzero(steps > 0.6 * height)
        if len(breaks) < 4:
            continue
        for number, last in enumerate(breaks[:3]):
            edge = depth <= rows[last] + 0.3 * height
            apart = steps[last] > 1.3 * np.median(steps[breaks])
            if apart and (number == 0 or outside[edge].all()):
                heads |= edge
    return heads


def _of_facing_page(traces: Sequence[Trace], width: int) -> NDArray[np.bool_]:
    """Mark short lines that run off a side of the image which no long line comes near."""
    left, right = np.sort([trace.spine[[0, -1], 0] for trace in traces]).T
    reach = np.array([trace.height for trace in traces])
    is_short = right - left < 0.25 * width
    cut_off = np.zeros(len(traces), bool)
    for touches in left < reach / 2, right > width - reach / 2:
        if (touches & ~is_short).sum() < 0.2 * touches.sum() and not is_short.all():
            cut_off |= touches & is_short
    return cut_off
