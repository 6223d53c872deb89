"""What is known of a job at one moment."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal
from zoneinfo import ZoneInfo

from pagemill.kinds import traits_of
from pagemill.runs.counts import Counts, DocumentCounts
from pagemill.runs.outcome import FailureGroup
from pagemill.runs.stats import RunStats
from pagemill.settings import JobSettings

NIGHTS = 14
FAILURES_READ = 5000

Minutes = list[tuple[datetime, int]]
"""Pages and chunks ended in each minute in which any ended, oldest first."""


@dataclass(frozen=True)
class WorkerView:
    """One worker of a run, as of its last heartbeat."""

    id: int
    host: str
    state: Literal["live", "silent", "left", "lost"]
    """A silent one has missed heartbeats, and still holds its lease."""
    heard_at: datetime
    stats: RunStats
    engines: list[dict[str, Any]]


@dataclass(frozen=True)
class RunView:
    """One run, with the sum of its workers' statistics."""

    id: int
    purpose: str
    outcome: str
    """An `Ending`, `running` or `crashed`."""
    message: str | None
    """What stopped it, or its error."""
    started_at: datetime
    seconds: float
    backlog: int | None
    stats: RunStats
    workers: list[WorkerView]
    flow_run: str | None

    @property
    def last_heard_at(self) -> datetime:
        return self.started_at + timedelta(seconds=max(self.seconds, 0))


@dataclass(frozen=True)
class RunTotal:
    """What the nightly charts need of one run. `backlog` is the documents that it left."""

    started_at: datetime
    backlog: int | None
    units_done: int


@dataclass(frozen=True)
class History:
    """The totals over all of a job's runs, and its failures."""

    lifetime: RunStats = field(default_factory=RunStats)
    runs: list[RunTotal] = field(default_factory=list)
    """Those of the last nights, in the order in which they ended."""
    failures: list[FailureGroup] = field(default_factory=list)
    last_success: datetime | None = None

    @property
    def has_every_failure(self) -> bool:
        return sum(group.count for group in self.failures) < FAILURES_READ


@dataclass(frozen=True)
class VacuumBlocker:
    """Something in Postgres that holds an old snapshot, and so makes every claim slower."""

    holder: str
    transactions: int

    REMEDY = "Let it finish, or end it. A long pg_dump or a lagging replica is the usual cause."

    def __str__(self) -> str:
        return f"{self.holder} holds a snapshot that is {self.transactions:,} transactions old"


@dataclass(frozen=True)
class Deployment:
    """What Prefect last said of a deployed job."""

    schedule: str | None
    """In words. None for a job that is only started by hand."""
    is_paused: bool
    due: list[datetime]
    """When runs are due, oldest first. It keeps a time that was missed, and is empty if paused."""


@dataclass(frozen=True)
class Snapshot:
    """All that the dashboard and `pagemill status` show. `tasks/snapshot.py` reads it."""

    settings: JobSettings
    recipe: str
    taken_at: datetime
    """On the database's clock, as every time here is."""
    counts: Counts
    runs: list[RunView]
    """The latest ones: those that are running, then the others by their ends, newest first."""
    is_listing: bool = False
    minutes: Minutes = field(default_factory=list)
    history: History = field(default_factory=History)
    """Empty in an overview."""
    vacuum_blocker: VacuumBlocker | None = None
    deployment: Deployment | None = None
    pages_to_check: int = 0
    """Those among the pending pages whose replies wait for the check, and need no engine."""

    @property
    def next_run(self) -> datetime | None:
        due = self.deployment.due if self.deployment else []
        return next((moment for moment in due if moment > self.taken_at), None)

    @property
    def failure_counts(self) -> tuple[int, int]:
        """How many documents, pages and chunks have failed, and how many more are dismissed."""
        parts = (self.counts.documents, self.counts.pages, self.counts.chunks)
        return sum(part.failed for part in parts), sum(part.dismissed for part in parts)

    @property
    def is_unlisted(self) -> bool:
        """Whether it has no documents only because no run has got far enough to find any."""
        has_ended = any(run.outcome == "done" for run in self.runs)
        return not has_ended and self.counts.documents == DocumentCounts()

    @property
    def running(self) -> list[RunView]:
        return [run for run in self.runs if run.outcome == "running"]

    @property
    def current(self) -> list[RunView]:
        """The runs that are going on, or else the last one, and those that ran beside them.

        A worker that is started by itself is a run of its own.
        """
        began = min((run.started_at for run in self.running or self.runs[:1]), default=None)
        return [run for run in self.runs if began and run.last_heard_at >= began]

    @property
    def current_stats(self) -> RunStats:
        return RunStats.total(run.stats.as_json() for run in self.current)

    @property
    def workers(self) -> list[WorkerView]:
        return [worker for run in self.current for worker in run.workers]

    @property
    def unit(self) -> str:
        """What the job's work is counted in."""
        traits = traits_of(self.settings.kind)
        return "pages and chunks" if traits.has_pages and self.settings.correction else traits.units

    def local(self, moment: datetime) -> datetime:
        zone = self.settings.timezone
        return moment.astimezone(ZoneInfo(zone) if zone else None)

    def when(self, moment: datetime) -> str:
        """Format a time with its date and zone, since a page may be read days later."""
        return f"{self.local(moment):%Y-%m-%d %H:%M %Z}"
