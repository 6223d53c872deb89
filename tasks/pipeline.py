"""The run loop: it starts all the steps, waits for a reason to stop, and ends them in order.

The steps run side by side in one event loop, and pass work to each other only through the ledger.
"""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from db import failures, outages, runs, workers
from pagemill.core.errors import OutageError, PagemillError, SettingsError
from pagemill.destination import ownership
from pagemill.destination.sidecar import timestamp
from pagemill.runs.outcome import Outcome
from pagemill.runs.stopping import StopReason
from pagemill.runs.summary import counted
from pagemill.settings.choices import BackfillChoice, FailureChoice
from tasks import backfill
from tasks.discover import discover, nothing_to_read
from tasks.plan import Planner
from tasks.publish import Publisher
from tasks.report import record_end, write_reports
from tasks.runtime.checkpoints import flush_changes
from tasks.runtime.heartbeat import Heartbeat
from tasks.runtime.job_setup import open_job
from tasks.runtime.progress import ProgressMonitor
from tasks.runtime.request import RunControl, RunRequest, Step, Tracker
from tasks.runtime.run import Run
from tasks.runtime.wakeups import Loop
from tasks.runtime.workspace import Workspace
from tasks.work import Work

logger = logging.getLogger(__name__)

UPKEEP_SECONDS = 30
GRACE_AFTER_ERROR = 15
"""How long the work may drain after an error. Publishing and the report each get a third more."""
EXAMPLES = 3

Body = Callable[[], Awaitable[None]]


class RunHook:
    """Something that runs beside the steps, such as a dashboard or a fleet."""

    does_the_work = False
    """If set, `accompany` takes the place of the work step, and has the same time to drain."""

    async def accompany(self, run: Run) -> None:
        """Started with the steps, and cancelled when publishing has ended."""

    async def conclude(self, run: Run, outcome: Outcome) -> None:
        """Called once the ledger has the run's end."""


async def execute_run(
    workspace: Workspace,
    request: RunRequest,
    control: RunControl,
    tracker: Tracker | None = None,
    hooks: Sequence[RunHook] = (),
) -> Outcome:
    """Do a whole run. Raises only if it cannot begin; later errors are in the outcome."""
    tracker = tracker or Tracker()
    workspace.open_ledger()
    opened = await asyncio.to_thread(open_job, workspace, request, control, tracker.flow_run)
    with closing(Run(workspace, opened, request, control, tracker)) as run:
        return await _Pipeline(run, request, control, hooks).run()


class _Pipeline:
    def __init__(
        self, run: Run, request: RunRequest, control: RunControl, hooks: Sequence[RunHook]
    ) -> None:
        self._run, self._request, self._control, self._hooks = run, request, control, hooks
        self._work = Work(run)
        self._heartbeat = Heartbeat(run, self._work)
        self._progress = ProgressMonitor(run, control.show)
        self._files_found: int | None = None
        """Set once this run has listed the source."""
        self._source_error: PagemillError | None = None
        """What was wrong with the listing. The run works on, and then ends with this error."""
        self._error_deadline = math.inf

    async def run(self) -> Outcome:
        run, work, deadlines = self._run, self._work, self._run.deadlines
        publisher = Publisher(run)

        # Start every step.
        await self._guard(self._heartbeat.beat)
        fleets = [partial(hook.accompany, run) for hook in self._hooks if hook.does_the_work]
        observers = [partial(hook.accompany, run) for hook in self._hooks if not hook.does_the_work]
        background = [self._start(self._heartbeat.keep), *map(self._start, observers)]
        feeding = [self._start(self._take_in), self._track("plan", Planner(run).plan)]
        bodies: Sequence[Body] = [] if run.purpose == "plan" else fleets or [work.work]
        working = list(map(self._start, bodies))
        publishing = [self._track("publish", publisher.publish)]
        background += [self._start(self._upkeep), self._start(self._progress.watch)]

        # Wait for a deadline, or for a step to call `run.stop` or `run.abort`.
        while not run.draining:
            if reason := deadlines.reason_to_stop():
                run.stop(reason)
            await run.wakeups.wait(Loop.MAIN, 0.1)
        if run.error:
            self._error_deadline = time.monotonic() + GRACE_AFTER_ERROR
        elif run.is_cut_short:
            logger.info("Stopping (%s): finishing what is in flight", run.stopped_by)

        # 1. Stop discovering and planning at once.
        await self._end(feeding, lambda: 0)
        # 2. Let the requests in flight finish. Attempts that still wait for the engine go back.
        await self._end(
            working, lambda: deadlines.cut_off_at, partial(work.cut_off, only_waiting=True)
        )
        # 3. Commit the last results, while the engines shut down.
        closing_engines = self._start(self._close_engines)
        await self._end([self._start(work.finish)], lambda: deadlines.publish_by)
        # 4. Publish what is ready.
        publisher.finish()
        self._error_deadline += GRACE_AFTER_ERROR / 3
        await self._end(publishing, lambda: deadlines.publish_by)
        # 5. Stop the heartbeat, the hooks and the progress display.
        await self._end(background, lambda: 0)
        # 6. Give up the lease, and report.
        self._error_deadline += GRACE_AFTER_ERROR / 3
        outcome = await self._report_in_time()
        # 7. Wait for the engines, and close the document readers.
        await self._end([closing_engines], lambda: deadlines.report_by)
        await run.kind.close()
        return outcome

    def _start(self, body: Body) -> asyncio.Task[None]:
        return asyncio.create_task(self._guard(body))

    def _track(self, step: Step, body: Body) -> asyncio.Task[None]:
        return self._start(partial(self._run.tracker.track, step, step, body))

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

    async def _take_in(self) -> None:
        """Put the work in the ledger: a backfill's choice, failures, or the source's files."""
        run, choice = self._run, self._request.choice
        if isinstance(choice, BackfillChoice):
            await run.tracker.track("select", "select", partial(backfill.select, run, choice))
        elif isinstance(choice, FailureChoice):
            await run.tracker.track("select", "select", partial(self._reopen_failures, choice))
        elif run.discovering:
            await run.tracker.track("discover", "discover", self._discover)
            await run.ledger(outages.retry_access_faults, run.job.id, run.priority)
        run.end_discovery()

    async def _discover(self) -> None:
        self._files_found, self._source_error = await discover(self._run)

    async def _reopen_failures(self, choice: FailureChoice) -> None:
        if count := await self._run.ledger(failures.retry, self._run.job.id, choice):
            logger.info("Trying %s again", counted(count, "failure"))
        else:
            logger.warning("No failure matches; `pagemill failures` lists the causes and keys")

    async def _upkeep(self) -> None:
        """Now and then, check that DEST is still this job's, and write the change lines to it."""
        run = self._run
        while True:
            await asyncio.sleep(UPKEEP_SECONDS)
            try:
                await run.io(ownership.verify, run.destination, run.job.marker)
                await run.io(flush_changes, run.database, run.destination, run.job.id)
            except SettingsError as error:
                raise OutageError(str(error)) from None

    async def _close_engines(self) -> None:
        await asyncio.gather(*(engine.close() for engine in self._run.engines.values()))

    async def _report_in_time(self) -> Outcome:
        """Return the outcome. If the report is cut short, it rests on the last counts seen."""
        run = self._run
        self._outcome = self._outcome_so_far()
        if run.error:
            run.interrupt()
        report, soonest = self._track("report", self._report), time.monotonic() + 1
        await self._end([report], lambda: max(run.deadlines.report_by, soonest))
        if report.cancelled():
            logger.warning("There was no time to finish this run's report in DEST")
        run.interrupt()
        seconds = time.time() - self._control.started
        return replace(self._outcome, error=run.error or self._source_error, seconds=seconds)

    async def _report(self) -> None:
        """Leave the ledger and record the run's end. It may be cancelled at any `await`."""
        run, choice = self._run, self._request.choice
        await run.ledger(workers.leave, run.claim_scope, self._heartbeat.worker_stats())
        await self._progress.read_counts()
        if self._files_found is not None and not self._source_error:
            documents = self._progress.counts.documents
            self._source_error = await nothing_to_read(run, self._files_found, documents)
        self._outcome = outcome = self._outcome_so_far()
        if self._request.run_id:  # A fleet's worker leaves the rest to the run that started it.
            return
        self._outcome = outcome = replace(
            outcome,
            stats=await run.ledger(runs.stats, run.id),
            failures=await run.ledger(failures.groups, run.job.id, FailureChoice(), EXAMPLES),
        )
        if isinstance(choice, BackfillChoice) and run.stopped_by is StopReason.CHOICE_DONE:
            await backfill.finish(run, choice)
        await record_end(run, outcome)
        await self._guard(partial(run.io, write_reports, run, outcome))
        if run.error and not outcome.error:
            await record_end(run, outcome := replace(outcome, error=run.error))
        for hook in self._hooks:
            with suppress(OutageError):
                await hook.conclude(run, outcome)

    def _outcome_so_far(self) -> Outcome:
        run, started = self._run, self._control.started
        return Outcome(
            run.settings,
            run.id,
            run.purpose,
            run.recipe.hash,
            timestamp(started),
            time.time() - started,
            self._progress.counts,
            run.stats,
            stopped_by=run.stopped_by if self._progress.may_have_work_left else None,
            error=run.error or self._source_error,
            links=self._control.links,
        )
