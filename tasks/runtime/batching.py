"""Letting many small reads or writes share one transaction."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

COMMIT_SPACING = 0.05
"""Seconds between those commits that no engine waits for, so that each carries more."""


class Batcher(Generic[T, R]):
    """Commits together whatever arrives while the last commit is under way."""

    def __init__(self, commit: Callable[[list[T]], Awaitable[R]], most: int = 1000) -> None:
        self._commit = commit
        self._most = most
        self._waiting: list[tuple[T, asyncio.Future[R]]] = []
        self._flusher: asyncio.Task[None] | None = None
        self._began_at, self._spacing = float("-inf"), 0.0

    def submit(self, value: T, spacing: float = 0) -> asyncio.Future[R]:
        """Queue a value for the next commit, which happens even if nobody awaits the result.

        That commit may wait for more values, until `spacing` seconds after the last one began.
        """
        done: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._spacing = min(spacing, self._spacing) if self._waiting else spacing
        self._waiting.append((value, done))
        if self._flusher is None or self._flusher.done():
            self._flusher = asyncio.create_task(self._flush())
        return done

    async def drain(self) -> None:
        if self._flusher:
            await asyncio.shield(self._flusher)

    async def _flush(self) -> None:
        while self._waiting:
            if (pause := self._began_at + self._spacing - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            self._began_at = time.monotonic()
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


class ThreadBatcher(Generic[T, R]):
    """A `Batcher` for threads. Each value is answered by a query that began after it was asked."""

    def __init__(self, query: Callable[[list[T]], R]) -> None:
        self._query = query
        self._values: list[T] = []
        self._answer: Future[R] = Future()
        self._joining, self._querying = threading.Lock(), threading.Lock()

    def ask(self, value: T) -> R:
        with self._joining:
            values, answer = self._values, self._answer
            values.append(value)
            is_first = len(values) == 1
        if is_first:
            with self._querying:
                self._run(values, answer)
        return answer.result()

    def _run(self, values: list[T], answer: Future[R]) -> None:
        with self._joining:
            self._values, self._answer = [], Future()
        try:
            answer.set_result(self._query(values))
        except BaseException as error:
            answer.set_exception(error)
