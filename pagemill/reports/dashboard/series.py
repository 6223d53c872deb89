"""The numbers behind the charts."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta

from pagemill.reports.dashboard.snapshot import NIGHTS, Snapshot

FEWEST_COLUMNS, MOST_COLUMNS = 12, 48


@dataclass(frozen=True)
class Series:
    title: str
    points: list[tuple[str, float]]


@dataclass(frozen=True)
class Night:
    day: date
    """The day on which its runs began, in the job's time zone."""
    units_done: int
    backlog: int
    """Documents left after it. A night without a finished run has that of the night before."""


def nights(snapshot: Snapshot) -> list[Night]:
    """Sum the runs by day, for the `NIGHTS` days up to the latest run."""
    done: Counter[date] = Counter()
    backlogs: dict[date, int] = {}
    for run in snapshot.history.runs:
        day = snapshot.local(run.started_at).date()
        done[day] += run.units_done
        if run.backlog is not None:
            backlogs[day] = run.backlog
    if not done or snapshot.is_unlisted:
        return []
    backlogs[last := max(done)] = snapshot.counts.documents.pending
    found, backlog = [], 0
    for day in (last - timedelta(back) for back in range(NIGHTS, -1, -1)):
        found.append(Night(day, done[day], backlog := backlogs.get(day, backlog)))
    return found[-NIGHTS:]


def timelines(snapshot: Snapshot) -> list[Series]:
    unit, by_night = snapshot.unit.capitalize(), nights(snapshot)
    done = [(f"{night.day:%b %d}", float(night.units_done)) for night in by_night]
    left = [(f"{night.day:%b %d}", float(night.backlog)) for night in by_night]
    every = [
        Series(f"{unit} done, by night", done),
        Series("Documents left, by night", left),
        Series(f"{unit} per minute", _per_minute(snapshot)),
    ]
    return [series for series in every if series.points]


def breakdowns(snapshot: Snapshot) -> list[Series]:
    every: dict[str, Mapping[str, int]] = {
        "Pages by method": snapshot.counts.pages.by_method,
        "Chunks by method": snapshot.counts.chunks.by_method,
        "Attempts by outcome": snapshot.history.lifetime.attempts,
    }
    return [
        Series(title, [(name or "other", count) for name, count in Counter(counts).most_common()])
        for title, counts in every.items()
        if any(counts.values())
    ]


def _per_minute(snapshot: Snapshot) -> list[tuple[str, float]]:
    """Units ended per minute. Idle minutes are included, so that a stall shows as a gap."""
    if not snapshot.minutes:
        return []
    minute = timedelta(minutes=1)
    last = snapshot.minutes[-1][0]
    if snapshot.running:
        last = max(last, snapshot.taken_at.replace(second=0, microsecond=0))
    span = (last - snapshot.minutes[0][0]) // minute + 1
    width = math.ceil(span / MOST_COLUMNS)
    sums: Counter[int] = Counter()
    for moment, units in snapshot.minutes:
        sums[(last - moment) // minute // width] += units
    return [
        (f"{snapshot.local(last - back * width * minute):%H:%M}", sums[back] / width)
        for back in reversed(range(max(math.ceil(span / width), FEWEST_COLUMNS)))
    ]
