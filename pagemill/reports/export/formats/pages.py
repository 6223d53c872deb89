"""A Markdown file for each page."""

import posixpath
from collections.abc import Iterator
from itertools import pairwise

from pagemill.core import jsontext
from pagemill.core.errors import InputError
from pagemill.kinds.ocr.assembly import document_markdown
from pagemill.reading import ResultDocument, Results
from pagemill.reading.prefetch import prefetched
from pagemill.reading.sorted_names import SortedNames
from pagemill.reports.export.shards import Written
from pagemill.storage import Store


def page_name(name: str, number: int) -> str:
    return f"{name}_page_{number:04}"


def write(results: Results, documents: Iterator[ResultDocument], store: Store) -> Written:
    shared = shared_names(results)
    files = (file for document in documents for file in _files(document, shared))
    pages = written = 0

    def save(file: tuple[str, bytes | None]) -> None:
        name, data = file
        if data is None:
            store.delete(name)
        else:
            store.write(name, data)

    for (name, data), writing in prefetched(save, files):
        try:
            writing.result()
        except InputError:
            if data is not None:
                results.left_out.add("output-path", name)
        else:
            written += data is not None
            pages += name.endswith(".md")
    return Written(pages, written)


def shared_names(results: Results) -> set[str]:
    """Find the names that more than one document could take, ignoring letter case."""
    names = SortedNames()
    for key in results.document_keys():
        for name in {key, posixpath.splitext(key)[0]}:
            names.add(name.casefold())
    return {name for name, following in pairwise(names) if name == following}


def document_name(document: ResultDocument, shared: set[str]) -> str:
    """The key without its extension, unless another document could then have the same name."""
    stem = posixpath.splitext(document.key)[0]
    is_folder = bool(document.sidecar["source"].get("members"))
    return document.key if is_folder or stem.casefold() in shared else stem


def metadata_file(document: ResultDocument, name: str) -> Iterator[tuple[str, bytes]]:
    """A document's metadata, if it has any, for a format that has no place for it."""
    if row := document.sidecar.get("metadata"):
        yield f"{name}_metadata.json", jsontext.encode(row, indent=True)


def _doubts(document: ResultDocument) -> bytes | None:
    """What is known of each page's trustworthiness, if any page has a doubt."""
    pages = [
        {
            "page": item.number,
            "confidence": item.confidence,
            "doubts": item.doubts,
            "language": item.details.get("language"),
        }
        for item in document.items()
    ]
    return jsontext.encode(pages, indent=True) if any(page["doubts"] for page in pages) else None


def _files(document: ResultDocument, shared: set[str]) -> Iterator[tuple[str, bytes | None]]:
    """Each file's name and bytes. None removes one that an earlier export may have left."""
    name = document_name(document, shared)
    for page in document.pages:
        yield f"{page_name(name, page['number'])}.md", document_markdown([page]).encode()
    yield f"{name}_doubts.json", _doubts(document)
    yield from metadata_file(document, name)
    # Figures keep their paths, so that the pages' links to them still work.
    figures = [file for file in document.sidecar["files"] if file["name"] != f"{document.key}.md"]
    for file, data in document.read(figures):
        if isinstance(data, bytes):
            yield file["name"], data
