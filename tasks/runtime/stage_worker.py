"""Feeding one stage, by claiming just enough units to keep its engine or CPUs full.

It claims from the worker's partitions, and leases the next one as soon as those fall short. So
partitions overlap, and a later stage that lags holds up none of this.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable

from db import claims, documents
from db.claims import Claimed, ClaimRequest
from db.completions import Completion
from pagemill.kinds.base import Stage
from pagemill.runs.stopping import StopReason
from tasks.runtime.attempt import Attempt
from tasks.runtime.batching import Batcher
from tasks.runtime.gpu_turns import GpuTurns
from tasks.runtime.partition import SIZES, Partition
from tasks.runtime.run import Run
from tasks.runtime.stage_outage import StageMonitor

IDLE_SECONDS_TO_TAKE_ANY = 2
"""With idle slots for this long, a worker takes over even one unit, and fetches its file again."""
IDLE_SECONDS_TO_SWAP = 3
IDLE_SECONDS_TO_STOP = 60
CLAIM_AHEAD_SECONDS = 0.2
"""A fast stage claims this much work ahead, so that a claim's round trip costs it nothing."""
_TIME_TO_CATCH_UP = (
    StopReason.SIGNAL,
    StopReason.CANCELLATION,
    StopReason.PAUSE,
    StopReason.TIME_BUDGET,
    StopReason.TOKEN_BUDGET,
)
"""The stops after which replies are still judged, until the attempts in flight are cut off."""


class StageWorker:
    def __init__(
        self,
        run: Run,
        stage: Stage,
        completions: Batcher[Completion, None],
        gpu: GpuTurns | None,
        update_holds: Callable[[], Awaitable[None]],
    ) -> None:
        """`update_holds` tells the ledger which documents the monitors now hold back."""
        self.monitor, self._update_holds = StageMonitor(run, stage), update_holds
        self._run, self._stage, self._completions, self._gpu = run, stage, completions, gpu
        self._engine = run.engines.get(stage.name)
        self._attempts: dict[asyncio.Task[None], Attempt] = {}
        self._ended_at: deque[float] = deque(maxlen=2000)
        self._busy_at = self._full_at = time.monotonic()
        names = [other.name for other in run.kind.stages]
        self._earlier_stages = names[: names.index(stage.name)]
        self.holds_gpu = False

    @property
    def is_busy(self) -> bool:
        return bool(self._attempts)

    async def work(
        self,
        partition_of: Callable[[Claimed], Awaitable[Partition]],
        any_stage_is_busy: Callable[[], bool],
    ) -> None:
        """Work until the run drains, and then until the attempts in flight have ended."""
        try:
            while self._goes_on:
                is_last = self._run.draining and not any_stage_is_busy()
                units = await self._claim(wait=not is_last)
                if is_last and not units:
                    break
                for claimed in units:
                    partition = await partition_of(claimed)
                    if self._goes_on:
                        self._start(claimed, partition)
            await self._wait_for_attempts()
        except BaseException:
            for task in self._attempts:
                task.cancel()
            await self._wait_for_attempts()
            raise
        await self._free_gpu()

    @property
    def _goes_on(self) -> bool:
        run = self._run
        if not run.draining:
            return True
        may_catch_up = self._stage.judges_replies and run.stopped_by in _TIME_TO_CATCH_UP
        return may_catch_up and not run.error and time.monotonic() < run.deadlines.cut_off_at - 0.5

    def cut_off(self, *, only_waiting: bool = False) -> None:
        """Cancel the undecided attempts, or only those that still wait for the engine."""
        for task, attempt in self._attempts.items():
            if attempt.waits_for_engine or not (only_waiting or attempt.is_decided):
                task.cancel()

    def _start(self, claimed: Claimed, partition: Partition) -> None:
        attempt = Attempt(self._run, self._stage, claimed, self._completions)
        task = partition.start(claimed, attempt.execute())
        self._attempts[task] = attempt
        task.add_done_callback(self._ended)
        if len(self._attempts) >= self._slots:
            self._full_at = time.monotonic()

    async def _wait_for_attempts(self) -> None:
        if self._attempts:
            await asyncio.wait(list(self._attempts))

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._attempts.pop(task).release()
        self._busy_at = time.monotonic()
        self._ended_at.append(self._busy_at)
        self._run.wakeups.notify(self._stage)

    def _idle(self, seconds: float) -> bool:
        return not self._attempts and time.monotonic() > self._busy_at + seconds

    async def _claim(self, *, wait: bool) -> list[Claimed]:
        """Claim the next units. With no room or no work, `wait` a moment and return none."""
        run, claimed = self._run, None
        if self.monitor.needs_check:
            await self._check_for_outage()
        elif await self._may_work() and (room := self._room()):
            claimed = await run.ledger(
                claims.claim, run.claim_scope, documents.new_claim(), self._request(room)
            )
        if claimed is None and wait:
            if await self.monitor.should_release(is_idle=not self._attempts):
                await self._release_documents()
            await run.wakeups.wait(self._stage)
        return claimed or []

    def _request(self, room: int) -> ClaimRequest:
        stage, now = self._stage, time.monotonic()
        if len(self._attempts) >= self._slots or self._run.draining:
            self._full_at, worth_taking = now, None
        else:
            worth_taking = 1 if now > self._full_at + IDLE_SECONDS_TO_TAKE_ANY else room
        return ClaimRequest(
            stage.name,
            room,
            list(self._run.recipe.hashes.values()),
            shared_engine=bool(stage.model and stage.model.server),
            partition_size=SIZES[stage.unit_kind],
            earlier_stages=self._earlier_stages,
            worth_taking=worth_taking,
        )

    @property
    def _slots(self) -> int:
        return self._engine.limit if self._engine else self._stage.cpu_slots

    async def _check_for_outage(self) -> None:
        """Wait until the monitor has checked its streak of failures, or the run drains."""
        check = asyncio.create_task(self.monitor.check(self._end_attempts))
        try:
            while not (check.done() or self._run.draining):
                await asyncio.wait([check], timeout=0.1)
        finally:
            is_unfinished = check.cancel()
        if not is_unfinished and isinstance(error := check.exception(), Exception):
            self._run.abort(error)
        await self._update_holds()
        self._busy_at = time.monotonic()
        self._run.wakeups.notify(self._stage)

    async def _end_attempts(self) -> None:
        self.cut_off()
        await self._wait_for_attempts()
        await self._completions.drain()

    async def _release_documents(self) -> None:
        self.monitor.release()
        await self._update_holds()

    def _room(self) -> int:
        """How many to claim now. 0 until enough have ended to be worth a transaction."""
        while self._ended_at and self._ended_at[0] < time.monotonic() - CLAIM_AHEAD_SECONDS:
            self._ended_at.popleft()
        slots = self._slots
        spare = max(self._stage.cpu_slots + 1, slots // 8) if self._engine else 1
        if not self.monitor.may_need_check:  # In an outage, all that is claimed ahead is wasted.
            spare += min(len(self._ended_at), 1000)
        room = slots + spare - len(self._attempts)
        return room if room >= max(spare // 2, 1) else 0

    async def _may_work(self) -> bool:
        """Whether to claim now. Takes the GPU if there is work, and frees it if it is wanted."""
        run, gpu = self._run, self._gpu
        if run.yielding or (gpu and self.holds_gpu and gpu.is_over):
            self.cut_off(only_waiting=True)
            if not self._attempts:
                await self._free_gpu()
            return False
        if gpu is None:
            return True
        if self.holds_gpu:
            if self._idle(IDLE_SECONDS_TO_SWAP if gpu.is_wanted else IDLE_SECONDS_TO_STOP):
                await self._free_gpu()
        elif await run.ledger(
            claims.any_due, run.claim_scope, self._stage.name, self._earlier_stages
        ):
            await gpu.take()
            self.holds_gpu, self._busy_at = True, time.monotonic()
        return self.holds_gpu and not run.draining

    async def _free_gpu(self) -> None:
        if self._gpu and self._engine and self.holds_gpu:
            await self._release_documents()
            await self._engine.stop()
            self.holds_gpu = False
            self._gpu.give_back()
