"""When a run must stop claiming, give up on what is in flight, and have ended."""

import math
import os
import time
from collections import deque
from datetime import datetime, timedelta
from datetime import time as time_of_day
from zoneinfo import ZoneInfo

from pagemill.runs.signals import StopRequest
from pagemill.settings import JobSettings

DRAIN_SECONDS = 23
"""From a signal to the end. Prefect and Kubernetes kill after 30."""


def next_occurrence(stop_at: str, timezone: str | None, after: float) -> float:
    """The first time after `after` that the zone's clocks show `stop_at`, as an epoch."""
    zone = ZoneInfo(timezone) if timezone else None
    hour, minute, second = map(int, f"{stop_at}:0".split(":")[:3])
    today = datetime.fromtimestamp(after, zone).date()
    days = (today, today + timedelta(days=1))
    moments = (datetime.combine(day, time_of_day(hour, minute, second), zone) for day in days)
    return next(moment.timestamp() for moment in moments if moment.timestamp() > after)


def end_time(settings: JobSettings, started: float) -> float:
    """The epoch by which a run that began at `started` must have ended."""
    ends = [math.inf]
    if settings.time_budget:
        ends.append(started + settings.time_budget)
    if settings.stop_at:
        ends.append(next_occurrence(settings.stop_at, settings.timezone, started))
    if (allocation := os.environ.get("SLURM_JOB_END_TIME", "")).isdecimal():
        # Slurm sets a job without a time limit to end in a year, or at 0.
        ends.append(int(allocation) or math.inf)
    return min(ends)


def seconds_left(settings: JobSettings, started: float, stop: StopRequest) -> float:
    """Until the command itself must be gone."""
    drained = stop.at + DRAIN_SECONDS + 1 - time.monotonic()
    return min(end_time(settings, started) - 0.4 - time.time(), drained)


class Budget:
    """Its times are on the monotonic clock."""

    def __init__(self, settings: JobSettings, started: float, stop: StopRequest) -> None:
        ends = end_time(settings, started)
        self._deadline = time.monotonic() + ends - time.time()
        self._length = ends - started
        self._wrap_up = min(max(self._length / 20, 3), self._length / 3, 60)
        self._tokens = settings.token_budget or math.inf
        self._stop = stop
        self._durations: deque[float] = deque(maxlen=200)

    def observe(self, seconds: float) -> None:
        """Note how long an attempt took."""
        self._durations.append(seconds)

    def has_no_tokens_left(self, used: int) -> bool:
        return used >= self._tokens

    def reason_to_stop(self) -> str | None:
        """Why nothing more should be started, if so."""
        if self._stop.reason:
            return self._stop.reason
        if time.monotonic() >= self.cut_off_at - self._usual_attempt():
            return "time budget"
        return None

    @property
    def cut_off_at(self) -> float:
        """When attempts still in flight are given up."""
        return min(self._deadline - self._wrap_up, self._stop.at + DRAIN_SECONDS - 8)

    @property
    def publish_by(self) -> float:
        return min(self._deadline - self._wrap_up * 0.7, self._stop.at + DRAIN_SECONDS - 5)

    @property
    def report_by(self) -> float:
        return min(self._deadline - self._wrap_up * 0.4, self._stop.at + DRAIN_SECONDS - 2)

    def _usual_attempt(self) -> float:
        """Long enough for nine in ten."""
        if not self._durations:
            return 0
        return min(sorted(self._durations)[len(self._durations) * 9 // 10], self._length / 4)
