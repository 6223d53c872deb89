"""How a run ended."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from pagemill.core.errors import PagemillError
from pagemill.runs.counts import Counts
from pagemill.runs.stats import RunStats
from pagemill.runs.stopping import StopReason
from pagemill.settings import JobSettings

Ending = Literal["done", "planned", "done with failures", "stopped", "failed"]


@dataclass(frozen=True)
class FailureGroup:
    cause: str
    count: int
    dismissed: int
    examples: list[dict[str, Any]]


@dataclass(frozen=True)
class Outcome:
    settings: JobSettings
    run_id: int
    purpose: str
    recipe: str
    started_at: str
    seconds: float
    counts: Counts
    stats: RunStats
    stopped_by: StopReason | None = None
    """Set only if work was left."""
    error: PagemillError | None = None
    failures: list[FailureGroup] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)

    @property
    def ending(self) -> Ending:
        if self.error:
            return "failed"
        if self.stopped_by:
            return "stopped"
        if self.purpose == "plan" and self.counts.documents.pending:
            return "planned"
        return "done with failures" if self.counts.has_failures else "done"

    @property
    def found_nothing(self) -> bool:
        """Whether this is a backfill that ran to its end with nothing to redo."""
        stats = self.stats
        ran_out = not self.error and self.stopped_by in (None, StopReason.CHOICE_DONE)
        did_something = stats.files_chosen or stats.units_ended or stats.documents_written
        return self.purpose == "backfill" and ran_out and not did_something

    @property
    def exit_code(self) -> int:
        if self.error:
            return self.error.exit_code
        return {"stopped": 4, "done with failures": 3}.get(self.ending, 0)

    def as_json(self) -> dict[str, Any]:
        run = {
            "id": self.run_id,
            "purpose": self.purpose,
            "outcome": self.ending,
            "exit_code": self.exit_code,
            "stopped_by": self.stopped_by.value if self.stopped_by else None,
            "error": str(self.error) if self.error else None,
            "started_at": self.started_at,
            "seconds": round(self.seconds, 3),
            "tokens_per_second": round(self.stats.tokens / max(self.seconds, 0.001), 1),
            **self.stats.as_json(),
        }
        return job_json(self.settings, self.recipe, self.counts) | {"run": run, "links": self.links}


def job_json(settings: JobSettings, recipe: str, counts: Counts) -> dict[str, Any]:
    """What a run's `--json` and `status --json` share."""
    return {
        "name": settings.job_name,
        "kind": settings.kind,
        "source": settings.source,
        "destination": settings.destination,
        "recipe": recipe,
        **asdict(counts),
    }
