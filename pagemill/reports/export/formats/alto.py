"""ALTO: a file for each page that `ocr` read, or a `correct` job's own ALTO with its new words."""

import asyncio
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pagemill.core.errors import InputError, SourceChanged
from pagemill.destination.sidecar_format import PageEntry
from pagemill.documents.pool import DocumentPool
from pagemill.reading import ResultDocument, Results
from pagemill.reports.export.alto_corrections import corrected_alto
from pagemill.reports.export.alto_pages import page_alto
from pagemill.reports.export.formats.pages import (
    document_name,
    metadata_file,
    page_name,
    shared_names,
)
from pagemill.reports.export.page_labels import page_labels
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
from pagemill.reports.source_pages import source_of
from pagemill.source.records.formats import is_alto
from pagemill.storage import Store


def write(results: Results, documents: Iterator[ResultDocument], store: Store) -> Written:
    tally = Tally(results, store)
    if results.job.traits.has_pages:
        for_each(results, documents, partial(_export_pages, tally, shared_names(results)))
    else:
        for document in documents:
            _write_back(tally, document)
    return tally.written


async def _export_pages(
    tally: Tally, shared: set[str], pool: DocumentPool, document: ResultDocument
) -> None:
    source, labels = document.sidecar["source"], page_labels(document.pages)
    version = [source.get(name) for name in ("sha256", "etag", "size", "modified")]
    files, stem = SourceFiles(tally.results, document), document_name(document, shared)
    await asyncio.to_thread(_write_metadata, tally, document, stem)

    async def export(page: PageEntry, name: str, stamp: Stamp, path: Path, index: int) -> None:
        try:
            placed = await pool.place(path, index, page_text(page))
            stamp, image = stamp.counting(placed), source_of(source, page)[0]
            data = page_alto(placed, page, image, labels.get(page["number"]))
            await asyncio.to_thread(tally.store.write, name, _stamped(data, stamp))
        except (InputError, SourceChanged) as error:
            if page["status"] != "done" and not page["blocks"]:
                return tally.results.left_out.add("no-text", name)
            return tally.refuse(name, error)
        return tally.add(name, stamp, 1)

    async with files.batches(document.pages) as batches:
        for batch in batches:
            wanted = []
            for page in batch:
                name = f"{page_name(stem, page['number'])}.xml"
                facts = labels.get(page["number"]), page.get("confidence"), page.get("language")
                stamp = new_stamp(version, source_of(source, page), repr(page_text(page)), facts)
                try:
                    if earlier := await asyncio.to_thread(tally.earlier, name, stamp):
                        tally.add(name, earlier, 1, unchanged=True)
                    else:
                        wanted.append((page, name, stamp, *await files.locate(page)))
                except (InputError, SourceChanged) as error:
                    if "member" not in page:
                        return tally.refuse(document.key, error)
                    if had_no_image(page) and not page["blocks"]:
                        tally.results.left_out.add("no-text", name)
                    else:
                        tally.refuse(name, error)
            await all_of(export(*arguments) for arguments in wanted)
    return None


def _write_back(tally: Tally, document: ResultDocument) -> None:
    name, source = document.key, document.sidecar["source"]
    if document.text is None or not is_alto(name):
        return tally.results.left_out.add("no-alto", name)
    _write_metadata(tally, document, name)
    stamp = new_stamp(source.get("sha256"), document.text)
    try:
        if earlier := tally.earlier(name, stamp):
            return tally.add(name, earlier, 1, unchanged=True)
        with tally.results.originals.fetch(name, source.get("sha256")) as path:
            data, unplaced = corrected_alto(path.read_bytes(), document.text)
        stamp = Stamp(stamp.made_from, len(document.text.split()), unplaced)
        tally.store.write(name, _stamped(data, stamp))
    except (InputError, SourceChanged) as error:
        return tally.refuse(name, error)
    return tally.add(name, stamp, 1)


def _write_metadata(tally: Tally, document: ResultDocument, stem: str) -> None:
    for name, data in metadata_file(document, stem):
        try:
            tally.store.write(name, data)
        except InputError as error:
            tally.refuse(name, error)


def _stamped(xml: bytes, stamp: Stamp) -> bytes:
    return xml + f"\n<!-- {stamp} -->\n".encode()
