"""What a child can be asked to do. `DocumentPool` describes each."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pagemill.core.blocks import Block, Box
from pagemill.core.doubts import Doubt
from pagemill.core.errors import InputError
from pagemill.core.messages import Image
from pagemill.documents.builtin import language_packs
from pagemill.documents.check.page import check_page
from pagemill.documents.check.types import Checked, CheckMode
from pagemill.documents.formats.page import DocumentPage, OpenDocument, extent, geometry, turned_box
from pagemill.documents.formats.pdf import Pdf, PdfPage, rough_colours
from pagemill.documents.imaging import png
from pagemill.documents.imaging.page_image import PageImage
from pagemill.documents.imaging.pixels import turned, without_idle_colour
from pagemill.documents.layer.layer import Layer
from pagemill.documents.layer.neighbours import Neighbours, neighbours
from pagemill.documents.layer.reader import LayerReader
from pagemill.documents.layer.soundness import flaw
from pagemill.documents.placing import searchable
from pagemill.documents.placing.page import place_text
from pagemill.documents.placing.types import PageText, PlacedPage
from pagemill.documents.types import (
    ATTACHMENTS,
    DocumentInfo,
    Prepared,
    Reading,
    Reason,
    Reroute,
    TextLayerMode,
    View,
)
from pagemill.documents.worker import reading, routing
from pagemill.documents.worker.open_documents import OpenDocumentCache

_FIGURE_PAGE_SIDE = 2400
"""Figures are cut as if from a page of this many pixels, which is about 200 dpi."""
_MOST_PICTURED = 0.1
_MOST_NAMES = 10


def inspect(document: OpenDocument) -> DocumentInfo:
    labels = document.labels() if isinstance(document, Pdf) else ()
    return DocumentInfo(document.pages, document.format, labels)


def check_whole(document: OpenDocument) -> None:
    if not document.is_whole():
        raise InputError("damaged", "The file is cut short. Copy or download it again.")


def prepare(
    document: OpenDocument, number: int, mode: TextLayerMode, view: View | None
) -> Prepared:
    image = PageImage(_page(document, number), view)
    decision = routing.decide(image, mode)
    text = _reference_text(decision.layer) if view else None
    doubts = _attachment_doubts(image.page)
    if decision.route == "image" and view:
        return replace(_rendered(image, view, decision.reason, text), doubts=doubts)
    rotation = decision.layer.rotation if decision.layer else 0
    upright = geometry(image.page, rotation)
    return Prepared(decision.route, decision.reason, upright, [], text, doubts=doubts)


def render(document: OpenDocument, number: int, view: View) -> Prepared:
    return _rendered(PageImage(_page(document, number), view), view, Reason.RENDERED, None)


@rough_colours()
def read_layer(
    document: OpenDocument, number: int, has_model: bool, force: bool, use_neighbours: bool
) -> Reading | Reroute:
    page = _page(document, number)
    layer = routing.layer_of(page)
    if layer is None or not isinstance(document, Pdf):
        return Reading([], geometry(page, 0)) if force else Reroute(Reason.NO_LAYER)
    nearby = (lambda: neighbours(document, number)) if use_neighbours else Neighbours
    found = reading.from_layer(layer, nearby, has_model, force)
    if isinstance(found, Reading):
        return _with_attachments(found, page)
    return replace(found, reading=found.reading and _with_attachments(found.reading, page))


def read_builtin(
    document: OpenDocument,
    number: int,
    keep_layer: bool,
    languages: Sequence[str] = (),
    hint: str | None = None,
) -> Reading:
    packs = language_packs.chosen(languages, hint)
    page = _page(document, number)
    layer = routing.layer_of(page) if keep_layer else None
    if layer and reading.keeps_words(layer):
        found = reading.from_layer_and_image(layer, LayerReader(layer), Neighbours())
        return _with_attachments(found, page)
    return _with_attachments(reading.from_image(PageImage(page), packs), page)


def check(
    document: OpenDocument,
    number: int,
    rotation: int,
    replies: Sequence[Sequence[Block]],
    mode: CheckMode,
) -> Checked:
    return check_page(_page(document, number), rotation, replies, mode)


def place(document: OpenDocument, number: int, text: PageText, only_new: bool) -> PlacedPage:
    return place_text(_page(document, number), text, only_new)


def extend_pdf(documents: OpenDocumentCache, out: Path, *arguments: Any) -> None:
    sheets, facts = arguments
    searchable.extend(out, sheets, facts, documents.get, documents.passwords)


def plain_text(document: OpenDocument, number: int) -> str:
    layer = routing.layer_of(_page(document, number))
    return layer.text if layer and not flaw(layer) else ""


def crop(document: OpenDocument, number: int, rotation: int, box: Box) -> Image:
    page = _page(document, number)
    x0, y0, x1, y1 = turned_box(box, -rotation)
    left, top = (min(0.999, max(0.0, edge)) for edge in (min(x0, x1), min(y0, y1)))
    box = left, top, min(1.0, max(x0, x1, left + 0.001)), min(1.0, max(y0, y1, top + 0.001))
    side = min(max(page.width, page.height), 1.5 * min(page.width, page.height))
    scale = min(page.finest_scale, _FIGURE_PAGE_SIDE / max(side, *extent(page, box)))
    return png.encode(turned(without_idle_colour(page.draw(scale, box)), rotation))


def _page(document: OpenDocument, number: int) -> DocumentPage:
    if not 0 <= number < document.pages:
        raise InputError("damaged", f"The file has no page {number + 1}. Replace or repair it.")
    return document.page(number)


def _with_attachments(found: Reading, page: DocumentPage) -> Reading:
    return replace(found, doubts=found.doubts + _attachment_doubts(page))


def _attachment_doubts(page: DocumentPage) -> tuple[Doubt, ...]:
    names = page.attachments() if isinstance(page, PdfPage) else []
    if not names:
        return ()
    listed = ", ".join(" ".join(name.split())[:80] for name in names[:_MOST_NAMES])
    more = f" and {len(names) - _MOST_NAMES} more" * (len(names) > _MOST_NAMES)
    message = f"Attached files were not read: {listed}{more}. Extract them to have them read."
    return (Doubt(ATTACHMENTS, message),)


def _rendered(image: PageImage, view: View, reason: str, text: str | None) -> Prepared:
    tiles = image.tiles(view)
    if isinstance(image.page, PdfPage) and image.page.incomplete:
        reason += "; part of the page is damaged and could not be drawn"
    upright = geometry(image.page, (image.rotation + view.turn) % 360)
    has_print = image.has_print or (image.letters.sideways and image.letters.plenty)
    return Prepared("image", reason, upright, tiles, text, has_print)


def _reference_text(layer: Layer | None) -> str | None:
    """The text to check a reply against. None for old OCR, or if pictures may add text."""
    return layer.text if layer and not layer.scanned and layer.pictured < _MOST_PICTURED else None
