"""How much of the wait for a first token is work and how much is queue, without any metrics."""

from bisect import bisect_left
from collections import deque

FIRST_SAMPLES = 8
ROUND_SAMPLES = 32
REMEMBERED_STARTS = 8192
MOST_PREFILL = 0.5
"""The longest that reading a prompt is taken to last, as a share of the time spent streaming."""

DRAIN_PERIOD = 45
LONGEST_DRAIN = 15
HARMLESS_WAIT = 0.25
FRUITLESS_DRAINS = 3
CHEAP_DRAIN_SHARE = 0.15
DEAREST_DRAIN_SHARE = 2


class Latency:
    """Statistics of the time to the first token."""

    def __init__(self) -> None:
        self._starts: deque[float] = deque(maxlen=REMEMBERED_STARTS)
        self.shortest_wait = float("inf")
        self.least_wait_share = float("inf")
        """The least that a reply was waited for, as a share of the time for which it streamed."""
        self._first_start: float | None = None
        self._first_waits: list[float] = []
        self._mean_wait = 0.0
        self._round_waited, self._round_starts = 0.0, 0
        self._observed: float | None = None
        self.most_at_work = 0.0
        """The highest that `at_work` has been."""

    @property
    def streams(self) -> bool:
        """Whether a reply has been seen to stream for much longer than it was waited for."""
        return self.least_wait_share < MOST_PREFILL

    def started(self, sent: float, now: float) -> None:
        self._starts.append(now)
        self._round_starts += 1
        self.shortest_wait = min(self.shortest_wait, now - sent)
        # The requests that were sent before any had started met the shortest queue.
        self._first_start = self._first_start or now
        if sent < self._first_start and len(self._first_waits) < FIRST_SAMPLES:
            self._first_waits.append(now - sent)
            self._mean_wait = sum(self._first_waits) / len(self._first_waits)

    def finished(self, waited: float, streamed: float) -> None:
        self.shortest_wait = min(self.shortest_wait, waited)
        if streamed > 0:
            self.least_wait_share = min(self.least_wait_share, waited / streamed)

    def observe(self, now: float, unstarted: int) -> None:
        self._round_waited += unstarted * (now - (self._observed or now))
        self._observed = now
        if self._round_starts >= max(ROUND_SAMPLES, 2 * unstarted):
            # By Little's law. A mean of samples would miss the slow ones, which are not in yet.
            mean = self._round_waited / self._round_starts
            if mean < self._mean_wait:
                self.most_at_work *= mean / self._mean_wait
                self._mean_wait = mean
            self._round_waited, self._round_starts = 0.0, 0
        self.most_at_work = max(self.most_at_work, self.at_work(now))

    def prefilling(self, now: float, streaming: int) -> float:
        """How many requests with no token yet are being worked on, in a server that streams."""
        by_time = min(self.starts_in(now, self.shortest_wait), streaming * MOST_PREFILL)
        return max(by_time, streaming * self.least_wait_share)

    def at_work(self, now: float) -> float:
        """How many requests are being worked on, in a server that sends replies whole."""
        return self.starts_in(now, self._mean_wait)

    def starts_in(self, now: float, seconds: float) -> float:
        """How many requests start in this many seconds, at the present rate."""
        starts, span = self._starts, max(seconds, 1.0)
        return (len(starts) - bisect_left(starts, now - span)) * seconds / span


class Drain:
    """Lets our queue run empty for a moment, to see how long a request waits without it.

    With no metrics, a worker that comes late takes the others' queue for the server's own delay,
    and crowds them out. Drains go by the wall clock, so workers that share a server drain together.
    """

    def __init__(self, latency: Latency) -> None:
        self._latency = latency
        self._began: float | None = None
        self._period: float | None = None
        self._wait_before = float("inf")
        self._fruitless = 0

    def is_on(self, now: float, clock: float) -> bool:
        last, self._period = self._period, clock // DRAIN_PERIOD
        if self._began is None and last not in (None, self._period) and self._is_due():
            self._began = now
        elif self._began is not None and now - self._began > LONGEST_DRAIN:
            self._began = None
        return self._began is not None

    def _is_due(self) -> bool:
        """Whether a drain is worth it. It idles the server for as long as a first token takes."""
        wait, share = self._latency.shortest_wait, self._latency.least_wait_share
        self._fruitless = 0 if wait < 0.8 * self._wait_before else self._fruitless + 1
        self._wait_before = wait
        doubtful = wait > HARMLESS_WAIT and self._fruitless < FRUITLESS_DRAINS
        return share < CHEAP_DRAIN_SHARE or (doubtful and share < DEAREST_DRAIN_SHARE)

    def started(self, sent: float) -> None:
        if self._began is not None and sent > self._began:
            self._began = None
