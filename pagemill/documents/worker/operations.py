"""What a child can be asked to do."""

import functools
import io

import PIL.Image
import pymupdf

from pagemill.documents.types import DocumentInfo, Geometry, Prepared, Reading, Tile
from pagemill.engines.messages import Image
from pagemill.errors import InputError, NotADocument
from pagemill.ocr.blocks import WHOLE_PAGE, Block

PASSWORDS: list[str] = []


def _open(path):
    data = path.read_bytes()
    if b"%PDF-" in data[:1024]:
        document = pymupdf.open(stream=data, filetype="pdf")
        if document.needs_pass and not any(document.authenticate(p) for p in PASSWORDS):
            raise InputError("password", "The PDF needs a password.")
        if not len(document):
            raise InputError("damaged", "The PDF has no pages.")
        return document
    try:
        image = PIL.Image.open(io.BytesIO(data))
    except PIL.UnidentifiedImageError:
        if path.suffix.lower() in (".pdf", ".png", ".jpg", ".tif"):
            raise InputError("damaged" if data else "empty", "The file is unreadable.") from None
        raise NotADocument("not-a-document", "It is neither a PDF nor an image.") from None
    if image.format == "WEBP":
        image.save(buffer := io.BytesIO(), "PNG")
        data = buffer.getvalue()
    return pymupdf.open(stream=data)


def _pixels(page, side):
    scale = side / max(page.rect.width, page.rect.height)
    return page.get_pixmap(matrix=pymupdf.Matrix(scale, scale))


def _geometry(page):
    return Geometry(page.rect.width, page.rect.height, "pt")


def inspect(path):
    document = _open(path)
    return DocumentInfo(len(document), "pdf" if document.is_pdf else "png")


def prepare(path, number, text_layer, view):
    page = _open(path)[number]
    if text_layer != "never" and page.get_text().strip():
        return Prepared("text-layer", "sound text layer", _geometry(page), [], page.get_text())
    if _pixels(page, 1000).is_unicolor:
        return Prepared("blank", "no ink", _geometry(page), [])
    if view:
        return render(path, number, view)
    return Prepared("image", "no text layer", _geometry(page), [])


def render(path, number, view):
    page = _open(path)[number]
    image = Image(_pixels(page, view.longest_side).tobytes("png"))
    return Prepared("image", "no text layer", _geometry(page), [Tile(image, WHOLE_PAGE)])


def read_layer(path, number, has_model, force):
    page = _open(path)[number]
    w, h = page.rect.width, page.rect.height
    blocks = [
        Block("text", (b[0] / w, b[1] / h, b[2] / w, b[3] / h), " ".join(b[4].split()))
        for b in page.get_text("blocks")
    ]
    return Reading(blocks, _geometry(page))


@functools.cache
def _reader():
    from rapidocr import RapidOCR

    return RapidOCR(params={"Global.use_cls": False, "Global.log_level": "error"})


def read_builtin(path, number, keep_layer):
    page = _open(path)[number]
    pixels = _pixels(page, 1200)
    result = _reader()(pixels.tobytes("png"))
    blocks = []
    for quad, text in zip(result.boxes, result.txts, strict=True) if result.txts else ():
        quad = quad / (pixels.width, pixels.height)
        blocks.append(Block("text", (*quad.min(0).tolist(), *quad.max(0).tolist()), text))
    return Reading(blocks, _geometry(page))


def plain_text(path, number):
    return _open(path)[number].get_text()


def crop(path, number, rotation, box):
    page = _open(path)[number]
    clip = pymupdf.Rect(box) * pymupdf.Matrix(page.rect.width, page.rect.height)
    return Image(page.get_pixmap(clip=clip, dpi=150).tobytes("png"))
