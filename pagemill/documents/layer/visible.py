"""The words that a reader of the page sees in its text layer, with their marks."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median

from pagemill.documents.layer import glyphs, indices, paint_order, proofreading, scripts, words
from pagemill.documents.layer.check_boxes import with_boxes
from pagemill.documents.layer.glyphs import Glyph
from pagemill.documents.layer.layer import Layer
from pagemill.documents.layer.paint_order import Index
from pagemill.documents.layer.symbols import UNKNOWN
from pagemill.documents.layout.pieces import Text, usual_size

_MOST_BULLETS = 60


class VisibleText:
    """Build it once for a layer, because it changes the layer's glyphs."""

    def __init__(self, layer: Layer) -> None:
        self._layer = layer
        self.watermarks: list[Text] = []
        self.unsure: list[Text] = []
        """Words with glyphs whose text is not known. A symbol that is left out has no text."""
        self.words = self._scanned() if layer.scanned else self._digital()

    def _scanned(self) -> list[Text]:
        """Even out sizes and drop styles, since OCR programs stretch a font to fit each word."""
        found = _spelt(words.grouped(glyphs.lines(self._layer.glyphs), scanned=True))
        usual = usual_size(found)
        evened = []
        for word in found:
            size = usual if 0.65 < word.size / usual < 1.45 else word.size
            baseline = word.y1 - 0.2 * word.size
            if not word.tilt:
                word.y0, word.y1 = baseline - 0.8 * size, baseline + 0.2 * size
            evened.append(replace(word, size=size, bold=False, monospaced=False, marks=()))
        return evened

    def _digital(self) -> list[Text]:
        layer = self._layer
        found: Sequence[Glyph] = layer.glyphs
        em = median([glyph.size for glyph in found] or [10])
        found = self._without_watermarks(found, em)
        bars, links = paint_order.bars(layer.painting.shapes, layer.frame), layer.page.links()
        strokes = bars + paint_order.slashes(layer.painting.shapes, layer.frame)
        if strokes or links:
            index = Index(found)
            paint_order.strike(index, strokes, em)
            for box, address in links:
                for glyph in index.inside(*layer.frame.box(box)):
                    glyph.marks += (("link", address),)
            found = indices.with_fractions(index, bars, em)
        lines = indices.with_strays(glyphs.lines(found), em)
        shapes = (layer.frame.box(box) for shape in layer.painting.shapes for box in shape.parts)
        grouped = words.grouped(lines, scanned=False, shapes=shapes)
        suspected = any(v.suspect for font in layer.verdicts.values() for v in font.values())
        if suspected:
            proofreading.mend(layer, grouped)
        scripts.join_broken_words(lines)
        spelt = _spelt(grouped)
        _mend_ring_bullets(spelt)
        suspects = {
            text: word
            for text, word in zip(spelt, grouped, strict=True)
            if suspected and any(glyph.suspect for glyph in word)
        }
        return self._settled(with_boxes(layer, spelt, bars, em), suspects)

    def _without_watermarks(self, found: Sequence[Glyph], em: float) -> Sequence[Glyph]:
        odd = [glyph for glyph in found if paint_order.may_be_watermark(glyph)]
        if not odd:
            return found
        lines = [
            (words.spelt(line, 0), line)
            for line in glyphs.lines(odd)
            if any(glyph.text != " " for glyph in line)
        ]
        pens = paint_order.watermark_pens(lines, Index(found), em)
        self.watermarks = [text for text, line in lines if line[0].pen in pens]
        return [glyph for glyph in found if glyph.pen not in pens]

    def _settled(self, found: list[Text], suspects: dict[Text, list[Glyph]]) -> list[Text]:
        """Make a symbol that opens a line a bullet, and leave out those of a map or an ornament."""
        if not suspects:
            return found
        is_symbol = proofreading.symbol_test(list(suspects.values()))
        symbols = {text for text, word in suspects.items() if is_symbol(word)}
        written = [text for text in found if text not in symbols]
        self.unsure = [text for text in written if text in suspects]
        symbols &= set(found)
        columns = {round(symbol.x0 / symbol.size) for symbol in symbols}
        if len(symbols) > _MOST_BULLETS and len(columns) > 10:
            self.unsure += [replace(symbol, text="") for symbol in symbols]
            return written
        bullets: list[Text] = []
        for symbol in [text for text in found if text in symbols]:
            sides = {text.x > symbol.x for text in written if _are_close(symbol, text)}
            if sides == {True}:
                symbol.text, symbol.marks = "•", ()
                # Bullets that differ within one list may be ticks and crosses.
                column = [other for other in bullets if abs(other.x0 - symbol.x0) < symbol.size / 2]
                if any(
                    suspects[other][0].suspect != suspects[symbol][0].suspect for other in column
                ):
                    self.unsure.append(symbol)
                bullets.append(symbol)
                continue
            symbol.text, symbol.marks = UNKNOWN * bool(sides), ()
            if any(abs(text.y - symbol.y) < symbol.size / 2 for text in written):
                self.unsure.append(symbol)
        return [text for text in found if text.text]


def _spelt(grouped: Sequence[Sequence[Glyph]]) -> list[Text]:
    return [words.spelt(word, order) for order, word in enumerate(grouped)]


def _mend_ring_bullets(found: Sequence[Text]) -> None:
    """Word draws the bullets of a list's second level as the letter o in Courier."""
    for word, following in pairwise(found):
        if word.text == "o" and word.monospaced and not following.monospaced:
            apart = following.x0 - word.x1 > 0.5 * word.size and following.shared_height(word) > 0
            if apart and not any(other.x < word.x and _are_close(word, other) for other in found):
                word.text = "◦"


def _are_close(symbol: Text, text: Text) -> bool:
    return abs(text.y - symbol.y) < 0.6 * text.size and text.shared_width(symbol) > -2.5 * text.size
