"""What a run is asked to do, and how its caller follows and stops it."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from pagemill.runs.counts import Counts
from pagemill.runs.deadlines import Deadlines, end_time
from pagemill.runs.stopping import StopRequest
from pagemill.settings import JobSettings
from pagemill.settings.choices import BackfillChoice, FailureChoice


@dataclass(frozen=True)
class RunRequest:
    purpose: Literal["run", "plan", "worker", "retry", "backfill"]
    job: JobSettings | str
    """Settings in full, or the destination of a job whose settings the ledger kept."""
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """Settings for this process alone, in place of those that the ledger kept."""
    adopt: bool = False
    choice: FailureChoice | BackfillChoice | None = None
    run_id: int | None = None
    """The run that a fleet's worker joins."""


@dataclass(frozen=True)
class Progress:
    counts: Counts
    activity: str | None
    """What the run is waiting for, if anything."""


@dataclass
class RunControl:
    """The caller's side of a run: it stops the run, and receives its progress and its links."""

    started: float = field(default_factory=time.time)
    """When the time budget began."""
    stop: StopRequest = field(default_factory=StopRequest)
    show: Callable[[Progress], None] = lambda progress: None
    links: dict[str, str] = field(default_factory=dict)
    """Where the run can be watched. The flow fills this in."""

    def deadlines(self, settings: JobSettings) -> Deadlines:
        return Deadlines(self.stop, self.started, end_time(settings, self.started))
