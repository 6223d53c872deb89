"""The run loop: it starts the steps that it is given, and ends them in order once the run stops.

`flows/pipeline.py` lists the steps. They run side by side in one event loop.
"""

import asyncio
import logging
import math
import os
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import replace
from functools import partial

from pagemill.core.errors import OutageError, SettingsError
from pagemill.destination import ownership
from pagemill.runs.outcome import Outcome
from tasks.report import Report
from tasks.runtime.checkpoints import flush_changes
from tasks.runtime.heartbeat import Heartbeat
from tasks.runtime.job_setup import open_job
from tasks.runtime.partition import Partition
from tasks.runtime.progress import ProgressMonitor
from tasks.runtime.request import RunControl, RunRequest
from tasks.runtime.run import Run
from tasks.runtime.tracker import Step, StepEnd, Steps, Tracker
from tasks.runtime.wakeups import Loop
from tasks.runtime.workspace import Workspace
from tasks.work import Work

logger = logging.getLogger(__name__)

UPKEEP_SECONDS = 30
PUBLISH_WITHIN = 2
"""Publishing starts by then even with no partition, since documents may be ready from before."""
GRACE_AFTER_ERROR = 15
"""How long the work may drain after an error. Publishing and the report each get a third more."""

Body = Callable[[], Awaitable[object]]


class RunHook:
    """Something that runs beside the steps, such as a dashboard or a fleet."""

    does_the_work = False
    """If set, `accompany` takes the place of the work step, and has the same time to drain."""

    async def accompany(self, run: Run) -> None:
        """Started with the steps, and cancelled when publishing has ended."""

    async def conclude(self, run: Run, outcome: Outcome) -> None:
        """Called once the ledger has the run's end."""


@asynccontextmanager
async def open_pipeline(
    workspace: Workspace,
    request: RunRequest,
    control: RunControl,
    tracker: Tracker,
    hooks: Sequence[RunHook],
) -> AsyncIterator["Pipeline"]:
    """Open the job and join a run of it, with the heartbeat and the hooks going."""
    workspace.open_ledger()
    opened = await asyncio.to_thread(open_job, workspace, request, control, tracker.flow_run)
    with closing(Run(workspace, opened, request, control, tracker)) as run:
        pipeline = Pipeline(run, control, hooks, leads=not request.run_id)
        await pipeline.begin()
        yield pipeline


class Pipeline:
    def __init__(
        self, run: Run, control: RunControl, hooks: Sequence[RunHook], *, leads: bool
    ) -> None:
        """`leads` is false for a fleet's worker, which joins another's run."""
        self._run, self._control, self._hooks = run, control, hooks
        self._work = Work(run)
        self._heartbeat = Heartbeat(run, self._work)
        self._progress = ProgressMonitor(run, control.show)
        conclusions = [hook.conclude for hook in hooks]
        self._report = Report(run, control, self._heartbeat, self._progress, conclusions, leads)
        self._background: list[asyncio.Task[None]] = []
        self._feeding: list[asyncio.Task[None]] = []
        self._working: list[asyncio.Task[None]] = []
        self._publishing: list[asyncio.Task[None]] = []
        self._closing_engines: list[asyncio.Task[None]] = []
        self._error_deadline = math.inf

    async def begin(self) -> None:
        await self._guard(self._heartbeat.beat)
        observers = [partial(h.accompany, self._run) for h in self._hooks if not h.does_the_work]
        chores: list[Body] = [self._heartbeat.keep, self._work.partitions.keep, self._upkeep]
        chores += [*observers, self._progress.watch]
        self._background = list(map(self._start, chores))

    def take_in(self, step: Step[Run]) -> None:
        """Start a step that adds documents. It is stopped as soon as the run drains."""
        self._feeding.append(self._start(partial(self._run.tracker.run, step, self._run)))

    def plan(self, step: Step[Run], after: Steps) -> None:
        """Start a step that ends when all is planned. It starts again if a file then changes."""
        run = self._run

        async def whenever_needed() -> None:
            await run.tracker.run(step, run, after)
            while not run.draining:
                await run.wakeups.wait(Loop.PLAN)
                if not (run.is_all_planned or run.draining):
                    await run.tracker.run(step, run, after)

        self._feeding.append(self._start(whenever_needed))

    def work_on_each_partition(self, step: Step[Partition], after: Steps) -> None:
        """Start leasing partitions, with a call of the step for each. A fleet does so instead."""
        run = self._run

        async def run_step(partition: Partition) -> None:
            await run.tracker.run(step, partition, after, partition.title)

        if fleet := next((hook for hook in self._hooks if hook.does_the_work), None):

            async def work(run: Run) -> StepEnd:
                await fleet.accompany(run)
                message = "Each worker's own flow run has its partitions."
                return StepEnd(message, "stopped" if run.is_cut_short else "done")

            title = f"workers in {run.settings.work_pool}"
            self._working.append(self._start(partial(run.tracker.run, work, run, after, title)))
        else:
            self._working.append(self._start(partial(self._work.work, run_step)))

    def publish(self, step: Step[Run], after: Steps) -> None:
        """Start a step once the work has begun. It goes on until it has dealt with the last."""
        run = self._run

        async def behind_the_work() -> None:
            with suppress(TimeoutError):
                await asyncio.wait_for(run.work_has_begun.wait(), PUBLISH_WITHIN)
            await run.tracker.run(step, run, after)

        self._publishing.append(self._start(behind_the_work))

    async def wait_and_drain(self) -> None:
        """Wait for a deadline, or for a step to stop or abort the run. Then end the steps."""
        run, work, deadlines = self._run, self._work, self._run.deadlines
        while not run.draining:
            if reason := deadlines.reason_to_stop():
                run.stop(reason)
            await run.wakeups.wait(Loop.MAIN, 0.1)
        if run.error:
            self._error_deadline = time.monotonic() + GRACE_AFTER_ERROR
        elif run.is_cut_short:
            logger.info("Stopping (%s): finishing what is in flight", run.stopped_by)

        # 1. Stop discovering and planning at once.
        await self._end(self._feeding, lambda: 0)
        # 2. Let the requests in flight finish. Attempts that still wait for the engine go back.
        await self._end(
            self._working, lambda: deadlines.cut_off_at, partial(work.cut_off, only_waiting=True)
        )
        # 3. Commit the last results and end the partitions, while the engines shut down.
        self._closing_engines.append(self._start(self._close_engines))
        await self._end([self._start(work.finish)], lambda: deadlines.publish_by)
        await work.partitions.abandon()
        # 4. Publish what is ready.
        run.work_is_over.set()
        self._error_deadline += GRACE_AFTER_ERROR / 3
        await self._end(self._publishing, lambda: deadlines.publish_by)
        # 5. Stop the heartbeat, the hooks and the progress display.
        await self._end(self._background, lambda: 0)

    async def report(self, step: Step[Report], after: Steps) -> Outcome:
        """Run the last step. If it is cut short, the outcome rests on the last counts seen."""
        run, report = self._run, self._report
        # 6. Give up the lease, and report.
        self._error_deadline += GRACE_AFTER_ERROR / 3
        report.take_stock()
        if run.error:
            run.interrupt()
        reporting = self._start(partial(run.tracker.run, step, report, after))
        soonest = time.monotonic() + 1
        await self._end([reporting], lambda: max(run.deadlines.report_by, soonest))
        if reporting.cancelled():
            logger.warning("There was no time to finish this run's report in DEST")
        run.interrupt()
        seconds = time.time() - self._control.started
        outcome = replace(report.outcome, error=run.error or run.source_error, seconds=seconds)
        # 7. Wait for the engines, and close the document readers.
        await self._end(self._closing_engines, lambda: run.deadlines.report_by)
        await run.kind.close()
        return outcome

    def _start(self, body: Body) -> asyncio.Task[None]:
        return asyncio.create_task(self._guard(body))

    async def _guard(self, body: Body) -> None:
        """Run `body`. An error in it aborts the run, which then still shuts down in order."""
        try:
            await body()
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            self._run.abort(error)

    async def _end(
        self,
        tasks: list[asyncio.Task[None]],
        by: Callable[[], float],
        while_waiting: Callable[[], None] = lambda: None,
    ) -> None:
        """Give tasks until a deadline that a signal may bring forward, then cancel them."""
        pending = {task for task in tasks if not task.done()}
        while pending and time.monotonic() < min(by(), self._error_deadline):
            while_waiting()
            _, pending = await asyncio.wait(pending, timeout=0.1)
        for task in pending:
            task.cancel()
        if pending:
            await asyncio.wait(pending, timeout=2)

    async def _upkeep(self) -> None:
        """Now and then, check that DEST is still this job's, and write the change lines to it."""
        run = self._run
        while True:
            await asyncio.sleep(UPKEEP_SECONDS)
            with suppress(OSError):  # Other machines remove a folder that looks abandoned.
                await run.io(os.utime, run.scratch)
            try:
                await run.io(ownership.verify, run.destination, run.job.marker)
                await run.io(flush_changes, run.database, run.destination, run.job.id)
            except SettingsError as error:
                raise OutageError(str(error)) from None

    async def _close_engines(self) -> None:
        await asyncio.gather(*(engine.close() for engine in self._run.engines.values()))
