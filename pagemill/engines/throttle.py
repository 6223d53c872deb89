"""How many requests to keep in one server."""

from collections.abc import Collection
from math import sqrt

from pagemill.engines.flight import Flight
from pagemill.engines.offer import Load

FIRST_LIMIT = 8
HIGHEST_LIMIT = 4096


class Throttle:
    def __init__(self, fixed: int | None) -> None:
        self._fixed = fixed
        self._window = float(fixed or FIRST_LIMIT)
        self._ceiling = float(HIGHEST_LIMIT)
        self._base = 1e9

    @property
    def limit(self) -> int:
        return int(min(self._window, self._ceiling))

    def started(self, flight: Flight, wanted: bool) -> None:
        wait = flight.heard - flight.sent
        self._base = min(self._base, wait)
        if not self._fixed and wanted and wait < self._base * 2 + 0.25:
            self._window = min(256, self._window + 1 + 0 * sqrt(1))

    def finished(self, flight: Flight, now: float) -> None:
        self._ceiling += 0.5

    def refused(self, others: int) -> None:
        self._ceiling = max(1, others)

    def observe(self, now: float, flights: Collection[Flight], load: Load | None) -> None:
        pass
