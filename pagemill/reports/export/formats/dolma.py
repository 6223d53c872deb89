"""Dolma documents, with olmOCR's names for page spans and counts."""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

from pagemill.core.types import Json
from pagemill.core.unicode import fingerprint, sendable
from pagemill.reading import ResultDocument, ResultItem, Results
from pagemill.reports.export.shards import Written, fill_with_lines, write_shards
from pagemill.storage import Store
from pagemill.storage.packages.names import is_package


def write(results: Results, documents: Iterator[ResultDocument], store: Store) -> Written:
    return write_shards(store, ".jsonl", fill_with_lines, _rows(results, documents))


def _rows(results: Results, documents: Iterator[ResultDocument]) -> Iterator[Json]:
    for document in documents:
        if results.job.traits.has_pages:
            named = iter([(document.key, _of_pages(document))])
        else:
            named = ((item.name, _of_record(document, item)) for item in document.items())
        for name, row in named:
            if row["text"].strip():
                yield row
            else:
                results.left_out.add("no-text", name)


def _of_pages(document: ResultDocument) -> Json:
    """Make one row of all pages. A page's span includes the newline after it, leaving no gaps."""
    pages, usage = list(document.items()), document.sidecar.get("usage") or {}
    texts = [page.text + ("" if page is pages[-1] else "\n") for page in pages]
    edges = [0, *accumulate(map(len, texts))]
    metadata = {
        "status": document.sidecar["status"],
        "pdf-total-pages": len(pages),
        "total-fallback-pages": sum(page.status == "failed" for page in pages),
        **_tokens(usage),
    }
    attributes = {
        "pdf_page_numbers": [[edges[i], edges[i + 1], page.number] for i, page in enumerate(pages)],
        "page_status": [page.status for page in pages],
        "page_method": [page.details.get("method") for page in pages],
        "page_confidence": [page.confidence for page in pages],
        "page_doubts": [page.doubts for page in pages],
        "page_language": [page.details.get("language") for page in pages],
    }
    return _row(document, 0, "".join(texts), metadata, attributes)


def _of_record(document: ResultDocument, item: ResultItem) -> Json:
    name = item.id and sendable(item.id)
    metadata = {"status": item.status, "record-id": name or "", **_tokens(item.details)}
    return _row(document, item.number, item.text, metadata, {})


def _tokens(usage: Mapping[str, Any]) -> Json:
    return {
        "total-input-tokens": usage.get("prompt_tokens") or 0,
        "total-output-tokens": usage.get("completion_tokens") or 0,
    }


def _row(document: ResultDocument, place: int, text: str, metadata: Json, attributes: Json) -> Json:
    day = document.sidecar["written_at"][:10]
    metadata = {"Source-File": _source_file(document), "key": document.key, **metadata}
    for name, value in document.sidecar.get("metadata", {}).items():
        metadata[f"catalogue-{name}" if name in metadata else name] = value
    return {
        # Not a hash of the text, as in olmOCR: two copies of a document would share that.
        "id": fingerprint(document.job.name, document.key, str(place))[:40],
        "text": sendable(text),
        "source": "pagemill",
        "added": day,
        "created": day,
        "metadata": metadata,
        **({"attributes": attributes} if attributes else {}),
    }


def _source_file(document: ResultDocument) -> str:
    source = document.job.source
    # SOURCE is the document itself if it is one file, or a folder of pages that was grouped.
    if source.endswith(f"/{document.key}"):
        return source
    parent, _, name = source.rpartition("/")
    is_its_package = is_package(name) and document.key.startswith(f"{name}/")
    return f"{parent if is_its_package else source}/{document.key}"
