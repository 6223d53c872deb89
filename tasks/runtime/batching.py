"""Letting many small writes share one transaction."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Batcher(Generic[T, R]):
    """Commits together whatever arrives while the last commit is under way."""

    def __init__(self, commit: Callable[[list[T]], Awaitable[R]], most: int = 1000) -> None:
        self._commit = commit
        self._most = most
        self._waiting: list[tuple[T, asyncio.Future[R]]] = []
        self._flusher: asyncio.Task[None] | None = None

    def submit(self, value: T) -> asyncio.Future[R]:
        """Queue a value for the next commit, which happens even if nobody awaits the result."""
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
