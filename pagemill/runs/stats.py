"""What one worker, or one run, has done and used."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int = 0
    completion_tokens: int = 0
    seconds: float = 0

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens


@dataclass
class RunStats:
    """Counters that each step adds to. Their names are stored, and are keys of `--json`."""

    documents_new: int = 0
    documents_changed: int = 0
    documents_missing: int = 0
    documents_unsettled: int = 0
    documents_written: int = 0
    packages_skipped: int = 0
    """ZIP and TAR files that were listed without `--unpack`."""
    metadata_changed: int = 0
    """Known documents whose row is not what it was."""
    documents_without_metadata: int = 0
    metadata_rows_unmatched: int = 0
    files_chosen: int = 0
    """By a backfill."""
    pages_done: int = 0
    pages_failed: int = 0
    chunks_done: int = 0
    chunks_failed: int = 0
    pages_by_method: Counter[str] = field(default_factory=Counter)
    chunks_by_method: Counter[str] = field(default_factory=Counter)
    attempts: Counter[str] = field(default_factory=Counter)
    """By outcome."""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    wasted_tokens: int = 0
    """The tokens of attempts that gave no result."""
    engine_seconds: float = 0
    busy_seconds: float = 0
    """The part of `engine_seconds` with a request in the engine."""
    gpu_seconds: float = 0
    """An attached server counts as one GPU."""
    copies_left_out: Counter[str] = field(default_factory=Counter)
    """By host and GPU, as in `node7: vllm on GPU 3`."""
    pages_asked_again: int = 0
    """How often a page went to a model again because its reply was doubtful."""
    asked_again_tokens: int = 0
    """The prompt and reply tokens that this took."""

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    @property
    def units_ended(self) -> int:
        return self.pages_done + self.pages_failed + self.chunks_done + self.chunks_failed

    def count_unit(self, kind: str, state: str, method: str | None, change: int = 1) -> None:
        """Count a page or chunk that is done or has failed."""
        name = f"{kind}s_{state}"
        setattr(self, name, getattr(self, name) + change)
        if method:
            getattr(self, f"{kind}s_by_method")[method] += change

    def count_tokens(self, usage: Usage) -> None:
        self.prompt_tokens += usage.prompt_tokens
        self.completion_tokens += usage.completion_tokens

    def left_out_lines(self) -> dict[str, str]:
        """For a summary: the copies of the model that the run went on without, if any."""
        copies = "; ".join(sorted(self.copies_left_out))
        return {"Left out": f"{copies} (kept failing; see the engine's log)"} if copies else {}

    def as_json(self) -> dict[str, Any]:
        return {name: _plain(value) for name, value in vars(self).items()}

    @classmethod
    def total(cls, parts: Iterable[Mapping[str, Any]]) -> Self:
        """The sum of several workers' `as_json`."""
        summed = cls()
        for part in parts:
            for name in part.keys() & {f.name for f in fields(cls)}:
                value = Counter(part[name]) if isinstance(part[name], dict) else part[name]
                setattr(summed, name, getattr(summed, name) + value)
        return summed


def _plain(value: Any) -> Any:
    return dict(value) if isinstance(value, Counter) else round(value, 3)
