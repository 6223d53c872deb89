"""Discover: compare the source's listing with the ledger."""

import logging
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Literal

from db import documents, failures, parts, publishing
from db.documents import DocumentRow
from db.indexes import StoredIndexes
from db.mets import apply_mets, note_mets_folders
from pagemill.core.errors import SettingsError
from pagemill.runs.counts import DocumentCounts
from pagemill.runs.summary import command, counted
from pagemill.settings.choices import FailureChoice
from pagemill.source.listing import ABSENT, Listing, folder_of_document
from pagemill.storage import CHANGING, IncompleteListing
from pagemill.storage.item import Item
from pagemill.storage.packages.names import is_package
from tasks.runtime.intake import Intake, is_regrouped
from tasks.runtime.run import Run
from tasks.runtime.wakeups import Loop

logger = logging.getLogger(__name__)

_SWEEP_IDS = 50_000
CHANGES_TO_GIVE_UP = 3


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


async def list_source(run: Run) -> tuple[int, IncompleteListing | None]:
    """Register the source's files. Returns their number, and the error if some were not listed."""
    indexes = StoredIndexes(run.database, run.job.id)
    listing, intake = await _listing(run, indexes), Intake(run)
    seen = _Seen(await run.ledger(documents.last_id))
    batches, found = listing.batches(run.keys), 0
    try:
        if run.keys:
            batches = await run.io(_unless_all_absent, run, batches)
        while batch := await run.io(next, batches, None):
            found += len(batch)
            await _register(run, intake, batch, seen)
    except IncompleteListing as error:
        # What could be listed is still worked on, and the run then ends with this.
        return found, error
    await intake.report(is_whole=listing.is_whole)
    if listing.is_whole:
        await _set_aside_unseen(run, listing, seen)
        await run.ledger(indexes.drop_unused)
    if not found:
        logger.warning("Found no files to take in %s", run.settings.source)
    return found, None


async def _listing(run: Run, indexes: StoredIndexes | None = None) -> Listing:
    indexes = indexes or StoredIndexes(run.database, run.job.id)
    return await run.io(Listing, run.settings, run.source, run.kind.is_record_file, indexes)


def _unless_all_absent(run: Run, batches: Iterator[list[Item]]) -> Iterator[list[Item]]:
    """Refuse a --keys file that names no file of this job's, before any key becomes a failure."""
    held = []
    for batch in batches:
        held.append(batch)
        keys = [item.entry.key for item in batch]
        if any(item.entry.stamp != ABSENT for item in batch) or run.database.run(
            documents.ids_by_key, run.job.id, keys, unless_stamped=ABSENT
        ):
            return chain(held, batches)
    if held:
        raise SettingsError(
            f"No key in --keys {run.settings.keys_file} is in {run.settings.source}; the first is "
            f"{held[0][0].entry.key[:200]!r}. Each line must be a file's path below the source."
        )
    return batches


async def nothing_to_read(run: Run, found: int, counts: DocumentCounts) -> SettingsError | None:
    """The error with which a run ends if its source, of `found` files, has nothing readable."""
    source, settings = run.settings.source, run.settings
    has_documents = counts.done or counts.failed or counts.pending or counts.dismissed
    # A list of keys or a pattern may well match nothing tonight.
    is_narrowed = run.keys is not None or bool(settings.include)
    if not found and not (is_narrowed and has_documents):
        remedy = "Check the path, and that it is mounted."
        if is_narrowed or settings.exclude:
            remedy = "Check the path, and --include, --exclude and --keys."
        kept = " The results in DEST are kept." if has_documents or counts.missing else ""
        return SettingsError(f"Found no files to read in {source}. {remedy}{kept}")
    if has_documents or run.stats.documents_unsettled:
        return None
    if skipped := await run.ledger(failures.groups, run.job.id, FailureChoice(), 1, skipped=True):
        if any(group.cause == "withdrawn" for group in skipped):
            return None
        first = skipped[0].examples[0]
        return SettingsError(
            f"Skipped {counted(sum(group.count for group in skipped), 'file')} in {source}, and "
            f"found none that `{settings.kind}` reads. {first['key']}: "
            f"{first['message'].rstrip('.')}. Check the source and the command. "
            f"To see every reason: {command('failures', settings.destination)}"
        )
    if run.stats.documents_missing:  # What was listed has gone since.
        return None
    return SettingsError(f"Found {counted(found, 'file')} in {source}, but no record. Check them.")


async def _register(run: Run, intake: Intake, batch: list[Item], seen: _Seen) -> None:
    batch, mets_folders = await intake.prepare(batch)
    if unsettled := {item.entry.key for item in batch if is_unsettled(item, run.settings.settle)}:
        seen.add((await run.ledger(documents.ids_by_key, run.job.id, list(unsettled))).values())
        run.stats.documents_unsettled += len(unsettled)
        batch = [item for item in batch if item.entry.key not in unsettled]
    if absent := [item.entry.key for item in batch if item.entry.stamp == ABSENT]:
        # One that had a result keeps it, as any missing file does. A new one is a named failure.
        gone = await run.ledger(documents.ids_by_key, run.job.id, absent, unless_stamped=ABSENT)
        await _set_aside(run, list(gone.values()), "missing")
        batch = [item for item in batch if item.entry.key not in gone]
    registered = await run.ledger(documents.register, run.job.id, batch, run.priority)
    if mets_folders:
        await run.ledger(note_mets_folders, run.job.id, mets_folders)
    seen.add(registered.known_ids)
    run.stats.documents_new += registered.new
    run.stats.documents_changed += registered.changed
    run.stats.metadata_changed += registered.described
    if registered.new or registered.changed or registered.described:
        run.wakeups.notify(Loop.PLAN, Loop.SPOOL, Loop.PUBLISH)


def is_unsettled(item: Item, settle: float | None) -> bool:
    """Whether it changed less than `settle` seconds ago.

    A time that far ahead may come from a clock that runs fast. A later one is simply wrong.
    """
    now = time.time()
    return bool(settle and any(abs(now - entry.modified) < settle for entry in item.files))


async def _set_aside_unseen(run: Run, listing: Listing, seen: _Seen) -> None:
    """Set aside what the listing did not show."""
    for after in range(0, seen.last_id, _SWEEP_IDS):
        through = min(after + _SWEEP_IDS, seen.last_id)
        present = await run.ledger(documents.present_ids, run.job.id, after, through)
        if unseen := [id_ for id_ in present if id_ not in seen]:
            loaded = await run.ledger(documents.load, unseen)
            # A package that was skipped is now a folder, and neither missing nor excluded.
            if folders := [id_ for id_, found in loaded.items() if _is_unpacked(run, found)]:
                await run.ledger(publishing.forget, folders)
            loaded = {id_: found for id_, found in loaded.items() if not _is_unpacked(run, found)}
            missing = {id_ for id_, found in loaded.items() if listing.would_show(found.item)}
            await _set_aside(run, list(missing), "missing")
            await _set_aside(run, list(loaded.keys() - missing), "excluded")


def _is_unpacked(run: Run, document: DocumentRow) -> bool:
    is_unread = not (document.published or document.item.members)
    return run.settings.unpack and is_package(document.key) and is_unread


async def _set_aside(run: Run, ids: list[int], why: Literal["missing", "excluded"]) -> None:
    moved = await run.ledger(documents.set_aside, ids, why) if ids else 0
    if why == "missing":
        run.stats.documents_missing += moved


async def rediscover(run: Run, document: DocumentRow) -> None:
    """Plan again a file that changed after it was listed, or mark it missing if it is gone."""
    if not (changes := run.note_source_change(document)):
        return
    if document.parent_id:
        await run.ledger(parts.spool_again, [document.parent_id])
    else:
        await _list_again(run, document, keeps_changing=changes >= CHANGES_TO_GIVE_UP)
    run.wakeups.notify(Loop.PLAN, Loop.SPOOL)


async def _list_again(run: Run, document: DocumentRow, *, keeps_changing: bool) -> None:
    listing = await _listing(run)
    item = await run.io(listing.look_again, document.item, without_mets=document.before_mets)
    if item is None:
        await _set_aside(run, [document.id], "missing")
        return
    if is_unsettled(item, run.settings.settle):
        run.stats.documents_unsettled += await run.ledger(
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
        item = replace(item, metadata=document.item.metadata)
        await run.ledger(documents.register, run.job.id, [item], document.priority)


async def follow_mets(run: Run, document: DocumentRow) -> bool:
    """In a backfill, let METS regroup a folder that was read without it. False if it does not."""
    if not (document.redo and document.before_mets and document.item.members):
        return False
    listing = await _listing(run)
    for book in await run.io(listing.documents_around, document.item, document.mets_folder):
        if is_regrouped(book) and document.key in (item.entry.key for item in book.without_mets):
            book = replace(book, metadata=document.item.metadata)
            await run.ledger(
                apply_mets, run.job.id, book, folder_of_document(book), document.priority
            )
            run.wakeups.notify(Loop.PLAN)
            return True
    return False
