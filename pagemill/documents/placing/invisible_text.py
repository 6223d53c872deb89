"""Writes placed words as PDF text that draws nothing, in a font that serves for any script."""

import math
import re
import struct
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import zip_longest

import pymupdf

from pagemill.documents.builtin.line_ink import usual_width
from pagemill.documents.placing.types import PlacedPage, PlacedWord
from pagemill.documents.writing_systems import has_right_to_left, is_right_to_left, is_unspaced

_ASCENT, _DESCENT = 780, -220
_LEFT_TO_RIGHT = re.compile(r"[A-Za-z\d]+(?:[.,:/-][A-Za-z\d]+)*|.", re.DOTALL)
_CODES = 0xFFFF
_NEARLY_LEVEL = 0.09
"""The sine of about five degrees."""


def add_object(document: pymupdf.Document, entries: str, stream: bytes | None = None) -> int:
    """Add a dictionary, or a stream that is to be compressed. Returns its number."""
    number: int = document.get_new_xref()
    document.update_object(number, f"<<{entries}>>")
    if stream is not None:
        document.update_stream(number, stream)
    return number


class InvisibleFont:
    """Numbers characters as they are used. All share one glyph, and `finish` says what they are."""

    def __init__(self, document: pymupdf.Document) -> None:
        self._document = document
        self.number = add_object(document, "")
        self.name = f"Pagemill{self.number}"
        self._codes: dict[str, int] = {}

    def content(self, page: PlacedPage, to_pdf: Sequence[float]) -> bytes:
        """The operators that set the words which the page's own layer lacks, in reading order."""
        lines = ([w for w in line if not w.in_layer] for b in page.blocks for line in b.lines)
        shown = "\n".join(f"BT 3 Tr\n{''.join(self._line(line))}ET" for line in lines if line)
        return f"q {_numbers(*to_pdf, digits=6)} cm\n{shown}\nQ\n".encode() if shown else b""

    def finish(self) -> None:
        document, characters = self._document, list(self._codes)
        widths = " ".join(str(round(1000 * _advance(character))) for character in characters)
        program = _true_type()
        file = add_object(document, f"/Length1 {len(program)}", program)
        descriptor = add_object(
            document,
            f"/Type/FontDescriptor/FontName/Invisible/Flags 4/FontBBox[0 {_DESCENT} 1000 {_ASCENT}]"
            f"/ItalicAngle 0/Ascent {_ASCENT}/Descent {_DESCENT}/CapHeight 700/StemV 80"
            f"/FontFile2 {file} 0 R",
        )
        glyphs = add_object(document, "", b"\0\1" * (len(characters) + 1))
        inner = add_object(
            document,
            "/Type/Font/Subtype/CIDFontType2/BaseFont/Invisible"
            "/CIDSystemInfo<</Registry(Adobe)/Ordering(Identity)/Supplement 0>>"
            f"/FontDescriptor {descriptor} 0 R/CIDToGIDMap {glyphs} 0 R/W[1[{widths}]]",
        )
        meanings = add_object(document, "", _to_unicode(characters))
        document.update_object(
            self.number,
            "<</Type/Font/Subtype/Type0/BaseFont/Invisible/Encoding/Identity-H"
            f"/DescendantFonts[{inner} 0 R]/ToUnicode {meanings} 0 R>>",
        )

    def _line(self, words: Sequence[PlacedWord]) -> Iterator[str]:
        """Set a line on a straight baseline, since viewers end a line where that moves."""
        dx, dy = _direction(words)
        leftward = is_right_to_left(" ".join(word.text for word in words))
        if leftward:  # Viewers expect the order of the print, and reverse it themselves.
            words = sorted(words, key=lambda word: word.start[0] * dx + word.start[1] * dy)
        size = words[0].size
        yield f"/{self.name} {_numbers(size)} Tf\n"
        origin = None
        for word, following in zip_longest(words, words[1:]):
            along, across = _offset(word.start, origin or word.start, dx, dy)
            if origin is None or abs(across) > 0.3 * size:  # The line is curved.
                origin, along = word.start, 0
            text = word.text + "-" * (word.has_hyphen and not word.text.endswith("-"))
            width = math.dist(word.start, word.end)
            place = origin[0] + along * dx, origin[1] + along * dy
            yield f"{_numbers(dx, dy, dy, -dx, digits=5)} {_numbers(*place)} Tm "
            yield self._shown(_as_printed(text), width / size)
            if following:
                gap = _offset(following.start, word.end, dx, dy)[0] / size
                yield self._shown(" ", min(max(gap, 0.05), 1))
            elif not (word.continues or is_unspaced(text[-1])):
                yield self._shown(" ", 0.1)
            yield "\n"

    def _shown(self, text: str, ems: float) -> str:
        for character in text:
            if len(self._codes) < _CODES:
                self._codes.setdefault(character, len(self._codes) + 1)
        codes = "".join(f"{self._codes.get(character, 0):04x}" for character in text)
        return f"{_numbers(max(1, 100 * ems / sum(map(_advance, text))))} Tz <{codes}> Tj "


def _direction(words: Sequence[PlacedWord]) -> tuple[float, float]:
    """The way that a line runs. One that is nearly level is made so, or Poppler splits words."""
    (x, y), (far_x, far_y) = words[0].start, words[0].end
    if not (length := math.dist((x, y), (far_x, far_y))):
        return 1, 0
    dx, dy = (far_x - x) / length, (far_y - y) / length
    if min(abs(dx), abs(dy)) < _NEARLY_LEVEL:
        axis = round(dx), round(dy)
        if abs(_offset(words[-1].end, (x, y), *axis)[1]) < 0.6 * words[0].size:
            return axis
    return dx, dy


def _offset(point: Sequence[float], origin: Sequence[float], dx: float, dy: float) -> list[float]:
    x, y = point[0] - origin[0], point[1] - origin[1]
    return [x * dx + y * dy, y * dx - x * dy]


def _advance(character: str) -> float:
    """Even a combining mark has a width, as viewers drop characters that lie on each other."""
    return max(0.25, usual_width(character))


def _as_printed(word: str) -> str:
    word = unicodedata.normalize("NFC", word)
    return "".join(reversed(_LEFT_TO_RIGHT.findall(word))) if has_right_to_left(word) else word


def _numbers(*values: float, digits: int = 2) -> str:
    return " ".join(f"{value:.{digits}f}".rstrip("0").rstrip(".") for value in values)


def _to_unicode(characters: Sequence[str]) -> bytes:
    pairs = [
        f"<{code:04x}> <{character.encode('utf-16-be', 'replace').hex()}>\n"
        for code, character in enumerate(characters, 1)
    ]
    groups = (pairs[first : first + 100] for first in range(0, len(pairs), 100))
    return (
        "/CIDInit /ProcSet findresource begin 12 dict begin begincmap\n"
        "/CIDSystemInfo <</Registry (Adobe) /Ordering (UCS) /Supplement 0>> def\n"
        "/CMapName /Adobe-Identity-UCS def /CMapType 2 def\n"
        "1 begincodespacerange <0000> <ffff> endcodespacerange\n"
        + "".join(f"{len(group)} beginbfchar\n{''.join(group)}endbfchar\n" for group in groups)
        + "endcmap CMapName currentdict /CMap defineresource pop end end\n"
    ).encode()


def _true_type() -> bytes:
    """A font with one glyph: a diagonal, which has no area but gives viewers a box to highlight."""
    box = 0, _DESCENT, 480, _ASCENT
    glyph = struct.pack(">5h2H2B4h", 1, *box, 1, 0, 1, 1, 0, 480, _DESCENT, _ASCENT - _DESCENT)
    one = 1 << 16
    tables = {
        b"glyf": glyph,
        b"head": struct.pack(">4I2H16x4h2Hh4x", one, one, 0, 0x5F0F3CF5, 3, 1000, *box, 0, 8, 2),
        b"hhea": struct.pack(">I3hH4h14xH", one, _ASCENT, _DESCENT, 0, 480, 0, 0, 480, 1, 2),
        b"hmtx": struct.pack(">4H", 480, 0, 480, 0),
        b"loca": struct.pack(">3H", 0, 0, len(glyph) // 2),
        b"maxp": struct.pack(">I6H16x", one, 2, 2, 1, 0, 0, 1),
    }
    directory, body = struct.pack(">I4H", one, len(tables), 64, 2, 16 * len(tables) - 64), b""
    for tag, table in tables.items():
        padded = table + bytes(-len(table) % 4)
        checksum = sum(struct.unpack(f">{len(padded) // 4}I", padded)) % 2**32
        offset = 12 + 16 * len(tables) + len(body)
        directory += struct.pack(">4s3I", tag, checksum, offset, len(table))
        body += padded
    return directory + body
