"""Searchable PDFs: each document's own pages, with its text set invisibly over the print."""

import asyncio
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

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
    new_stamp,
    page_text,
)
from pagemill.reports.export.shards import Written
from pagemill.storage import Store

_CATALOGUE_COLUMNS = {"title": "title", "author": "author", "creator": "author"}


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

    async def sheet(page: PageEntry, path: Path, index: int) -> PdfSheet:
        has_failed, placed = page["status"] != "done", None
        if page["number"] not in withheld and (page["blocks"] or not has_failed):
            placed = await pool.place(path, index, page_text(page), only_new=True)
        return PdfSheet(page["number"], path, index, placed, has_failed)

    async with files.batches(pages) as batches:
        for batch in batches:
            places = [(page, *await files.locate(page)) for page in batch]
            sheets = await all_of(sheet(*place) for place in places)
            first = sheets[0].path
            is_pdf = "member" not in batch[0] and (await pool.inspect(first)).format == "pdf"
            facts = PdfFacts(first if is_pdf else None, batch[-1] is pages[-1], info, labels)
            await pool.extend_pdf(out, sheets, facts)
            for each in sheets:
                stamp = stamp.counting(each.text)
    return stamp


def _info(document: ResultDocument) -> dict[str, str]:
    row: Any = document.sidecar.get("metadata") or {}
    return {
        name: str(value)
        for column, value in row.items()
        if value and (name := _CATALOGUE_COLUMNS.get(column.strip().lower()))
    }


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
