"""Pairing results with their true texts."""

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from pagemill.core.errors import Fault
from pagemill.kinds.ocr.tables import without_tags
from pagemill.reading import ResultDocument, ResultItem, Results
from pagemill.reports.export.formats.pages import page_name
from pagemill.reports.scoring.distance import Errors
from pagemill.reports.scoring.truth import TrueText, Truth
from pagemill.source.records import formats


@dataclass(frozen=True, slots=True)
class Scored:
    """A document, page or record that has a true text."""

    name: str
    key: str
    truth: str
    status: str
    errors: Errors
    before: Errors | None
    """The errors of its text before correction."""
    confidence: float | None = None
    """The mean of its pages', weighted by their length."""
    is_doubtful: bool = False


@dataclass(frozen=True)
class _Match:
    name: str
    status: str
    items: Sequence[ResultItem]
    candidates: list[TrueText]


def score_all(results: Results, truth: Truth) -> list[Scored]:
    """Score each result that has a true text. A failed one is scored by its fallback text.

    Results and true texts without a match are noted in `results.left_out`.
    """
    scored: list[Scored] = []
    used: set[str] = set()
    for document in results.documents():
        for match in _matches(document, truth, is_alone=results.count == 1):
            used.update(text.name for text in match.candidates)
            if not match.candidates:
                results.left_out.add("no-truth", match.name)
                continue
            try:
                scored.append(_score(document.key, match))
            except Fault as fault:
                results.left_out.add("bad-truth", f"{match.candidates[0].name}: {fault}")
    for name in truth.names():
        if name not in used:
            results.left_out.add("no-result", name)
    return scored


def _matches(document: ResultDocument, truth: Truth, is_alone: bool) -> Iterator[_Match]:
    """Match a record file by records, and a document by pages if its true texts are pages."""
    key = document.key
    if document.job.traits.result_field and formats.is_record_file(key):
        if document.is_unopened:
            document.left_out.add("failed", key)
        for item in document.items():
            found = truth.for_record(key, item.id, item.number, is_alone)
            yield _Match(item.name, item.status, [item], found)
        return
    items = list(document.items())
    # Two extensions are taken off for a key like `scan.pdf.md`, which an OCR job wrote.
    names = (key, stem := posixpath.splitext(key)[0], posixpath.splitext(stem)[0])
    pages = [
        _Match(page.name, page.status, [page], truth.find(page_name(n, page.number) for n in names))
        for page in items
        if page.is_page
    ]
    if any(page.candidates for page in pages) and not truth.find(names):
        yield from pages
    else:
        yield _Match(key, document.sidecar["status"], items, truth.for_document(key, is_alone))


def _score(key: str, match: _Match) -> Scored:
    true_text = match.candidates[0]
    text = true_text.read()

    def errors(before: bool) -> Errors:
        readings = (_reading(item, true_text.is_markdown, before) for item in match.items)
        return Errors.count("\n".join(readings), text)

    was_corrected = any(item.original is not None for item in match.items)
    before = errors(before=True) if was_corrected else None
    trust = _confidence(match.items), any(item.doubts for item in match.items)
    after = errors(before=False)
    return Scored(match.name, key, true_text.name, match.status, after, before, *trust)


def _confidence(items: Sequence[ResultItem]) -> float | None:
    judged = [(one.confidence, len(one.text) + 1) for one in items if one.confidence is not None]
    return round(fmean(*zip(*judged, strict=True)), 4) if judged else None


def _reading(item: ResultItem, as_markdown: bool, before: bool) -> str:
    """The text to compare. Against plain text, a page gives its blocks, running heads included."""
    if as_markdown or not item.is_page:
        return item.original if before and item.original is not None else item.text
    texts = []
    for block in item.blocks:
        text = block.get("uncorrected", block["text"]) if before else block["text"]
        texts.append(_cells(text) if block["label"] == "table" else text)
    return "\n".join(texts)


def _cells(table: str) -> str:
    rows = (row for row in without_tags(table).splitlines() if row.strip("|:- "))
    return "\n".join(row.replace("|", " ") for row in rows)
