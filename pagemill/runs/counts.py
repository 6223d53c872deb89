"""A whole job's progress."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class UnitCounts:
    done: int = 0
    failed: int = 0
    pending: int = 0
    dismissed: int = 0
    by_method: dict[str, int] = field(default_factory=dict)
    doubtful: int = 0
    """The pages among `done` that have doubts."""

    @property
    def ended(self) -> int:
        return self.done + self.failed + self.dismissed


@dataclass(frozen=True)
class DocumentCounts:
    done: int = 0
    failed: int = 0
    pending: int = 0
    skipped: int = 0
    missing: int = 0
    outdated: int = 0
    dismissed: int = 0
    partial: int = 0
    """Those among `done` that have a failed page or chunk."""
    unplanned: int = 0
    """Those among `pending` whose pages or chunks are not counted yet."""


@dataclass(frozen=True)
class Counts:
    documents: DocumentCounts = field(default_factory=DocumentCounts)
    pages: UnitCounts = field(default_factory=UnitCounts)
    chunks: UnitCounts = field(default_factory=UnitCounts)

    @property
    def has_failures(self) -> bool:
        return bool(self.documents.failed or self.pages.failed or self.chunks.failed)

    @property
    def units_ended(self) -> int:
        return self.pages.ended + self.chunks.ended

    @property
    def units_left(self) -> int:
        """Estimate the units left, taking unplanned documents to be as long as the others."""
        documents, pending = self.documents, self.pages.pending + self.chunks.pending
        planned = documents.done + documents.failed + documents.pending - documents.unplanned
        each = (self.units_ended + pending) / planned if planned else 1
        return pending + round(documents.unplanned * each)
