"""Partitions: the pending units of some documents, or of a page range, leased to one worker.

A unit stays in its partition through all its stages, so one worker fetches its file. It leaves when
it ends, when an idle worker takes it over, or when the worker's lease ends. A partition is open for
as long as a unit is in it.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

from db.connection import Transaction
from db.documents import ClaimScope
from pagemill.core.retries import CRASHES_TO_SUSPECT

SETTLE_SECONDS = 2
"""How long a unit that is due again is left to its own worker, which has its file."""

UNCLAIMED = f"state = 'pending' AND claim IS NULL AND NOT aside AND crashes < {CRASHES_TO_SUSPECT}"
"""Suspects are left out, as `db/claims.py` admits them by rules of their own."""
FREE = f"{UNCLAIMED} AND partition_id IS NULL"
"""This matches a partial index."""
IN_SCOPE = "priority BETWEEN %(best)s AND %(worst)s"
DUE = f"{IN_SCOPE} AND (not_before IS NULL OR not_before <= now())"
OPEN = "SELECT id FROM partitions WHERE job_id = %(job)s AND state = 'open'"
OWN = f"{OPEN} AND worker_id = %(worker)s"
OTHERS = f"{OPEN} AND worker_id <> %(worker)s"

_OVERDUE = f"""
    {UNCLAIMED} AND {IN_SCOPE}
    AND (not_before IS NULL OR not_before <= now() - interval '{SETTLE_SECONDS}s')
"""


@dataclass(frozen=True)
class Ended:
    id: int
    state: Literal["done", "stopped", "lost"]
    units: int
    """How many were leased with it."""
    taken_over: int
    """How many of those came from other partitions."""
    handed_back: int


def next_free(stage: str = "%(stage)s", limit: str = "%(limit)s") -> str:
    """SQL for a stage's next due units that are in no partition."""
    return f"""
        SELECT id, document_id, priority FROM units
        WHERE job_id = %(job)s AND stage = {stage} AND {FREE} AND {DUE}
        ORDER BY priority, id LIMIT {limit}
    """


def next_leased(
    partitions: str,
    stage: str = "%(stage)s",
    limit: str = "%(limit)s",
    which: str = f"{UNCLAIMED} AND {DUE}",
    locking: str = "",
) -> str:
    """SQL for a stage's next due units in these partitions. It reads no more than it returns."""
    return f"""
        SELECT u.* FROM unnest(ARRAY({partitions} ORDER BY priority, id)) p(id), LATERAL (
            SELECT id, priority, identity FROM units
            WHERE partition_id = p.id AND stage = {stage} AND {which}
            ORDER BY priority, id LIMIT {limit} {locking}) u
        LIMIT {limit}
    """


_HAS_EARLIER_WORK = f"""EXISTS (
    SELECT FROM unnest(%(earlier)s::text[]) e(name)
    WHERE EXISTS (SELECT FROM ({next_free("e.name", "1")}) free)
       OR EXISTS (SELECT FROM ({next_leased(OWN, "e.name", "1")}) own))"""
MAY_TAKE_OVER = f"""(
    EXISTS (SELECT FROM ({next_leased(OTHERS, limit="1", which=_OVERDUE)}) theirs)
    AND NOT {_HAS_EARLIER_WORK})"""
"""Whether others have units waiting in a stage, and the `earlier` ones will bring us none."""


def parameters(scope: ClaimScope, stage: str) -> dict[str, Any]:
    return {"job": scope.job_id, "worker": scope.worker_id, "stage": stage, **scope.priorities}


def lease(
    tx: Transaction, scope: ClaimScope, stage: str, size: int, fewest: int, worst_priority: int
) -> bool:
    """Lease the worker's share of the next free units, and say whether there were any.

    The share shrinks towards the end of the work. It ends with a whole document, unless that has
    more than `size` units beyond it.
    """
    # `rest` hides columns in expressions such as `id + 0`, so that Postgres finds the last
    # document's units by `document_id` and not by another index.
    rows = tx.run(
        f"""
        WITH share AS (
            SELECT greatest(%(fewest)s, count(*) / (
                SELECT greatest(count(*), 1) FROM workers WHERE job_id = %(job)s AND state = 'live'
            )) AS units FROM ({next_free()}) free
        ), locked AS (
            {next_free(limit="(SELECT units FROM share)")} FOR NO KEY UPDATE SKIP LOCKED
        ), head AS (
            SELECT * FROM locked WHERE priority = (SELECT min(priority) FROM locked)
        ), rest AS (
            SELECT id, document_id, priority FROM units
            WHERE document_id = (SELECT document_id FROM head ORDER BY id DESC LIMIT 1)
              AND id + 0 > (SELECT max(id) FROM head) AND stage || '' = %(stage)s
              AND coalesce(partition_id, 0) = 0 AND {UNCLAIMED} AND {DUE}
            ORDER BY id + 0 LIMIT %(limit)s FOR NO KEY UPDATE SKIP LOCKED
        )
        SELECT id, priority FROM head UNION ALL SELECT id, priority FROM rest
        """,
        **parameters(scope, stage) | {"worst": worst_priority},
        limit=size,
        fewest=fewest,
    ).all()
    add(tx, scope, stage, size, rows)
    return bool(rows)


def take_over(tx: Transaction, scope: ClaimScope, stage: str, size: int, fewest: int) -> bool:
    """Take about half of what waits in another worker's partition, if `fewest` units do.

    Returns whether there were any.
    """
    # The random weight spreads idle workers over the partitions, and past one that is locked.
    waiting = tx.run(
        f"""
        SELECT id, document_id FROM units
        WHERE stage = %(stage)s AND {_OVERDUE} AND partition_id = (
            SELECT p.id FROM ({OTHERS}) p, LATERAL (
                SELECT count(*) AS units FROM units
                WHERE partition_id = p.id AND stage = %(stage)s AND {_OVERDUE}) waiting
            WHERE waiting.units >= %(fewest)s ORDER BY waiting.units * (0.2 + random()) DESC
            LIMIT 1)
        ORDER BY priority, id
        """,
        **parameters(scope, stage),
        fewest=fewest,
    ).all()
    if not waiting:
        return False
    rows = tx.run(
        """
        SELECT id, priority FROM units
        WHERE id = ANY(%(ids)s::bigint[]) AND state || '' = 'pending' AND claim IS NULL
        FOR NO KEY UPDATE SKIP LOCKED
        """,
        ids=[row.id for row in waiting[cut([row.document_id for row in waiting]) :]],
    ).all()
    add(tx, scope, stage, size, rows, are_taken_over=True)
    return bool(rows)


def cut(document_ids: Sequence[int]) -> int:
    """Where to halve a row of units. Between documents if possible, so each is fetched once."""
    middle, starts, position = len(document_ids) // 2, [], 0
    for _, units in groupby(document_ids):
        starts.append(position)
        position += len(list(units))
    return min(starts[1:], key=lambda start: abs(start - middle), default=middle)


def add(
    tx: Transaction,
    scope: ClaimScope,
    stage: str,
    size: int,
    units: Sequence[Any],
    *,
    are_taken_over: bool = False,
) -> None:
    """Put these locked units in the worker's partition that is below `size`, or in a new one."""
    if not units:
        return
    tx.run(
        f"""
        WITH grown AS (
            UPDATE partitions SET units = units + %(units)s, taken_over = taken_over + %(taken)s
            WHERE id = (
                {OWN} AND stage = %(stage)s AND priority = %(priority)s AND units < %(size)s
                ORDER BY id DESC LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED)
            RETURNING id
        ), made AS (
            INSERT INTO partitions (job_id, worker_id, stage, priority, units, taken_over)
            SELECT %(job)s, %(worker)s, %(stage)s, %(priority)s, %(units)s, %(taken)s
            WHERE NOT EXISTS (SELECT FROM grown) RETURNING id
        )
        UPDATE units SET partition_id = (SELECT id FROM grown UNION ALL SELECT id FROM made)
        WHERE id = ANY(%(ids)s::bigint[])
        """,
        **parameters(scope, stage),
        ids=[unit.id for unit in units],
        priority=min(unit.priority for unit in units),
        units=len(units),
        taken=len(units) if are_taken_over else 0,
        size=size,
    )


def end_finished(tx: Transaction, scope: ClaimScope, spared: Collection[int]) -> None:
    """End the worker's partitions that have no work left, apart from the `spared` ones."""
    # Without statistics, Postgres would read a whole partition to find that it has a unit.
    tx.run("SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off")
    ids = tx.column(
        f"""
        SELECT id FROM partitions p WHERE id = ANY(ARRAY({OWN})) AND state = 'open'
          AND id <> ALL(%(spared)s::bigint[]) AND (
            SELECT 1 FROM units WHERE partition_id = p.id AND state || '' = 'pending' AND NOT aside
            LIMIT 1) IS NULL
        FOR NO KEY UPDATE SKIP LOCKED
        """,
        job=scope.job_id,
        worker=scope.worker_id,
        spared=list(spared),
    )
    _end(tx, ids)


def release(tx: Transaction, job_id: int, worker_ids: Sequence[int]) -> None:
    """End all of these workers' partitions, and free the units that are left in them."""
    ids = tx.column(
        f"{OPEN} AND worker_id = ANY(%(workers)s) FOR NO KEY UPDATE SKIP LOCKED",
        job=job_id,
        workers=list(worker_ids),
    )
    _end(tx, ids)


def _end(tx: Transaction, ids: list[int]) -> None:
    """Empty these locked partitions. One that has a locked unit stays open for the next try."""
    if not ids:
        return
    tx.run(
        """
        WITH old AS (
            SELECT id, partition_id, state = 'pending' AND NOT aside AS is_work FROM units
            WHERE partition_id = ANY(%(ids)s::bigint[]) FOR NO KEY UPDATE SKIP LOCKED
        ), freed AS (
            UPDATE units SET partition_id = NULL WHERE id = ANY(ARRAY(SELECT id FROM old))
        )
        UPDATE partitions p
        SET handed_back = handed_back
            + (SELECT count(*) FROM old WHERE partition_id = p.id AND is_work)
        WHERE id = ANY(%(ids)s::bigint[])
        """,
        ids=ids,
    )
    tx.run(
        """
        UPDATE partitions p
        SET ended_at = now(), state = CASE
            WHEN handed_back = 0 THEN 'done'
            WHEN (SELECT state FROM workers WHERE id = p.worker_id) = 'lost' THEN 'lost'
            ELSE 'stopped' END
        WHERE id = ANY(%(ids)s::bigint[])
          AND (SELECT 1 FROM units WHERE partition_id = p.id LIMIT 1) IS NULL
        """,
        ids=ids,
    )


def ended(tx: Transaction, ids: Collection[int]) -> list[Ended]:
    """Those of these partitions that have ended."""
    rows = tx.run(
        """
        SELECT id, state, units, taken_over, handed_back FROM partitions
        WHERE id = ANY(%(ids)s::bigint[]) AND state <> 'open'
        """,
        ids=list(ids),
    )
    return [Ended(*row) for row in rows]
