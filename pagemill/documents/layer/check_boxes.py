"""Check boxes and their state, whether they are drawn, form fields or characters."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from pagemill.documents.imaging.pixels import grey, resized, turned
from pagemill.documents.layer.layer import Layer
from pagemill.documents.layout.pieces import Mark, Rect, Text

EMPTY, TICKED = "☐", "☒"
_TICKS = frozenset("xXvV×✓✔✗✘√•●■★◆\ufffd")
_FULL, _HOLLOW = "■●◆▪◼⬛◉⦿⚫▣☑☒✓✔✗✘", "□☐❑❏○◯❍◇▫◻⬜⚪"
"""One of each in a row or a column show a choice."""
_MOST_BOXES = 300
_MOST_UNUSUAL = 30
_SIDE = 24


class _Look(NamedTuple):
    state: Literal["empty", "ticked", "tinted", "filled"]
    crowded: bool
    """There is ink close around it."""


def with_boxes(layer: Layer, words: list[Text], bars: Sequence[Rect], em: float) -> list[Text]:
    """Add a word for each box that is drawn or is a form field, in place of any mark in it."""
    frame = layer.frame
    boxes = {Rect(*frame.box(box)): ticked for box, ticked in layer.page.check_boxes()}
    boxes |= _drawn_boxes(layer, words, bars, em, boxes)
    for rect, ticked in boxes.items():
        words = [word for word in words if not (rect.holds(word) and len(word.text) == 1)]
        _insert(words, rect, TICKED if ticked else EMPTY, em)
    return _with_choices(words)


def _drawn_boxes(
    layer: Layer, words: Sequence[Text], bars: Sequence[Rect], em: float, fields: dict[Rect, bool]
) -> dict[Rect, bool]:
    """The boxes that are drawn, and whether each is ticked."""
    candidates = _candidates(layer, bars, em)
    looks: dict[Rect, _Look] = {}
    for rect in candidates:
        if any(rect.shared_area(other) > 0 for other in [*fields, *looks]):
            continue
        usual = _is_usual(rect, em)
        rivals = (other for other in candidates if not usual or _is_usual(other, em))
        if _is_cell(rect, bars) or any(_abut(rect, other) for other in rivals):
            continue
        inside = [word for word in words if rect.holds(word)]
        if any(word.text not in _TICKS for word in inside) or not _is_labelled(rect, words, em):
            continue
        if look := _look(layer, rect):
            looks[rect] = look
    every = {rect: _Look("ticked" if on else "empty", False) for rect, on in fields.items()} | looks
    boxes = {}
    for rect, look in looks.items():
        siblings = [every[other] for other in every if _are_siblings(rect, other)]
        states = {sibling.state for sibling in siblings}
        is_choice = "empty" in states and len(states) > 1
        # Alone, a solid square is a chart's key, a small one a bullet, a crowded one a drawing's.
        stands_alone = look.state != "filled" and _is_usual(rect, em)
        if (stands_alone or is_choice) and not all(sibling.crowded for sibling in siblings):
            boxes[rect] = look.state == "ticked" or (look.state != "empty" and is_choice)
    return boxes


def _is_usual(rect: Rect, em: float) -> bool:
    """Whether it has the size and the proportions of most check boxes."""
    return rect.width > 0.55 * em and 0.8 < rect.height / rect.width < 1.25


def _candidates(layer: Layer, bars: Sequence[Rect], em: float) -> list[Rect]:
    """Squares of about a letter's size, the largest first."""
    least, most = 0.4 * em, min(30, max(2 * em, 20))
    found = {
        box
        for shape in layer.painting.shapes
        for box in shape.parts
        if least < box[2] - box[0] < most and 0.6 < (box[3] - box[1]) / (box[2] - box[0]) < 1.6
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
    usual = [rect for rect in rects if _is_usual(rect, em)]
    # The others come last, so that a tick which overshoots its box is not taken for the box.
    unusual = [rect for rect in rects if rect not in usual] if len(rects) < _MOST_BOXES else []
    groups = usual * (len(usual) < 2 * _MOST_BOXES), unusual * (len(unusual) < _MOST_UNUSUAL)
    return [rect for group in groups for rect in sorted(group, key=lambda rect: -rect.area)]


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


def _look(layer: Layer, rect: Rect) -> _Look | None:
    """Look at a square. None if it is no box and no ring."""
    dx, dy = rect.width / 4, rect.height / 4
    box = layer.frame.on_page((rect.x0 - dx, rect.y0 - dy, rect.x1 + dx, rect.y1 + dy))
    if box[0] >= box[2] or box[1] >= box[3]:
        return None
    drawn = turned(grey(layer.page.draw(_SIDE / rect.width, box)), layer.frame.turn)
    pixels = resized(drawn, _SIDE * 3 // 2, _SIDE * 3 // 2).astype(int)
    down, across = (np.indices(pixels.shape) + 0.5 - 0.75 * _SIDE) / (_SIDE / 2)
    square, round_ = np.maximum(abs(across), abs(down)), np.hypot(across, down)
    paper = np.median(pixels[square > 1.2])
    ink = abs(pixels - paper) > 35
    crowded = bool(ink[(square > 1.15) & (square < 1.4)].mean() > 0.3)
    sectors = ((np.arctan2(down, across) + np.pi) / (2 * np.pi) * 16).astype(int) % 16
    for radius in (square, round_):
        edge = (radius > 0.86) & (radius < 1.06)
        if len(np.unique(sectors[edge & ink])) == 16:
            middle = pixels[radius < 0.6]
            if middle.max() - middle.min() > 60:
                return _Look("ticked", crowded)
            shade = abs(np.median(middle) - paper)
            return _Look("filled" if shade > 70 else "tinted" if shade > 45 else "empty", crowded)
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
    shapes = [word for word in words if word.text[0] in _FULL + _HOLLOW]
    if len(shapes) > _MOST_BOXES:
        return words
    for full in shapes:
        for hollow in shapes if full.text[0] in _FULL else ():
            aligned = min(abs(full.x0 - hollow.x0), abs(full.y - hollow.y)) < 0.4 * full.size
            if hollow.text[0] in _HOLLOW and aligned:
                for word in (full, hollow):
                    word.marks = (Mark(0, 1, "choice"), *(m for m in word.marks if m.start))
    return words
