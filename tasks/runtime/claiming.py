"""The loop that spooling, planning and publishing share."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from db import documents
from db.documents import ANY_PRIORITY, HEAVIEST, DocumentRow, DocumentStep
from pagemill.core.errors import SourceChanged
from tasks.discover import rediscover
from tasks.runtime.run import Run
from tasks.runtime.wakeups import Loop

CLAIM_SPACING = 0.2
"""Seconds for which room or work may gather between two claims."""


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
    """Claim and handle the documents due for a step. Once `until` is true, end when none is.

    `at_once` counts large documents, as `DocumentRow.weight` measures them.
    """
    loop, half_empty = Loop(step), asyncio.Event()
    load, most = 0, at_once * HEAVIEST

    async def claim(limit: int) -> list[DocumentRow]:
        token, worst = documents.new_claim(), await worst_priority()
        return await run.ledger(documents.claim, run.claim_scope, token, step, limit, worst)

    async def guarded(document: DocumentRow) -> None:
        nonlocal load
        try:
            await handle(document)
        except SourceChanged:
            await rediscover(run, document)
        load -= document.weight
        if not load or load <= most // 2 < load + document.weight:
            half_empty.set()
            run.wakeups.notify(loop)

    async with asyncio.TaskGroup() as group:
        while True:
            # A claim only estimates its weight, so `load` may exceed `most`.
            is_last, room = until() and not load, max(most - load, 0) // HEAVIEST
            claimed = await claim(room) if room else []
            if is_last and not claimed:
                return
            weight = sum(document.weight for document in claimed)
            load += weight
            for document in claimed:
                group.create_task(guarded(document))
            # Let room or work gather, so that each claim is worth its transaction.
            if claimed and weight > (room - 1) * HEAVIEST:
                half_empty.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(CLAIM_SPACING if load > most // 2 else 0):
                        await half_empty.wait()
                continue
            if claimed:
                await asyncio.sleep(CLAIM_SPACING)
            await run.wakeups.wait(loop)
