"""The outbox of DEST/_pagemill/changes/.

A batch gets its name and lines once, and the next is made only when it has been written. So the
files appear in order, and whoever writes one writes the same bytes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from db.connection import Transaction
from pagemill import jsontext
from pagemill.kinds.base import Json

BATCH_LINES = 10_000


@dataclass(frozen=True)
class Batch:
    name: str
    data: bytes


def add(tx: Transaction, job_id: int, lines: Sequence[Json]) -> None:
    if lines:
        tx.run(
            """
            INSERT INTO changes (job_id, line)
            SELECT %(job)s, json_array_elements_text(%(lines)s)
            """,
            job=job_id,
            lines=jsontext.dumps([jsontext.dumps(line) for line in lines]),
        )


def next_batch(tx: Transaction, job_id: int) -> Batch | None:
    tx.lock(f"changes {job_id}")
    tx.run(
        """
        UPDATE changes
        SET batch = (
            SELECT to_char(clock_timestamp() AT TIME ZONE 'UTC', 'YYYYMMDD"T"HH24MISS-US"Z"'))
        WHERE id IN (SELECT id FROM changes WHERE job_id = %(job)s ORDER BY id LIMIT %(limit)s)
          AND NOT EXISTS (SELECT FROM changes WHERE job_id = %(job)s AND batch IS NOT NULL)
        """,
        job=job_id,
        limit=BATCH_LINES,
    )
    rows = tx.run(
        "SELECT batch, line FROM changes WHERE job_id = %(job)s AND batch IS NOT NULL ORDER BY id",
        job=job_id,
    ).all()
    return Batch(rows[0].batch, "".join(f"{row.line}\n" for row in rows).encode()) if rows else None


def written(tx: Transaction, job_id: int, batch: Batch) -> None:
    tx.run("DELETE FROM changes WHERE job_id = %(job)s AND batch = %(b)s", job=job_id, b=batch.name)
