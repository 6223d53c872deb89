"""A page's glyphs, each with its text and its place in the frame."""

import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from pagemill.documents.formats.painting import Item, Pen, Point, Run
from pagemill.documents.formats.typeface import Typeface
from pagemill.documents.layer import symbols
from pagemill.documents.layer.fonts import Claim, Verdict
from pagemill.documents.layer.symbols import UNKNOWN
from pagemill.documents.layout.frame import Frame

_LEVEL = 8
"""Text within this many degrees of the rest counts as level."""


@dataclass(slots=True, eq=False)
class Glyph:
    text: str
    x0: float
    x1: float
    baseline: float
    size: float
    pen: Pen
    step: int
    """How many shapes were painted before it."""
    tilt: float = 0
    """Clockwise degrees. A tilted glyph begins at `x0` and `baseline`, and is `x1 - x0` long."""
    suspect: Claim | None = None
    shifted: bool = False
    """A superscript or a subscript, which has been given its line's baseline and size."""
    marks: tuple[tuple[str, str], ...] = ()
    """The kind and target of each `Mark` on it."""

    def point(self, along: float, up: float) -> Point:
        """The place at a share of its length, and some ems above its baseline."""
        along, up = along * (self.x1 - self.x0), up * self.size
        if not self.tilt:
            return self.x0 + along, self.baseline - up
        cos, sin = math.cos(math.radians(self.tilt)), math.sin(math.radians(self.tilt))
        return self.x0 + along * cos + up * sin, self.baseline + along * sin - up * cos


class Claimed(NamedTuple):
    """A run's glyphs, each with all of the characters that the PDF gives for it."""

    run: Run
    items: Sequence[Item]
    claims: Sequence[Claim]


def claimed(run: Run) -> Claimed:
    _, _, _, numbers, codes, _ = zip(*run.items, strict=True)
    if min(numbers) >= 0 and min(codes) >= 0 and max(codes) <= sys.maxunicode:
        return Claimed(run, run.items, list(zip(numbers, map(chr, codes), strict=True)))
    items: list[Item] = []
    claims: list[Claim] = []
    for item, glyph, code in zip(run.items, numbers, codes, strict=True):
        text = chr(code) if 0 <= code <= sys.maxunicode else ""
        if glyph < 0 and claims:
            claims[-1] = claims[-1][0], claims[-1][1] + text
        else:
            items.append(item)
            claims.append((max(0, glyph), text))
    return Claimed(run, items, claims)


def placed(
    runs: Sequence[Claimed],
    verdicts: Mapping[Typeface, Mapping[Claim, Verdict]],
    frame: Frame,
    vertical: bool,
) -> list[Glyph]:
    """The glyphs that no clip removes, in the order of painting."""
    found: list[Glyph] = []
    for _, group in groupby(runs, lambda each: id(each.run.actual)):
        glyphs: list[Glyph] = []
        for each in group:
            glyphs += _placed(each, verdicts[each.run.pen.face], frame, vertical)
        found += _actual(glyphs, each.run.actual[0]) if each.run.actual and glyphs else glyphs
    return [glyph for glyph in found if glyph.text]


def _placed(
    each: Claimed, verdicts: Mapping[Claim, Verdict], frame: Frame, vertical: bool
) -> Iterator[Glyph]:
    run, items, claims = each
    pen, step, (a, b, c, d, e, f) = run.pen, run.step, run.matrix
    size, stretch, turned = pen.size, pen.stretch, frame.turn or frame.skew
    tilt = (pen.angle + frame.turn + frame.skew + 180) % 360 - 180
    # In a column of Chinese or Japanese, a glyph stands across its line.
    stacked = (vertical or pen.in_columns) and abs(tilt + 90) < _LEVEL
    tilt = tilt + 90 * pen.in_columns if not stacked else 0
    tilt = tilt if abs(tilt) > _LEVEL else 0
    left, top, right, bottom = run.clip
    if abs(pen.angle) < _LEVEL:
        left, top, right, bottom = left - size / 2, top, right, bottom + 0.6 * size
    else:
        left, top, right, bottom = left - size, top - size, right + size, bottom + size
    for (u, v, advance, _, _, _), claim in zip(items, claims, strict=True):
        x, y = a * u + c * v + e, b * u + d * v + f
        if not (left <= x <= right and top <= y <= bottom):
            continue
        if turned:
            x, y = frame.point(x, y)
        if stacked:
            x, y, length = x - 0.88 * size, y - 0.2 * size, size
        else:
            length = abs(advance) * stretch
        verdict = verdicts[claim]
        suspect = claim if verdict.suspect else None
        yield Glyph(verdict.text, x, x + length, y, size, pen, step, tilt, suspect)


def _actual(glyphs: list[Glyph], actual: str) -> list[Glyph]:
    """Apply the text that a PDF gives for several glyphs together, unless they say it better."""
    text, drawn = symbols.cleaned(actual), "".join(glyph.text for glyph in glyphs)
    unclear = UNKNOWN in drawn or any(glyph.suspect for glyph in glyphs)
    shaped = any("\u0590" <= c < "\u1d00" or c in "\u200c\u200d" for c in text)
    # Capitals are often mapped to the small letters that they were typed as.
    recased = text != drawn and text.lower() == drawn.lower()
    if UNKNOWN in text or not (unclear or shaped or recased or text == "\u00ad"):
        return glyphs
    main = max(glyphs, key=lambda glyph: glyph.x1 - glyph.x0)
    if not unclear and " " in text.strip() and text.split() == drawn.split():
        return glyphs
    x0, x1 = min(glyph.x0 for glyph in glyphs), max(glyph.x1 for glyph in glyphs)
    text = " ".join(text.split()) or text
    return [Glyph(text, x0, x1, main.baseline, main.size, main.pen, main.step, main.tilt)]


def lines(glyphs: Sequence[Glyph]) -> list[list[Glyph]]:
    """Group glyphs that are painted one after another along a line."""
    found: list[list[Glyph]] = []
    anchor = last = None
    for glyph in glyphs:
        if anchor and last and glyph.tilt == last.tilt:
            size = glyph.size if glyph.size > anchor.size else anchor.size
            if glyph.tilt:
                near = math.dist(last.point(1, 0), (glyph.x0, glyph.baseline)) < 0.9 * size
            else:
                near = (
                    -0.7 * size < glyph.baseline - anchor.baseline < 0.7 * size
                    and last.x0 - 1.2 * size < glyph.x1
                    and glyph.x0 < last.x1 + 1.2 * size
                )
            if near:
                found[-1].append(glyph)
                last = glyph
                anchor = glyph if glyph.size >= 0.9 * anchor.size else anchor
                continue
        found.append([glyph])
        anchor = last = glyph
    return found
