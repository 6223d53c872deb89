"""Check boxes and their state, whether they are drawn, form fields or characters."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from pagemill.documents.imaging.pixels import grey, resized, turned
from pagemill.documents.layer.layer import Layer
from pagemill.documents.layout.pieces import Mark, Rect, Text

EMPTY, TICKED = "☐", "☒"
_TICKS = frozenset("xX×✓✔✗✘√•●■★◆\ufffd")
_HOLLOW = {"■": "□☐❑❏", "●": "○◯❍", "◆": "◇", "▪": "▫"}
"""For a filled shape, the empty ones beside which it shows a choice."""
_MOST_BOXES = 300
_SIDE = 24


def with_boxes(layer: Layer, words: list[Text], bars: Sequence[Rect], em: float) -> list[Text]:
    """Add a word for each box that is drawn or is a form field, in place of any mark in it."""
    frame = layer.frame
    boxes = {Rect(*frame.box(box)): ticked for box, ticked in layer.page.check_boxes()}
    filled: list[Rect] = []
    candidates = _candidates(layer, bars, em)
    for rect in candidates:
        if any(rect.shared_area(other) > 0 for other in [*boxes, *filled]):
            continue
        if _is_cell(rect, bars) or any(_abut(rect, other) for other in candidates):
            continue
        inside = [word for word in words if rect.holds(word)]
        if any(word.text not in _TICKS for word in inside) or not _is_labelled(rect, words, em):
            continue
        match _state(layer, rect):
            case "filled":
                filled.append(rect)
            case "empty" | "ticked" as state:
                boxes[rect] = state == "ticked"
    # A solid square is a chart's key, unless it stands among empty ones.
    empty = [rect for rect, ticked in boxes.items() if not ticked]
    boxes |= {rect: True for rect in filled if any(_are_siblings(rect, other) for other in empty)}
    for rect, ticked in boxes.items():
        words = [word for word in words if not (rect.holds(word) and len(word.text) == 1)]
        _insert(words, rect, TICKED if ticked else EMPTY, em)
    return _with_choices(words)


def _candidates(layer: Layer, bars: Sequence[Rect], em: float) -> list[Rect]:
    """Squares of about a letter's size, the largest first."""
    least, most = 0.55 * em, min(30, max(2 * em, 20))
    found = {
        box
        for shape in layer.painting.shapes
        for box in shape.parts
        if least < box[2] - box[0] < most and 0.8 < (box[3] - box[1]) / (box[2] - box[0]) < 1.25
    }
    rects = [Rect(*layer.frame.box(box)) for box in sorted(found)]
    # A box may also be drawn one side at a time.
    sides = defaultdict(list)
    for bar in bars:
        if least < bar.width < most:
            sides[round(bar.x)].append(bar)
    for column in sides.values():
        for top, bottom in pairwise(column):
            rect = Rect.around([top, bottom])
            if 0.8 < rect.height / rect.width < 1.25:
                spare = max(0, rect.height - rect.width) / 2
                rects.append(Rect(rect.x0 - spare, rect.y0, rect.x1 + spare, rect.y1))
    return sorted(rects, key=lambda rect: -rect.area) if len(rects) < 2 * _MOST_BOXES else []


def _is_cell(rect: Rect, bars: Sequence[Rect]) -> bool:
    """Whether a square's top and bottom both run on beyond it, as a table's rules do."""
    longer = [
        bar.y
        for bar in bars
        if bar.shared_width(rect) > -1 and max(rect.x0 - bar.x0, bar.x1 - rect.x1) > rect.width / 2
    ]
    return all(any(abs(y - edge) < 1.2 for y in longer) for edge in (rect.y0, rect.y1))


def _abut(one: Rect, other: Rect) -> bool:
    """Whether two squares share a side, as the boxes for a number's digits do."""
    return abs(one.y - other.y) < 1 and abs(one.shared_width(other)) < 1.5


def _is_labelled(rect: Rect, words: Sequence[Text], em: float) -> bool:
    return any(abs(word.y - rect.y) < 0.7 * em and not rect.holds(word) for word in words)


def _state(layer: Layer, rect: Rect) -> str | None:
    """Look at a square: `empty`, `ticked`, `filled`, or None if it is no box and no ring."""
    pad = rect.width / 4
    box = layer.frame.on_page((rect.x0 - pad, rect.y0 - pad, rect.x1 + pad, rect.y1 + pad))
    if box[0] >= box[2] or box[1] >= box[3]:
        return None
    drawn = turned(grey(layer.page.draw(_SIDE / rect.width, box)), layer.frame.turn)
    pixels = resized(drawn, _SIDE * 3 // 2, _SIDE * 3 // 2).astype(int)
    down, across = (np.indices(pixels.shape) + 0.5 - 0.75 * _SIDE) / (_SIDE / 2)
    square, round_ = np.maximum(abs(across), abs(down)), np.hypot(across, down)
    ink = abs(pixels - np.median(pixels[square > 1.2])) > 35
    # It is a part of some drawing.
    if ink[(square > 1.15) & (square < 1.4)].mean() > 0.3:
        return None
    sectors = ((np.arctan2(down, across) + np.pi) / (2 * np.pi) * 16).astype(int) % 16
    for radius in (square, round_):
        edge = (radius > 0.86) & (radius < 1.06)
        if len(np.unique(sectors[edge & ink])) == 16:
            middle = pixels[radius < 0.6]
            if middle.max() - middle.min() > 60:
                return "ticked"
            dark = abs(np.median(middle) - np.median(pixels[square > 1.2])) > 70
            return "filled" if dark else "empty"
    return None


def _are_siblings(one: Rect, other: Rect) -> bool:
    aligned = min(abs(one.x - other.x), abs(one.y - other.y)) < 0.3 * one.width
    return aligned and abs(one.width - other.width) < 0.25 * one.width


def _insert(words: list[Text], rect: Rect, text: str, em: float) -> None:
    """Put a box on the line of its nearest word, and beside that word in the order of painting."""
    level = [word for word in words if abs(word.y - rect.y) < 0.7 * em and not word.tilt]
    box = Text(rect.x0, rect.y - em / 2, rect.x1, rect.y + em / 2, text, em)
    if label := max(level, key=rect.shared_width, default=None):
        box.y0, box.y1, box.size, box.order = label.y0, label.y1, label.size, label.order
    words.insert(words.index(label) + (label.x < rect.x) if label else len(words), box)


def _with_choices(words: list[Text]) -> list[Text]:
    """Mark filled and empty shapes that stand in one row or column, so that they are no bullets."""
    shapes = [word for word in words if "■" <= word.text[0] <= "❑" or word.text[0] in "▪▫"]
    if len(shapes) > _MOST_BOXES:
        return words
    for full in shapes:
        for hollow in shapes if full.text[0] in _HOLLOW else ():
            aligned = min(abs(full.x0 - hollow.x0), abs(full.y - hollow.y)) < 0.4 * full.size
            if hollow.text[0] in _HOLLOW[full.text[0]] and aligned:
                for word in (full, hollow):
                    word.marks = (Mark(0, 1, "choice"), *(m for m in word.marks if m.start))
    return words
