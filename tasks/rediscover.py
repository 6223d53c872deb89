"""A file that changed or vanished after it was listed."""

from dataclasses import replace

from db import documents, parts
from db.documents import Document
from pagemill.source.listing import Listing
from pagemill.storage import CHANGING
from tasks.discover import is_unsettled
from tasks.runtime.run import Run

CHANGES_TO_GIVE_UP = 3


async def rediscover(run: Run, document: Document) -> None:
    """Send the document back to planning as it is now, or mark it missing."""
    seen = run.versions_given_up[document.id]
    version = (document.item.entry.stamp, document.fence)
    if version in seen:
        return
    seen.add(version)
    if document.parent_id:
        await run.ledger(parts.spool_again, [document.parent_id])
    else:
        await _look_again(run, document, keeps_changing=len(seen) >= CHANGES_TO_GIVE_UP)
    run.ring("plan", "spool")


async def _look_again(run: Run, document: Document, *, keeps_changing: bool) -> None:
    listing = await run.io(Listing, run.settings, run.source, run.kind.is_record_file)
    item = await run.io(listing.look_again, document.item)
    if item is None:
        run.figures.documents_missing += await run.ledger(
            documents.set_aside, [document.id], "missing"
        )
        return
    if is_unsettled(item, run.settings.settle):
        run.figures.documents_unsettled += await run.ledger(
            documents.set_aside, [document.id], "excluded"
        )
        return
    if keeps_changing:
        # No listing gives this stamp, so the next run tries the file again.
        problem = "it keeps changing while it is read; use --settle to wait for such files"
        item = replace(item, entry=replace(item.entry, stamp=CHANGING, problem=problem))
    if item.entry.stamp == document.item.entry.stamp:
        await run.ledger(documents.plan_again, [document.id])
    else:
        await run.ledger(documents.register, run.job.id, [item], document.priority)
