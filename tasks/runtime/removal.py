"""Removing withdrawn works from one job's DEST and ledger, also after either was restored."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

from db import amendments as ledger_amendments
from db import compaction, editing, jobs, withdrawing
from db.connection import Database
from db.documents import DocumentRow
from db.jobs import Job
from pagemill.core.environment import Environment
from pagemill.destination import amendments, hand_edits, part_names, sidecar
from pagemill.destination.amendments import Amendment
from pagemill.destination.layout import (
    JOB_FILE,
    OWN_FOLDER,
    REVIEW_FILE,
    TRIALS_FOLDER,
    segments_folder,
    sidecar_path,
)
from pagemill.destination.result import change
from pagemill.kinds import traits_of
from pagemill.storage import Store
from pagemill.storage.job_stores import destination_of
from tasks.runtime.checkpoints import advance, flush_changes

_IDS_AT_ONCE = 50_000


@dataclass(frozen=True)
class RemovedWork:
    document: DocumentRow
    files: list[str]
    """All that DEST has of it. KEY.json is first, so that it never lists a file that is gone."""


def works(job: Job, destination: Store, documents: Sequence[DocumentRow]) -> list[RemovedWork]:
    """Find what DEST holds of these documents, whether or not the ledger knows of it."""
    saved = list(hand_edits.saved(destination))
    found = []
    for document in documents:
        key, results = document.key, (document.published, sidecar.read(destination, document.key))
        names = [sidecar_path(key), key + traits_of(job.settings.kind).text_suffix]
        names += [file["name"] for result in results if result for file in result["files"]]
        if document.item.is_record_file:
            names += part_names.stored(destination, key)
            names += [e.key for e in chain.from_iterable(destination.list(segments_folder(key)))]
        names = list(dict.fromkeys(names))
        folders = (f"{key}/part-", f"{key}.figures/")
        copies = [copy for copy, name in saved if name in names or name.startswith(folders)]
        found.append(
            RemovedWork(document, [name for name in names if destination.stat(name)] + copies)
        )
    return found


def remove(database: Database, destination: Store, job: Job, chosen: Sequence[RemovedWork]) -> None:
    """Remove these works, and record in DEST and in the ledger that they are to stay out."""
    for work in chosen:
        document = work.document
        earlier = database.run(ledger_amendments.withdrawals, job.id, [document.key])
        # Every empty file has the same hash, and is no copy of this one.
        content = document.content_hash if document.item.entry.size else None
        id_ = hashlib.sha256(document.key.encode()).hexdigest()[:32]
        new = Amendment("withdrawal", id_, document.key, sidecar.timestamp(), content=content)
        _remove(database, destination, job, work, earlier or [new])
    _remove_traces(database, destination, job)
    advance(database, destination, job.id)
    flush_changes(database, destination, job.id)


def _remove(
    database: Database, destination: Store, job: Job, work: RemovedWork, made: list[Amendment]
) -> None:
    document, now = work.document, sidecar.timestamp()
    for edit in database.run(ledger_amendments.edits_of, job.id, document):
        # An edit that was made in another document with the same page belongs to that one.
        others = (
            database.run(withdrawing.find, job.id, edit.key) if edit.key != document.key else ()
        )
        if not any(edit.id in database.run(editing.pages, other.id).values() for other in others):
            made = [*made, replace(edit, at=now, undone=True, text=None)]
    for amendment in made:
        amendments.write(destination, amendment)
    database.run(withdrawing.begin, job.id, document, made)
    # Looked up again, since a run may have written more before it lost its claim.
    [current] = works(job, destination, [document])
    for name in current.files:
        destination.delete(name)
    results = [name for name in current.files if not name.startswith(f"{OWN_FOLDER}/")]
    lines = [change("removed", document.key, results)] if results or document.published else []
    database.run(withdrawing.finish, job.id, document, lines)


def remove_from_trials(
    database: Database, environment: Environment, job: Job, keys: Sequence[str]
) -> None:
    """Remove these documents from the trials below a job's DEST."""
    for trial in database.run(jobs.every):
        if trial.settings.destination.startswith(f"{job.settings.destination}/{TRIALS_FOLDER}"):
            found = [d for key in keys for d in database.run(withdrawing.find, trial.id, key)]
            destination = destination_of(trial.settings, environment)
            if found and destination.stat(JOB_FILE):
                remove(database, destination, trial, works(trial, destination, found))
            else:
                for document in found:  # The trial's folder was deleted, but the ledger has it.
                    database.run(withdrawing.begin, trial.id, document, [])
                    database.run(withdrawing.finish, trial.id, document, [])


def _remove_traces(database: Database, destination: Store, job: Job) -> None:
    """Remove what may hold any document's text: the review, and what pruned files have left."""
    destination.delete(REVIEW_FILE)
    for after in range(0, database.run(compaction.last_owner), _IDS_AT_ONCE):
        database.run(compaction.drop_ownerless, job.id, after, after + _IDS_AT_ONCE)


def reconcile_amendments(database: Database, destination: Store, job: Job) -> None:
    """Give the ledger and DEST the later version of each amendment, and enforce the withdrawals."""
    in_destination = set(amendments.read_all(destination))
    database.run(ledger_amendments.store, job.id, in_destination)
    every = database.run(ledger_amendments.every, job.id)
    for amendment in set(every) - in_destination:
        amendments.write(destination, amendment)
    withdrawals = [found for found in every if found.kind == "withdrawal"]
    for withdrawal in withdrawals:
        found = [] if withdrawal.undone else database.run(withdrawing.find, job.id, withdrawal.key)
        for work in works(job, destination, [d for d in found if d.key == withdrawal.key]):
            _remove(database, destination, job, work, [withdrawal])
    if withdrawals:
        _remove_traces(database, destination, job)
    if any(found.undone for found in withdrawals):
        database.run(withdrawing.undo, job.id, [])
