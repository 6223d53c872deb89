"""Prune: remove the results of files that the source no longer has."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain

from db import documents, parts, pruning
from db.connection import Database
from db.documents import Document
from db.jobs import Job
from pagemill.batches import batched
from pagemill.destination.layout import segments_folder, sidecar_path
from pagemill.destination.result import change
from pagemill.places import Places
from tasks.changes import flush_changes


@dataclass(frozen=True)
class Orphan:
    document: Document
    files: list[str]
    """KEY.json first, so that it never vouches for a file that is gone."""


def orphans(database: Database, job: Job, places: Places) -> Iterator[Orphan]:
    """A file that has come back since the last listing is none."""
    for ids in batched(database.run(pruning.missing, job.id), 1000):
        loaded = database.run(documents.load, ids)
        for document in (loaded[id_] for id_ in ids if id_ in loaded):
            if not any(places.source.stat(entry.key) for entry in document.item.files):
                yield Orphan(document, _files(database, document))


def _files(database: Database, document: Document) -> list[str]:
    names = [sidecar_path(document.key)] if document.published else []
    names += [file["name"] for file in document.published["files"]] if document.published else []
    if document.item.is_record_file:
        names += [part.key for part in database.run(parts.results, document.id)]
    return list(dict.fromkeys(names))


def remove(database: Database, job: Job, places: Places, chosen: Sequence[Orphan]) -> None:
    def remove_one(orphan: Orphan) -> None:
        document = orphan.document
        if not database.run(pruning.begin, document):
            return
        segments = places.destination.list(segments_folder(document.key))
        spooled = (
            [e.key for e in chain.from_iterable(segments)] if document.item.is_record_file else []
        )
        for name in orphan.files + spooled:
            places.destination.delete(name)
        line = change("removed", document.key, orphan.files)
        database.run(pruning.finish, job.id, document, line)

    with ThreadPoolExecutor(16) as threads:
        for batch in batched(chosen, 1000):
            list(threads.map(remove_one, batch))
    flush_changes(database, places.destination, job.id)
