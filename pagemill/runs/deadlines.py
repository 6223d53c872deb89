"""When a run must stop claiming, give up what is in flight, and have ended."""

import math
import os
import time
from collections import deque
from datetime import datetime, timedelta
from datetime import time as time_of_day
from zoneinfo import ZoneInfo

from pagemill.runs.stopping import StopReason, StopRequest
from pagemill.settings import JobSettings

DRAIN_SECONDS = 23
"""From a stop request to the end of the run. Prefect and Kubernetes kill after 30."""

# The steps of a drain, each in seconds after the stop request.
_CUT_OFF_AFTER = DRAIN_SECONDS - 8
_PUBLISHED_AFTER = DRAIN_SECONDS - 5
_REPORTED_AFTER = DRAIN_SECONDS - 2
_EXITED_AFTER = DRAIN_SECONDS + 1
KILL_AFTER = DRAIN_SECONDS + 3
"""When the runner kills a run that has not exited."""
RECALL_SECONDS = DRAIN_SECONDS - 3
"""How long a fleet's run waits for the workers that it recalls."""
RECALL_HEAD_START = 4
"""A recalled worker drains this much faster than a run does, so as to end within that wait."""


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


class Deadlines:
    """Every deadline of a run, in order, on the monotonic clock.

    Each is counted back from the run's time limit and forward from a stop request, and the earlier
    holds. A request can come at any moment, so read a deadline afresh whenever it is needed.
    """

    def __init__(self, stop: StopRequest, started: float = 0, ends: float = math.inf) -> None:
        """`started` and `ends` are epochs. Without them there is no time limit."""
        self._stop = stop
        self.time_limit = time.monotonic() + ends - time.time()
        self._length = ends - started
        self._wrap_up = min(max(self._length / 20, 3), self._length / 3, 60)
        self._attempt_seconds: deque[float] = deque(maxlen=200)

    def note_attempt(self, seconds: float) -> None:
        """Note how long an attempt took, so that none is started that could not finish."""
        self._attempt_seconds.append(seconds)

    def reason_to_abandon_setup(self) -> StopReason | None:
        """Why a run that has not begun should stop waiting for a server, if so."""
        return self._reason(self.time_limit - 1.5)

    def reason_to_stop(self) -> StopReason | None:
        """Why nothing more should be claimed, if so."""
        return self._reason(self.cut_off_at - self._usual_attempt())

    @property
    def cut_off_at(self) -> float:
        """When attempts that are still in flight are given up."""
        return self._earlier(self._wrap_up, _CUT_OFF_AFTER)

    @property
    def publish_by(self) -> float:
        return self._earlier(self._wrap_up * 0.7, _PUBLISHED_AFTER)

    @property
    def report_by(self) -> float:
        return self._earlier(self._wrap_up * 0.4, _REPORTED_AFTER)

    @property
    def tell_prefect_by(self) -> float:
        return self._earlier(0.7, _EXITED_AFTER)

    @property
    def exit_by(self) -> float:
        """When the command itself must be gone."""
        return self._earlier(0.4, _EXITED_AFTER)

    def _earlier(self, before_limit: float, after_request: float) -> float:
        return min(self.time_limit - before_limit, self._stop.at + after_request)

    def _reason(self, deadline: float) -> StopReason | None:
        is_late = time.monotonic() >= deadline
        return self._stop.reason or (StopReason.TIME_BUDGET if is_late else None)

    def _usual_attempt(self) -> float:
        """Seconds that are enough for nine attempts in ten."""
        seconds = sorted(self._attempt_seconds)
        return min(seconds[len(seconds) * 9 // 10], self._length / 4) if seconds else 0
