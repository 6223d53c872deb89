"""Withdraw: remove works from all that pagemill keeps, and keep them out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from db import amendments as ledger_amendments
from db import documents, jobs, withdrawing
from db.connection import Database
from db.documents import DocumentRow
from db.jobs import Job
from pagemill.core.errors import SettingsError
from pagemill.destination import amendments, sidecar
from pagemill.destination.amendments import Amendment
from pagemill.runs.machine import this_process
from pagemill.runs.summary import command
from pagemill.storage import Store
from pagemill.storage.job_stores import destination_of
from tasks import reconcile
from tasks.runtime import removal, scratch
from tasks.runtime.checkpoints import advance
from tasks.runtime.removal import RemovedWork
from tasks.runtime.workspace import Workspace, as_key


@dataclass(frozen=True)
class Found:
    """What a withdrawal would remove."""

    job: Job
    works: list[RemovedWork]
    out_of_reach: list[str]

    @property
    def keys(self) -> list[str]:
        return [work.document.key for work in self.works]

    @property
    def files(self) -> list[str]:
        return [name for work in self.works for name in work.files]


def find(workspace: Workspace, job: Job, keys: Sequence[str]) -> Found:
    database, chosen = workspace.database, dict[str, DocumentRow]()
    destination, inside = _destination(workspace, job), list[str]()
    for key in keys:
        within = database.run(withdrawing.find, job.id, as_key(job, key))
        chosen |= {found.key: found for found in within or [workspace.document(job, key)]}
        if (own := chosen.get(as_key(job, key))) and own.item.members:
            inside += _results_below(database, destination, job, own.key)
    works = removal.works(job, destination, list(chosen.values()))
    others = [
        f"{key}, a document of its own: {command('withdraw', job.settings.destination, key)}"
        for key in inside
        if key not in chosen
    ]
    return Found(job, works, [*others, *_out_of_reach(database, job, works)])


def _results_below(database: Database, destination: Store, job: Job, folder: str) -> list[str]:
    """The other documents in a grouped folder or package, such as a PDF of the same book."""
    names = (entry.key for batch in destination.list(f"{folder}/") for entry in batch)
    keys = [name.removesuffix(".json") for name in names if name.endswith(".json")]
    return sorted(database.run(documents.ids_by_key, job.id, keys))


def withdraw(workspace: Workspace, found: Found) -> None:
    """Remove the works from the job, from its trials and from this machine's caches."""
    database, job = workspace.database, found.job
    removal.remove(database, _destination(workspace, job), job, found.works)
    removal.remove_from_trials(database, workspace.environment, job, found.keys)
    scratch.remove_abandoned(workspace.environment.cache_folder, this_process())


def _destination(workspace: Workspace, job: Job) -> Store:
    destination = destination_of(job.settings, workspace.environment)
    reconcile.verify(workspace.database, destination, job)
    return destination


def undo(workspace: Workspace, job: Job, keys: Sequence[str]) -> list[str]:
    """Let these works in again at the next run, and return their keys."""
    database, destination = workspace.database, _destination(workspace, job)
    every = database.run(ledger_amendments.every, job.id)
    in_force = [found for found in every if found.kind == "withdrawal" and not found.undone]
    chosen: dict[str, Amendment] = {}
    for key in (as_key(job, typed) for typed in keys):
        exact = [found for found in in_force if found.key == key]
        matching = exact or [found for found in in_force if found.key.startswith(f"{key}/")]
        if not matching:
            raise SettingsError(f"{key!r} has not been withdrawn from {job.name}. Check the key.")
        chosen |= {found.key: found for found in matching}
    undone = [replace(found, at=sidecar.timestamp(), undone=True) for found in chosen.values()]
    for amendment in undone:
        amendments.write(destination, amendment)
    database.run(withdrawing.undo, job.id, undone)
    advance(database, destination, job.id)
    return list(chosen)


def _out_of_reach(database: Database, job: Job, chosen: Sequence[RemovedWork]) -> list[str]:
    """Name the places that may still hold the works after they are withdrawn."""
    settings, keys = job.settings, [work.document.key for work in chosen]
    hashes = [work.document.content_hash for work in chosen if work.document.content_hash]
    places = [
        f"{copy.key}, a copy: {command('withdraw', settings.destination, copy.key)}"
        for copy in database.run(withdrawing.copies, job.id, hashes)
        if copy.key not in keys
    ]
    for other in database.run(jobs.every):
        reads_it = other.settings.source in (settings.source, settings.destination)
        if reads_it and not f"{other.settings.destination}/".startswith(f"{settings.destination}/"):
            places.append(f"the job {other.name}, which writes to {other.settings.destination}")
    places += [
        f"the files themselves, in {settings.source}",
        "earlier exports, reviews written with --output, and whatever has followed changes/",
        "backups of DEST and of the ledger, including those in PAGEMILL_HOME/backups",
        "the download caches of runs that are going on, or were killed on other machines",
        "Postgres's freed space and write-ahead log, until it overwrites them",
    ]
    if settings.destination.startswith("s3://"):
        places.append("earlier versions of the objects, if the bucket keeps versions")
    return places
