"""Running an export: check the format and OUT, then hand the documents to the format's file."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib import import_module

from pagemill.core.errors import SettingsError
from pagemill.core.types import Json
from pagemill.reading import ResultDocument, Results
from pagemill.reading.results import PATIENCE
from pagemill.reports.export.formats import FORMATS, Format
from pagemill.reports.export.shards import Written
from pagemill.storage import Access, normalize, open_destination


@dataclass(frozen=True)
class Export:
    """What an export did."""

    format: str
    location: str
    written: Written
    documents: Counter[str]
    """How many were read, by status."""

    def to_json(self) -> Json:
        return {
            "format": self.format,
            "location": self.location,
            "documents": {name: self.documents[name] for name in ("done", "partial", "failed")},
            "rows": self.written.rows,
            "files": self.written.files,
            **self.written.counts,
        }


def export(
    results: Results,
    out: str,
    format_name: str,
    access: Access | None = None,
    min_confidence: float | None = None,
) -> Export:
    """Write the results to `out`, a folder or a prefix, in one of `FORMATS`."""
    if min_confidence is not None and not results.job.traits.has_pages:
        raise SettingsError(
            f"the results of `{results.job.kind}` have no confidence; drop --min-confidence"
        )
    suitable = [name for name, format_ in FORMATS.items() if format_.suits(results.job.traits)]
    if format_name not in suitable:
        raise SettingsError(
            f"the results of `{results.job.kind}` cannot be exported as {format_name!r}; "
            f"give --format {' or '.join(suitable)}"
        )
    _check_apart(normalize(out), results, FORMATS[format_name])
    store = open_destination(out, access or Access(), PATIENCE)
    statuses: Counter[str] = Counter()

    def documents() -> Iterator[ResultDocument]:
        for document in results.documents():
            if document.is_unopened:
                results.left_out.add("failed", document.key)
            else:
                statuses[document.sidecar["status"]] += 1
                if min_confidence is None:
                    yield document
                elif (kept := _confident(document, min_confidence)).pages:
                    yield kept

    module = import_module(f"{__package__}.formats.{format_name}")
    try:
        written = module.write(results, documents(), store)
    finally:
        store.tidy()
    return Export(format_name, store.location, written, statuses)


def _confident(document: ResultDocument, least: float) -> ResultDocument:
    """The document without its pages below this confidence, which are noted in `left_out`."""
    pages, withheld = [], []
    for page, item in zip(document.pages, document.items(), strict=True):
        if item.confidence is not None and item.confidence < least:
            document.left_out.add("low-confidence", item.name)
            withheld.append(page)
            continue
        if item.confidence is None and item.text.strip():
            document.left_out.add("no-confidence", item.name)
        pages.append(page)
    return replace(document, sidecar={**document.sidecar, "pages": pages}, withheld=withheld)


def _check_apart(out: str, results: Results, format_: Format) -> None:
    """Refuse an OUT where the export could overwrite a result or an input, or be taken for one."""
    for role, place in (("DEST", results.store.location), ("SOURCE", normalize(results.source))):
        if _holds(place, out) or (format_.makes_folders and _holds(out, place)):
            raise SettingsError(
                f"OUT ({out}) overlaps the job's {role} ({place}); export to a folder of its own"
            )


def _holds(outer: str, inner: str) -> bool:
    return f"{inner}/".startswith(outer.rstrip("/") + "/")
