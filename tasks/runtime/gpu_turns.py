"""Stages whose engines need the same GPUs take turns."""

import asyncio
import time
from collections.abc import Sequence

from pagemill.kinds.base import Stage

LONGEST_TURN = 1800


class GpuTurns:
    """A lock on GPUs. Its holder should give it back after `seconds`, if another waits."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._lock = asyncio.Lock()
        self._waiting = 0
        self._taken_at = 0.0

    @property
    def is_wanted(self) -> bool:
        return self._waiting > 0

    @property
    def is_over(self) -> bool:
        return self.is_wanted and time.monotonic() > self._taken_at + self._seconds

    async def take(self) -> None:
        self._waiting += 1
        try:
            await self._lock.acquire()
        finally:
            self._waiting -= 1
        self._taken_at = time.monotonic()

    def give_back(self) -> None:
        self._lock.release()


def share_gpus(stages: Sequence[Stage], seconds_left: float) -> dict[str, GpuTurns]:
    """The turns of each stage that starts an engine. Each gets one in the time that is left."""
    chosen = {s.name: s.model.gpus for s in stages if s.model and s.model.engine}
    named = [gpu for gpus in chosen.values() for gpu in (gpus or "").split(",")]
    if all(named) and len(named) == len(set(named)):
        return {name: GpuTurns(LONGEST_TURN) for name in chosen}
    return dict.fromkeys(chosen, GpuTurns(min(LONGEST_TURN, seconds_left / len(chosen))))
