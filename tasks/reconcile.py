"""Reconcile: compare the ledger with the results in DEST, and send what differs back to work.

This only notes what DEST holds. `recovery.Adoption` merges the two when a document is planned.
"""

import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from db import adoption, changes, documents, parts, runs
from db.adoption import Difference, UnlistedResult
from db.connection import Database
from db.documents import DocumentRow
from db.jobs import Job
from pagemill.core.batches import batched
from pagemill.destination import ownership, part_names, sidecar
from pagemill.destination.layout import CHANGES_FOLDER, OWN_FOLDER, sidecar_path
from pagemill.destination.sidecar import Published, Side
from pagemill.runs.machine import is_known_dead
from pagemill.runs.summary import counted
from pagemill.storage import Entry, Store
from pagemill.storage.item import Item
from pagemill.storage.job_stores import JobStores
from tasks.runtime import checkpoints

logger = logging.getLogger(__name__)

_BATCH = 1000
_THREADS = 16


def verify(database: Database, destination: Store, job: Job) -> None:
    """Refuse a DEST that is not this job's, or not of the ledger's age.

    What a killed run wrote after its last checkpoint is compared result by result.
    """
    ownership.verify(destination, job.marker)
    checkpoints.require_same_age(database, destination, job.id)
    unreported = database.run(changes.unreported, job.id)
    if not unreported or _has_live_worker(database, job):
        return
    names = {name for files in unreported.values() for name in files}
    for keys in batched(unreported, _BATCH):
        ids = database.run(documents.ids_by_key, job.id, keys).values()
        _note_differences(database, destination, list(ids), "ledger", names)


def adopt(
    database: Database, stores: JobStores, job: Job, is_record_file: Callable[[str], bool]
) -> None:
    """Compare every result, and only then accept DEST as being of the ledger's age."""
    destination = stores.destination
    comparison = checkpoints.compare(database, destination, job.id)
    newer = comparison.newer or "ledger"
    logger.info("Comparing the results in %s with the ledger", destination.location)
    differing, after = 0, ""
    while batch := database.run(adoption.files_after, job.id, after, _BATCH):
        differing += _note_differences(database, destination, list(batch.values()), newer)
        after = next(reversed(batch))
    for keys in batched(_result_keys(destination), _BATCH):
        known = database.run(documents.ids_by_key, job.id, keys)
        with ThreadPoolExecutor(_THREADS) as threads:
            read = partial(_unlisted_result, stores, is_record_file, newer)
            unlisted = list(filter(None, threads.map(read, set(keys) - known.keys())))
        database.run(adoption.add_unlisted, job.id, unlisted)
        differing += len(unlisted)
    written = (entry.key for batch in destination.list(CHANGES_FOLDER) for entry in batch)
    names = [key.removeprefix(CHANGES_FOLDER).partition(".")[0] for key in written]
    database.run(changes.continue_after, job.id, names)
    checkpoints.replace(database, destination, job.id, comparison.found)
    if differing:
        logger.info("Reconciling %s on which they differ", counted(differing, "file"))


def has_results(destination: Store) -> bool:
    return any(True for _ in _result_keys(destination))


def _result_keys(destination: Store) -> Iterator[str]:
    suffix = sidecar_path("")
    for batch in destination.list(skip=lambda folder: folder == OWN_FOLDER):
        yield from (entry.key.removesuffix(suffix) for entry in batch if entry.key.endswith(suffix))


def _has_live_worker(database: Database, job: Job) -> bool:
    return not all(is_known_dead(*found) for found in database.run(runs.leased_processes, job.id))


def _note_differences(
    database: Database,
    destination: Store,
    ids: Sequence[int],
    newer: Side,
    only_parts: Collection[str] | None = None,
) -> int:
    """Note in the ledger how these files' results differ in DEST, and return how many do."""
    compare = partial(_difference, database, destination, newer, only_parts)
    with ThreadPoolExecutor(_THREADS) as threads:
        found = list(filter(None, threads.map(compare, database.run(documents.load, ids).values())))
    database.run(adoption.note, found)
    return len(found)


def _difference(
    database: Database,
    destination: Store,
    newer: Side,
    only_parts: Collection[str] | None,
    document: DocumentRow,
) -> Difference | None:
    """How a file's result in DEST differs from what the ledger published, or None."""
    fields = sidecar.read(destination, document.key)
    found = sidecar.summarize(fields) if fields else None
    agrees = _to_adopt(found, newer) == _to_adopt(document.published, newer)
    if not document.item.is_record_file:
        is_intact = _is_intact(destination, found)
        if agrees and is_intact:
            return None
        is_usable = bool(found and found["files"] and is_intact)
        return Difference(document, _to_adopt(found, newer), is_usable)

    known = database.run(parts.results, document.id)
    listed = {f["name"]: sidecar.summarize_part(f) for f in found["files"]} if found else {}
    changed = {
        part.key: _to_adopt(listed.get(part.key), newer)
        for part in known
        if (only_parts is None or part.key in only_parts)
        and not _is_intact(destination, part.published)
    }
    strays = only_parts is None and (
        set(part_names.stored(destination, document.key)) - {part.key for part in known}
    )
    if agrees and not changed and not strays:
        return None
    return Difference(document, _to_adopt(found, newer), parts=changed)


def _is_intact(destination: Store, published: Published | None) -> bool:
    return published is None or sidecar.read_files(destination, published["files"]) is not None


def _to_adopt(published: Published | None, newer: Side) -> Published | None:
    return {**published, "adopt": newer} if published else None


def _unlisted_result(
    stores: JobStores, is_record_file: Callable[[str], bool], newer: Side, key: str
) -> UnlistedResult | None:
    """A result that the ledger does not know, unless the listing will bring its file in."""
    if stores.source.stat(key) or not (fields := sidecar.read(stores.destination, key)):
        return None
    members = tuple(Entry(member, 0, "", 0) for member in fields["source"].get("members", ()))
    if any(stores.source.stat(member.key) for member in members):
        return None
    item = Item(Entry(key, 0, "", 0), members, "records" in fields or is_record_file(key))
    return UnlistedResult(
        item, {**sidecar.summarize(fields), "adopt": newer}, fields.get("records") or 1
    )
