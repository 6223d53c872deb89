"""`pagemill.results`, and the types that it yields.

These types are public: a later version may add fields, but does not remove or change any.
"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pagemill.destination.sidecar import Unusable
from pagemill.destination.sidecar_format import (
    BlockEntry,
    DoubtEntry,
    ErrorEntry,
    PageEntry,
    doubts_of,
)
from pagemill.reading import ResultDocument, ResultItem, Results
from pagemill.storage import Access

_DAMAGE = {
    "altered": "was edited, or a run is rewriting it",
    "missing": "is listed in its KEY.json, but is not there",
    "unreadable": "is damaged, locked, or written by a newer pagemill",
}


@dataclass(frozen=True, kw_only=True)
class Failure:
    """Why a document or a page failed."""

    cause: str
    """A short name to compare, such as `damaged`."""
    message: str


@dataclass(frozen=True, kw_only=True)
class Block:
    """A paragraph, title, table or other region of a page."""

    label: str
    """Such as `text`, `title`, `table`, `formula`, `figure` or `header`."""
    box: tuple[float, float, float, float]
    """Left, top, right and bottom, as fractions of the upright page."""
    text: str


@dataclass(frozen=True, kw_only=True)
class Doubt:
    """A reason to think that a page's text is not what the page shows."""

    cause: str
    """A short name to compare, such as `skipped-text`."""
    message: str
    box: tuple[float, float, float, float] | None = None
    """Where on the page, as in `Block`, if that is known."""


@dataclass(frozen=True, kw_only=True)
class Page:
    """One page of a document that `ocr` has read."""

    number: int
    """From 1."""
    status: str
    """`done` or `failed`."""
    method: str
    """How it was read: `model`, `text-layer`, `builtin` or `blank`."""
    text: str
    """Markdown, without running heads. For a failed page it is a fallback, and may be empty."""
    blocks: tuple[Block, ...]
    """All of the page's text in reading order, running heads included."""
    error: Failure | None = None
    confidence: float | None = None
    """The estimated share of the text that is right, from 0 to 1. None if nothing judged it."""
    doubts: tuple[Doubt, ...] = ()
    """Empty on a good page."""
    language: str | None = None
    """A BCP 47 tag, such as `de`."""
    label: str | None = None
    """Its printed number, such as `iv`, where a METS file or the PDF gives one."""


@dataclass(frozen=True, kw_only=True)
class Record:
    """The input record that a document was made from."""

    number: int
    """Its place among the records of its file, from 1."""
    id: str | None
    """The value of its id field as text, if it has one."""
    fields: Mapping[str, Any]
    """Its own fields, without those that pagemill added."""


@dataclass(frozen=True, kw_only=True)
class Document:
    """The result of one PDF, image, grouped folder, text file or record."""

    key: str
    """The file's path below SOURCE. The records of one file share it."""
    status: str
    """`done`; `partial` if some of its pages or chunks failed; or `failed`."""
    text: str = ""
    """The Markdown, the corrected text or the model's reply. A failed chunk keeps its original."""
    pages: tuple[Page, ...] = ()
    """Empty unless the job is `ocr`."""
    record: Record | None = None
    """Set for a record of a record file."""
    error: Failure | None = None
    """Why it failed, or else why the first of its failed pages or chunks did."""
    metadata: Mapping[str, Any] | None = None
    """Its file's row in the job's `--metadata` table."""


def results(
    destination: str | os.PathLike[str],
    *,
    profile: str | None = None,
    role: str | None = None,
    endpoint: str | None = None,
) -> Iterator[Document]:
    """Stream the results in a folder or `s3://bucket/prefix`, with no need of a database or SOURCE.

    Files come sorted by the name of their KEY.json, and a record file gives a document for each
    record, in order. Whatever failed comes too, with `status` and `error` to say so. So does a
    result that is no longer as pagemill wrote it: it has no text, and the cause `result-altered`,
    `result-missing` or `result-unreadable`.

    `profile`, `role` and `endpoint` say how to reach S3, where boto3's defaults do not.
    Raises `SettingsError` at once if `destination` is not the DEST of a job.
    """
    access = Access(profile, role, endpoint)
    return _stream(Results(os.fspath(destination), access, with_originals=False))


def _stream(stored: Results) -> Iterator[Document]:
    for key, found in stored.read_all():
        if isinstance(found, Unusable):
            if found.reason in _DAMAGE:  # Any other is a JSON file that is not pagemill's.
                yield _damaged(key, found)
            continue
        documents = _records(found) if found.text is None else [_whole_file(found, found.text)]
        row = found.sidecar.get("metadata")
        yield from (replace(each, metadata=row) for each in documents) if row else documents


def _whole_file(file: ResultDocument, text: str) -> Document:
    errors = (file.sidecar.get("error"), *(item.error for item in file.items()))
    return Document(
        key=file.key,
        status=file.sidecar["status"],
        text=text,
        pages=tuple(map(_page, file.pages)),
        error=_failure(next(filter(None, errors), None)),
    )


def _records(file: ResultDocument) -> Iterator[Document]:
    """Yield a file's records, its unreadable lines, and then the failure of the file itself."""
    key, sidecar = file.key, file.sidecar
    for item in file.records():
        yield _damaged(key, item) if isinstance(item, Unusable) else _record(item)
    bad_lines = sidecar.get("bad_lines", [])
    for bad in bad_lines:
        yield _failed(key, bad["cause"], f"line {bad['line']}: {bad['message']}")
    if (more := sidecar.get("bad_line_count", 0) - len(bad_lines)) > 0:
        yield _failed(key, "bad-line", f"{more:,} more lines could not be read")
    if error := sidecar.get("error"):
        yield _failed(key, error["cause"], error["message"])


def _record(item: ResultItem) -> Document:
    record = Record(number=item.number, id=item.id, fields=item.record or {})
    return Document(
        key=item.key, status=item.status, text=item.text, record=record, error=_failure(item.error)
    )


def _page(page: PageEntry) -> Page:
    return Page(
        number=page["number"],
        status=page["status"],
        method=page["method"],
        text=page["text"],
        blocks=tuple(map(_block, page["blocks"])),
        error=_failure(page["error"]),
        confidence=page.get("confidence"),
        doubts=tuple(map(_doubt, doubts_of(page))),
        language=page.get("language"),
        label=page.get("label"),
    )


def _doubt(doubt: DoubtEntry) -> Doubt:
    box = doubt.get("box")
    edges = (box[0], box[1], box[2], box[3]) if box else None
    return Doubt(cause=doubt["cause"], message=doubt["message"], box=edges)


def _block(block: BlockEntry) -> Block:
    left, top, right, bottom = block["box"]
    return Block(label=block["label"], box=(left, top, right, bottom), text=block["text"])


def _failure(error: ErrorEntry | None) -> Failure | None:
    return Failure(cause=error["cause"], message=error["message"]) if error else None


def _damaged(key: str, file: Unusable) -> Document:
    return _failed(key, f"result-{file.reason}", f"{file.name} {_DAMAGE[file.reason]}")


def _failed(key: str, cause: str, message: str) -> Document:
    return Document(key=key, status="failed", error=Failure(cause=cause, message=message))
