"""What `pagemill.run` returns: the value that `--json` prints, with types."""

from dataclasses import dataclass
from datetime import datetime

from pagemill.runs.counts import Counts
from pagemill.runs.outcome import Ending
from pagemill.runs.stats import RunStats
from pagemill.settings.job import KindName


@dataclass(kw_only=True)
class RunSummary(RunStats):
    """How one run ended, and what it did and used."""

    id: int
    purpose: str
    outcome: Ending
    exit_code: int
    stopped_by: str | None
    """What stopped it with work left, such as "time budget" or "signal"."""
    error: str | None
    """Why it could not go on."""
    started_at: datetime
    seconds: float
    tokens_per_second: float


@dataclass(frozen=True, kw_only=True)
class RunOutcome(Counts):
    """A job after a run. `documents`, `pages` and `chunks` count the whole job."""

    name: str
    kind: KindName
    source: str
    destination: str
    recipe: str
    run: RunSummary
    links: dict[str, str]
    """The run's pages in Prefect's UI."""

    @property
    def exit_code(self) -> int:
        """What the command would exit with. 0 means that nothing is left to do."""
        return self.run.exit_code
