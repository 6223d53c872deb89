"""Decides quickly how a page is to be read. What needs a closer look is left to the reader."""

from dataclasses import dataclass

from pagemill.documents.formats.page import DocumentPage, damaged
from pagemill.documents.formats.pdf import PdfPage
from pagemill.documents.imaging.page_image import PageImage
from pagemill.documents.layer.layer import Layer
from pagemill.documents.layer.soundness import flaw
from pagemill.documents.types import Reason, Route, TextLayerMode


@dataclass(frozen=True)
class Decision:
    route: Route
    reason: Reason
    layer: Layer | None = None
    """The text layer, if it is sound or is to be used regardless."""


def decide(image: PageImage, mode: TextLayerMode) -> Decision:
    layer = None if mode == "never" else layer_of(image.page, paths=False)
    if layer is None:
        return _by_image(image, Reason.LAYERS_OFF if mode == "never" else Reason.NO_LAYER)
    if mode == "always":
        return Decision("text-layer", Reason.LAYERS_FORCED, layer)
    if reason := flaw(layer):
        return _by_image(image, reason)
    if _is_stamped_scan(layer, image):
        return Decision("image", Reason.STAMPED_SCAN, layer)
    return Decision("text-layer", Reason.SOUND_OCR if layer.scanned else Reason.SOUND_LAYER, layer)


def _by_image(image: PageImage, reason: Reason) -> Decision:
    return Decision("blank", Reason.BLANK) if is_blank(image) else Decision("image", reason)


def layer_of(page: DocumentPage, paths: bool = True) -> Layer | None:
    layer = Layer(page, paths) if isinstance(page, PdfPage) else None
    return layer if layer and layer.characters else None


def is_blank(image: PageImage) -> bool:
    """Whether the page is blank. Raises if it is empty only because it could not be drawn."""
    page = image.page
    if not image.blank or not isinstance(page, PdfPage):
        return image.blank
    if page.incomplete:
        raise damaged("the page's content cannot be decoded")
    # Only a scan has dust.
    return page.has_images or int(image.pixels.max()) - int(image.pixels.min()) < 3


def _is_stamped_scan(layer: Layer, image: PageImage) -> bool:
    """Whether the layer is only a head or stamp over a scan with many more letters."""
    if layer.pictured < 0.3 or layer.characters > 500:
        return False
    return image.letters.upright and image.letters.beside > layer.characters + 100
