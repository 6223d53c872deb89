"""Showing a run's progress, and stopping the run once it has nothing left to do."""

import asyncio
from collections.abc import Callable

from db import counts, workers
from pagemill.runs.counts import Counts
from pagemill.runs.stopping import StopReason
from tasks.runtime import checkpoints
from tasks.runtime.request import Progress
from tasks.runtime.run import Run
from tasks.runtime.wakeups import Loop


class ProgressMonitor:
    def __init__(self, run: Run, show: Callable[[Progress], None]) -> None:
        self._run, self._show = run, show
        self.counts = Counts()
        """The job's counts as they were last read."""
        self.may_have_work_left = True

    async def watch(self) -> None:
        """Follow the ledger until cancelled."""
        run, has_checkpoint = self._run, False
        while True:
            # In this order, or a file that is registered between the two queries would be missed.
            is_listed = not run.discovering and not (
                run.purpose == "worker"
                and await run.ledger(workers.anyone_discovering, run.job.id, run.worker_id)
            )
            await self.read_counts()
            run.note_planning(is_over=is_listed and not self.counts.documents.unplanned)
            if run.is_all_planned and not (self.counts.pages.pending or self.counts.chunks.pending):
                run.work_has_begun.set()
            if self.counts.documents.pending and not has_checkpoint:
                # A run that is soon killed must still make older backups recognizable as such.
                await run.io(checkpoints.advance, run.database, run.destination, run.job.id)
                has_checkpoint = True
            if is_listed and not await self._has_work():
                is_narrowed = run.claim_scope.only_priority is not None
                run.stop(StopReason.CHOICE_DONE if is_narrowed else None)
            self._show(Progress(self.counts, self._activity()))
            await asyncio.sleep(0.02 if self.counts.documents.pending < 50 else 0.25)
            await run.wakeups.wait(Loop.PROGRESS)

    async def read_counts(self) -> None:
        # Counts that are read during discovery lack the files that are still to be listed.
        is_partial = self._run.discovering
        self.counts = await self._run.ledger(counts.read, self._run.job.id)
        self.may_have_work_left = is_partial or bool(self.counts.documents.pending)

    async def _has_work(self) -> bool:
        run, documents = self._run, self.counts.documents
        if (priority := run.claim_scope.only_priority) is not None:
            return await run.ledger(counts.any_open, run.job.id, priority)
        return bool(documents.unplanned if run.purpose == "plan" else documents.pending)

    def _activity(self) -> str | None:
        run = self._run
        states = {engine.stats().state for engine in run.engines.values()}
        activities = {
            "stopping": run.is_cut_short,
            "waiting for another run": run.yielding,
            "starting the engine": "starting" in states,
            "waiting for the engine": "down" in states,
            "listing": run.discovering,
        }
        return next((name for name, holds in activities.items() if holds), None)
