"""Keeping as many workers as a run has work for."""

import asyncio
import logging
import math
import time
from uuid import UUID

from db import fleet, liveness, runs
from flows.api import explained
from flows.fleet.pool import WorkPool
from flows.fleet.roster import FleetWorker, Roster
from flows.fleet.worker import REFUSED, Assignment
from flows.lifecycle import FlowRunScope
from flows.states import OUT_OF_TIME, is_called_off
from flows.sweep import last_state
from pagemill.core.errors import OutageError, SettingsError
from pagemill.runs.deadlines import RECALL_SECONDS
from pagemill.runs.stopping import StopReason
from pagemill.runs.summary import duration
from pagemill.settings.overrides import Overrides
from tasks.pipeline import RunHook
from tasks.runtime.run import Run
from tasks.runtime.wakeups import Loop

logger = logging.getLogger(__name__)

LEDGER_SECONDS = 1
PREFECT_SECONDS = 5
STARTS_AT_ONCE = 3
"""With the pause between rounds, this keeps a large fleet's start under Prefect Cloud's limits."""
UNITS_PER_WORKER = 8
IDLE_SECONDS = 30
LAST_START_SECONDS = 300
"""An engine that is started this near the end, or in the run's last quarter, would do little."""


class Fleet(RunHook):
    """The hook that hands a run's work to workers in its work pool."""

    does_the_work = True

    def __init__(self, scope: FlowRunScope, limits: Overrides) -> None:
        self._scope, self._limits = scope, limits

    async def accompany(self, run: Run) -> None:
        await _Coordinator(run, self._scope, self._limits).lead()


class _Coordinator:
    """Starts, replaces and recalls workers.

    It follows the ledger and Prefect in separate loops, so that workers can be stopped while
    Prefect is away.
    """

    def __init__(self, run: Run, scope: FlowRunScope, limits: Overrides) -> None:
        self._run, self._scope, self._limits = run, scope, limits
        self._pool, self._roster = WorkPool(scope, run.settings), Roster(run.settings.workers)
        length = run.deadlines.cut_off_at - time.monotonic()
        self._last_start = time.monotonic() + max(length - LAST_START_SECONDS, length * 3 / 4)
        self._ends_after: float | None = None
        self._starting: asyncio.Task[None] | None = None
        self._tokens = self._needed = 0
        self._work_waits = self._anyone_live = False
        self._had_workers_at = time.monotonic()

    async def lead(self) -> None:
        run = self._run
        scaling = asyncio.create_task(self._keep_workers())
        try:
            while not run.draining:
                await self._follow_ledger()
                await run.wakeups.wait(Loop.FLEET, LEDGER_SECONDS)
        finally:
            scaling.cancel()
            self._scope.spawn_background(self._end_leftover_runs())
        give_up = time.monotonic() + RECALL_SECONDS
        await self._follow_ledger()
        while self._anyone_live and time.monotonic() < give_up:
            await asyncio.sleep(LEDGER_SECONDS / 4)
            await self._follow_ledger()

    async def _follow_ledger(self) -> None:
        """Read the workers and the work left, and recall the workers that should leave."""
        run, settings = self._run, self._run.settings
        leader, *others = await run.ledger(liveness.of_run, run.id)
        if math.isfinite(left := run.deadlines.cut_off_at - time.monotonic()):
            self._ends_after = leader.run_seconds + left
        await self._measure_work()
        self._roster.update(
            others, await run.ledger(fleet.busy_workers, run.job.id), self._work_waits
        )

        self._tokens = (await run.ledger(runs.stats, run.id)).tokens
        if settings.token_budget and self._tokens >= settings.token_budget:
            run.stop(StopReason.TOKEN_BUDGET)
        live = [found for found in others if found.state == "live"]
        self._anyone_live = bool(live)
        for found in live:
            if reason := self._reason_to_recall(found.flow_run):
                await run.ledger(fleet.recall, found.worker_id, reason)
        self._check_workers_came()
        if self._work_waits and self._needed and not self._roster.members:
            run.wakeups.notify(Loop.STAFFING)

    async def _measure_work(self) -> None:
        run, max_workers = self._run, self._run.settings.workers
        each = run.settings.concurrency or UNITS_PER_WORKER
        stages = [stage.name for stage in run.kind.stages]
        waiting = await run.ledger(fleet.units_waiting, run.claim_scope, stages, max_workers * each)
        units = waiting + await run.ledger(fleet.units_in_flight, run.job.id)
        self._work_waits = waiting > 0
        self._needed = 0 if run.yielding else min(max_workers, math.ceil(units / each))

    def _reason_to_recall(self, flow_run: str | None) -> StopReason | None:
        run = self._run
        member = self._roster.members.get(UUID(flow_run)) if flow_run else None
        if run.draining:
            has_own_reason = run.stopped_by not in (None, StopReason.ERROR)
            return run.stopped_by if has_own_reason else StopReason.RUN_ENDED
        if run.yielding:
            return StopReason.REGULAR_RUN
        if member is None:
            return StopReason.REPLACED
        if is_called_off(member.state):
            return StopReason.CANCELLATION
        if member.state and member.state.is_paused():
            return StopReason.PAUSE
        return StopReason.NO_WORK if member.idle_seconds > IDLE_SECONDS else None

    def _check_workers_came(self) -> None:
        """End the run if work has waited too long with no live worker."""
        run, settings, now = self._run, self._run.settings, time.monotonic()
        if self._anyone_live or not (self._work_waits and self._needed):
            self._had_workers_at = now
        elif now > self._last_start and not self._roster.members:
            run.stop(StopReason.TIME_BUDGET)
        elif now > self._had_workers_at + settings.start_timeout:
            run.abort(
                OutageError(
                    f"No worker of the work pool {settings.work_pool} began within "
                    f"{duration(settings.start_timeout)}. Check that Prefect and the pool's "
                    "workers are running, or raise start_timeout."
                )
            )

    async def _keep_workers(self) -> None:
        run, warned = self._run, False
        while True:
            await run.wakeups.wait(Loop.STAFFING, PREFECT_SECONDS)
            try:
                with explained():
                    await self._drop_ended_workers()
                    await self._start_workers()
            except OutageError as error:
                if not warned:
                    logger.warning("No worker can be started for now. %s", error)
                warned = True
                await asyncio.sleep(PREFECT_SECONDS)
            except Exception as error:
                return run.abort(error)

    async def _drop_ended_workers(self) -> None:
        """Drop the workers that have ended, vanished, never begun or are not needed."""
        members = list(self._roster.members.values())
        await self._pool.refresh(members)
        for member in members:
            state = member.state
            if state and state.name == REFUSED:
                raise SettingsError(f"{member.name} was refused. {state.message}")
            # One whose own machine gives it no time would otherwise be replaced without end.
            too_early = state and state.name == OUT_OF_TIME and time.monotonic() < self._last_start
            if state and state.is_completed() and not too_early:
                del self._roster.members[member.flow_run]
            elif state and state.is_final():
                self._lose(member, f"{state.name}: {state.message}")
            elif member.presence and member.has_vanished:
                await self._pool.set_state(member, last := last_state(member.presence))
                self._lose(member, str(last.message))
            elif not member.presence and member.idle_seconds > self._run.settings.start_timeout:
                await self._pool.withdraw(member, why := "It did not begin within start_timeout.")
                self._lose(member, why)
        if self._needed <= sum(member.is_live for member in members):
            for member in filter(lambda member: member.is_queued, members):
                await self._pool.withdraw(member, "Its run had nothing for it to do.")
                del self._roster.members[member.flow_run]

    def _lose(self, member: FleetWorker, why: str) -> None:
        logger.warning("Lost %s. %s", member.name, why)
        self._roster.lose(member, why)

    async def _end_leftover_runs(self) -> None:
        """End the flow runs that will not end by themselves."""
        if self._starting:
            await asyncio.gather(self._starting, return_exceptions=True)
        members = [member for member in self._roster.members.values() if not member.is_live]
        await self._pool.refresh(members)
        for member in members:
            if member.state and member.state.is_final():
                continue
            if member.presence is None:
                await self._pool.withdraw(member, "Its run ended before it began.")
            elif member.has_vanished:
                await self._pool.set_state(member, last_state(member.presence))

    async def _start_workers(self) -> None:
        run, roster = self._run, self._roster
        if not self._work_waits or time.monotonic() > self._last_start:
            return
        if not roster.may_replace:
            if not roster.members:
                run.abort(OutageError(f"Its workers kept failing. The last: {roster.last_loss}"))
            return
        for _ in range(min(self._needed - len(roster.members), STARTS_AT_ONCE)):
            # A request that was cancelled halfway could leave a flow run that nobody ends.
            self._starting = asyncio.create_task(self._start_worker())
            await asyncio.shield(self._starting)

    async def _start_worker(self) -> None:
        member = await self._pool.start(self._assignment())
        self._roster.members[member.flow_run] = member
        logger.info("Asked the work pool %s for %s", self._run.settings.work_pool, member.name)

    def _assignment(self) -> Assignment:
        run, settings = self._run, self._run.settings
        tokens = settings.token_budget and max(settings.token_budget - self._tokens, 1)
        return Assignment(
            destination=settings.destination,
            ledger_id=self._scope.workspace.ledger_id,
            run_id=run.id,
            seconds=self._ends_after,
            limits=self._limits.model_copy(update={"token_budget": tokens}),
            secrets=settings.secrets,
        )
