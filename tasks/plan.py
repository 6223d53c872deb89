"""Plan: split each new document into pages or chunks, a little ahead of the work."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from db import compaction, earlier, parts, planning, withdrawing
from db.connection import Transaction
from db.documents import ANY_PRIORITY, DocumentRow
from db.planning import Plan
from pagemill.core.errors import InputError
from pagemill.destination.keeping import emptied_file
from pagemill.kinds.base import Source, UnitPlan
from tasks.discover import follow_mets
from tasks.runtime import recovery
from tasks.runtime.batching import COMMIT_SPACING, Batcher
from tasks.runtime.claiming import each_document
from tasks.runtime.output_paths import check_paths
from tasks.runtime.run import Run
from tasks.runtime.wakeups import Loop
from tasks.spool import Spooler

AT_ONCE = 16
SPOOLS_AT_ONCE = 3
LOOKAHEAD = 10_000
"""How many units to keep waiting. With more, fetched files would leave the cache before use."""
SHORT_LOOKAHEAD = 200


class Planner:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._plans = Batcher(self._commit)
        self._adoption = recovery.Adoption(run)
        self._worst_priority, self._checked_at = ANY_PRIORITY, float("-inf")
        self._may_be_compacted = run.job.compacted or run.job.adopting

    async def plan(self) -> None:
        """Spool record files and plan documents, until the job has none left that needs it."""
        run, spool = self._run, Spooler(self._run, self._adoption).spool

        def is_over() -> bool:
            # When one loop ends, so must the other, which may need it. The run restarts both.
            return run.is_all_planned or any(loop.done() for loop in loops)

        each = partial(each_document, run, until=is_over)
        async with asyncio.TaskGroup() as group:
            loops: list[asyncio.Task[None]] = [
                group.create_task(each("spool", spool, at_once=SPOOLS_AT_ONCE)),
                group.create_task(
                    each("plan", self._plan, at_once=AT_ONCE, worst_priority=self._priority_needed)
                ),
            ]

    async def _priority_needed(self) -> int:
        run = self._run
        if time.monotonic() < self._checked_at + 0.5:
            return self._worst_priority
        if not self._may_be_compacted:  # The job's first `compact` may come during this run.
            self._may_be_compacted = await run.ledger(compaction.has_begun, run.job.id)
        if run.purpose != "plan":
            lookahead = SHORT_LOOKAHEAD if run.cache.is_filling_up else LOOKAHEAD
            self._worst_priority = await run.ledger(
                planning.priority_needed, run.claim_scope, run.kind.stages[0].name, lookahead
            )
        self._checked_at = time.monotonic()
        return self._worst_priority

    async def _plan(self, document: DocumentRow) -> None:
        if await follow_mets(self._run, document):
            return
        plan = await self._read(document)
        if plan.error or plan.state or self._run.purpose == "plan":
            self._run.cache.forget(document.item)
        await self._plans.submit(plan, COMMIT_SPACING)

    async def _read(self, document: DocumentRow) -> Plan:
        """Split a document into units. What is wrong with it becomes the plan's error."""
        run, plan = self._run, Plan(document, content_hash=None)
        with run.cache.open(document.item) as source:
            try:
                plan = Plan(document, await source.content_hash())
                if document.settled and plan.content_hash == document.content_hash:
                    return replace(plan, state=document.settled)
                plan = replace(plan, units=await self._split(document, source))
                check_paths(run, document)
            except Exception as error:
                if plan.content_hash is None and document.item.entry.problem:
                    # It was listed as unreadable, so it has no version to verify.
                    plan = replace(plan, error=run.blame_input(error))
                    await recovery.restore_compacted(run, document, ())
                    return await self._adoption.apply(plan)
                # A file that is being written or was just removed looks damaged.
                await source.verify()
                plan = replace(plan, units=(), error=run.blame_input(error))
            if self._may_be_compacted:
                await recovery.restore_compacted(run, document, plan.units)
            try:
                await self._check_whole(plan, source)
            except InputError as error:
                plan = replace(plan, units=(), error=error)
            await source.verify()
        return await self._keep_moved_records(await self._adoption.apply(plan))

    async def _keep_moved_records(self, plan: Plan) -> Plan:
        """Let records that an edit moved here from another part keep their outdated results."""
        run, part = self._run, plan.document
        if not part.item.is_part or plan.state or plan.content_hash == part.content_hash:
            return plan
        recipes = list(run.recipe.hashes.values())
        moved = await run.ledger(parts.outdated_successes, part, plan.units, recipes)
        return replace(plan, recovered={**moved, **plan.recovered})

    async def _split(self, document: DocumentRow, source: Source) -> Sequence[UnitPlan]:
        if document.first_key:
            return await self._run.kind.plan_renamed(source, document.first_key)
        return await self._run.kind.plan(source)

    async def _check_whole(self, plan: Plan, source: Source) -> None:
        """Raise if a file that has results has changed into one that is empty or cut short."""
        run, document = self._run, plan.document
        if plan.has_failed or document.item.is_part:
            return
        published = document.published or await self._adoption.published(document)
        is_first_claim = document.fence == 1
        if published["content_hash"] == plan.content_hash if published else is_first_claim:
            return
        last = await run.ledger(earlier.load, document, or_current=True)
        done = last.done
        has_results = done or (published and published["status"] != "failed")
        if not has_results or (done and last.content_hash == plan.content_hash):
            return
        if not document.item.entry.size:
            raise emptied_file()
        known = {unit.identity for unit in done}
        if changed := [unit for unit in plan.units if planning.identity(unit) not in known]:
            await run.kind.check_whole(source, changed, done)

    async def _commit(self, plans: list[Plan]) -> None:
        stages = [stage.name for stage in self._run.kind.stages]

        def commit(tx: Transaction) -> None:
            planning.commit(tx, stages, withdrawing.keep_out(tx, self._run.job.id, plans))

        await self._run.ledger(commit)
        self._run.wakeups.notify(Loop.PUBLISH, Loop.PROGRESS)
        self._run.wakeups.notify(*self._run.kind.stages)
