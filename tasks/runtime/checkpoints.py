"""Checking that DEST is of the ledger's age, and moving both on to a new checkpoint."""

import uuid
from dataclasses import dataclass

from db import changes, checkpoints
from db.connection import Database
from pagemill.core.errors import SettingsError
from pagemill.destination import checkpoint
from pagemill.destination.checkpoint import Checkpoint
from pagemill.destination.layout import changes_path
from pagemill.destination.sidecar import Side
from pagemill.storage import Store

_FINDINGS: dict[Side, str] = {
    "ledger": "is older than its ledger, so it lacks results that the ledger counts as done",
    "destination": "is newer than its ledger, so it holds results that the ledger does not know",
}


class DifferentAges(SettingsError):
    """The ledger or DEST is a copy from another time than the other."""


def different_ages(destination: Store, newer: Side) -> DifferentAges:
    return DifferentAges(
        f"{destination.location} {_FINDINGS[newer]}. If one of the two was restored, moved or not "
        "mounted, put the right one back. Otherwise run the job's own command with --adopt, which "
        "reconciles them and keeps the results of both."
    )


@dataclass(frozen=True)
class Comparison:
    found: Checkpoint
    newer: Side | None
    """None if they are of one age."""


def compare(database: Database, destination: Store, job_id: int) -> Comparison:
    """Tell which is newer, the ledger or DEST."""
    accepted = database.run(checkpoints.accepted, job_id)
    while (found := checkpoint.read(destination)).id not in accepted:
        # Another worker may have moved both on between the two looks.
        before, accepted = accepted, database.run(checkpoints.accepted, job_id)
        if accepted == before:
            is_behind = found.number < max(accepted.values(), default=0)
            return Comparison(found, "ledger" if is_behind else "destination")
    return Comparison(found, None)


def require_same_age(database: Database, destination: Store, job_id: int) -> Checkpoint:
    """Return DEST's checkpoint, or raise `DifferentAges`."""
    comparison = compare(database, destination, job_id)
    if comparison.newer:
        raise different_ages(destination, comparison.newer)
    return comparison.found


def advance(database: Database, destination: Store, job_id: int) -> None:
    """Write a new checkpoint, so that every earlier copy of the ledger or DEST is noticed."""
    replace(database, destination, job_id, require_same_age(database, destination, job_id))


def replace(database: Database, destination: Store, job_id: int, found: Checkpoint) -> None:
    """Write a new checkpoint over the one `found`, whether or not the ledger knows that one."""
    new = database.run(checkpoints.begin, job_id, uuid.uuid4().hex, found)
    checkpoint.write(destination, new)
    database.run(checkpoints.confirm, job_id, new)


def flush_changes(database: Database, destination: Store, job_id: int) -> None:
    """Write the waiting lines, and with them a checkpoint that stands for those results."""
    while batch := database.run(changes.next_batch, job_id):
        advance(database, destination, job_id)
        destination.create(changes_path(batch.name), batch.data)
        database.run(changes.written, job_id, batch)
