"""Signs that a result deserves a look, although it is done."""

import re
from collections.abc import Iterator

from pagemill.destination.reading import Item

_NOT_PROSE = ("table", "formula", "code", "figure")
_LEADERS = re.compile(r"[\s._·…-]+")
_SHORTEST_JUDGED = 80


def doubts(item: Item) -> Iterator[str]:
    account = item.account
    yield from account.get("warnings") or ()
    if rejected := [chunk for chunk in item.chunks if _was_rejected(chunk)]:
        reasons = ", ".join(sorted({str(chunk.get("reason")) for chunk in rejected}))
        yield f"The guard refused all or part of {len(rejected)} of its replies: {reasons}."
    elif account.get("finish_reason") == "length":
        yield "The reply was cut off at the token limit."
    if item.is_page:
        yield from _page_doubts(item)
    elif not item.text.strip() and "chunks" not in account:
        yield "The reply is empty."


def _was_rejected(chunk: dict[str, object]) -> bool:
    return chunk.get("decision") == "rejected" or str(chunk.get("reason")).startswith("partly-")


def _page_doubts(page: Item) -> Iterator[str]:
    blocks = page.account["blocks"]
    if page.account.get("method") != "blank" and not any(b["text"].strip() for b in blocks):
        yield "The page is not blank, but no text was found."
    if "\ufffd" in page.text:
        yield "Some characters could not be read."
    prose = _LEADERS.sub("", "".join(b["text"] for b in blocks if b["label"] not in _NOT_PROSE))
    if len(prose) >= _SHORTEST_JUDGED and sum(map(str.isalnum, prose)) < 0.4 * len(prose):
        yield "The text is mostly symbols."
