"""Builds a searchable PDF, some pages at a time. Each step is appended to the file."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pymupdf
from pymupdf import mupdf

from pagemill.core.errors import InputError
from pagemill.documents import clock
from pagemill.documents.formats.page import OpenDocument
from pagemill.documents.formats.pdf import Pdf
from pagemill.documents.formats.raster import Raster
from pagemill.documents.placing.image_pages import add_image_page
from pagemill.documents.placing.invisible_text import InvisibleFont, add_object
from pagemill.documents.placing.types import PdfFacts, PdfSheet, PlacedPage

_MOST_HELD = 200 * 2**20
"""Bytes of images in memory, past which they are written out."""
_INVISIBLE, _CLIPPING = 3, 4


def extend(
    out: Path,
    sheets: Sequence[PdfSheet],
    facts: PdfFacts,
    opened: Callable[[Path], OpenDocument],
    passwords: Sequence[str],
) -> None:
    """Add pages to `out`. For one PDF, `out` begins as a copy of it, and gains only text."""
    if facts.original and not out.exists():
        shutil.copyfile(facts.original, out)
    writer = _Writer(out, passwords)
    for sheet in sheets:
        clock.restart()
        if not facts.original:
            if sheet.number <= writer.document.page_count:
                continue  # A child saved it, and then crashed.
            writer.add_page(sheet, opened)
        if sheet.text:
            writer.add_text(writer.document[sheet.number - 1], sheet.text)
        if writer.held > _MOST_HELD:
            writer.save()
            writer = _Writer(out, passwords)
    if facts.is_last:
        writer.describe(facts.info, facts.labels)
    writer.save()


class _Writer:
    def __init__(self, path: Path, passwords: Sequence[str]) -> None:
        self._path = path
        self.document = pymupdf.open(path, filetype="pdf") if path.exists() else pymupdf.open()
        if self.document.needs_pass:
            any(map(self.document.authenticate, passwords))
        self.held = 0
        self._font: InvisibleFont | None = None

    def add_page(self, sheet: PdfSheet, opened: Callable[[Path], OpenDocument]) -> None:
        try:
            source = opened(sheet.path)
            if isinstance(source, Raster):
                self.held += add_image_page(self.document, source, sheet.path, sheet.index)
            elif isinstance(source, Pdf):
                own = source.page(sheet.index).source.parent
                self.document.insert_pdf(own, from_page=sheet.index, to_page=sheet.index)
        except InputError:
            if not sheet.has_failed:
                raise
            self.document.new_page()  # The pages after it keep their numbers.

    def add_text(self, page: pymupdf.Page, text: PlacedPage) -> None:
        if text.old_layer == "keep" and all(word.in_layer for word in text.words()):
            return
        document, own = self.document, mupdf.pdf_page_from_fz_page(page.this)
        font = self._font = self._font or InvisibleFont(document)
        if text.old_layer != "keep":
            _remove_text(own, everything=text.old_layer == "remove")
        contents = page.get_contents()
        if text.old_layer == "mask":
            # Viewers search and copy a span's ActualText in place of its glyphs.
            opening = add_object(document, "", b"/Span<</ActualText( )>>BDC\n")
            contents = [opening, *contents, add_object(document, "", b"\nEMC\n")]
        to_screen = mupdf.FzMatrix()
        mupdf.pdf_page_transform(own, mupdf.FzRect(), to_screen)
        unit = pymupdf.Matrix(page.rect.width / text.width, page.rect.height / text.height)
        # It goes first, where no state that the page's own content leaves behind can move it.
        to_pdf = unit * ~pymupdf.Matrix(*(getattr(to_screen, name) for name in "abcdef"))
        shown = font.content(text, list(to_pdf))
        contents.insert(0, add_object(document, "", shown))
        references = " ".join(f"{number} 0 R" for number in contents)
        document.xref_set_key(page.xref, "Contents", f"[{references}]")
        resources = mupdf.pdf_dict_get_inheritable(own.obj(), mupdf.pdf_new_name("Resources"))
        if not mupdf.pdf_is_dict(resources):
            resources = mupdf.pdf_dict_put_dict(own.obj(), mupdf.pdf_new_name("Resources"), 1)
        reference = mupdf.pdf_new_indirect(own.doc(), font.number, 0)
        mupdf.pdf_dict_putp(resources, f"Font/{font.name}", reference)

    def describe(self, info: Mapping[str, str], labels: Mapping[int, str]) -> None:
        """Add the catalogue's title and author, and the printed page numbers."""
        document = self.document
        if info:
            document.set_metadata({**(document.metadata or {}), **info})
        catalog = document.pdf_catalog()
        if labels and document.xref_get_key(catalog, "PageLabels")[0] == "null":
            entries = " ".join(
                f"{index}<</P{pymupdf.get_pdf_str(labels.get(index + 1, f'[{index + 1}]'))}>>"
                for index in range(document.page_count)
            )
            document.xref_set_key(catalog, "PageLabels", f"<</Nums[{entries}]>>")

    def save(self) -> None:
        with clock.paused(), self.document as document:
            if self._font:
                self._font.finish()
            if document.name and not document.is_repaired:
                if document.is_dirty:
                    document.saveIncr()
                return
            whole = self._path.with_suffix(".whole")
            document.save(whole, encryption=mupdf.PDF_ENCRYPT_KEEP)
        whole.replace(self._path)


def _remove_text(page: mupdf.PdfPage, everything: bool) -> None:
    """Rewrite a page's content without its invisible text, or without any that is only text."""

    class Filter(mupdf.PdfSanitizeFilterOptions2):  # type: ignore[misc]
        def text_filter(self, *arguments: Any) -> int:
            mode = arguments[6]
            return int(mode == _INVISIBLE or (everything and mode < _CLIPPING))

    text_filter = Filter()
    text_filter.use_virtual_text_filter()
    # Forms are copied first, because other pages may show them too.
    options = pymupdf._make_PdfFilterOptions(instance_forms=1, sanitize=1, sopts=text_filter)
    mupdf.pdf_filter_page_contents(page.doc(), page, options)
