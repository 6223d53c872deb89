"""Work: a lane for each stage, and the commits that they share."""

import asyncio
import time

from db import completions
from db.completions import Completion
from tasks.gpu import share_gpus
from tasks.lane import Lane
from tasks.run import Run
from tasks.waiting import Batcher


class Work:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.completions = Batcher(self._commit)
        gpus = share_gpus(run.kind.stages, run.budget.cut_off_at - time.monotonic())
        self._lanes = [
            Lane(run, stage, self.completions, gpus.get(stage.name)) for stage in run.kind.stages
        ]

    @property
    def holds_gpu(self) -> bool:
        return any(lane.holds_gpu for lane in self._lanes)

    async def work(self) -> None:
        async with asyncio.TaskGroup() as group:
            for lane in self._lanes:
                group.create_task(lane.work())

    def cut_off(self, *, only_waiting: bool = False) -> None:
        for lane in self._lanes:
            lane.cut_off(only_waiting=only_waiting)

    async def _commit(self, batch: list[Completion]) -> None:
        run = self._run
        committed = await run.ledger(completions.commit, run.claimant.worker_id, batch)
        for completion in batch:
            self._count(completion, accepted=completion.claimed.id in committed.unit_ids)
        # Here, before these attempts free their slots for those that wait.
        if run.budget.has_no_tokens_left(run.figures.tokens):
            self.cut_off(only_waiting=True)
            run.stop("token budget")
        run.ring(*{c.stage for c in batch if c.state == "pending"})
        if committed.ready_documents:
            run.ring("publish")

    def _count(self, completion: Completion, *, accepted: bool) -> None:
        figures, tokens = self._run.figures, completion.usage.tokens
        if not accepted or completion.state != "done":
            figures.wasted_tokens += tokens
        if completion.outcome == "handoff" or (completion.outcome == "cut-off" and not tokens):
            return
        figures.attempts[completion.outcome if accepted else "too late"] += 1
        if not accepted or completion.state == "pending":
            return
        name = f"{completion.claimed.kind}s_{completion.state}"
        setattr(figures, name, getattr(figures, name) + 1)
        if completion.method:
            getattr(figures, f"{completion.claimed.kind}s_by_method")[completion.method] += 1
