"""The outbox of DEST/_pagemill/changes/.

A batch gets its name and lines once, and the next is made only when it has been written. So the
files appear in order, and whoever writes one writes the same bytes.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from db.connection import Transaction
from pagemill.core import jsontext
from pagemill.core.types import Json

BATCH_LINES = 10_000
_NAME = "%Y%m%dT%H%M%S-%fZ"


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
    """The batch to write next. It is named by a time that never goes back, as the clock may."""
    tx.lock(f"changes {job_id}")
    first = tx.run(
        "SELECT batch FROM changes WHERE job_id = %(job)s ORDER BY batch, id LIMIT 1", job=job_id
    ).first()
    if first is None:
        return None
    if (name := first.batch) is None:
        moment = tx.value(
            """
            UPDATE jobs SET changes_at = greatest(clock_timestamp(), changes_at + interval '1us')
            WHERE id = %(job)s RETURNING changes_at
            """,
            job=job_id,
        )
        name = moment.astimezone(UTC).strftime(_NAME)
        tx.run(
            """
            UPDATE changes SET batch = %(name)s
            WHERE id IN (SELECT id FROM changes WHERE job_id = %(job)s ORDER BY id LIMIT %(limit)s)
            """,
            job=job_id,
            name=name,
            limit=BATCH_LINES,
        )
    lines = tx.column(
        "SELECT line FROM changes WHERE job_id = %(job)s AND batch = %(name)s ORDER BY id",
        job=job_id,
        name=name,
    )
    return Batch(name, "".join(f"{line}\n" for line in lines).encode())


def continue_after(tx: Transaction, job_id: int, names: Sequence[str]) -> None:
    """Give later batches names that sort after these, which DEST has already."""
    moments = []
    for name in names:
        with suppress(ValueError):
            moments.append(datetime.strptime(name, _NAME).replace(tzinfo=UTC))
    tx.lock(f"changes {job_id}")
    tx.run(
        "UPDATE jobs SET changes_at = greatest(changes_at, %(last)s) WHERE id = %(job)s",
        job=job_id,
        last=max(moments, default=None),
    )
    tx.run("UPDATE changes SET batch = NULL WHERE job_id = %(job)s", job=job_id)


def unreported(tx: Transaction, job_id: int) -> dict[str, set[str]]:
    """The files that were written or removed since the last batch was, by their result's key."""
    files = defaultdict(set)
    for line in tx.column("SELECT line FROM changes WHERE job_id = %(job)s", job=job_id):
        change = jsontext.loads(line)
        files[change["key"]].update(change["files"])
    return files


def written(tx: Transaction, job_id: int, batch: Batch) -> None:
    tx.lock(f"changes {job_id}")
    tx.run("DELETE FROM changes WHERE job_id = %(job)s AND batch = %(b)s", job=job_id, b=batch.name)
