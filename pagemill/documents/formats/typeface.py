"""A font program as MuPDF has loaded it: its glyphs' drawings, and what it calls them itself."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from statistics import median

import cv2
import numpy as np
from pymupdf import mupdf

from pagemill.documents.formats.page import Pixels

EM = 40
"""The size at which glyphs are drawn, in pixels."""

_BOLD = re.compile(r"bold|black|heavy|demi|-medi|[-.]bd|\.B$|cmbx|sfbx", re.IGNORECASE)
_ITALIC = re.compile(r"ital|obli|-\w*It$|\.B?I$|cm(bx)?ti|cmsl|sfti", re.IGNORECASE)
_MONOSPACED = re.compile(r"mono(?!type)|courier|consol|menlo|cmtt|sftt|monl", re.IGNORECASE)


@dataclass(frozen=True)
class Drawing:
    """A glyph's ink, cropped, with its edges in ems above the baseline."""

    pixels: Pixels
    top: float
    bottom: float
    width: float


class Typeface:
    def __init__(self, font: mupdf.FzFont, flipped: bool = False) -> None:
        """`flipped` says that the page draws the glyphs upside down, to set them upright."""
        self._font = font
        self.name: str = re.sub(r"^[A-Z]{6}\+", "", mupdf.fz_font_name(font))
        self.bold = bool(mupdf.fz_font_is_bold(font) or _BOLD.search(self.name))
        self.italic = bool(mupdf.fz_font_is_italic(font) or _ITALIC.search(self.name))
        self.monospaced = bool(_MONOSPACED.search(self.name))
        self._is_type3 = bool(font.m_internal.t3procs)
        self.em = self._type3_em() if self._is_type3 else 1.0
        """The size of its letters at a font size of 1. A Type 3 font may have any scale."""
        self._flipped = flipped and self._is_type3

    def glyph(self, character: str) -> int:
        """The glyph that the program itself has for a character, or 0."""
        if self._is_type3:
            return 0
        return int(mupdf.ll_fz_encode_character(self._font.m_internal, ord(character)))

    def characters(self, glyph: int) -> list[str]:
        """The characters that the program itself has a glyph for, by its table or its names."""
        if self._is_type3:
            return []
        named = mupdf.fz_unicode_from_glyph_name_strict(mupdf.fz_get_glyph_name2(self._font, glyph))
        codes = self._codes.get(glyph, []) + [named] * (named > 0)
        return [chr(code) for code in codes if code <= 0x10FFFF]

    def draw(self, glyph: int) -> Drawing | None:
        """None if the glyph has no ink."""
        scale = EM / self.em
        matrix = mupdf.FzMatrix(scale, 0, 0, scale if self._flipped else -scale, 0, 0)
        reach = mupdf.FzIrect(-4 * EM, -4 * EM, 4 * EM, 4 * EM)
        with suppress(mupdf.FzErrorBase):
            pixmap = mupdf.fz_render_glyph_pixmap(self._font, glyph, matrix, reach, 8)
            if (own := pixmap.m_internal) and own.w and own.h:
                samples = np.frombuffer(mupdf.fz_pixmap_samples_memoryview(pixmap), np.uint8)
                return _cropped(samples.reshape(own.h, own.w, own.n)[..., -1], own.y)
        return None

    @cached_property
    def _codes(self) -> dict[int, list[int]]:
        codes = defaultdict(list)
        for entry in mupdf.fz_enumerate_font_cmap2(self._font):
            codes[entry.gid].append(entry.ucs)
        return codes

    def _type3_em(self) -> float:
        advances = (mupdf.fz_advance_glyph(self._font, glyph, 0) for glyph in range(256))
        usual = median([advance for advance in advances if advance > 0] or [0.5])
        return 1.0 if 0.15 < usual < 2 else float(2 * usual)


def _cropped(pixels: Pixels, top: int) -> Drawing | None:
    left, above, width, height = cv2.boundingRect((pixels > 40).view(np.uint8))
    if not width:
        return None
    ink = pixels[above : above + height, left : left + width].copy()
    return Drawing(ink, -(top + above) / EM, -(top + above + height) / EM, width / EM)
