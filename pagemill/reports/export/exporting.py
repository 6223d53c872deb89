"""Choosing a format, and a safe place to write it."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from pagemill.core.errors import SettingsError
from pagemill.core.types import Json
from pagemill.destination.reading import Document, Results
from pagemill.destination.reading.results import PATIENCE
from pagemill.reports.export import dolma, ecco, pages, parquet
from pagemill.reports.export.shards import Written
from pagemill.storage import Access, Store, normalize, open_destination


@dataclass(frozen=True)
class Format:
    write: Callable[[Results, Iterator[Document], Store], Written]
    kinds: tuple[str, ...] = ("ocr", "correct", "generate")
    makes_folders: bool = False


FORMATS = {
    "parquet": Format(parquet.write),
    "dolma": Format(dolma.write),
    "pages": Format(pages.write, ("ocr",), makes_folders=True),
    "ecco": Format(ecco.write, ("correct",)),
}


@dataclass(frozen=True)
class Export:
    format: str
    location: str
    written: Written
    documents: Counter[str] = field(default_factory=Counter)
    """How many were read, by status."""

    def to_json(self) -> Json:
        return {
            "format": self.format,
            "location": self.location,
            "documents": {name: self.documents[name] for name in ("done", "partial", "failed")},
            "rows": self.written.rows,
            "files": self.written.files,
        }


def export(results: Results, out: str, format_name: str, access: Access | None = None) -> Export:
    kind = results.job.kind
    suitable = [name for name, format_ in FORMATS.items() if kind in format_.kinds]
    if format_name not in suitable:
        raise SettingsError(
            f"the results of `{kind}` cannot be exported as {format_name!r}; "
            f"give --format {' or '.join(suitable)}"
        )
    _check_apart(normalize(out), results, FORMATS[format_name])
    store = open_destination(out, access or Access(), PATIENCE)
    statuses: Counter[str] = Counter()

    def documents() -> Iterator[Document]:
        for document in results.documents():
            if document.is_unopened:
                results.left_out.add("failed", document.key)
            else:
                statuses[document.sidecar["status"]] += 1
                yield document

    try:
        written = FORMATS[format_name].write(results, documents(), store)
    finally:
        store.tidy()
    return Export(format_name, store.location, written, statuses)


def _check_apart(out: str, results: Results, format_: Format) -> None:
    """An export must never overwrite a result or an input, nor be taken for one."""
    for role, place in (("DEST", results.store.location), ("SOURCE", normalize(results.source))):
        if _holds(place, out) or (format_.makes_folders and _holds(out, place)):
            raise SettingsError(
                f"OUT ({out}) overlaps the job's {role} ({place}); export to a folder of its own"
            )


def _holds(outer: str, inner: str) -> bool:
    return f"{inner}/".startswith(outer.rstrip("/") + "/")
