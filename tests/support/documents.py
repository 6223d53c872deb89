"""Makers of PDFs and images for tests. Each returns the path that it wrote."""

import io
from pathlib import Path

import pymupdf
from PIL import Image

LETTER = pymupdf.Rect(0, 0, 612, 792)
BODY = pymupdf.Rect(72, 110, 540, 720)


def text_pdf(path: Path, pages: list[str]) -> Path:
    """A born-digital PDF. An empty string makes a blank page."""
    with pymupdf.open() as document:
        for text in pages:
            _write(document.new_page(width=LETTER.width, height=LETTER.height), text, 12)
        return save(document, path)


def scan_pdf(path: Path, pages: list[str]) -> Path:
    """A PDF of page images, with no text layer."""
    with pymupdf.open() as document:
        for text in pages:
            page = document.new_page(width=LETTER.width, height=LETTER.height)
            page.insert_image(page.rect, stream=encoded(page_image(text)))
        return save(document, path)


def scan_image(path: Path, text: str) -> Path:
    """A page image in the format that the path's extension names."""
    path.parent.mkdir(parents=True, exist_ok=True)
    page_image(text).save(path)
    return path


def page_image(text: str, dpi: int = 120, font_size: float = 14) -> Image.Image:
    with pymupdf.open() as document:
        page = document.new_page(width=LETTER.width, height=LETTER.height)
        _write(page, text, font_size)
        return photograph(page, dpi)


def photograph(page: pymupdf.Page, dpi: int = 120) -> Image.Image:
    pixmap = page.get_pixmap(dpi=dpi, colorspace=pymupdf.csGRAY)
    return Image.frombytes("L", (pixmap.width, pixmap.height), pixmap.samples)


def encoded(image: Image.Image, image_format: str = "PNG", **options: object) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def save(document: pymupdf.Document, path: Path, **options: object) -> Path:
    """The same document always gives the same bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(document.tobytes(garbage=3, deflate=True, no_new_id=True, **options))
    return path


def _write(page: pymupdf.Page, text: str, font_size: float) -> None:
    if text and page.insert_textbox(BODY, text, fontsize=font_size, fontname="helv") < 0:
        raise ValueError("the text does not fit on one page")


def html_page(
    document: pymupdf.Document, html: str, css: str = "", rect: pymupdf.Rect = BODY
) -> pymupdf.Page:
    """Add a letter page that shows this HTML."""
    page = document.new_page(width=LETTER.width, height=LETTER.height)
    page.insert_htmlbox(rect, html, css="* { font-family: serif; font-size: 11pt; }" + css)
    return page


def endless_pdf(path: Path, pages: list[str | None], drawing: str = "q Q") -> Path:
    """Each `None` is a page that repeats its drawing 10 ** 12 times, through nested forms."""
    with pymupdf.open() as document:
        inner = None
        for _ in range(13):
            form = document.get_new_xref()
            resources = f"/Resources<</XObject<</F {inner} 0 R>>>>" if inner else ""
            document.update_object(form, f"<</Subtype/Form/BBox[0 0 612 792]{resources}>>")
            document.update_stream(form, b"/F Do " * 10 if inner else drawing.encode())
            inner = form
        for text in pages:
            page = document.new_page(width=LETTER.width, height=LETTER.height)
            _write(page, text or "x", 12)
            if text is None:
                document.xref_set_key(page.xref, "Resources", f"<</XObject<</F {inner} 0 R>>>>")
                document.update_stream(page.get_contents()[0], b"/F Do")
        return save(document, path)
