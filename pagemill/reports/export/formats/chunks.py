"""JSONL for search: passages with their headings, pages, boxes and a citation."""

from collections import Counter
from collections.abc import Iterator

from pagemill.core.blocks import WHOLE_PAGE, Block
from pagemill.core.types import Json
from pagemill.core.unicode import fingerprint
from pagemill.destination.sidecar_format import PageEntry, doubts_of
from pagemill.reading import ResultDocument, Results
from pagemill.reports.export.page_labels import page_labels
from pagemill.reports.export.passages import passages
from pagemill.reports.export.shards import Written, fill_with_lines, write_shards
from pagemill.source.catalogue import title_in
from pagemill.storage import Store

WORDS = 300
"""With its headings, a passage of this length suits embedding models of 512 tokens."""


def write(results: Results, documents: Iterator[ResultDocument], store: Store) -> Written:
    def rows() -> Iterator[Json]:
        for document in documents:
            found = _rows(document)
            if not found:
                results.left_out.add("no-text", document.key)
            yield from found

    return write_shards(store, ".jsonl", fill_with_lines, rows())


def _rows(document: ResultDocument) -> list[Json]:
    pages = {page["number"]: page for page in document.pages}
    labels, seen = page_labels(document.pages), Counter[str]()
    rows = []
    for position, passage in enumerate(passages(_blocks(document.pages), WORDS), 1):
        numbers = list(dict.fromkeys(piece.page for piece in passage.pieces))
        boxes = dict.fromkeys((p.page, p.box) for p in passage.pieces if p.box != WHOLE_PAGE)
        seen[passage.text] += 1
        rows.append(
            {
                # Not of the position, so that a change elsewhere in the document leaves it alone.
                "id": fingerprint(document.key, passage.text, str(seen[passage.text]))[:32],
                "key": document.key,
                "position": position,
                "text": passage.text,
                "headings": passage.headings,
                "pages": numbers,
                "page_labels": [labels.get(number) for number in numbers],
                "citation": _citation(document, numbers, labels),
                "boxes": [{"page": page, "box": list(box)} for page, box in boxes],
                **_trust([pages[number] for number in numbers]),
                "metadata": document.sidecar.get("metadata"),
            }
        )
    return rows


def _blocks(pages: list[PageEntry]) -> Iterator[tuple[int, Block]]:
    for page in pages:
        for entry in page["blocks"]:
            left, top, right, bottom = entry["box"]
            box, level, markdown = (
                (left, top, right, bottom),
                entry.get("level"),
                entry.get("markdown"),
            )
            yield page["number"], Block(entry["label"], box, entry["text"], level, markdown)


def _citation(document: ResultDocument, numbers: list[int], labels: dict[int, str]) -> str:
    """Such as `book.pdf, pp. 12–13`, or `book.pdf, page 20 of the file` with no printed number."""
    title = title_in(document.sidecar.get("metadata"))
    ends = list(dict.fromkeys([numbers[0], numbers[-1]]))
    if all(number in labels for number in ends):
        place = f"{'p' * len(ends)}. {'–'.join(labels[number] for number in ends)}"
    else:
        place = f"page{'s' * (len(ends) - 1)} {'–'.join(map(str, ends))} of the file"
    return f"{title or document.key}, {place}"


def _trust(pages: list[PageEntry]) -> Json:
    """How far the pages that a passage comes from can be trusted."""
    confidences = [value for page in pages if (value := page.get("confidence")) is not None]
    has_fallback = any(page["status"] == "failed" and "unedited" not in page for page in pages)
    return {
        "status": "failed" if has_fallback else "done",
        "confidence": min(confidences, default=None),
        "doubts": sorted({doubt["cause"] for page in pages for doubt in doubts_of(page)}),
        "language": pages[0].get("language"),
    }
