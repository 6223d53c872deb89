"""How far along a job is, and when it will finish."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta

from pagemill.reports.dashboard.snapshot import Snapshot
from pagemill.runs.deadlines import end_time
from pagemill.runs.stopping import StopReason
from pagemill.runs.summary import duration

RATE_WINDOW = timedelta(minutes=10)
_HORIZON_SECONDS = 10 * 365 * 86400


@dataclass(frozen=True)
class Forecast:
    units_ended: int
    units_left: int
    units_per_minute: float | None
    seconds_left: float | None
    """The running time that is still needed at that rate."""
    finishes_at: datetime | None
    """Set only if the run that is going on will get there."""

    @property
    def share(self) -> float:
        total = self.units_ended + self.units_left
        return self.units_ended / total if total else 1


def forecast(snapshot: Snapshot) -> Forecast:
    counts, rate = snapshot.counts, _rate(snapshot)
    # Documents that wait to be published have no units left, and are not finished either.
    left = max(counts.units_left, 1) if counts.documents.pending else 0
    seconds = left / rate if rate and left else None
    finishes_at = None
    fits = min(_end_of_budget(snapshot) - snapshot.taken_at.timestamp(), _HORIZON_SECONDS)
    if snapshot.running and not snapshot.is_listing and seconds and seconds < fits:
        finishes_at = snapshot.taken_at + timedelta(seconds=seconds)
    return Forecast(counts.units_ended, left, rate * 60 or None, seconds, finishes_at)


def progress_in_words(snapshot: Snapshot) -> str:
    ahead = forecast(snapshot)
    total = ahead.units_ended + ahead.units_left
    if not total:
        return f"no {snapshot.unit}" + (" yet" if snapshot.running or snapshot.is_unlisted else "")
    about = "about " if snapshot.counts.documents.unplanned else ""
    so_far = " found so far" if snapshot.is_listing else ""
    # Rounded down, so that 100% means all.
    percent = 100 * ahead.units_ended // total
    return f"{percent}%, {ahead.units_ended:,} of {about}{total:,} {snapshot.unit}{so_far}"


def finish_in_words(snapshot: Snapshot) -> str:
    ahead = forecast(snapshot)
    if snapshot.is_listing:
        return "unknown while the source is being listed"
    if snapshot.is_unlisted:
        return "unknown until a run has listed the source"
    if not ahead.units_left:
        return "nothing is left to do"
    if ahead.seconds_left is None:
        return f"unknown until more {snapshot.unit} have been done"
    left = duration(ahead.seconds_left)
    if ahead.finishes_at:
        return f"in about {left}, at {snapshot.when(ahead.finishes_at)}"
    if math.isfinite(end := _end_of_budget(snapshot)):
        stop = snapshot.when(datetime.fromtimestamp(end))
        return f"needs about {left} more, but this run must end by {stop}"
    last = snapshot.runs[0]
    if last.message == StopReason.TIME_BUDGET and ahead.seconds_left > last.seconds > 0:
        more = math.ceil(ahead.seconds_left / last.seconds)
        return f"needs about {left} of running, or {more:,} more runs like the last"
    return f"needs about {left} of running"


def _rate(snapshot: Snapshot) -> float:
    """Units a second: over the last minutes if the job runs, or else in its last useful run."""
    running, now = snapshot.running, snapshot.taken_at
    since = (now - RATE_WINDOW).replace(second=0, microsecond=0)
    if any(run.started_at < since for run in running):
        ended = sum(units for minute, units in snapshot.minutes if minute >= since)
        return ended / (now - since).total_seconds()
    productive = [run for run in snapshot.runs if run.stats.units_ended]
    measured = [run for run in productive if run.outcome == "running"] or productive[:1]
    return sum(run.stats.units_ended / max(run.seconds, 1) for run in measured)


def _end_of_budget(snapshot: Snapshot) -> float:
    """When the regular run must end. The ledger keeps no limits for a retry or a backfill."""
    starts = (run.started_at.timestamp() for run in snapshot.running if run.purpose == "run")
    return max((end_time(snapshot.settings, start) for start in starts), default=math.inf)
