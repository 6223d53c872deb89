"""The layout of TurkuNLP's corrected ECCO: each text with a list of its corrected chunks."""

import gzip
from collections.abc import Iterable, Iterator
from typing import BinaryIO, cast

from pagemill.core.types import Json
from pagemill.core.unicode import sendable
from pagemill.reading import ResultDocument, ResultItem, Results
from pagemill.reports.export.shards import Written, fill_with_lines, write_shards
from pagemill.storage import Store


def write(results: Results, documents: Iterator[ResultDocument], store: Store) -> Written:
    return write_shards(store, ".jsonl.gz", _fill, _rows(results, documents))


def _rows(results: Results, documents: Iterator[ResultDocument]) -> Iterator[Json]:
    for document, item in ((each, item) for each in documents for item in each.items()):
        if item.original is None or "chunks" not in item.details:
            results.left_out.add("no-text", item.name)
            continue
        text = sendable(item.text)
        yield {
            "url": sendable(_url(item)),
            "len_orig": len(item.original),
            "corrections": [text[c["corrected_start"] : c["corrected_end"]] for c in item.chunks],
            "text-orig": sendable(item.original),
            **({"metadata": row} if (row := document.sidecar.get("metadata")) else {}),
        }


def _url(item: ResultItem) -> str:
    if item.record is None:
        return item.key
    return str(item.record.get("url") or item.id or f"{item.key}#{item.number}")


def _fill(file: BinaryIO, rows: Iterable[Json]) -> None:
    with gzip.GzipFile("", "wb", compresslevel=5, fileobj=file, mtime=0) as packed:
        fill_with_lines(cast(BinaryIO, packed), rows)
