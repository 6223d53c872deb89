"""Discover: compare the source's listing with the ledger."""

import logging
import time
from collections.abc import Iterable
from typing import Literal

from db import documents
from pagemill.corpus.item import Item
from pagemill.corpus.listing import ABSENT, Listing
from pagemill.storage import IncompleteListing
from tasks.run import Run

logger = logging.getLogger(__name__)

_SWEEP_IDS = 50_000


class _Seen:
    """A bit for each document that the ledger had when the listing began."""

    def __init__(self, last_id: int) -> None:
        self.last_id = last_id
        self._bits = bytearray(last_id // 8 + 1)

    def add(self, ids: Iterable[int]) -> None:
        for id_ in ids:
            if id_ <= self.last_id:
                self._bits[id_ >> 3] |= 1 << (id_ & 7)

    def __contains__(self, id_: int) -> bool:
        return bool(self._bits[id_ >> 3] & 1 << (id_ & 7))


async def discover(run: Run) -> None:
    listing = await run.io(Listing, run.settings, run.source, run.kind.is_record_file)
    seen = _Seen(await run.ledger(documents.last_id))
    batches, found = listing.batches(run.keys), 0
    try:
        while batch := await run.io(next, batches, None):
            found += len(batch)
            await _register(run, batch, seen)
    except IncompleteListing as error:
        # What could be listed is still worked on, and the run then ends with this.
        run.incomplete = error
        return
    if listing.is_whole:
        await _sweep(run, listing, seen)
    if not found:
        logger.warning("Found no files to take in %s", run.settings.source)


async def _register(run: Run, batch: list[Item], seen: _Seen) -> None:
    settled_by = time.time() - run.settings.settle if run.settings.settle else float("inf")
    if unsettled := [item.entry.key for item in batch if item.entry.modified > settled_by]:
        seen.add((await run.ledger(documents.ids_by_key, run.job.id, unsettled)).values())
        run.figures.documents_unsettled += len(unsettled)
        batch = [item for item in batch if item.entry.modified <= settled_by]
    if absent := [item.entry.key for item in batch if item.entry.stamp == ABSENT]:
        # One that had a result keeps it, as any missing file does. A new one is a named failure.
        gone = await run.ledger(documents.ids_by_key, run.job.id, absent, unless_stamped=ABSENT)
        await _set_aside(run, list(gone.values()), "missing")
        batch = [item for item in batch if item.entry.key not in gone]
    registered = await run.ledger(documents.register, run.job.id, batch, run.priority)
    seen.add(registered.known_ids)
    run.figures.documents_new += registered.new
    run.figures.documents_changed += registered.changed
    if registered.new or registered.changed:
        run.ring("plan", "spool")


async def _sweep(run: Run, listing: Listing, seen: _Seen) -> None:
    """Set aside what the listing did not show."""
    for after in range(0, seen.last_id, _SWEEP_IDS):
        through = min(after + _SWEEP_IDS, seen.last_id)
        present = await run.ledger(documents.present_ids, run.job.id, after, through)
        if unseen := [id_ for id_ in present if id_ not in seen]:
            loaded = await run.ledger(documents.load, unseen)
            missing = {id_ for id_, found in loaded.items() if listing.would_show(found.item)}
            await _set_aside(run, list(missing), "missing")
            await _set_aside(run, list(loaded.keys() - missing), "excluded")


async def _set_aside(run: Run, ids: list[int], why: Literal["missing", "excluded"]) -> None:
    moved = await run.ledger(documents.set_aside, ids, why) if ids else 0
    if why == "missing":
        run.figures.documents_missing += moved
