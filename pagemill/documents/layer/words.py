"""Glyphs as words."""

import math
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from statistics import median_low

from pagemill.core.blocks import Box
from pagemill.documents.layer import glyphs, indices, scripts, symbols
from pagemill.documents.layer.glyphs import Glyph
from pagemill.documents.layout.pieces import Mark, Text
from pagemill.documents.writing_systems import has_right_to_left, is_unspaced

_ACCENTS = dict(
    zip(
        "´`¨ˆ˜¯˘˙˚˝ˇ¸˛",
        "\u0301\u0300\u0308\u0302\u0303\u0304\u0306\u0307\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
"""TeX and typewriters draw an accent as a character of its own."""


def grouped(
    lines: Sequence[list[Glyph]], scanned: bool, shapes: Iterable[Box] = ()
) -> list[list[Glyph]]:
    """Each word's glyphs in logical order. A tilted line or a right-to-left phrase is one word."""
    words: list[list[Glyph]] = []
    tilted = []
    for line in lines:
        if line[0].tilt:
            tilted += [line] * any(glyph.text != " " for glyph in line)
            continue
        if not scanned:
            indices.settle(line)
        words += _words(line, scanned)
    text = "".join({glyph.text for word in words for glyph in word})
    if max(text, default="") >= "\u0590":
        if has_right_to_left(text):
            words = scripts.in_reading_order(words, list(shapes))
        if scripts.has_visual_order(words):
            words = [scripts.in_spoken_order(word) for word in words]
    return words + tilted


def plain_lines(found: Sequence[Glyph], scanned: bool) -> list[Text]:
    """A quick reading of glyphs, line by line."""
    lines: list[Text] = []
    for line in glyphs.lines(found):
        if words := grouped([line], scanned):
            text = spelt([glyph for word in words for glyph in word], len(lines))
            text.text = " ".join("".join(_texts(word)) for word in words)
            lines.append(text)
    return lines


def spelt(word: Sequence[Glyph], order: int) -> Text:
    main = word[len(word) // 2]
    if main.shifted:
        main = next((glyph for glyph in word if not glyph.shifted), main)
    texts = _texts(word)
    text, size, face = "".join(texts), main.size, main.pen.face
    if main.tilt:
        corners = [end.point(x, y) for x, end in ((0, word[0]), (1, word[-1])) for y in (-0.2, 0.8)]
        xs, ys = zip(*corners, strict=True)
        text = " ".join(text.split())
        return Text(min(xs), min(ys), max(xs), max(ys), text, size, order, tilt=round(main.tilt))
    faces = {glyph.pen.face for glyph in word}
    maths = 0
    if not text.isascii() or len(faces) > 1 or len(text) < 4 or symbols.is_maths_font(face.name):
        is_variable = len(text) < 4 and text[:1].isalpha()
        maths = sum(
            symbols.is_mathematical(glyph.text, glyph.pen.face.name)
            or (is_variable and _is_index(glyph))
            for glyph in word
        )
    marked = len(faces) > 1 or face.bold or face.italic or any(glyph.marks for glyph in word)
    return Text(
        min([glyph.x0 for glyph in word]),
        main.baseline - 0.8 * size,
        max([glyph.x1 for glyph in word]),
        main.baseline + 0.2 * size,
        text,
        size,
        order,
        face.bold,
        face.monospaced,
        maths,
        marks=tuple(_marks(word, texts)) if marked else (),
    )


def _is_index(glyph: Glyph) -> bool:
    """Whether it is an index in a formula. A raised digit may be a note's mark."""
    return glyph.shifted and glyph.text.isalnum() and glyph.text not in "⁰¹²³⁴⁵⁶⁷⁸⁹"


def _words(line: Sequence[Glyph], scanned: bool) -> list[list[Glyph]]:
    found: list[list[Glyph]] = []
    reach = 0.135 + (0 if scanned else _tracking(line))
    left = right = baseline = math.inf
    size, spaced = 0.0, False
    for glyph in line:
        text = glyph.text
        if text == " ":
            spaced = True
            continue
        x0, x1 = glyph.x0, glyph.x1
        em = glyph.size if glyph.size < size or not size else size
        gap = (x0 - right if x0 >= left else left - x1) / em
        if spaced:
            # A space that takes up no room, as inside a ligature, parts nothing.
            joins = -0.25 < gap < 0.04 and not scanned
        elif text < "\u0300":
            joins = gap < reach and abs(glyph.baseline - baseline) < 0.45 * em
        else:
            rides = unicodedata.category(text[0])[0] == "M"
            joins = gap < (0.5 if rides or is_unspaced(text) else reach)
            joins &= rides or abs(glyph.baseline - baseline) < 0.45 * em
        if joins and found:
            found[-1].append(glyph)
            left, right = x0 if x0 < left else left, x1 if x1 > right else right
        else:
            found.append([glyph])
            left, right, baseline = x0, x1, glyph.baseline
        size, spaced = glyph.size, False
    return found


def _tracking(line: Sequence[Glyph]) -> float:
    """The space between the letters of a letter-spaced line, in ems."""
    gaps = [
        (after.x0 - before.x1) / before.size
        for before, after in pairwise(line[:24])
        if before.text.isalpha() and after.text.isalpha()
    ]
    return min(0.4, max(0, median_low(gaps))) if len(gaps) > 3 else 0


def _texts(word: Sequence[Glyph]) -> list[str]:
    """What each glyph adds to its word's text."""
    texts = [glyph.text for glyph in word]
    if word[0].tilt:
        for place, (last, glyph) in enumerate(pairwise(word), 1):
            if math.dist(last.point(1, 0), glyph.point(0, 0)) > 0.18 * glyph.size:
                texts[place] = " " + glyph.text
        return texts
    texts[0] = texts[0].lstrip()
    text = "".join(texts)
    if text.isascii() and "`" not in text:
        return texts
    _combine_accents(word, texts)
    text = "".join(texts)
    composed = scripts.with_sara_am(unicodedata.normalize("NFC", text))
    if composed == text:
        return texts
    # Composing shortens a word a little, so a mark on a part of it may be a letter off.
    cut = min(len(texts), len(composed)) - 1
    return [*composed[:cut], composed[cut:], *[""] * (len(texts) - cut - 1)]


def _combine_accents(word: Sequence[Glyph], texts: list[str]) -> None:
    """Combine each separately drawn accent with the letter under it."""
    for place, accent in enumerate(word):
        if accent.text not in _ACCENTS:
            continue
        for other in (place + 1, place - 1):
            if (
                0 <= other < len(word)
                and texts[other].isalpha()
                and word[other].x0 < (accent.x0 + accent.x1) / 2 < word[other].x1
            ):
                texts[other] = texts[other].replace("ı", "i") + _ACCENTS[accent.text]
                texts[place] = ""
                break


def _marks(word: Sequence[Glyph], texts: Sequence[str]) -> Iterator[Mark]:
    marks = [set(glyph.marks) for glyph in word]
    for _, group in groupby(range(len(word)), lambda place: word[place].text == " "):
        places = list(group)
        for kind in ("bold", "italic"):
            for place in _emphasised(word, places, kind):
                marks[place].add((kind, ""))
    for mark in set().union(*marks):
        start = 0
        for has, group in groupby(range(len(word)), lambda place: mark in marks[place]):  # noqa: B023
            end = start + sum(len(texts[place]) for place in group)
            if has and end > start:
                yield Mark(start, end, *mark)
            start = end


def _emphasised(word: Sequence[Glyph], places: list[int], kind: str) -> list[int]:
    """The places in bold or italics. A variable, or a part of a word, does not count."""
    styled = [place for place in places if getattr(word[place].pen.face, kind)]
    letters = [place for place in places if word[place].text.isalnum() and not word[place].shifted]
    if not styled or symbols.is_maths_font(word[styled[0]].pen.face.name):
        return []
    if is_unspaced(word[styled[0]].text) or set(styled).issuperset(letters):
        return styled
    return []
