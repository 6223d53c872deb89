"""The loop that spooling, planning and publishing share."""

import asyncio
from collections.abc import Awaitable, Callable

from db import documents
from db.documents import ANY_PRIORITY, DocumentRow, DocumentStep
from pagemill.core.errors import SourceChanged
from tasks.discover import rediscover
from tasks.runtime.run import Run
from tasks.runtime.wakeups import Loop


async def _any_priority() -> int:
    return ANY_PRIORITY


async def each_document(
    run: Run,
    step: DocumentStep,
    handle: Callable[[DocumentRow], Awaitable[None]],
    *,
    at_once: int,
    until: Callable[[], bool] = lambda: False,
    worst_priority: Callable[[], Awaitable[int]] = _any_priority,
) -> None:
    """Claim and handle the documents due for a step. Once `until` is true, end when none is."""
    loop = Loop(step)
    active: set[asyncio.Task[None]] = set()

    async def claim(limit: int) -> list[DocumentRow]:
        token, worst = documents.new_claim(), await worst_priority()
        return await run.ledger(documents.claim, run.claim_scope, token, step, limit, worst)

    async def guarded(document: DocumentRow) -> None:
        try:
            await handle(document)
        except SourceChanged:
            await rediscover(run, document)

    def finished(task: asyncio.Task[None]) -> None:
        active.discard(task)
        # Claim again at half empty, so that each claim is worth its transaction.
        if len(active) in (at_once // 2, 0):
            run.wakeups.notify(loop)

    async with asyncio.TaskGroup() as group:
        while True:
            is_last, room = until() and not active, at_once - len(active)
            claimed = await claim(room) if room else []
            for document in claimed:
                active.add(task := group.create_task(guarded(document)))
                task.add_done_callback(finished)
            if is_last and not claimed:
                return
            await run.wakeups.wait(loop)
