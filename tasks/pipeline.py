"""One worker's way through a run. The steps overlap, and end in order."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from db import counts, failures, outages, runs, workers
from db.documents import BACKFILL_PRIORITY, RETRY_PRIORITY, Claimant, new_claim
from pagemill.core.errors import OutageError, SettingsError
from pagemill.destination import ownership
from pagemill.destination.sidecar import timestamp
from pagemill.runs.budget import Budget, end_time
from pagemill.runs.counts import Counts
from pagemill.runs.machine import this_process
from pagemill.runs.outcome import OTHER_WORK, Outcome
from pagemill.runs.summary import counted
from pagemill.settings.choices import BackfillChoice, FailureChoice
from pagemill.settings.loading import overridden
from tasks import backfill, checkpoints
from tasks.changes import flush_changes
from tasks.discover import discover, nothing_to_read
from tasks.plan import Planner
from tasks.publish import Publisher
from tasks.report import write_reports
from tasks.runtime import failed_start, job_setup
from tasks.runtime.heartbeat import Heartbeat
from tasks.runtime.interruptible import unless_stopped
from tasks.runtime.request import Caller, Order, Progress
from tasks.runtime.run import Run, Seat
from tasks.runtime.tracking import Step, Tracker
from tasks.runtime.workspace import Workspace
from tasks.work import Work

logger = logging.getLogger(__name__)

CHORE_SECONDS = 30
GRACE_AFTER_ERROR = 15
EXAMPLES = 3
# These do only what they chose: a small backfill must not turn into the whole backlog.
_SCOPES = {"retry": RETRY_PRIORITY, "backfill": BACKFILL_PRIORITY}

Body = Callable[[], Awaitable[None]]


class Companion:
    """Something that goes along with a run, such as its dashboard or its fleet."""

    does_the_work = False
    """Whether others work on the units, so that this process starts no engine.

    Its `accompany` then takes the place of the work, and has the same time to drain.
    """

    async def accompany(self, run: Run) -> None:
        """Cancelled when the work has ended."""

    async def conclude(self, run: Run, outcome: Outcome) -> None:
        """Called once the ledger has the run's end."""


async def carry_out(
    workspace: Workspace,
    order: Order,
    caller: Caller,
    tracker: Tracker | None = None,
    companions: Sequence[Companion] = (),
) -> Outcome:
    """Raises only if the run cannot begin. Later errors are in the outcome."""
    tracker = tracker or Tracker()
    database = workspace.database
    opened = await asyncio.to_thread(_open, workspace, order, caller, tracker.flow_run)
    database.be_patient(opened.settings.patience)
    job = opened.job
    token = new_claim()
    begin = partial(runs.begin, flow_run=tracker.flow_run, token=token)
    run_id = order.run_id or database.run(begin, job.id, order.purpose)
    discovering = order.purpose != "worker"
    join = partial(workers.join, discovering=discovering, flow_run=tracker.flow_run, token=token)
    worker_id = database.run(join, job.id, run_id, this_process())
    scope = _SCOPES.get(database.run(runs.purpose, run_id) if order.run_id else order.purpose)
    seat = Seat(run_id, order.purpose, Claimant(job.id, worker_id, job.recipe, scope))
    run = Run(
        workspace, opened, seat, Budget(opened.settings, caller.started, caller.stop), tracker
    )
    run.discovering = discovering
    try:
        return await _Pipeline(run, order, caller, companions).go()
    finally:
        run.close()


def _open(
    workspace: Workspace, order: Order, caller: Caller, flow_run: str | None
) -> job_setup.OpenJob:
    if isinstance(order.job, str):
        job = workspace.job(order.job)
        settings = overridden(job.settings, order.overrides)
        work = partial(job_setup.resume, workspace, job, settings)
    else:
        settings = order.job
        work = partial(job_setup.declare, workspace, settings, adopt=order.adopt)
    with failed_start.recorded(workspace, order, flow_run):
        return unless_stopped(work, caller.stop, end_time(settings, caller.started))


class _Pipeline:
    def __init__(
        self, run: Run, order: Order, caller: Caller, companions: Sequence[Companion]
    ) -> None:
        self._run, self._order, self._caller, self._companions = run, order, caller, companions
        self._work = Work(run)
        self._publisher = Publisher(run)
        self._heartbeat = Heartbeat(run, self._work)
        self._counts = Counts()
        self._counts_are_whole = False
        """Whether they were read after all that this run takes in had reached the ledger."""
        self._files_found: int | None = None
        """Set once this run has listed the source."""
        self._last_chance = float("inf")

    async def go(self) -> Outcome:
        run, budget = self._run, self._run.budget
        await self._guard(self._heartbeat.beat)
        stand_ins = [partial(c.accompany, run) for c in self._companions if c.does_the_work]
        beating = self._start(self._heartbeat.keep)
        onlookers = [c for c in self._companions if not c.does_the_work]
        chores = [self._start(partial(c.accompany, run)) for c in onlookers]
        chores.append(self._start(self._do_chores))
        feeding = [self._start(self._take_in), self._track("plan", Planner(run).plan)]
        work: Sequence[Body] = [] if run.purpose == "plan" else stand_ins or [self._work.work]
        working = list(map(self._start, work))
        publishing = [self._track("publish", self._publisher.publish)]
        watching = self._start(self._watch)

        while not run.draining:
            if reason := budget.reason_to_stop():
                run.stop(reason)
            await run.bells["pipeline"].wait(0.1)
        if run.error:
            self._last_chance = time.monotonic() + GRACE_AFTER_ERROR
        elif run.stopped_by not in (None, OTHER_WORK):
            logger.info("Stopping (%s): finishing what is in flight", run.stopped_by)

        await self._end(feeding, lambda: 0)
        await self._end(
            working, lambda: budget.cut_off_at, partial(self._work.cut_off, only_waiting=True)
        )
        closing = self._start(self._close_engines)
        await self._end([self._start(self._work.finish)], lambda: budget.publish_by)
        self._publisher.finish()
        self._last_chance += GRACE_AFTER_ERROR / 3
        await self._end(publishing, lambda: budget.publish_by)
        await self._end([watching, beating, *chores], lambda: 0)
        self._last_chance += GRACE_AFTER_ERROR / 3
        outcome = await self._conclude()
        await self._end([closing], lambda: budget.report_by)
        await run.kind.close()
        return outcome

    def _start(self, body: Body) -> asyncio.Task[None]:
        return asyncio.create_task(self._guard(body))

    def _track(self, step: Step, body: Body) -> asyncio.Task[None]:
        return self._start(partial(self._run.tracker.track, step, step, body))

    async def _guard(self, body: Body) -> None:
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
        meanwhile: Callable[[], None] = lambda: None,
    ) -> None:
        """Give tasks until a time that a signal may bring forward, then cancel them."""
        pending = {task for task in tasks if not task.done()}
        while pending and time.monotonic() < min(by(), self._last_chance):
            meanwhile()
            _, pending = await asyncio.wait(pending, timeout=0.1)
        for task in pending:
            task.cancel()
        if pending:
            await asyncio.wait(pending, timeout=2)

    async def _take_in(self) -> None:
        run, choice = self._run, self._order.choice
        if isinstance(choice, BackfillChoice):
            await run.tracker.track("select", "select", partial(backfill.select, run, choice))
        elif isinstance(choice, FailureChoice):
            await run.tracker.track("select", "select", partial(self._retry, choice))
        elif run.discovering:
            await run.tracker.track("discover", "discover", self._discover)
            await run.ledger(outages.retry_access_faults, run.job.id, run.priority)
        run.discovering = False
        run.ring("watch", "plan", "spool")

    async def _discover(self) -> None:
        self._files_found = await discover(self._run)

    async def _retry(self, choice: FailureChoice) -> None:
        count = await self._run.ledger(failures.retry, self._run.job.id, choice)
        if count:
            logger.info("Trying %s again", counted(count, "failure"))
        else:
            logger.warning("No failure matches; `pagemill failures` lists the causes and keys")

    async def _watch(self) -> None:
        """Show progress, and notice when the whole job has nothing left."""
        run, has_checkpoint = self._run, False
        while True:
            # In this order, or a file that is registered between the two looks would be missed.
            listed = not run.discovering and not (
                run.purpose == "worker"
                and await run.ledger(workers.anyone_discovering, run.job.id, run.claimant.worker_id)
            )
            await self._count()
            if self._counts.documents.pending and not has_checkpoint:
                # So that even a run which is soon killed leaves earlier backups behind.
                await run.io(checkpoints.advance, run.database, run.destination, run.job.id)
                has_checkpoint = True
            if listed and not await self._has_work():
                run.stop(OTHER_WORK if run.claimant.only_priority is not None else None)
            self._caller.show(Progress(self._counts, self._activity()))
            await asyncio.sleep(0.02 if self._counts.documents.pending < 50 else 0.25)
            await run.bells["watch"].wait()

    async def _count(self) -> None:
        is_whole = not self._run.discovering
        self._counts = await self._run.ledger(counts.read, self._run.job.id)
        self._counts_are_whole = is_whole

    async def _has_work(self) -> bool:
        run, documents = self._run, self._counts.documents
        if (priority := run.claimant.only_priority) is not None:
            return await run.ledger(counts.any_open, run.job.id, priority)
        return bool(documents.unplanned if run.purpose == "plan" else documents.pending)

    def _activity(self) -> str | None:
        run = self._run
        states = {engine.stats().state for engine in run.engines.values()}
        activities = {
            "stopping": run.stopped_by not in (None, OTHER_WORK),
            "waiting for another run": run.yielding,
            "starting the engine": "starting" in states,
            "waiting for the engine": "down" in states,
            "listing": run.discovering,
        }
        return next((name for name, holds in activities.items() if holds), None)

    async def _do_chores(self) -> None:
        run = self._run
        while True:
            await asyncio.sleep(CHORE_SECONDS)
            try:
                await run.io(ownership.verify, run.destination, run.job.marker)
                await run.io(flush_changes, run.database, run.destination, run.job.id)
            except SettingsError as error:
                raise OutageError(str(error)) from None

    async def _close_engines(self) -> None:
        await asyncio.gather(*(engine.close() for engine in self._run.engines.values()))

    async def _conclude(self) -> Outcome:
        """With the database or storage away, the outcome rests on the last counts seen."""
        run = self._run
        self._outcome = self._sum_up()
        if run.error:
            run.interrupt()
        report, soonest = self._track("report", self._report), time.monotonic() + 1
        await self._end([report], lambda: max(run.budget.report_by, soonest))
        if report.cancelled():
            logger.warning("There was no time to finish this run's report in DEST")
        run.interrupt()
        return replace(self._outcome, error=run.error or run.incomplete, seconds=self._seconds())

    async def _report(self) -> None:
        run = self._run
        await run.ledger(workers.leave, run.claimant, self._heartbeat.vitals())
        await self._count()
        if self._files_found is not None and not run.incomplete:
            run.incomplete = await nothing_to_read(run, self._files_found, self._counts.documents)
        self._outcome = outcome = self._sum_up()
        if self._order.run_id:
            return
        self._outcome = outcome = replace(
            outcome,
            figures=await run.ledger(runs.figures, run.id),
            failures=await run.ledger(failures.groups, run.job.id, FailureChoice(), EXAMPLES),
        )
        if isinstance(self._order.choice, BackfillChoice) and run.stopped_by == OTHER_WORK:
            await backfill.finish(run, self._order.choice)
        await self._record(outcome)
        await self._guard(partial(run.io, write_reports, run, outcome))
        if run.error and not outcome.error:
            await self._record(outcome := replace(outcome, error=run.error))
        for companion in self._companions:
            with suppress(OutageError):
                await companion.conclude(run, outcome)

    async def _record(self, outcome: Outcome) -> None:
        message = str(outcome.error) if outcome.error else outcome.stopped_by
        backlog = outcome.counts.documents.pending
        await self._run.ledger(runs.end, outcome.run_id, outcome.ending, message, backlog)

    def _seconds(self) -> float:
        return time.time() - self._caller.started

    def _sum_up(self) -> Outcome:
        run = self._run
        work_left = not self._counts_are_whole or self._counts.documents.pending
        return Outcome(
            run.settings,
            run.id,
            run.purpose,
            run.recipe.hash,
            timestamp(self._caller.started),
            self._seconds(),
            self._counts,
            run.figures,
            stopped_by=run.stopped_by if work_left else None,
            error=run.error or run.incomplete,
            links=self._caller.links,
        )
