"""What a PDF page paints, in order: runs of glyphs, and shapes. Places are in points."""

import ctypes
import math
import struct
from dataclasses import dataclass, field
from typing import Any, Literal

import cv2
import numpy as np
from pymupdf import mupdf

from pagemill.core.blocks import Box
from pagemill.documents.formats.typeface import Typeface

Point = tuple[float, float]
Matrix = tuple[float, float, float, float, float, float]
Item = tuple[float, float, float, int, int, int]
"""MuPDF's `fz_text_item`: x, y, the advance in ems, the glyph, its character and its code.

A ligature's later characters have the glyph -1, and a character's later glyphs the character -1.
"""
_ITEM = struct.Struct("fffiii")
THIN = 3.0
"""A shape that is no thicker than this is a line, and covers nothing."""
_SIMPLE_PATH = 600
"""In bytes. Larger paths are drawings, and not worth taking apart."""
_MOST_WALKED = 5000
_MOST_TYPEFACES = 200


@dataclass(frozen=True, eq=False, slots=True)
class Pen:
    """How some text is painted."""

    face: Typeface
    size: float
    stretch: float
    """The length of an advance of 1."""
    angle: float
    """Clockwise degrees from left to right."""
    in_columns: bool
    shade: float
    """As it would look on white paper, from 0 for black to 1."""
    visible: bool


@dataclass(slots=True)
class Run:
    pen: Pen
    items: list[Item]
    matrix: Matrix
    """From the items' places to the page."""
    clip: Box
    step: int
    """How many shapes were painted before it."""
    actual: list[str] | None
    """The text that the PDF gives for these glyphs. Runs that share it hold the same list."""

    def place(self, item: Item) -> Point:
        a, b, c, d, e, f = self.matrix
        return a * item[0] + c * item[1] + e, b * item[0] + d * item[1] + f


@dataclass(slots=True)
class Shape:
    kind: Literal["fill", "stroke", "image", "pattern"]
    box: Box
    shade: float = 0
    """As for a pen. An image that has colours of its own has 1."""
    opaque: bool = False
    """It hides what was painted before it."""
    pieces: list[list[Point]] = field(default_factory=list)
    """The points along each piece of a path. Empty for a filled rectangle, and for a drawing."""
    reach: float = 0
    """Half the width of a stroke."""
    even_odd: bool = True
    """Pieces of a fill that overlap leave a hole even if they run the same way round."""

    @property
    def parts(self) -> list[Box]:
        """The box of each piece."""
        if len(self.pieces) < 2:
            return [self.box]
        return [_around(piece, self.reach) for piece in self.pieces]

    def hides(self, point: Point) -> bool:
        """Whether an opaque shape paints over a point inside its box."""
        outlines = [np.array(piece, np.float32) for piece in self.pieces]
        if self.kind == "stroke":
            there_and_back = (np.vstack([line, line[::-1]]) for line in outlines)
            return any(cv2.pointPolygonTest(o, point, True) > -self.reach for o in there_and_back)
        around = (line for line in outlines if cv2.pointPolygonTest(line, point, False) > 0)
        winding = sum(1 if cv2.contourArea(line, oriented=True) > 0 else -1 for line in around)
        return not outlines or bool(winding % 2 if self.even_odd else winding)


@dataclass(frozen=True)
class Painting:
    runs: list[Run]
    shapes: list[Shape]


def record(drawing: mupdf.FzDisplayList, faces: dict[int, Typeface], paths: bool) -> Painting:
    """Replay a page. `faces` keeps its document's fonts, so that each is examined once."""
    if len(faces) > _MOST_TYPEFACES:
        faces.clear()
    recorder = _Recorder(faces, _box(drawing.fz_bound_display_list()), paths)
    everywhere = mupdf.FzRect(mupdf.FzRect.Fixed_INFINITE)
    mupdf.fz_run_display_list(drawing, recorder, mupdf.FzMatrix(), everywhere, mupdf.FzCookie())
    mupdf.fz_close_device(recorder)
    return Painting(recorder.runs, recorder.shapes)


class _Recorder(mupdf.FzDevice2):  # type: ignore[misc]
    """A MuPDF device. Its methods take MuPDF's arguments, which begin with the context."""

    def __init__(self, faces: dict[int, Typeface], page: Box, paths: bool) -> None:
        super().__init__()
        self.runs: list[Run] = []
        self.shapes: list[Shape] = []
        self._faces = faces
        self._page = page
        self._pens: dict[tuple[object, ...], Pen] = {}
        self._grey = mupdf.ll_fz_device_gray()
        self._opacities = [1.0]
        """For each open clip, mask and group: how opaque the paint in it can be."""
        self._clip: Box | None = None
        self._actual: list[list[str] | None] = [None]
        for name in vars(_Recorder):
            enable = getattr(self, f"use_virtual_{name}", None)
            if enable and (paths or name not in ("fill_path", "stroke_path")):
                enable()

    def fill_text(self, _: Any, text: Any, matrix: Any, *paint: Any) -> None:
        self._add_text(text, matrix, self._shade(*paint), paint[2] > 0)

    def stroke_text(self, _: Any, text: Any, _stroke: Any, matrix: Any, *paint: Any) -> None:
        self._add_text(text, matrix, self._shade(*paint), paint[2] > 0)

    def ignore_text(self, _: Any, text: Any, matrix: Any) -> None:
        self._add_text(text, matrix, 0, False)

    def clip_text(self, _: Any, text: Any, matrix: Any, _scissor: Any) -> None:
        self._add_text(text, matrix, 0, True)
        self._push(0.99)

    def fill_path(self, _: Any, path: Any, even_odd: int, matrix: Any, *paint: Any) -> None:
        self._add_path(path, 0, matrix, paint, bool(even_odd))

    def stroke_path(self, _: Any, path: Any, stroke: Any, matrix: Any, *paint: Any) -> None:
        width = stroke.linewidth * mupdf.ll_fz_matrix_expansion(matrix)
        self._add_path(path, max(0.1, width / 2), matrix, paint)

    def fill_image(self, _: Any, image: Any, matrix: Any, alpha: float, _params: Any) -> None:
        solid = alpha * self._opacities[-1] == 1 and not (image.mask or image.use_colorkey)
        self._add_image(
            matrix, 1, solid and abs(matrix.a * matrix.b) + abs(matrix.c * matrix.d) < 1
        )

    def fill_image_mask(self, _: Any, _image: Any, matrix: Any, *_paint: Any) -> None:
        self._add_image(matrix, 0, False)

    def fill_shade(self, _: Any, shade: Any, matrix: Any, *_paint: Any) -> None:
        self._add("pattern", _box(mupdf.ll_fz_bound_shade(shade, matrix)))

    def begin_tile(self, *_: Any) -> int:
        self._add("pattern", self._page)
        self._push(0.99)
        return 0

    def clip_path(self, _: Any, path: Any, _even_odd: int, matrix: Any, _scissor: Any) -> None:
        # Paint in any other clip need not fill its box, and so does not count as opaque.
        self._push(1 if mupdf.ll_fz_path_is_rect(path, matrix) else 0.99)

    def begin_mask(self, *_: Any) -> None:
        self._push(0.99)

    def begin_group(self, *arguments: Any) -> None:
        *_, blend, alpha = arguments
        self._push(alpha * (0.99 if blend else 1))

    def pop_clip(self, _: Any) -> None:
        self._opacities[1:] = self._opacities[1:-1]
        self._clip = None

    clip_stroke_path = clip_stroke_text = clip_image_mask = begin_mask
    end_group = end_tile = pop_clip

    def begin_metatext(self, _: Any, kind: int, text: str | None) -> None:
        is_actual = kind == mupdf.FZ_METATEXT_ACTUALTEXT and not self._actual[-1]
        self._actual.append([text or ""] if is_actual else self._actual[-1])

    def end_metatext(self, _: Any) -> None:
        self._actual[1:] = self._actual[1:-1]

    def _push(self, opacity: float) -> None:
        self._opacities.append(self._opacities[-1] * opacity)
        self._clip = None

    def _clipped(self, box: Box) -> Box:
        if self._clip is None:
            scissor = _box(mupdf.ll_fz_device_current_scissor(self.m_internal))
            self._clip = _shared(self._page, scissor)
        return _shared(box, self._clip)

    def _shade(self, space: Any, colour: Any, alpha: float, params: Any) -> float:
        grey = mupdf.ll_fz_convert_color(space, colour, self._grey, None, params)[0] if space else 0
        return round(1 - (1 - grey) * alpha * self._opacities[-1], 2)

    def _add(self, kind: Any, box: Box, shade: float = 0, opaque: bool = False) -> Shape | None:
        x0, y0, x1, y1 = box = self._clipped(box)
        if not (x0 <= x1 and y0 <= y1):
            return None
        self.shapes.append(Shape(kind, box, shade, opaque))
        return self.shapes[-1]

    def _add_image(self, matrix: Any, shade: float, opaque: bool) -> None:
        corners = _transformed([(0, 0), (0, 1), (1, 0), (1, 1)], _matrix(matrix))
        self._add("image", _around(corners, 0), shade, opaque)

    def _add_path(
        self, path: Any, reach: float, matrix: Any, paint: Any, even_odd: bool = True
    ) -> None:
        x0, y0, x1, y1 = _box(mupdf.ll_fz_bound_path(path, None, matrix))
        box = x0 - reach, y0 - reach, x1 + reach, y1 + reach
        opaque = paint[2] * self._opacities[-1] == 1
        opaque &= 2 * reach > THIN if reach else min(x1 - x0, y1 - y0) > THIN
        shape = self._add("stroke" if reach else "fill", box, self._shade(*paint), opaque)
        if not shape or (not reach and mupdf.ll_fz_path_is_rect(path, matrix)):
            return
        if len(self.shapes) < _MOST_WALKED and mupdf.ll_fz_packed_path_size(path) < _SIMPLE_PATH:
            shape.pieces, shape.reach = _WALKER.walk(path, _matrix(matrix)), reach
        shape.opaque &= bool(shape.pieces)
        shape.even_odd = even_odd

    def _add_text(self, text: Any, matrix: Any, shade: float, visible: bool) -> None:
        page = _matrix(matrix)
        span, clip = text.head, self._clipped(self._page)
        while span:
            if count := span.len:
                # One copy of the array costs a tenth of what the bindings' attributes would.
                items = ctypes.string_at(int(span.items.this), count * _ITEM.size)
                pen = self._pen(span, page, shade, visible)
                found = list(_ITEM.iter_unpack(items))
                self.runs.append(Run(pen, found, page, clip, len(self.shapes), self._actual[-1]))
            span = span.next

    def _pen(self, span: Any, page: Matrix, shade: float, visible: bool) -> Pen:
        font, own = span.font, span.trm
        address = int(font.this)
        key = address, own.a, own.b, own.c, own.d, span.wmode, page[:4], shade, visible
        if pen := self._pens.get(key):
            return pen
        (a, b), (c, d) = _transformed([(own.a, own.b), (own.c, own.d)], (*page[:4], 0, 0))
        if address not in self._faces:
            kept = mupdf.FzFont(mupdf.ll_fz_keep_font(font))
            self._faces[address] = Typeface(kept, flipped=a * d > b * c)
        face = self._faces[address]
        size = max(0.1, math.sqrt(abs(a * d - b * c)) * face.em)
        angle = math.degrees(math.atan2(b, a))
        pen = Pen(face, size, math.hypot(a, b), angle, bool(span.wmode), shade, visible)
        return self._pens.setdefault(key, pen)


class _Walker(mupdf.FzPathWalker2):  # type: ignore[misc]
    """Takes paths apart. MuPDF calls its other methods."""

    def __init__(self) -> None:
        super().__init__()
        self._pieces: list[list[Point]] = []
        self.use_virtual_moveto()
        self.use_virtual_lineto()
        self.use_virtual_curveto()
        self.use_virtual_closepath()

    def walk(self, path: Any, matrix: Matrix) -> list[list[Point]]:
        self._pieces = [[(0, 0)]]
        mupdf.ll_fz_walk_path(path, self.m_internal, self.m_internal)
        return [_transformed(piece, matrix) for piece in self._pieces if len(piece) > 1]

    def moveto(self, _: Any, x: float, y: float) -> None:
        self._pieces.append([(x, y)])

    def lineto(self, _: Any, x: float, y: float) -> None:
        self._pieces[-1].append((x, y))

    def curveto(self, _: Any, *points: float) -> None:
        (x0, y0), (x1, y1, x2, y2, x3, y3) = self._pieces[-1][-1], points
        middle = (x0 + 3 * (x1 + x2) + x3) / 8, (y0 + 3 * (y1 + y2) + y3) / 8
        self._pieces[-1] += [middle, (x3, y3)]

    def closepath(self, _: Any) -> None:
        self._pieces[-1].append(self._pieces[-1][0])


_WALKER = _Walker()


def _matrix(matrix: Any) -> Matrix:
    return matrix.a, matrix.b, matrix.c, matrix.d, matrix.e, matrix.f


def _box(rect: Any) -> Box:
    return rect.x0, rect.y0, rect.x1, rect.y1


def _shared(one: Box, other: Box) -> Box:
    return (
        max(one[0], other[0]),
        max(one[1], other[1]),
        min(one[2], other[2]),
        min(one[3], other[3]),
    )


def _around(points: list[Point], margin: float) -> Box:
    xs, ys = zip(*points, strict=True)
    return min(xs) - margin, min(ys) - margin, max(xs) + margin, max(ys) + margin


def _transformed(points: list[Point], matrix: Matrix) -> list[Point]:
    a, b, c, d, e, f = matrix
    return [(a * x + c * y + e, b * x + d * y + f) for x, y in points]
