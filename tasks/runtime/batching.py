"""How the steps of one run wake each other, and share transactions."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Generic, TypeVar

from pagemill.core.retries import backoff

T = TypeVar("T")
R = TypeVar("R")

POLL_SECONDS = 0.5
"""Other workers cannot ring, so whoever waits also looks this often."""


class Bell:
    """For one listener. A ring while it is busy ends its next wait at once."""

    def __init__(self) -> None:
        self._rung = asyncio.Event()

    def ring(self) -> None:
        self._rung.set()

    async def wait(self, seconds: float = POLL_SECONDS) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._rung.wait()
        self._rung.clear()


class Batcher(Generic[T, R]):
    """Commits together whatever arrives while the last commit is under way."""

    def __init__(self, commit: Callable[[list[T]], Awaitable[R]], most: int = 1000) -> None:
        self._commit = commit
        self._most = most
        self._waiting: list[tuple[T, asyncio.Future[R]]] = []
        self._flusher: asyncio.Task[None] | None = None

    def submit(self, value: T) -> asyncio.Future[R]:
        """It is committed even if nobody waits for it."""
        done: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._waiting.append((value, done))
        if self._flusher is None or self._flusher.done():
            self._flusher = asyncio.create_task(self._flush())
        return done

    async def drain(self) -> None:
        if self._flusher:
            await asyncio.shield(self._flusher)

    async def _flush(self) -> None:
        while self._waiting:
            batch, self._waiting = self._waiting[: self._most], self._waiting[self._most :]
            try:
                result = await self._commit([value for value, _ in batch])
            except Exception as error:
                # What waits behind would only sit out the same outage again.
                batch, self._waiting = batch + self._waiting, []
                for done in (done for _, done in batch if not done.cancelled()):
                    done.set_exception(error)
            else:
                for done in (done for _, done in batch if not done.cancelled()):
                    done.set_result(result)


async def wait_out(is_over: Callable[[], Awaitable[bool]], deadline: float) -> bool:
    """Ask at growing intervals whether an outage is over. False if it outlasts the deadline."""
    tries = 1
    while (left := deadline - time.monotonic()) > 0:
        tries += 1
        await asyncio.sleep(min(backoff(tries), left))
        if await is_over():
            return True
    return False
