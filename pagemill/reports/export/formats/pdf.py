"""Searchable PDFs: each document's own pages, with its text set invisibly over the print."""

import asyncio
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from pagemill.core.errors import InputError, SourceChanged
from pagemill.destination.sidecar_format import PageEntry
from pagemill.documents.placing.types import PdfFacts, PdfSheet
from pagemill.documents.pool import DocumentPool
from pagemill.reading import ResultDocument, Results
from pagemill.reports.export.placed_pages import (
    SourceFiles,
    Stamp,
    Tally,
    all_of,
    for_each,
    had_no_image,
    new_stamp,
    page_text,
)
from pagemill.reports.export.shards import Written
from pagemill.source.catalogue import author_in, title_in
from pagemill.storage import Store

_A4_AT_300_DPI = 2480, 3508


def write(results: Results, documents: Iterator[ResultDocument], store: Store) -> Written:
    tally = Tally(results, store)
    for_each(results, documents, partial(_export, tally))
    return tally.written


async def _export(tally: Tally, pool: DocumentPool, document: ResultDocument) -> None:
    name, count = f"{document.key}.pdf", len(document.pages)
    texts = [(page["number"], repr(page_text(page))) for page in document.pages]
    stamp = new_stamp(
        document.sidecar["source"], texts, _info(document), list(_labels(document).items())
    )
    try:
        if earlier := await asyncio.to_thread(tally.earlier, name, stamp):
            return tally.add(name, earlier, count, unchanged=True)
        with TemporaryDirectory(prefix="pagemill-") as folder:
            out = Path(folder, "searchable.pdf")
            stamp = await _build(tally.results, pool, document, out, stamp)
            _append(out, stamp)
            await asyncio.to_thread(tally.store.upload, name, out)
    except (InputError, SourceChanged) as error:
        return tally.refuse(name, error)
    return tally.add(name, stamp, count)


async def _build(
    results: Results, pool: DocumentPool, document: ResultDocument, out: Path, stamp: Stamp
) -> Stamp:
    files, info, labels = SourceFiles(results, document), _info(document), _labels(document)
    pages = sorted([*document.pages, *document.withheld], key=lambda page: page["number"])
    withheld = {page["number"] for page in document.withheld}

    async def locate(page: PageEntry) -> tuple[Path, int]:
        try:
            return await files.locate(page)
        except (InputError, SourceChanged):
            if not had_no_image(page):
                raise
        # A blank page keeps the numbers of those after it, and takes the text of an edit.
        if not (blank := out.with_name("blank.png")).exists():
            await asyncio.to_thread(Image.new("1", _A4_AT_300_DPI, 1).save, blank)
        return blank, 0

    async def sheet(page: PageEntry, path: Path, index: int) -> PdfSheet:
        has_failed, placed = page["status"] != "done", None
        if page["number"] not in withheld and (page["blocks"] or not has_failed):
            placed = await pool.place(path, index, page_text(page), only_new=True)
        return PdfSheet(page["number"], path, index, placed, has_failed)

    async with files.batches(pages) as batches:
        for batch in batches:
            places = [(page, *await locate(page)) for page in batch]
            sheets = await all_of(sheet(*place) for place in places)
            first = sheets[0].path
            is_pdf = "member" not in batch[0] and (await pool.inspect(first)).format == "pdf"
            facts = PdfFacts(first if is_pdf else None, batch[-1] is pages[-1], info, labels)
            await pool.extend_pdf(out, sheets, facts)
            for each in sheets:
                stamp = stamp.counting(each.text)
    return stamp


def _info(document: ResultDocument) -> dict[str, str]:
    row = document.sidecar.get("metadata")
    found = {"title": title_in(row), "author": author_in(row)}
    return {name: text for name, text in found.items() if text}


def _labels(document: ResultDocument) -> dict[int, str]:
    pages = [*document.pages, *document.withheld]
    return {page["number"]: str(label) for page in pages if (label := page.get("label"))}


def _append(pdf: Path, stamp: Stamp) -> None:
    """Add the stamp as a comment. A PDF must end with its last table's place, so repeat that."""
    with pdf.open("r+b") as file:
        file.seek(max(0, pdf.stat().st_size - 2048))
        places = re.findall(rb"startxref\s+(\d+)", file.read())
        ending = b"startxref\n%s\n%%%%EOF\n" % places[-1] if places else b""
        file.write(f"\n%{stamp}\n".encode() + ending)
