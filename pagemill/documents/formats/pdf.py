"""PDFs, through MuPDF."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, cast

import numpy as np
import pymupdf
from pymupdf import mupdf

from pagemill.core.blocks import WHOLE_PAGE, Box
from pagemill.core.errors import InputError
from pagemill.core.escaping import storable
from pagemill.documents import limits
from pagemill.documents.formats import endings, jpeg2000
from pagemill.documents.formats.page import Pixels, damaged
from pagemill.documents.formats.painting import Painting, record
from pagemill.documents.formats.pdf_labels import page_labels
from pagemill.documents.formats.typeface import Typeface

_WEB_ADDRESS = re.compile(r"(https?://|mailto:)(\S.*)", re.IGNORECASE)
# MuPDF draws what it can and only warns of the rest. Healthy files warn too, but not of these.
_LOST_CONTENT = re.compile(
    r"^(?:\w+ error: |zlib error|read error|premature end|padding truncated|ignoring zlib"
    r"|content stream is not a stream|cannot (?:load|find|draw)|non-page object|jbig2dec error"
    r"|openjpeg error|jpeg error|encountered syntax errors)",
    re.MULTILINE | re.IGNORECASE,
)

pymupdf.TOOLS.mupdf_display_errors(False)


class Pdf:
    """An open PDF. Opening refuses one that is locked, damaged or over a limit."""

    format = "pdf"

    def __init__(self, path: Path, passwords: Sequence[str]) -> None:
        self._path = path
        try:
            self._document = pymupdf.open(path, filetype="pdf")
        except pymupdf.FileDataError:
            raise damaged("it has no readable PDF structure") from None
        if self._document.needs_pass and not any(map(self._document.authenticate, passwords)):
            tried = "none of those given opens it" if passwords else "none was given"
            raise InputError(
                "password",
                f"The PDF needs a password, and {tried}. "
                "Set PAGEMILL_PDF_PASSWORD or use --password-file.",
            )
        self.pages: int = self._document.page_count
        if not self.pages:
            raise damaged("no page can be found in it")
        limits.check_pages(self.pages)
        self._refuse_wrappers()
        self._incomplete: set[int] = set()
        """The pages that could not be drawn whole. MuPDF warns of each image only once."""
        self._faces: dict[int, Typeface] = {}

    def page(self, number: int) -> "PdfPage":
        pymupdf.TOOLS.mupdf_warnings(reset=True)
        page = self._document.load_page(number)
        limits.check_content(_content_size(page))
        return PdfPage(page, self._incomplete, self._faces)

    def labels(self) -> tuple[str | None, ...]:
        return page_labels(self._document)

    def is_whole(self) -> bool:
        return endings.is_whole_pdf(self._path)

    def close(self) -> None:
        self._faces.clear()
        self._document.close()

    def _refuse_wrappers(self) -> None:
        """Refuse XFA forms and portfolios, whose only page says to use Acrobat."""
        catalog = self._document.pdf_catalog()
        if self._document.xref_get_key(catalog, "NeedsRendering")[1] == "true":
            raise InputError(
                "unsupported-format",
                "The PDF is a dynamic XFA form, whose content is not in its pages. "
                "Print it to a plain PDF with Acrobat.",
            )
        collection = self._document.xref_get_key(catalog, "Collection")[0] != "null"
        if collection and self._document.embfile_count():
            raise InputError(
                "unsupported-format",
                "The PDF is a portfolio of other files. Extract them and read those.",
            )


class PdfPage:
    """One PDF page. It is interpreted once, annotations included, and replayed for each use."""

    unit: Literal["pt", "px"] = "pt"
    finest_scale = math.inf

    def __init__(
        self, page: pymupdf.Page, incomplete: set[int], faces: dict[int, Typeface]
    ) -> None:
        self.source = page
        self._faces = faces
        self._list: pymupdf.DisplayList = page.get_displaylist()
        self.width: float = page.rect.width
        self.height: float = page.rect.height
        self._number: int = page.number
        self._incomplete = incomplete
        self._heed_warnings()

    @property
    def incomplete(self) -> bool:
        """Whether something on the page, as far as it has been drawn, could not be decoded."""
        return self._number in self._incomplete

    @property
    def has_images(self) -> bool:
        return bool(self.source.get_images())

    def draw(self, scale: float, box: Box = WHOLE_PAGE) -> Pixels:
        self._check_images()
        left, top = box[0] * self.width, box[1] * self.height
        across, down = box[2] * self.width - left, box[3] * self.height - top
        columns, rows = max(1, round(across * scale)), max(1, round(down * scale))
        zoom = pymupdf.Matrix(columns / across, rows / down)
        matrix = pymupdf.Matrix(1, 0, 0, 1, -left, -top) * zoom
        clip = None if box == WHOLE_PAGE else (left, top, left + across, top + down)
        pixmap = self._drawing(scale).get_pixmap(matrix=matrix, alpha=False, clip=clip)
        self._heed_warnings()
        samples = np.frombuffer(pixmap.samples, np.uint8)
        return samples.reshape(pixmap.height, pixmap.width, 3)[:rows, :columns]

    def painting(self, paths: bool) -> Painting:
        """What the page paints. Without `paths`, only its text and images."""
        return record(self._list.this, self._faces, paths)

    def links(self) -> list[tuple[Box, str]]:
        """The web and mail addresses that parts of the page lead to."""
        found = []
        with suppress(mupdf.FzErrorBase):
            first = mupdf.fz_load_links(self.source.this)
            link = first.m_internal
            while link:
                if parts := _WEB_ADDRESS.match(storable(link.uri or "")):
                    address = parts[1].lower() + parts[2]
                    found.append(
                        ((link.rect.x0, link.rect.y0, link.rect.x1, link.rect.y1), address)
                    )
                link = link.next
        return found

    def check_boxes(self) -> list[tuple[Box, bool]]:
        """The form's check boxes and radio buttons, and whether each is on."""
        found = []
        kinds = mupdf.PDF_WIDGET_TYPE_CHECKBOX, mupdf.PDF_WIDGET_TYPE_RADIOBUTTON
        unseen = mupdf.PDF_ANNOT_IS_HIDDEN | mupdf.PDF_ANNOT_IS_NO_VIEW
        widget = mupdf.pdf_first_widget(mupdf.pdf_page_from_fz_page(self.source.this))
        while widget.m_internal:
            if (
                mupdf.pdf_widget_type(widget) in kinds
                and not mupdf.pdf_annot_flags(widget) & unseen
            ):
                field, rect = mupdf.pdf_annot_obj(widget), mupdf.pdf_bound_widget(widget)
                shown = mupdf.pdf_to_name(mupdf.pdf_dict_gets(field, "AS"))
                state = shown or mupdf.pdf_field_value(field)
                found.append(((rect.x0, rect.y0, rect.x1, rect.y1), state not in ("", "Off")))
            widget = mupdf.pdf_next_widget(widget)
        return found

    def attachments(self) -> list[str]:
        """The names of the files that are attached to the page, or on page 1 to the document."""
        names = []
        with suppress(mupdf.FzErrorBase, RuntimeError, ValueError):
            document = self.source.parent
            for index in range(0 if self._number else document.embfile_count()):
                info = document.embfile_info(index)
                names.append(info["filename"] or info["name"])
            for note in self.source.annots([pymupdf.PDF_ANNOT_FILE_ATTACHMENT]):
                names.append(note.file_info["filename"])
        return [storable(name) for name in names]

    def _heed_warnings(self) -> None:
        if _LOST_CONTENT.search(pymupdf.TOOLS.mupdf_warnings(reset=True)):
            self._incomplete.add(self._number)

    def _drawing(self, scale: float) -> pymupdf.DisplayList:
        """The display list to draw, with JPEG 2000 images reduced where `scale` allows."""
        if jpeg2000.has_masters(self.source):
            images = (shape.box for shape in self.painting(False).shapes if shape.kind == "image")
            sides = (max(x1 - x0, y1 - y0) for x0, y0, x1, y1 in images)
            needed = 0.95 * scale * max([self.width, self.height, *sides])
            if copy := jpeg2000.with_reduced_masters(self.source, needed):
                return cast(pymupdf.DisplayList, copy[0].get_displaylist())
        return self._list

    def _check_images(self) -> None:
        for _, _, width, height, *_ in self.source.get_images():
            limits.check_image(width, height)


def _content_size(page: pymupdf.Page) -> int:
    """Count the page's decompressed drawing instructions in bytes, up to the limit."""
    if not page.get_contents():
        return 0
    own = mupdf.pdf_page_from_fz_page(page.this)
    with suppress(mupdf.FzErrorBase):  # Drawing the page will tell what is wrong.
        stream = mupdf.pdf_open_contents_stream(own.doc(), mupdf.pdf_page_contents(own))
        return int(mupdf.fz_skip(stream, limits.CONTENT_BYTES + 1))
    return 0


@contextmanager
def rough_colours() -> Iterator[None]:
    """Draw without colour profiles, which cost more than the drawing and change no letter."""
    mupdf.fz_disable_icc()
    try:
        yield
    finally:
        mupdf.fz_enable_icc()


def release_caches() -> None:
    """Drop the decoded images and fonts that MuPDF keeps for all documents."""
    pymupdf.TOOLS.store_shrink(100)
