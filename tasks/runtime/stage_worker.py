"""Feeding one stage, by claiming just enough units to keep its engine or CPUs full.

The units that are claimed in a row make a partition, which Prefect shows as one task run.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count

from db import claims, documents
from db.claims import Claimed, ClaimRequest
from db.completions import Completion
from pagemill.kinds.base import Stage
from tasks.runtime.attempt import Attempt
from tasks.runtime.batching import Batcher
from tasks.runtime.gpu_turns import GpuTurns
from tasks.runtime.run import Run
from tasks.runtime.stage_outage import StageMonitor

PARTITION_UNITS = {"page": 1000, "chunk": 10_000}
PARTITION_SECONDS = 120
PARTITION_IDLE_SECONDS = 3
IDLE_SECONDS_TO_SWAP = 3
IDLE_SECONDS_TO_STOP = 60
CLAIM_AHEAD_SECONDS = 0.2
"""A fast stage claims this much work ahead, so that a claim's round trip costs it nothing."""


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
        self._busy_at = time.monotonic()
        self.holds_gpu = False

    async def work(self) -> None:
        """Work until the run drains. Each partition opens as the last one stops claiming."""
        numbers = count(1)
        async with asyncio.TaskGroup() as partitions:
            while not self._run.draining:
                if first := await self._claim():
                    title = f"{self._stage.name} {next(numbers)}, from {first[0].document.key}"
                    closed = asyncio.Event()
                    body = partial(self._partition, first, closed)
                    partitions.create_task(self._run.tracker.track("work", title, body))
                    await closed.wait()
        await self._free_gpu()

    def cut_off(self, *, only_waiting: bool = False) -> None:
        """Cancel the undecided attempts, or only those that still wait for the engine."""
        for task, attempt in self._attempts.items():
            if attempt.waits_for_engine or not (only_waiting or attempt.is_decided):
                task.cancel()

    async def _partition(self, claimed: list[Claimed], closed: asyncio.Event) -> None:
        room = PARTITION_UNITS[self._stage.unit_kind]
        closes_at = time.monotonic() + PARTITION_SECONDS
        async with asyncio.TaskGroup() as group:
            while not self._run.draining:
                self._start(claimed, group)
                room -= len(claimed)
                if room <= 0 or time.monotonic() > closes_at or self._idle(PARTITION_IDLE_SECONDS):
                    break
                claimed = await self._claim()
            closed.set()

    def _start(self, claimed: list[Claimed], group: asyncio.TaskGroup) -> None:
        for unit in claimed:
            attempt = Attempt(self._run, self._stage, unit, self._completions)
            task = group.create_task(attempt.execute())
            self._attempts[task] = attempt
            task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._attempts.pop(task).release()
        self._busy_at = time.monotonic()
        self._ended_at.append(self._busy_at)
        self._run.wakeups.notify(self._stage)

    def _idle(self, seconds: float) -> bool:
        return not self._attempts and time.monotonic() > self._busy_at + seconds

    async def _claim(self) -> list[Claimed]:
        """Claim the next units. With no room or no work, wait a moment and return none."""
        run, model = self._run, self._stage.model
        claimed = None
        if self.monitor.needs_check:
            await self._check_for_outage()
        elif await self._may_work() and (room := self._room()):
            recipes = list(run.recipe.hashes.values())
            request = ClaimRequest(self._stage.name, room, recipes, bool(model and model.server))
            claimed = await run.ledger(
                claims.claim, run.claim_scope, documents.new_claim(), request
            )
        if claimed is None:
            if await self.monitor.should_release(is_idle=not self._attempts):
                await self._release_documents()
            await run.wakeups.wait(self._stage)
        return claimed or []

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
        if self._attempts:
            await asyncio.wait(list(self._attempts))
        await self._completions.drain()

    async def _release_documents(self) -> None:
        self.monitor.release()
        await self._update_holds()

    def _room(self) -> int:
        """How many to claim now. 0 until enough have ended to be worth a transaction."""
        while self._ended_at and self._ended_at[0] < time.monotonic() - CLAIM_AHEAD_SECONDS:
            self._ended_at.popleft()
        slots = self._engine.limit if self._engine else self._stage.cpu_slots
        spare = max(self._stage.cpu_slots + 1, slots // 8) if self._engine else 1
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
        elif await run.ledger(claims.any_due, run.claim_scope, self._stage.name):
            await gpu.take()
            self.holds_gpu, self._busy_at = True, time.monotonic()
        return self.holds_gpu and not run.draining

    async def _free_gpu(self) -> None:
        if self._gpu and self._engine and self.holds_gpu:
            await self._release_documents()
            await self._engine.stop()
            self.holds_gpu = False
            self._gpu.give_back()
