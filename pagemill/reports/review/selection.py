"""Which results to show, chosen in one pass and in bounded memory."""

import heapq
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from natsort import natsorted

from pagemill.core.unicode import fingerprint
from pagemill.destination.sidecar_format import ErrorEntry
from pagemill.documents.types import Reason
from pagemill.reading import ResultItem, Results

_BAD_LINES_SHOWN = 10
_NOT_PROSE = ("table", "formula", "code", "figure")
_LEADERS = re.compile(r"[\s._·…-]+")
_SHORTEST_JUDGED = 80


@dataclass(frozen=True)
class ReviewCard:
    """One result as the review shows it."""

    item: ResultItem
    notes: Sequence[str] = ()


@dataclass
class Section:
    """`size` of the cards that were offered: the least confident, or else a random sample."""

    name: str
    size: int
    takes_worst: bool = False
    total: int = 0
    _kept: list[tuple[float, str, int, ReviewCard]] = field(default_factory=list)

    def offer(self, card: ReviewCard, draw: str) -> None:
        self.total += 1
        urgency = -_confidence(card) if self.takes_worst else 0
        heapq.heappush(self._kept, (urgency, draw, self.total, card))
        if len(self._kept) > self.size:
            heapq.heappop(self._kept)

    @property
    def cards(self) -> list[ReviewCard]:
        by_name = natsorted((card for *_, card in self._kept), key=lambda card: card.item.name)
        return sorted(by_name, key=_confidence)


def _confidence(card: ReviewCard) -> float:
    """What cards are sorted by. Those that nothing has judged come last."""
    return math.inf if card.item.confidence is None else card.item.confidence


def select(results: Results, sample: int, limit: int, seed: int) -> list[Section]:
    """Choose the failed results, the doubtful ones and the others to show."""
    failed, doubtful = Section("failed", limit), Section("doubtful", limit, takes_worst=True)
    others = Section("sample", sample)

    def offer(section: Section, item: ResultItem, notes: Sequence[str] = ()) -> None:
        section.offer(ReviewCard(item, notes), fingerprint(str(seed), item.name, str(item.number)))

    for document in results.documents():
        sidecar = document.sidecar
        errors = [sidecar.get("error"), *sidecar.get("bad_lines", [])[:_BAD_LINES_SHOWN]]
        if document.text is None and any(errors):
            whole = ResultItem(sidecar["source"], "", {"status": sidecar["status"]})
            offer(failed, whole, [_describe(error) for error in errors if error])
        for item in document.items():
            if item.error or item.status != "done":
                offer(failed, item, [_describe(item.error)])
            elif notes := list(_doubts(item)):
                offer(doubtful, item, notes)
            else:
                offer(others, item)
    return [failed, doubtful, others]


def _describe(error: ErrorEntry | None) -> str:
    return f"{error['cause']}: {error['message']}" if error else "It failed."


def _doubts(item: ResultItem) -> Iterator[str]:
    """Yield a sentence for each sign that a result needs checking, although it did not fail."""
    details = item.details
    yield from dict.fromkeys(doubt["message"] for doubt in item.doubts)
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
    is_bare = (
        page.details.get("method") == "blank" or page.details.get("reason") == Reason.NO_WRITING
    )
    if not (is_bare or any(block["text"].strip() for block in blocks)):
        yield "The page is not blank, but no text was found."
    if "\ufffd" in page.text:
        yield "Some characters could not be read."
    prose = _LEADERS.sub("", "".join(b["text"] for b in blocks if b["label"] not in _NOT_PROSE))
    if len(prose) >= _SHORTEST_JUDGED and sum(map(str.isalnum, prose)) < 0.4 * len(prose):
        yield "The text is mostly symbols."
