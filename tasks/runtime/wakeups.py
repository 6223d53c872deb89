"""How the loops of one run wait for work and wake each other."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from enum import Enum

from pagemill.core.retries import backoff
from pagemill.kinds.base import Stage

POLL_SECONDS = 0.5
"""Other processes cannot wake a loop, so it also asks the ledger this often."""


class Loop(Enum):
    """The loops of a run that can be woken, apart from those of its stages."""

    MAIN = "main"
    PROGRESS = "progress"
    SPOOL = "spool"
    PLAN = "plan"
    PUBLISH = "publish"
    FLEET = "fleet"
    STAFFING = "staffing"


class Wakeups:
    """One wake-up for each loop and each stage. One that comes early ends the next wait at once."""

    def __init__(self, stages: Iterable[Stage]) -> None:
        self._loops = {loop: asyncio.Event() for loop in Loop}
        self._stages = {stage.name: asyncio.Event() for stage in stages}

    def notify(self, *loops: Loop | Stage) -> None:
        for loop in loops:
            self._event(loop).set()

    def notify_all(self) -> None:
        for event in (*self._loops.values(), *self._stages.values()):
            event.set()

    async def wait(self, loop: Loop | Stage, seconds: float = POLL_SECONDS) -> None:
        """Return when the loop is notified, or after `seconds`. Only that loop may wait here."""
        event = self._event(loop)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await event.wait()
        event.clear()

    def _event(self, loop: Loop | Stage) -> asyncio.Event:
        return self._loops[loop] if isinstance(loop, Loop) else self._stages[loop.name]


async def wait_out(is_over: Callable[[], Awaitable[bool]], deadline: float) -> bool:
    """Ask at growing intervals whether an outage is over. False if it outlasts the deadline."""
    tries = 1
    while (left := deadline - time.monotonic()) > 0:
        tries += 1
        await asyncio.sleep(min(backoff(tries), left))
        if await is_over():
            return True
    return False
