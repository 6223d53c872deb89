"""Signs that a result should be checked by eye, although it did not fail."""

import re
from collections.abc import Iterator

from pagemill.reading import ResultItem

_NOT_PROSE = ("table", "formula", "code", "figure")
_LEADERS = re.compile(r"[\s._·…-]+")
_SHORTEST_JUDGED = 80


def doubts(item: ResultItem) -> Iterator[str]:
    """Yield a sentence for each sign."""
    details = item.details
    yield from details.get("warnings") or ()
    if rejected := [chunk for chunk in item.chunks if _was_rejected(chunk)]:
        reasons = ", ".join(sorted({str(chunk.get("reason")) for chunk in rejected}))
        yield f"The guard refused all or part of {len(rejected)} of its replies: {reasons}."
    elif details.get("finish_reason") == "length":
        yield "The reply was cut off at the token limit."
    if item.is_page:
        yield from _page_doubts(item)
    elif not item.text.strip() and "chunks" not in details:
        yield "The reply is empty."


def _was_rejected(chunk: dict[str, object]) -> bool:
    return chunk.get("decision") == "rejected" or str(chunk.get("reason")).startswith("partly-")


def _page_doubts(page: ResultItem) -> Iterator[str]:
    blocks = page.blocks
    if page.details.get("method") != "blank" and not any(b["text"].strip() for b in blocks):
        yield "The page is not blank, but no text was found."
    if "\ufffd" in page.text:
        yield "Some characters could not be read."
    prose = _LEADERS.sub("", "".join(b["text"] for b in blocks if b["label"] not in _NOT_PROSE))
    if len(prose) >= _SHORTEST_JUDGED and sum(map(str.isalnum, prose)) < 0.4 * len(prose):
        yield "The text is mostly symbols."
