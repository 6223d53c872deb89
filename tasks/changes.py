"""Moving change lines from the ledger to DEST/_pagemill/changes/."""

from db import changes
from db.connection import Database
from pagemill.destination.layout import changes_path
from pagemill.storage import Store
from tasks import checkpoints


def flush_changes(database: Database, destination: Store, job_id: int) -> None:
    """Write the waiting lines, and with them a checkpoint that stands for those results."""
    while batch := database.run(changes.next_batch, job_id):
        checkpoints.advance(database, destination, job_id)
        destination.create(changes_path(batch.name), batch.data)
        database.run(changes.written, job_id, batch)
