"""The loop that spooling, planning and publishing share."""

import asyncio
from collections.abc import Awaitable, Callable

from db import documents
from db.documents import ANY_PRIORITY, Document, Step
from pagemill.core.errors import SourceChanged
from tasks.rediscover import rediscover
from tasks.runtime.run import Run


async def _any_priority() -> int:
    return ANY_PRIORITY


async def each_document(
    run: Run,
    step: Step,
    handle: Callable[[Document], Awaitable[None]],
    *,
    at_once: int,
    until: Callable[[], bool],
    worst_priority: Callable[[], Awaitable[int]] = _any_priority,
) -> None:
    """Claim and handle the documents due for a step, until none is and `until` was true before."""
    bell = run.bells[step]
    active: set[asyncio.Task[None]] = set()

    async def claim(limit: int) -> list[Document]:
        token, worst = documents.new_claim(), await worst_priority()
        return await run.ledger(documents.claim, run.claimant, token, step, limit, worst)

    async def guarded(document: Document) -> None:
        try:
            await handle(document)
        except SourceChanged:
            await rediscover(run, document)

    def finished(task: asyncio.Task[None]) -> None:
        active.discard(task)
        if len(active) in (at_once // 2, 0):
            bell.ring()

    async with asyncio.TaskGroup() as group:
        while True:
            is_last, room = until() and not active, at_once - len(active)
            claimed = await claim(room) if room else []
            for document in claimed:
                active.add(task := group.create_task(guarded(document)))
                task.add_done_callback(finished)
            if is_last and not claimed:
                return
            await bell.wait()
