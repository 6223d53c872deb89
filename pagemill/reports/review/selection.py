"""Which results to show, chosen in one pass and in bounded memory."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field

from natsort import natsorted

from pagemill.core.unicode import fingerprint
from pagemill.destination.sidecar_format import ErrorEntry
from pagemill.reading import ResultItem, Results
from pagemill.reports.review.doubts import doubts

_BAD_LINES_SHOWN = 10


@dataclass(frozen=True)
class Card:
    """One result as the review shows it."""

    item: ResultItem
    notes: Sequence[str] = ()


@dataclass
class Section:
    """A random sample of `size` cards: those that were offered with the highest `draw`."""

    name: str
    size: int
    total: int = 0
    _kept: list[tuple[str, int, Card]] = field(default_factory=list)

    def offer(self, card: Card, draw: str) -> None:
        self.total += 1
        heapq.heappush(self._kept, (draw, self.total, card))
        if len(self._kept) > self.size:
            heapq.heappop(self._kept)

    @property
    def cards(self) -> list[Card]:
        return natsorted((card for _, _, card in self._kept), key=lambda card: card.item.name)


def select(results: Results, sample: int, limit: int, seed: int) -> list[Section]:
    """Choose the failed results, the doubtful ones and the others to show."""
    failed, doubtful = Section("failed", limit), Section("doubtful", limit)
    others = Section("sample", sample)

    def offer(section: Section, item: ResultItem, notes: Sequence[str] = ()) -> None:
        section.offer(Card(item, notes), fingerprint(str(seed), item.name, str(item.number)))

    for document in results.documents():
        sidecar = document.sidecar
        errors = [sidecar.get("error"), *sidecar.get("bad_lines", [])[:_BAD_LINES_SHOWN]]
        if document.text is None and any(errors):
            whole = ResultItem(sidecar["source"], "", {"status": sidecar["status"]})
            offer(failed, whole, [_describe(error) for error in errors if error])
        for item in document.items():
            if item.error or item.status != "done":
                offer(failed, item, [_describe(item.error)])
            elif notes := list(doubts(item)):
                offer(doubtful, item, notes)
            else:
                offer(others, item)
    return [failed, doubtful, others]


def _describe(error: ErrorEntry | None) -> str:
    return f"{error['cause']}: {error['message']}" if error else "It failed."
