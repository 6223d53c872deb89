"""The checkpoints that a job's DEST may hold, if it is of the same age as this ledger.

A checkpoint is noted here, then written to DEST, then confirmed. It stays acceptable until one that
was begun after its confirmation is confirmed too. So neither a crash between those steps nor
workers that write at once can leave DEST with one that the ledger does not know.
"""

from db.connection import Transaction
from pagemill.destination.checkpoint import NONE, Checkpoint

_HIGHEST = "(SELECT coalesce(max(number), 0) FROM checkpoints WHERE job_id = %(job)s)"


def accepted(tx: Transaction, job_id: int) -> dict[str, int]:
    """The number of each acceptable checkpoint, by its id."""
    rows = tx.run("SELECT id, number FROM checkpoints WHERE job_id = %(job)s", job=job_id)
    return {row.id: row.number for row in rows}


def accept_none(tx: Transaction, job_id: int) -> None:
    """Accept a DEST without a checkpoint, until the next one is written."""
    tx.lock(f"checkpoints {job_id}")
    tx.run(
        f"INSERT INTO checkpoints VALUES (%(job)s, %(id)s, 0, {_HIGHEST}) ON CONFLICT DO NOTHING",
        job=job_id,
        id=NONE.id,
    )


def clear(tx: Transaction, job_id: int) -> None:
    """Accept no DEST until the job has adopted one."""
    tx.run("DELETE FROM checkpoints WHERE job_id = %(job)s", job=job_id)


def begin(tx: Transaction, job_id: int, new_id: str, found: Checkpoint) -> Checkpoint:
    """Note the checkpoint that is about to replace the one `found` in DEST."""
    tx.lock(f"checkpoints {job_id}")
    _note_written(tx, job_id, found)  # Its writer may have died before it could confirm it.
    number = tx.value(
        f"""
        INSERT INTO checkpoints VALUES (%(job)s, %(id)s, greatest({_HIGHEST}, %(found)s) + 1)
        ON CONFLICT (job_id, id) DO UPDATE SET id = excluded.id RETURNING number
        """,
        job=job_id,
        id=new_id,
        found=found.number,
    )
    return Checkpoint(new_id, number)


def confirm(tx: Transaction, job_id: int, written: Checkpoint) -> None:
    """Note that DEST has this checkpoint, and drop those that it has certainly replaced."""
    tx.lock(f"checkpoints {job_id}")
    _note_written(tx, job_id, written)
    tx.run(
        "DELETE FROM checkpoints WHERE job_id = %(job)s AND written_by_number < %(number)s",
        job=job_id,
        number=written.number,
    )


def _note_written(tx: Transaction, job_id: int, checkpoint: Checkpoint) -> None:
    tx.run(
        f"""
        UPDATE checkpoints SET written_by_number = {_HIGHEST}
        WHERE job_id = %(job)s AND id = %(id)s AND written_by_number IS NULL
        """,
        job=job_id,
        id=checkpoint.id,
    )
