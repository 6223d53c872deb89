"""Parquet, with a row for each page, record or text file."""

import json
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, BinaryIO

from pagemill.core.types import Json
from pagemill.core.unicode import first_surrogate, sendable
from pagemill.reading import ResultDocument, ResultItem, Results
from pagemill.reports.export.shards import Written, write_shards
from pagemill.storage import Store

_GROUP_ROWS = 10_000
_GROUP_CHARACTERS = 8 * 2**20


def write(results: Results, documents: Iterator[ResultDocument], store: Store) -> Written:
    has_pages = results.job.traits.has_pages
    row = _page_row if has_pages else _record_row

    def rows() -> Iterator[Json]:
        for document in documents:
            metadata = _as_json(document.sidecar.get("metadata"))
            yield from (row(item) | {"metadata": metadata} for item in document.items())

    return write_shards(store, ".parquet", partial(_fill, _schema(has_pages)), rows())


def _schema(has_pages: bool) -> Any:
    """The columns. They are not inferred, so that all files agree whatever their rows hold."""
    import pyarrow as pa

    text, whole, real = pa.string(), pa.int64(), pa.float64()
    shared = dict.fromkeys(
        ("status", "text", "original", "recipe", "error_cause", "error_message", "source_sha256"),
        text,
    )
    if has_pages:
        block = pa.struct({"label": text, "box": pa.list_(real), "text": text})
        page = {"method": text, "width": real, "height": real, "unit": text, "rotation": whole}
        page["blocks"] = pa.list_(block)
        doubt = pa.struct({"cause": text, "message": text, "box": pa.list_(real)})
        trust = {"confidence": real, "doubts": pa.list_(doubt), "language": text}
        described = {"label": text, "metadata": text}
        return pa.schema({"key": text, "page": whole, **shared, **page, **trust, **described})
    usage = {"finish_reason": text, "prompt_tokens": whole, "completion_tokens": whole}
    return pa.schema(
        {
            "key": text,
            "position": whole,
            "id": text,
            **shared,
            **usage,
            "record": text,
            "parsed": text,
            "metadata": text,
        }
    )


def _shared(item: ResultItem) -> Json:
    error = item.error
    return {
        "key": item.key,
        "status": item.status,
        "text": item.text,
        "original": item.original,
        "recipe": item.details.get("recipe"),
        "error_cause": error and error["cause"],
        "error_message": error and error["message"],
        "source_sha256": item.source.get("sha256"),
    }


def _page_row(item: ResultItem) -> Json:
    copied = ("method", "width", "height", "unit", "rotation", "blocks", "confidence", "language")
    row = _shared(item) | {name: item.details.get(name) for name in copied}
    return row | {"page": item.number, "doubts": item.doubts, "label": item.details.get("label")}


def _record_row(item: ResultItem) -> Json:
    copied = ("finish_reason", "prompt_tokens", "completion_tokens")
    row = _shared(item) | {name: item.details.get(name) for name in copied}
    row |= {"position": item.number, "id": item.id, "record": _as_json(item.record)}
    row["parsed"] = _as_json(item.details.get("parsed"))
    return {
        name: sendable(value) if isinstance(value, str) else value for name, value in row.items()
    }


def _as_json(record: object) -> str | None:
    if record is None:
        return None
    text = json.dumps(record, ensure_ascii=False)
    return text if first_surrogate(text) is None else json.dumps(record)


def _fill(schema: Any, file: BinaryIO, rows: Iterable[Json]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for group in _groups(rows):
            writer.write_table(pa.Table.from_pylist(group, schema))


def _groups(rows: Iterable[Json]) -> Iterator[list[Json]]:
    group, size = [], 0
    for row in rows:
        group.append(row)
        size += len(row["text"]) + len(row.get("record") or "") + len(row["metadata"] or "")
        if len(group) >= _GROUP_ROWS or size >= _GROUP_CHARACTERS:
            yield group
            group, size = [], 0
    if group:
        yield group
