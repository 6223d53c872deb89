"""Work: a `StageWorker` for each stage, and the partitions and commits that they share."""

import asyncio
import math
import time
from functools import partial

from db import completions, documents, outages
from db.completions import Committed, Completion
from db.connection import Transaction
from pagemill.runs.stopping import StopReason
from tasks.runtime.batching import Batcher
from tasks.runtime.gpu_turns import share_gpus
from tasks.runtime.partition import OpenPartitions, RunStep
from tasks.runtime.run import Run
from tasks.runtime.stage_worker import StageWorker
from tasks.runtime.wakeups import Loop


class Work:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.completions = Batcher(self._commit)
        self.partitions = OpenPartitions(run)
        gpus = share_gpus(run.kind.stages, run.deadlines.cut_off_at - time.monotonic())
        self._workers = {
            stage.name: StageWorker(
                run, stage, self.completions, gpus.get(stage.name), self._update_holds
            )
            for stage in run.kind.stages
        }
        self._held: set[int] = set()
        """The documents that the ledger was last told to hold back from publishing."""
        self._hold_token = documents.new_claim()
        self._committing = asyncio.Lock()

    @property
    def holds_gpu(self) -> bool:
        return any(worker.holds_gpu for worker in self._workers.values())

    async def work(self, run_step: RunStep) -> None:
        def is_busy() -> bool:
            return any(worker.is_busy for worker in self._workers.values())

        async with asyncio.TaskGroup() as group:
            for worker in self._workers.values():
                group.create_task(worker.work(partial(self.partitions.of, run_step), is_busy))

    def cut_off(self, *, only_waiting: bool = False) -> None:
        for worker in self._workers.values():
            worker.cut_off(only_waiting=only_waiting)

    async def finish(self) -> None:
        """Commit the last attempts, release the documents held back, and end the partitions."""
        await self.completions.drain()
        for worker in self._workers.values():
            # A full streak that there was no time to check counts as an outage.
            if worker.monitor.needs_check:
                await worker.monitor.give_back()
            worker.monitor.release()
        await self._update_holds()
        await self.partitions.release()

    def _documents_to_hold(self) -> set[int]:
        return set().union(*(worker.monitor.held_documents() for worker in self._workers.values()))

    async def _update_holds(self) -> None:
        run = self._run
        async with self._committing:
            if (held := self._documents_to_hold()) != self._held:
                await run.ledger(outages.hold_back, run.claim_scope, self._hold_token, held)
                self._held = held
                run.wakeups.notify(Loop.PUBLISH)

    def _commit_and_hold(
        self, tx: Transaction, batch: list[Completion], held: set[int]
    ) -> tuple[Committed, int]:
        """Commit and hold back in one transaction, so that no publisher can come between.

        Also returns how many documents were released.
        """
        scope = self._run.claim_scope
        committed = completions.commit(tx, scope.worker_id, batch)
        if (held and committed.ready_documents) or self._held - held:
            return committed, outages.hold_back(tx, scope, self._hold_token, held)
        return committed, 0

    async def _commit(self, batch: list[Completion]) -> None:
        run = self._run
        async with self._committing:
            for completion in batch:
                self._workers[completion.claimed.stage].monitor.observe(completion)
            held = self._documents_to_hold()
            committed, released = await run.ledger(self._commit_and_hold, batch, held)
            self._held = held
        for completion in batch:
            self._count(completion, accepted=completion.claimed.id in committed.unit_ids)
        # Check the budget before these attempts free their slots, or more requests would start.
        if run.stats.tokens >= (run.settings.token_budget or math.inf):
            self.cut_off(only_waiting=True)
            run.stop(StopReason.TOKEN_BUDGET)
        due = {completion.stage for completion in batch if completion.state == "pending"}
        run.wakeups.notify(*(stage for stage in run.kind.stages if stage.name in due))
        if committed.ready_documents or released:
            run.wakeups.notify(Loop.PUBLISH)

    def _count(self, completion: Completion, *, accepted: bool) -> None:
        stats, tokens = self._run.stats, completion.usage.tokens
        if not accepted or completion.outcome != "done":
            stats.wasted_tokens += tokens
        if completion.was_asked and completion.claimed.unit.candidates:
            stats.pages_asked_again += 1
            stats.asked_again_tokens += tokens
        if completion.outcome != "handoff" and (completion.outcome != "cut-off" or tokens):
            stats.attempts[completion.outcome if accepted else "too late"] += 1
        if accepted and completion.state != "pending":
            self._run.count_unit(completion.claimed, completion.state, completion.method)
