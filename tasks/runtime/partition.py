"""A worker's open partitions. Each is a step of the run, in which its units' attempts run."""

import asyncio
import contextvars
import time
from collections import Counter
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from db import partitions
from db.claims import Claimed
from db.connection import Transaction
from db.partitions import Ended
from pagemill.runs.summary import counted
from tasks.runtime.run import Run
from tasks.runtime.tracker import StepEnd

SIZES = {"page": 500, "chunk": 5000}
"""A partition takes no more documents once it has this many units."""
IDLE_SECONDS = 3
"""How long an empty partition stays open, for the documents that are still being planned."""
CHECK_SECONDS = 1
LOG_SECONDS = 30
NAMES_IN_A_LINE = 100


class Partition:
    """The attempts at one partition's units, and what they came to."""

    def __init__(self, run: Run, first: Claimed) -> None:
        self.id = first.partition
        self.title = f"partition {self.id}, from {first.document.key}"
        self._run, self._kind = run, first.kind
        self._attempts: set[asyncio.Task[None]] = set()
        self._busy_at = time.monotonic()
        self._documents: set[int] = set()
        self._unlogged: dict[str, set[int]] = {}
        """The documents that the log has yet to name, with their pages."""
        self._context: contextvars.Context | None = None
        self.has_begun, self._is_closed = asyncio.Event(), asyncio.Event()
        self._ended: Ended | None = None

    @property
    def is_idle(self) -> bool:
        return not self._attempts and time.monotonic() > self._busy_at + IDLE_SECONDS

    def start(self, claimed: Claimed, attempt: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run an attempt as a part of this partition's step."""
        self._documents.add(claimed.document.id)
        pages = self._unlogged.setdefault(claimed.document.key, set())
        if claimed.kind == "page":
            pages.add(claimed.unit.number)
        task = asyncio.create_task(attempt, context=self._context and self._context.copy())
        self._attempts.add(task)
        task.add_done_callback(self._attempt_ended)
        return task

    def close(self, ended: Ended | None) -> None:
        """Let `work` end. None means that the ledger could not say how the partition ended."""
        self._ended = ended
        self._is_closed.set()

    async def work(self) -> StepEnd:
        """Hold the attempts that the stages start, until the partition has ended."""
        self._context = contextvars.copy_context()
        self.has_begun.set()
        self._run.work_has_begun.set()
        while not self._is_closed.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_closed.wait(), LOG_SECONDS)
            self._log_documents()
        if self._attempts:
            await asyncio.wait(self._attempts)
        return self._end(self._run.partition_counts.pop(self.id, Counter()))

    def _attempt_ended(self, task: asyncio.Task[None]) -> None:
        self._attempts.discard(task)
        self._busy_at = time.monotonic()

    def _log_documents(self) -> None:
        unlogged, self._unlogged = list(self._unlogged.items()), {}
        if unlogged:
            names = [key + _page_range(pages) for key, pages in unlogged[:NAMES_IN_A_LINE]]
            more = f", and {rest:,} more" if (rest := len(unlogged) - len(names)) else ""
            self._run.tracker.log(f"Documents: {', '.join(names)}{more}")

    def _end(self, counts: Counter[tuple[str, str]]) -> StepEnd:
        ended, error = self._ended, self._run.error
        said = [f"{counted(n, kind)} {state}" for (kind, state), n in sorted((+counts).items())]
        message = (
            f"{', '.join(said) or 'Nothing done'}, in {counted(len(self._documents), 'document')}."
        )
        if ended:
            elsewhere = ended.units - ended.handed_back - counts.total()
            moves = {
                "Taken over from other partitions": ended.taken_over,
                "Moved to other partitions, or planned again": elsewhere,
                "Handed back": ended.handed_back,
            }
            message += "".join(
                f" {how}: {counted(n, self._kind)}." for how, n in moves.items() if n > 0
            )
        if ended and ended.state == "done":
            has_failures = any(state == "failed" for _, state in +counts)
            return StepEnd(message, "done with failures" if has_failures else "done")
        if ended and ended.state == "lost":
            return StepEnd(f"Its worker was silent for too long. {message}", "lost")
        return StepEnd(f"{error} {message}", "failed") if error else StepEnd(message, "stopped")


def _page_range(pages: set[int]) -> str:
    if not pages:
        return ""
    first, last = min(pages), max(pages)
    return f" (page {first})" if first == last else f" (pages {first} to {last})"


RunStep = Callable[[Partition], Coroutine[Any, Any, None]]
"""Runs the step for a partition."""


class OpenPartitions:
    """Starts a step for each partition that the stages claim from, and ends it with the ledger."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._open: dict[int, Partition] = {}
        self._steps: set[asyncio.Task[None]] = set()

    async def of(self, run_step: RunStep, claimed: Claimed) -> Partition:
        """The unit's partition, once its step has begun."""
        if (partition := self._open.get(claimed.partition)) is None:
            partition = self._open[claimed.partition] = Partition(self._run, claimed)
            self._steps.add(task := asyncio.create_task(run_step(partition)))
            task.add_done_callback(self._steps.discard)
        await partition.has_begun.wait()
        return partition

    async def keep(self) -> None:
        """End the partitions that have no work left, until cancelled."""
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            if idle := {id_ for id_, partition in self._open.items() if partition.is_idle}:
                self._close(await self._run.ledger(self._end_finished, idle, set(self._open)))

    async def release(self) -> None:
        """End every partition, and hand back what is left in it."""
        if self._open:
            self._close(await self._run.ledger(self._release, set(self._open)))

    async def abandon(self) -> None:
        """End every step, whatever the ledger says."""
        while self._open:
            self._open.popitem()[1].close(None)
        if self._steps:
            await asyncio.wait(self._steps, timeout=1)

    def _end_finished(self, tx: Transaction, idle: set[int], known: set[int]) -> list[Ended]:
        partitions.end_finished(tx, self._run.claim_scope, spared=known - idle)
        return partitions.ended(tx, known)

    def _release(self, tx: Transaction, known: set[int]) -> list[Ended]:
        partitions.release(tx, self._run.job.id, [self._run.worker_id])
        return partitions.ended(tx, known)

    def _close(self, ended: list[Ended]) -> None:
        for one in ended:
            if partition := self._open.pop(one.id, None):
                partition.close(one)
