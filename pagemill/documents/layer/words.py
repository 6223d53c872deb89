"""A text layer's characters as placed words."""

import math
import unicodedata
from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import median_low
from typing import Any

import pymupdf

from pagemill.documents.formats.pdf import TextLine
from pagemill.documents.layer import glyphs
from pagemill.documents.layer.layer import Layer, span_text
from pagemill.documents.layout.pieces import Text
from pagemill.documents.writing_systems import SUPERSCRIPTS, has_right_to_left, is_unspaced


@dataclass(slots=True)
class _Style:
    font: str
    size: float
    bold: bool
    monospaced: bool


@dataclass(slots=True)
class _Glyph:
    text: str
    x0: float
    x1: float
    baseline: float
    style: _Style
    shifted: bool = False
    """A superscript or a subscript, which has been given its line's baseline and size."""


def placed_words(layer: Layer) -> list[Text]:
    """Group glyphs into words, in the order of painting and in the layer's frame."""
    words: list[Text] = []
    pending: list[_Glyph] = []

    def finish() -> None:
        if pending:
            words.append(_word(pending, len(words)))
            pending.clear()

    for line in layer.page.glyph_lines:
        if tilt := layer.tilt(line):
            finish()
            words += _tilted(line, layer, tilt, len(words))
            continue
        if layer.scanned:
            finish()
        found = _glyphs(line, layer, pending[-1] if pending else None)
        tracking = _tracking(found)
        for glyph in found:
            if glyph.text.isspace() or (pending and not _touches(pending[-1], glyph, tracking)):
                finish()
            if not glyph.text.isspace():
                pending.append(glyph)
    finish()
    return _without_overprinting(words)


def _glyphs(line: TextLine, layer: Layer, previous: _Glyph | None) -> list[_Glyph]:
    frame = layer.frame
    turned = frame.turn or frame.skew
    found = []
    for span in line["spans"]:
        style = _style(span)
        for character in span["chars"]:
            text = glyphs.meaning(character["c"], style.font)
            # MuPDF's own guesses at spaces also split letter-spaced words.
            if not text or (character["synthetic"] and not layer.scanned):
                continue
            x0, y0, x1, y1 = frame.box(character["bbox"]) if turned else character["bbox"]
            if layer.vertical:
                baseline = (y0 + y1) / 2 + 0.3 * style.size
            else:
                baseline = (frame.point(*character["origin"]) if turned else character["origin"])[1]
            found.append(_Glyph(text, x0, x1, baseline, style))
    if found and not layer.scanned:
        main = sorted(found, key=lambda glyph: glyph.style.size)[len(found) * 3 // 4]
        if (
            previous
            and abs(found[0].x0 - previous.x1) < main.style.size < previous.style.size
            and len(found) < 8
        ):
            main = previous
        for small, run in groupby(found, lambda glyph: glyph.style.size < 0.86 * main.style.size):
            if small:
                _settle(list(run), main)
    return found


def _settle(run: list[_Glyph], main: _Glyph) -> None:
    """Put raised or lowered glyphs on their line, as superscripts so that `10²` is not `102`."""
    lone = sum(glyph.text.isalpha() for glyph in run) == 1
    size, baseline, bold = main.style.size, main.baseline, main.style.bold
    for glyph in run:
        rise = (baseline - glyph.baseline) / size
        if 0.1 < abs(rise) < 0.65:
            if rise > 0.2 and (lone or not glyph.text.isalpha()):
                glyph.text = glyph.text.translate(SUPERSCRIPTS)
            glyph.baseline, glyph.shifted = baseline, True
            glyph.style = _Style(glyph.style.font, size, bold, False)


def _style(span: dict[str, Any]) -> _Style:
    font, size, count = span["font"], span["size"], len(span["chars"])
    x0, y0, x1, y1 = span["bbox"]
    if count > 3 and max(x1 - x0, y1 - y0) > 3 * size * count:  # A Type 3 font with its own scale.
        size = 2 * max(x1 - x0, y1 - y0) / count
    bold = span["flags"] & pymupdf.TEXT_FONT_BOLD or glyphs.BOLD_FONT.search(font)
    return _Style(font, max(size, 0.1), bool(bold), bool(glyphs.MONOSPACED_FONT.search(font)))


def _tracking(found: list[_Glyph]) -> float:
    """The space between the letters of a letter-spaced line, in ems."""
    gaps = [
        (after.x0 - before.x1) / before.style.size
        for before, after in pairwise(found[:24])
        if before.text.isalpha() and after.text.isalpha()
    ]
    return min(0.4, max(0, median_low(gaps))) if len(gaps) > 3 else 0


def _touches(last: _Glyph, glyph: _Glyph, tracking: float) -> bool:
    size = min(last.style.size, glyph.style.size)
    gap = max(glyph.x0 - last.x1, last.x0 - glyph.x1)
    if abs(glyph.baseline - last.baseline) > 0.45 * size:
        return False
    return gap < (0.5 if is_unspaced(glyph.text[0]) else 0.135 + tracking) * size


def _word(found: list[_Glyph], order: int) -> Text:
    main = found[len(found) // 2]
    text = "".join(glyph.text for glyph in found)
    if not text.isascii() or "`" in text:
        text = _right_to_left(found) if has_right_to_left(text) else _with_accents(found)
    size = main.style.size
    is_variable = len(text) < 4 and text[:1].isalpha()
    maths = sum(
        glyphs.is_mathematical(glyph.text, glyph.style.font)
        or (is_variable and glyph.shifted and glyph.text.isalnum() and glyph.text.isascii())
        for glyph in found
    )
    return Text(
        min(glyph.x0 for glyph in found),
        main.baseline - 0.8 * size,
        max(glyph.x1 for glyph in found),
        main.baseline + 0.2 * size,
        "•" if text == "\ufffd" and not maths else unicodedata.normalize("NFC", text),
        size,
        order,
        main.style.bold,
        main.style.monospaced,
        maths,
    )


def _with_accents(found: list[_Glyph]) -> str:
    """Spell a word, combining each separately drawn accent with the letter under it."""
    texts = [glyph.text for glyph in found]
    for place, accent in enumerate(found):
        if accent.text not in glyphs.ACCENTS:
            continue
        for other in (place + 1, place - 1):
            if (
                0 <= other < len(found)
                and texts[other].isalpha()
                and found[other].x0 < (accent.x0 + accent.x1) / 2 < found[other].x1
            ):
                texts[other] = texts[other].replace("ı", "i") + glyphs.ACCENTS[accent.text]
                texts[place] = ""
                break
    return "".join(texts)


def _right_to_left(found: list[_Glyph]) -> str:
    """Spell a right-to-left word by position, because PDFs store it in either order."""
    bases = sorted(
        (glyph for glyph in found if not _rides(glyph)), key=lambda glyph: -glyph.x0 - glyph.x1
    )
    if not bases:
        return "".join(glyph.text for glyph in found)
    clusters = [base.text for base in bases]
    for rider in filter(_rides, found):
        # A ligature's later letters have no width, and sit at its right edge.
        middle = (rider.x0 + rider.x1) / 2
        x = rider.x0 - 0.05 * rider.style.size if rider.text.isalpha() else middle
        nearest = min(
            range(len(bases)), key=lambda place: max(bases[place].x0 - x, x - bases[place].x1)
        )
        clusters[nearest] += rider.text
    runs = groupby(
        clusters, lambda text: not has_right_to_left(text) and (text.isalnum() or text in ".,/:")
    )
    return "".join(_in_place(list(run)) if forwards else "".join(run) for forwards, run in runs)


def _in_place(run: list[str]) -> str:
    """Undo the reversal of a number or Latin word, but not of the punctuation after it."""
    text = "".join(run)
    core = text.rstrip(".,/:")
    return core[::-1] + text[len(core) :]


def _rides(glyph: _Glyph) -> bool:
    """Whether a glyph sits on another: a combining mark, or a ligature's later letter."""
    return glyph.x1 - glyph.x0 < 0.01 * glyph.style.size or unicodedata.combining(glyph.text[0]) > 0


def _tilted(line: TextLine, layer: Layer, tilt: float, order: int) -> list[Text]:
    text = " ".join("".join(map(span_text, line["spans"])).split())
    size = max(_style(span).size for span in line["spans"])
    box = layer.frame.box(line["bbox"])
    return (
        [Text(*box, text, size, order, tilt=tilt)] if text and all(map(math.isfinite, box)) else []
    )


def _without_overprinting(words: list[Text]) -> list[Text]:
    """Drop words that are painted again a little aside, for shadows or false bold."""
    seen: dict[str, list[Text]] = {}
    kept = []
    for word in words:
        same = seen.setdefault(word.text, [])
        slack = min(0.2 * word.size, 0.4 * word.width)
        if not any(
            abs(word.y0 - other.y0) < slack > abs(word.x0 - other.x0) for other in same[-200:]
        ):
            same.append(word)
            kept.append(word)
    return kept
