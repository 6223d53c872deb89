"""How many requests to keep in one server: those that it runs, and a short queue behind them."""

from math import sqrt

from pagemill.engines.client.latency import Drain, Latency
from pagemill.engines.client.server_info import Load

FIRST_LIMIT = 8
LOWEST_LIMIT = 4
HIGHEST_LIMIT = 4096
QUEUE_SECONDS = 0.25
"""Enough queued work to cover a short stall of ours, however quick the replies are."""
GROWTH = 1.5
SHRINK_SHARE = 0.2


class Throttle:
    """Adapts `limit` to the server's metrics, or else to its latency, unless it is `fixed`."""

    def __init__(self, fixed: int | None) -> None:
        self._fixed = fixed
        self._window = float(fixed or FIRST_LIMIT)
        self._ceiling = float(HIGHEST_LIMIT + (fixed or 0))
        """What the server accepted when it last turned a request away, slowly forgotten."""
        self._ceiling_step = 1.0
        self._latency = Latency()
        self._drain = Drain(self._latency)
        self._measured: tuple[float, bool] | None = None
        self.limit = int(self._window)

    def started(self, sent: float, now: float) -> None:
        """A request has had its first token."""
        self._latency.started(sent, now)
        self._drain.started(sent)

    def answered(self, waited: float, streamed: float) -> None:
        self._latency.finished(waited, streamed)
        self._ceiling += self._ceiling_step
        self._ceiling_step = min(1.0, self._ceiling_step * 1.1)
        self._set_limit()

    def refused(self, accepted: int) -> None:
        """Lower the limit to what the server accepted. If that is none, it recovers quickly."""
        self._ceiling = min(self._ceiling, max(1, accepted))
        self._ceiling_step = 0.05 if accepted else 1.0
        self._set_limit()

    def measured(self, load: Load | None, in_flight: int) -> None:
        """Note our share of the server's load, whose metrics count every worker's requests."""
        if load and load.running:
            share = min(1.0, in_flight / (load.running + load.waiting))
            self._measured = load.running * share, not load.waiting
        else:
            self._measured = None

    def observe(
        self, now: float, clock: float, in_flight: int, streaming: int, queued: int
    ) -> None:
        """Move the limit towards its target. `queued` leaves out requests that are stuck."""
        if self._fixed:
            return
        self._latency.observe(now, in_flight - streaming)
        target = self._target(now, streaming) + self._latency.starts_in(now, QUEUE_SECONDS)
        target = min(max(target, LOWEST_LIMIT), HIGHEST_LIMIT)
        if not self._measured and self._drain.is_on(now, clock):
            self._window = in_flight - queued + 1
        elif target > self._window:
            self._window = target
        elif in_flight > target:
            # Only a surplus lowers it. A lull in our own work says nothing about the server.
            self._window += (target - self._window) * SHRINK_SHARE
        self._set_limit()

    def _target(self, now: float, streaming: int) -> float:
        if self._measured:
            running, has_room = self._measured
            running = max(running, streaming)
            return running * (GROWTH if has_room else 1) + _spare(running)
        latency = self._latency
        if not latency.streams:
            at_work = latency.at_work(now)
            # Longer replies look like a queue here, so the highest level seen still counts.
            return streaming + max(2 * at_work, latency.most_at_work) + _spare(streaming + at_work)
        prefilling = latency.prefilling(now, streaming)
        return streaming + prefilling * GROWTH + _spare(streaming + prefilling)

    def _set_limit(self) -> None:
        self.limit = min(round(self._window), int(self._ceiling))


def _spare(running: float) -> float:
    """The queue to keep. A square root covers random dips, and evens out workers' shares."""
    return 1 + 2 * sqrt(running)
