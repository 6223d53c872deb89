"""Reads a page on the CPU: from its text layer, from its image, or from both."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from pagemill.core.blocks import WHOLE_PAGE, Block, Box
from pagemill.core.doubts import Doubt
from pagemill.documents.builtin import words as recognised
from pagemill.documents.builtin.scan import Scan
from pagemill.documents.builtin.sifting import sift
from pagemill.documents.check.page import check_page
from pagemill.documents.check.recognised import judge_lines
from pagemill.documents.formats.page import DocumentPage, geometry, turned_box
from pagemill.documents.formats.pdf import PdfPage
from pagemill.documents.imaging import ink
from pagemill.documents.imaging.page_image import PageImage
from pagemill.documents.imaging.pixels import grey
from pagemill.documents.layer.layer import Layer
from pagemill.documents.layer.layout_model import propose
from pagemill.documents.layer.neighbours import Neighbours
from pagemill.documents.layer.reader import LayerReader
from pagemill.documents.layer.soundness import flaw
from pagemill.documents.layout.frame import Frame
from pagemill.documents.layout.graphics import Graphics, drawing_scale
from pagemill.documents.layout.page import Layout, lay_out
from pagemill.documents.layout.pieces import PageWords, usual_size
from pagemill.documents.types import Reading, Reason, Reroute

NO_TEXT = "The page is not blank, but the built-in reader found no text on it."
FORMULAS = "The page has formulas, given here as plain characters. A model would give LaTeX."
INCOMPLETE = "Part of the page's content is damaged and could not be drawn, so text may be missing."

_UNCLEAR_TABLE = "The cells of a table or form may be wrongly divided. A model would do better."
_LEAST_SIDE = 900
_SMALLEST_GLYPH = 5
"""In pixels. A smaller measure comes from dots or dust."""


def from_layer(
    layer: Layer, nearby: Callable[[], Neighbours], has_model: bool, force: bool
) -> Reading | Reroute:
    if not force and (reason := flaw(layer)):
        return Reroute(reason)
    reader = LayerReader(layer)
    if not force:
        if has_model and reader.has_formulas:
            return Reroute(Reason.FORMULAS)
        if has_model and reader.doubts:
            return Reroute(Reason.UNMAPPED_GLYPHS)
        if reader.is_poor_ocr():
            return Reroute(Reason.POOR_OCR)
        if reader.lacks_text():
            # With no model the built-in reader comes next, and it would read the same lines again.
            goes_on = not has_model and keeps_words(layer)
            whole = from_layer_and_image(layer, reader, nearby()) if goes_on else None
            return Reroute(Reason.TEXT_IN_PICTURES, whole)
    warnings = reader.warnings + [FORMULAS] * reader.has_formulas + _damage(layer.page)
    layout = lay_out(reader.page_words(nearby(), reader.labels), partial(propose, layer))
    if has_model and not force and layout.disputed_tables:
        return Reroute(Reason.TABLES)
    layout = replace(layout, blocks=layout.blocks + reader.watermarks)
    reading = _reading(layer.page, layout, layer.frame, layer.rotation, warnings, reader.doubts)
    if not (layer.scanned or (force and flaw(layer))):
        return replace(reading, confidence=reader.exact_share)
    # Old OCR is another reader's claim, and so is a layer whose letters are not those drawn.
    [verdict] = check_page(layer.page, layer.rotation, [reading.blocks], "sample").verdicts
    return replace(reading, confidence=verdict.confidence, doubts=reading.doubts + verdict.doubts)


def keeps_words(layer: Layer) -> bool:
    """Whether a layer's exact words are worth keeping beside what is read from the image."""
    # A layer that is only a stamp on a scan does not tell which way up the scan is.
    is_stamp = layer.pictured >= 0.85 and layer.characters <= 500
    return not (layer.scanned or is_stamp or flaw(layer))


def from_layer_and_image(layer: Layer, reader: LayerReader, nearby: Neighbours) -> Reading:
    sifted = sift(list(reader.pictured_lines()))
    layout = lay_out(reader.page_words(nearby, sifted.kept), partial(propose, layer))
    layout = replace(layout, blocks=layout.blocks + reader.watermarks)
    warnings = sifted.warnings + reader.warnings + _damage(layer.page)
    confidence, doubts = judge_lines(sifted, reader.characters)
    doubts += reader.doubts + sifted.doubts(layer.page, layer.rotation)
    reading = _reading(layer.page, layout, layer.frame, layer.rotation, warnings, doubts)
    return replace(reading, confidence=confidence and confidence * reader.exact_share)


def from_image(image: PageImage, packs: Sequence[str]) -> Reading:
    page, found = image.page, image.overview_ink
    glyph = max(_SMALLEST_GLYPH, ink.glyph_height(found) or 10)
    # Faint text may lie outside the ink that was noticed, so only a vast page is cropped.
    box = ink.bounds(found, 12 * glyph) if found.size > 3 * image.ink.size else WHOLE_PAGE
    scan = Scan(page, box, image.rotation, glyph * page.width / found.shape[1], _LEAST_SIDE)
    sifted = sift(list(scan.lines(packs)))
    lines, warnings = sifted.kept, sifted.warnings + _damage(page)
    if not lines:
        figure = Block("figure", turned_box(ink.bounds(found, 0), image.rotation), "")
        is_empty = image.blank or (sifted.shows_through and not sifted.foreign)
        blocks, warnings = ([], warnings) if is_empty else ([figure], warnings or [NO_TEXT])
        return Reading(blocks, geometry(page, image.rotation), tuple(warnings))
    frame = recognised.levelling_frame(page, lines, image.rotation)
    words = recognised.placed_words(lines, frame)
    pixels = frame.image(grey(page.draw(drawing_scale(*frame.size, usual_size(words)))))
    graphics = Graphics(pixels, frame.size[0], words, digital=False)
    page_words = PageWords(*frame.size, words, False, graphics.rules, graphics.pictures())
    rotation = (
        image.rotation if recognised.is_vertical(lines, frame, image.rotation) else frame.turn
    )
    confidence, doubts = judge_lines(sifted)
    doubts += sifted.doubts(page, rotation)
    reading = _reading(page, lay_out(page_words), frame, rotation, warnings, doubts)
    return replace(reading, confidence=confidence)


def _damage(page: DocumentPage) -> list[str]:
    return [INCOMPLETE] if isinstance(page, PdfPage) and page.incomplete else []


def _reading(
    page: DocumentPage,
    layout: Layout,
    frame: Frame,
    rotation: int,
    warnings: list[str],
    doubts: tuple[Doubt, ...],
) -> Reading:
    def placed(box: Box) -> Box:
        x0, y0, x1, y1 = (round(float(e), 5) for e in turned_box(frame.on_page(box), rotation))
        return x0, y0, x1, y1

    blocks = [replace(block, box=placed(block.box)) for block in layout.blocks]
    tables = (Doubt("unclear-table", _UNCLEAR_TABLE, placed(b)) for b in layout.doubtful_tables)
    return Reading(blocks, geometry(page, rotation), tuple(warnings), (*doubts, *tables))
