"""Prune: remove the results of files that the source no longer has."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain

from db import compaction, documents, parts, pruning, renames
from db.connection import Database
from db.documents import DocumentRow
from db.indexes import StoredIndexes
from db.jobs import Job
from pagemill.core.batches import batched
from pagemill.core.environment import Environment
from pagemill.core.errors import SettingsError
from pagemill.destination.layout import REVIEW_FILE, segments_folder, sidecar_path
from pagemill.destination.result import change
from pagemill.kinds import build_kind
from pagemill.source.listing import Listing
from pagemill.storage.job_stores import JobStores
from pagemill.storage.packages.names import is_package
from tasks.runtime import recovery
from tasks.runtime.checkpoints import flush_changes
from tasks.spool import follow_rename

# Removing less than this is ordinary in a tiny job, even where it is most of it.
_FEWEST_FILES_TO_REFUSE = 3
_FEWEST_DOCUMENTS_TO_REFUSE = 100


@dataclass(frozen=True)
class Orphan:
    document: DocumentRow
    files: list[str]
    """In the order of deletion: KEY.json first, so that it never lists a file that is gone."""


def orphans(database: Database, job: Job, stores: JobStores) -> Iterator[Orphan]:
    """The results of missing files, except files that have come back since the last listing."""
    listing = _listing(database, job, stores)

    def is_back(document: DocumentRow) -> bool:
        item = document.item
        if not any(stores.source.stat(entry.key) for entry in item.files):
            return False
        if job.settings.unpack and is_package(document.key) and not item.members:
            return False  # It could not be opened once, and its members have taken its place.
        # A METS file may have made another document of its images.
        around = listing.documents_around(item, document.mets_folder) if item.members else [item]
        return any(found.entry.key == document.key for found in around)

    for ids in batched(database.run(pruning.missing, job.id), 1000):
        loaded = database.run(documents.load, ids)
        for document in (loaded[id_] for id_ in ids if id_ in loaded):
            if not is_back(document):
                yield Orphan(document, _files(database, document))


def _listing(database: Database, job: Job, stores: JobStores) -> Listing:
    settings = job.settings.model_copy(update={"sample": None})
    return Listing(settings, stores.source, lambda key: False, StoredIndexes(database, job.id))


def _files(database: Database, document: DocumentRow) -> list[str]:
    names = [sidecar_path(document.key)] if document.published else []
    names += [file["name"] for file in document.published["files"]] if document.published else []
    if document.item.is_record_file:
        names += [part.key for part in database.run(parts.results, document.id)]
    return list(dict.fromkeys(names))


def check(
    database: Database, job: Job, stores: JobStores, chosen: Sequence[Orphan], *, allow_most: bool
) -> None:
    """Refuse what looks like a source that is not mounted, or is mounted only in part."""
    settings = job.settings
    if not next(_listing(database, job, stores).batches(None), None):
        raise SettingsError(
            f"{settings.source} has no files, as if it were not mounted, so nothing was removed. "
            "To be rid of the whole job, delete its destination."
        )
    part, whole = database.run(pruning.share, job.id, [orphan.document.id for orphan in chosen])
    for name, some, every, fewest in (
        ("files", part.files, whole.files, _FEWEST_FILES_TO_REFUSE),
        ("documents", part.documents, whole.documents, _FEWEST_DOCUMENTS_TO_REFUSE),
    ):
        if not allow_most and some >= fewest and some > every / 2:
            raise SettingsError(
                f"This would remove the results of {some:,} of the job's {every:,} {name}, so "
                f"nothing was removed. Check that all of {settings.source} is there. If those "
                "files are gone for good, add --allow-most."
            )


def remove(database: Database, job: Job, stores: JobStores, chosen: Sequence[Orphan]) -> None:
    """Delete these results. The ledger keeps their text, as a file may have been renamed."""
    # No document is opened here, so this machine need not have the passwords.
    kind = build_kind(job.settings.model_copy(update={"password_file": None}), Environment())
    if kind.keeps_files_apart:
        for size in {orphan.document.item.entry.size for orphan in chosen}:
            for file in database.run(renames.unread, job.id, size):
                follow_rename(database, stores.source, job.id, file)

    def remove_one(orphan: Orphan) -> None:
        document = orphan.document
        if not database.run(pruning.begin, document):
            return
        for holder in database.run(compaction.compacted_within, document.id):
            recovery.restore(database, stores.destination, kind, holder)
        segments = stores.destination.list(segments_folder(document.key))
        spooled = (
            [e.key for e in chain.from_iterable(segments)] if document.item.is_record_file else []
        )
        for name in orphan.files + spooled:
            stores.destination.delete(name)
        line = change("removed", document.key, orphan.files)
        database.run(pruning.finish, job.id, document, line)

    stores.destination.delete(REVIEW_FILE)  # It may show these documents' text.
    with ThreadPoolExecutor(16) as threads:
        for batch in batched(chosen, 1000):
            list(threads.map(remove_one, batch))
    flush_changes(database, stores.destination, job.id)
