"""What later paint does to text: it covers it, repeats it, strikes it out or lies across it."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pagemill.documents.formats.painting import THIN, Pen, Shape
from pagemill.documents.layer.glyphs import Glyph, lines
from pagemill.documents.layout.frame import Frame
from pagemill.documents.layout.pieces import Rect, Text

_PALE = 0.55
_FOOT, _HEAD = 0.12, 0.5
"""In ems above the baseline."""
_TALLEST_PATCH = 40
"""In points. A taller image with a mask is a picture or a stamp."""


class Index:
    """Finds glyphs by the place of their middle."""

    def __init__(self, glyphs: Sequence[Glyph]) -> None:
        self.glyphs = glyphs
        xs = np.array([(glyph.x0 + glyph.x1) / 2 for glyph in glyphs])
        ys = np.array([glyph.baseline - 0.3 * glyph.size for glyph in glyphs])
        for place in [place for place, glyph in enumerate(glyphs) if glyph.tilt]:
            xs[place], ys[place] = glyphs[place].point(0.5, 0.3)
        self._order = np.argsort(ys)
        self._xs, self._ys = xs[self._order], ys[self._order]

    def places(self, x0: float, y0: float, x1: float, y1: float) -> NDArray[np.intp]:
        """The positions in `glyphs` of those inside a box, in order."""
        first, last = self._ys.searchsorted((y0, y1))
        xs = self._xs[first:last]
        return np.sort(self._order[first:last][(xs >= x0) & (xs <= x1)])

    def inside(self, x0: float, y0: float, x1: float, y1: float) -> list[Glyph]:
        found = (self.glyphs[place] for place in self.places(x0, y0, x1, y1).tolist())
        return [glyph for glyph in found if glyph.text != " "]


def uncovered(glyphs: list[Glyph], shapes: Sequence[Shape], frame: Frame) -> list[Glyph]:
    """Leave out the glyphs that an opaque shape is painted over."""
    first = glyphs[0].step if glyphs else len(shapes)
    covers = [(step, shape) for step, shape in enumerate(shapes) if shape.opaque and step >= first]
    if not covers:
        return glyphs
    index, steps = Index(glyphs), np.array([glyph.step for glyph in glyphs])
    back = Frame(*frame.size, -frame.turn, -frame.skew)
    # A glyph is gone once its foot and its head are, which two shapes may do between them.
    covered: set[tuple[int, float]] = set()
    reach = 0.2 * max(glyph.size for glyph in glyphs)
    for step, shape in covers:
        x0, y0, x1, y1 = frame.box(shape.box)
        places = index.places(x0, y0 - reach, x1, y1 + reach)
        for place in places[steps[places] <= step].tolist():
            for height in (_FOOT, _HEAD):
                x, y = glyphs[place].point(0.5, height)
                if x0 <= x <= x1 and y0 <= y <= y1 and shape.hides(back.point(x, y)):
                    covered.add((place, height))
    gone = {place for place, height in covered if height == _FOOT and (place, _HEAD) in covered}
    return [glyph for place, glyph in enumerate(glyphs) if place not in gone]


def without_retyped(glyphs: list[Glyph], shapes: Sequence[Shape], frame: Frame) -> list[Glyph]:
    """Leave out text that other text is typed over, if it is white or under a masked image.

    A mask may let the text through, but nobody types over text that still shows.
    """
    unseen = [glyph for glyph in glyphs if _is_white(glyph.pen)]
    patches = [
        (step, box)
        for step, shape in enumerate(shapes)
        if shape.kind == "image" and shape.shade and not shape.opaque
        if (box := Rect(*frame.box(shape.box))).height < _TALLEST_PATCH
    ]
    if not (unseen or patches):
        return glyphs
    index = Index(glyphs)
    stretches = [(line, 0) for line in lines(unseen)]
    for step, box in patches:
        under = [glyph for glyph in index.inside(*box.box) if glyph.step <= step]
        stretches += [(line, step + 1) for line in lines(under)]
    gone: set[Glyph] = set()
    for stretch, earliest in stretches:
        own = set(stretch)
        retyped = sum(
            any(
                other not in own
                and other.step >= max(glyph.step, earliest)
                and other.pen.visible
                and other.pen.shade <= _PALE
                and other.tilt == glyph.tilt
                and abs(other.size - glyph.size) < 0.3 * glyph.size
                for other in _around(glyph, index)
            )
            for glyph in stretch[:20]
        )
        if retyped > max(1, 0.4 * len(stretch[:20])):
            gone |= own
    return [glyph for glyph in glyphs if glyph not in gone]


def _is_white(pen: Pen) -> bool:
    return not pen.visible or pen.shade >= 0.98


def once(glyphs: list[Glyph]) -> list[Glyph]:
    """Leave out glyphs that are painted again a little aside, for shadows or false bold."""
    # Sorted by this key, the copies of a glyph are neighbours, and little else is.
    keys = np.array([ord(g.text[0]) * 1e6 + g.x0 for g in glyphs])
    ys = np.array([glyph.baseline for glyph in glyphs])
    reach = 0.2 * np.array([glyph.size for glyph in glyphs])
    order = np.argsort(keys, kind="stable")
    keys, ys, reach = keys[order], ys[order], reach[order]
    copies = set()
    for shift in range(1, min(len(glyphs), 200)):
        beside = keys[shift:] - keys[:-shift] < reach[shift:]
        if not beside.any():
            break
        near = np.flatnonzero(beside & (np.abs(ys[shift:] - ys[:-shift]) < reach[shift:]))
        for pair in zip(order[near].tolist(), order[near + shift].tolist(), strict=True):
            first, later = glyphs[min(pair)], glyphs[max(pair)]
            if _is_copy(first, later):
                copies.add(max(pair))
                if later.pen.visible and (
                    later.pen.shade < first.pen.shade or not first.pen.visible
                ):
                    first.pen = later.pen
    return (
        [glyph for place, glyph in enumerate(glyphs) if place not in copies] if copies else glyphs
    )


def _is_copy(first: Glyph, later: Glyph) -> bool:
    alike = first.text == later.text and abs(first.size - later.size) < 0.2 * first.size
    slack = 0.4 * (first.x1 - first.x0) or 0.05 * first.size
    return alike and first.tilt == later.tilt and abs(first.x0 - later.x0) < slack


def bars(shapes: Sequence[Shape], frame: Frame) -> list[Rect]:
    """The level lines that a page draws."""
    found = []
    turned = frame.turn or frame.skew
    for shape in shapes:
        if shape.kind != "pattern" and shape.shade < 0.9:
            for box in shape.parts:
                x0, y0, x1, y1 = frame.box(box) if turned else box
                if y1 - y0 <= THIN and x1 - x0 > max(2, 1.5 * (y1 - y0)):
                    found.append(Rect(x0, y0, x1, y1))
    return found


def slashes(shapes: Sequence[Shape], frame: Frame) -> list[Rect]:
    """The boxes of straight strokes that are nearly level, but too steep or broad for `bars`."""
    boxes = (
        Rect(*frame.box(box))
        for shape in shapes
        if shape.kind == "stroke" and shape.shade < 0.9
        for piece, box in zip(shape.pieces, shape.parts, strict=False)
        if len(set(piece)) == 2
    )
    return [box for box in boxes if THIN < box.height < box.width / 1.5]


def strike(index: Index, strokes: Sequence[Rect], em: float) -> None:
    """Mark the glyphs that a line runs through. A line that runs on past them is a drawing's."""
    for bar in strokes:
        crossed = [
            glyph
            for glyph in index.inside(bar.x0, bar.y - em, bar.x1, bar.y + em)
            if 0.14 < (glyph.baseline - bar.y) / glyph.size < 0.52 and not glyph.tilt
        ]
        if not any(glyph.text.isalnum() for glyph in crossed):
            continue
        spare = max(min(g.x0 for g in crossed) - bar.x0, bar.x1 - max(g.x1 for g in crossed))
        size = crossed[0].size
        if spare < min(2 * size, max(size, 0.1 * bar.width)) and bar.height < 1.3 * size:
            for glyph in crossed:
                glyph.marks += (("struck", ""),)


def watermark_pens(texts: Sequence[tuple[Text, list[Glyph]]], index: Index, em: float) -> set[Pen]:
    """The pens of text that is slanted or pale, and is repeated, huge or laid across other text."""
    odd: defaultdict[Pen, list[tuple[Text, list[Glyph]]]] = defaultdict(list)
    for line, glyphs in texts:
        odd[glyphs[0].pen].append((line, glyphs))
    found = set()
    for pen, own in odd.items():
        slanted, pale = _is_slanted(own[0][0].tilt), is_pale(pen)
        text, copies = Counter(line.text for line, _ in own).most_common(1)[0]
        repeated = copies > 2 and copies > 0.3 * len(own) and len(text) > 2
        glyphs = [glyph for _, line in own for glyph in line if glyph.text != " "]
        across = sum(_lies_across(glyph, index) for glyph in glyphs[:200])
        is_over = len(glyphs) > 2 and across > 0.15 * min(200, len(glyphs))
        huge = pen.size > 2 * em
        stamped = slanted and (huge or (repeated and (pale or across)))
        tiled = pale and repeated and across > 3
        if stamped or tiled or (pale and is_over and (slanted or huge)):
            found.add(pen)
    # With nothing under it, it is the page's text.
    alone = all(glyph.pen in found or glyph.text == " " for glyph in index.glyphs)
    return set() if alone else found


def may_be_watermark(glyph: Glyph) -> bool:
    return is_pale(glyph.pen) or _is_slanted(glyph.tilt)


def is_pale(pen: Pen) -> bool:
    return _PALE < pen.shade < 0.98


def _is_slanted(tilt: float) -> bool:
    return 8 < tilt % 90 < 82


def _lies_across(glyph: Glyph, index: Index) -> bool:
    return any(not may_be_watermark(other) for other in _around(glyph, index))


def _around(glyph: Glyph, index: Index) -> list[Glyph]:
    """The glyphs that stand in about the same place, and the glyph itself."""
    (x, y), reach = glyph.point(0.5, 0.3), 0.3 * glyph.size
    return index.inside(x - reach, y - reach, x + reach, y + reach)
