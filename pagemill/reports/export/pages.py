"""A Markdown file for each page."""

import posixpath
from collections.abc import Iterator
from itertools import pairwise

from pagemill.core.errors import InputError
from pagemill.destination.reading import Document, Results
from pagemill.destination.reading.overlap import ahead
from pagemill.destination.reading.sorted_names import SortedNames
from pagemill.kinds.ocr.assembly import document_markdown
from pagemill.reports.export.shards import Written
from pagemill.storage import Store


def page_name(name: str, number: int) -> str:
    return f"{name}_page_{number:04}"


def write(results: Results, documents: Iterator[Document], store: Store) -> Written:
    shared = _shared_names(results)
    files = (file for document in documents for file in _files(document, shared))
    pages = written = 0
    for (name, _), writing in ahead(lambda file: store.write(*file), files):
        try:
            writing.result()
        except InputError:
            results.left_out.add("output-path", name)
        else:
            written += 1
            pages += name.endswith(".md")
    return Written(pages, written)


def _shared_names(results: Results) -> set[str]:
    """The names that more than one document could take, also where letter case is ignored."""
    names = SortedNames()
    for key in results.names():
        for name in {key, posixpath.splitext(key)[0]}:
            names.add(name.casefold())
    return {name for name, following in pairwise(names) if name == following}


def _files(document: Document, shared: set[str]) -> Iterator[tuple[str, bytes]]:
    stem = posixpath.splitext(document.key)[0]
    is_folder = bool(document.sidecar["source"].get("members"))
    name = document.key if is_folder or stem.casefold() in shared else stem
    for page in document.items():
        yield f"{page_name(name, page.number)}.md", document_markdown([page.account]).encode()
    # Figures keep their paths, so that the pages' links to them hold.
    figures = [file for file in document.files if file["name"] != f"{document.key}.md"]
    yield from ((path, data) for path, data in document.contents(figures) if data is not None)
