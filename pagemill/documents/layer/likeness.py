"""Compares a glyph's drawing with the same character in the fonts that ship with MuPDF."""

import string
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray
from pymupdf import mupdf

from pagemill.documents.formats.typeface import EM, Drawing, Typeface

Vectors = NDArray[np.float32]

_SIDE = 24
_CELLS = 6
_MARGIN = EM // 10
_DIRECTIONS = np.maximum(
    0, 1 - abs(((np.arange(64)[:, None] + 0.5) / 8 - np.arange(8) + 4) % 8 - 4)
).astype(np.float32)
"""For each of 64 angles, its shares in the nearest two of 8 directions."""
_SIGNS = "−±×÷≤≥≠≈∼≡∞°′″‰§¶†‡©®™€£¥¢•·→←↑↓↔⇒√∑∏∫∂∇∈⊂∩∪∀∃✓✗☐☑☒■●○▲▼▶◀◆★"
_GREEK = "αβγδεζηθλμξπρστφχψωΓΔΘΛΞΠΣΦΨΩ"
_REPERTOIRE = string.ascii_letters + string.digits + "!#$%&()*+,-./:;<=>?@[]{}’“”" + _SIGNS + _GREEK
"""The characters that a glyph can be recognised as."""
_ALIKE = ("Il1|ı", "Oo0οО", "gɡ", "aɑα", "-−–—", "'’‘′", '"”“″', "•●·■", "*∗", "~∼", "φϕ", "εϵ∈")
"""Fonts draw any of these like another, as in old-style figures and small capitals."""
_TEXT_FONTS = (
    *("Times-Roman", "Times-Bold", "Times-Italic", "Times-BoldItalic", "Courier"),
    *("Helvetica", "Helvetica-Bold", "Helvetica-Oblique", "Helvetica-BoldOblique"),
    *("Symbol", "ZapfDingbats"),
)


@dataclass(frozen=True)
class Look:
    """A glyph as numbers."""

    edges: Vectors
    """Which way its outline runs in each part of its box. Weight and serifs change that little."""
    place: Vectors
    """Its proportions, and then its top, bottom and width in ems."""


def looks(drawings: Sequence[Drawing]) -> list[Look]:
    if not drawings:
        return []
    squares = [
        cv2.resize(
            cv2.copyMakeBorder(
                drawing.pixels, _MARGIN, _MARGIN, _MARGIN, _MARGIN, cv2.BORDER_CONSTANT
            ),
            (_SIDE, _SIDE),
            interpolation=cv2.INTER_AREA,
        )
        for drawing in drawings
    ]
    sheet = cv2.GaussianBlur(np.vstack(squares).astype(np.float32), (3, 3), 0)
    across, down = cv2.Sobel(sheet, -1, 1, 0), cv2.Sobel(sheet, -1, 0, 1)
    strength, angle = cv2.cartToPolar(across, down)
    maps = _DIRECTIONS[(angle * (32 / np.pi)).astype(np.uint8) & 63] * strength[..., None]
    step = _SIDE // _CELLS
    size = _CELLS, len(maps) // step
    halves = [cv2.resize(maps[..., n : n + 4], size, interpolation=cv2.INTER_AREA) for n in (0, 4)]
    cells = np.concatenate(halves, axis=2).reshape(-1, _CELLS, _CELLS, 8)
    spread = (np.eye(_CELLS) + 0.35 * (np.eye(_CELLS, k=1) + np.eye(_CELLS, k=-1))).astype("f")
    cells = spread @ (spread @ cells).transpose(0, 2, 1, 3)
    edges = cells.reshape(len(drawings), -1) ** 0.7
    edges /= np.maximum(1e-6, np.linalg.norm(edges, axis=1, keepdims=True))
    return [Look(row, _place(drawing)) for row, drawing in zip(edges, drawings, strict=True)]


def distance(look: Look, text: str) -> float | None:
    """How unlike a character a glyph looks, from 0. None if there is nothing to compare with."""
    known = _forms(text) if len(text) == 1 else None
    return float(_distances(look, known).min()) if known else None


def nearest(look: Look) -> tuple[str, float]:
    """The character that a glyph is most like, by its size and height too, and the distance."""
    characters, known = _repertoire()
    distances = _distances(look, known) + 0.4 * ((known.place - look.place)[:, 1:] ** 2).sum(axis=1)
    return characters[distances.argmin()], float(distances.min())


def _place(drawing: Drawing) -> Vectors:
    proportions = np.log((drawing.width + 0.15) / (drawing.top - drawing.bottom + 0.15))
    return np.array([proportions, drawing.top, drawing.bottom, drawing.width], np.float32)


def _distances(look: Look, known: Look) -> Vectors:
    unlike: Vectors = 1 - known.edges @ look.edges + 0.15 * (known.place[:, 0] - look.place[0]) ** 2
    return unlike


@lru_cache(maxsize=2048)
def _forms(character: str) -> Look | None:
    """Every way in which a character may fairly be drawn."""
    plain = unicodedata.normalize("NFKC", character)
    forms = {character, plain, plain.upper()} | {c for row in _ALIKE if plain in row for c in row}
    found = [look for form in forms if len(form) == 1 for look in _examples(form)]
    return _stacked(found) if _examples(character) or (len(plain) == 1 and found) else None


@cache
def _repertoire() -> tuple[str, Look]:
    characters = "".join(character * len(_examples(character)) for character in _REPERTOIRE)
    return characters, _stacked([look for c in _REPERTOIRE for look in _examples(c)])


@lru_cache(maxsize=2048)
def _examples(character: str) -> list[Look]:
    glyphs = ((face, face.glyph(character)) for face in _faces())
    return looks([drawing for face, glyph in glyphs if glyph and (drawing := face.draw(glyph))])


def _stacked(found: Sequence[Look]) -> Look:
    return Look(np.stack([one.edges for one in found]), np.stack([one.place for one in found]))


@cache
def _faces() -> list[Typeface]:
    fonts = [mupdf.fz_new_base14_font(name) for name in _TEXT_FONTS]
    fonts += [mupdf.fz_new_builtin_font("Charis SIL", 0, italic) for italic in (0, 1)]
    fonts.append(mupdf.fz_encode_character_with_fallback(fonts[0], ord("☒"), 0, 0)[1])
    return [Typeface(font) for font in fonts]
