"""Leasing units to a worker. Units with the same content are twins, and share one result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from db import documents
from db.connection import Transaction
from db.documents import ClaimScope, DocumentRow
from pagemill.core import jsontext
from pagemill.core.retries import CRASHES_TO_RUN_ALONE, SUSPECTS_AT_ONCE
from pagemill.kinds.base import Candidate, Unit, UnitKind


@dataclass(frozen=True)
class Reusable:
    """The success of a unit with the same content and recipe."""

    stage: str
    method: str
    recipe: str
    result: str


@dataclass(frozen=True)
class Claimed:
    id: int
    claim: int
    document: DocumentRow
    kind: UnitKind
    stage: str
    unit: Unit
    crashes: int
    reusable: Reusable | None


@dataclass(frozen=True)
class ClaimRequest:
    stage: str
    limit: int
    recipes: Sequence[str]
    """The recipes whose results may be reused."""
    shared_engine: bool
    """Whether other workers' requests may go to the same engine as ours."""


# This matches a partial index. Units that were in two crashes go through `_admit_suspects` instead.
WAITING = "state = 'pending' AND claim IS NULL AND NOT aside AND crashes < 2"
_DUE = "priority BETWEEN %(best)s AND %(worst)s AND (not_before IS NULL OR not_before <= now())"

NEXT = f"""
SELECT id FROM units
WHERE job_id = %(job)s AND stage = %(stage)s AND {WAITING} AND {_DUE}
ORDER BY priority, id LIMIT %(limit)s
"""

# `state || ''` stops Postgres from choosing an index on the state over the primary key.
CANDIDATES = f"""
SELECT u.id, u.document_id, u.kind, u.number, u.index, u.spec, u.attempts, u.cause, u.crashes,
       u.identity::text, twin.stage, twin.method, twin.recipe, twin.result, u.candidates,
       (SELECT candidates FROM units
        WHERE job_id = u.job_id AND identity = u.identity AND candidates IS NOT NULL
          AND cardinality(candidates) > coalesce(cardinality(u.candidates), 0)
          AND id > (SELECT reuse_floor FROM documents WHERE id = u.document_id)
        ORDER BY cardinality(candidates) DESC LIMIT 1) AS candidates_of_twin,
       (SELECT true FROM units WHERE job_id = u.job_id AND identity = u.identity
                                 AND claim IS NOT NULL LIMIT 1) AS twin_is_claimed,
       (SELECT true FROM units WHERE job_id = u.job_id AND identity = u.identity
                                 AND state = 'failed' LIMIT 1) AS twin_has_failed
FROM units u
LEFT JOIN LATERAL (
    SELECT stage, method, recipe, result FROM units
    WHERE identity = u.identity AND job_id = u.job_id AND state IN ('done', 'retired')
      AND recipe = ANY(%(recipes)s::text[]) AND result IS NOT NULL
      AND id > (SELECT reuse_floor FROM documents WHERE id = u.document_id)
    LIMIT 1
) twin ON true
WHERE u.id = ANY(%(suspects)s::bigint[] || ARRAY({NEXT}))
  AND u.state || '' = 'pending' AND u.claim IS NULL AND NOT u.aside
FOR NO KEY UPDATE OF u SKIP LOCKED
"""


def claim(
    tx: Transaction, scope: ClaimScope, token: int, request: ClaimRequest
) -> list[Claimed] | None:
    """Lease the next units of a stage. None if there are none; empty if it is worth asking again.

    A unit whose twin is being worked on is put off, so that the two are inferred once.
    """
    tx.lock(f"claim {scope.job_id} {request.stage}")
    documents.undo_repeated_claim(tx, "units", scope.job_id, token)
    suspects, room = _admit_suspects(tx, scope, request)
    rows = tx.run(
        CANDIDATES,
        job=scope.job_id,
        stage=request.stage,
        limit=room,
        recipes=list(request.recipes),
        suspects=suspects,
        **scope.priorities,
    ).all()
    if not rows:
        return None
    taken = _one_of_each(sorted(rows, key=lambda row: row.id))
    tx.run(
        """
        UPDATE units
        SET worker_id = CASE WHEN id = ANY(%(taken)s::bigint[]) THEN %(worker)s END,
            claim = CASE WHEN id = ANY(%(taken)s::bigint[]) THEN %(claim)s END,
            not_before = CASE WHEN id <> ALL(%(taken)s::bigint[]) THEN now() + interval '1s' END
        WHERE id = ANY(%(ids)s::bigint[])
        """,
        ids=[row.id for row in rows],
        taken=[row.id for row in taken],
        worker=scope.worker_id,
        claim=token,
    )
    owners = documents.load(tx, {row.document_id for row in taken})
    return [_claimed(row, token, owners[row.document_id], request) for row in taken]


def _one_of_each(rows: list[Any]) -> list[Any]:
    taken, identities = [], set()
    for row in rows:
        has_twin = row.twin_is_claimed or row.identity in identities
        # Failures are not reused, so twins of one would only queue up to fail one by one.
        if row.result is not None or row.twin_has_failed or not has_twin:
            taken.append(row)
            identities.add(row.identity)
    return taken


def _claimed(row: Any, token: int, document: DocumentRow, request: ClaimRequest) -> Claimed:
    # A unit takes over from a twin that has got further, so that neither pays for a reply twice.
    candidates = tuple(map(Candidate.loads, row.candidates_of_twin or ()))
    if not candidates or any(c.recipe not in request.recipes for c in candidates if c.is_new):
        candidates = tuple(map(Candidate.loads, row.candidates or ()))
    spec = jsontext.loads(row.spec)
    unit = Unit(row.number, row.index, spec, row.attempts, row.cause, candidates)
    twin = None if row.result is None else Reusable(row.stage, row.method, row.recipe, row.result)
    return Claimed(row.id, token, document, row.kind, request.stage, unit, row.crashes, twin)


def _admit_suspects(
    tx: Transaction, scope: ClaimScope, request: ClaimRequest
) -> tuple[list[int], int]:
    """Which units that were in crashes may go now, and how many others with them.

    They go in small groups, and after one more crash each goes alone into an empty engine.
    """
    parameters = {
        "job": scope.job_id,
        "stage": request.stage,
        "shared": request.shared_engine,
        "worker": scope.worker_id,
        **scope.priorities,
    }
    suspects = tx.run(
        f"""
        SELECT id, crashes, claim IS NOT NULL AS running FROM units
        WHERE job_id = %(job)s AND stage = %(stage)s AND state = 'pending' AND NOT aside
          AND crashes >= 2
          AND CASE WHEN claim IS NULL THEN {_DUE} ELSE %(shared)s OR worker_id = %(worker)s END
        ORDER BY running DESC, crashes DESC, id LIMIT 100
        """,
        **parameters,
    ).all()
    if alone := [row.id for row in suspects if row.crashes >= CRASHES_TO_RUN_ALONE]:
        busy = tx.value(
            """
            SELECT true FROM units
            WHERE job_id = %(job)s AND claim IS NOT NULL AND stage = %(stage)s
              AND (%(shared)s OR worker_id = %(worker)s) LIMIT 1
            """,
            **parameters,
        )
        return ([] if busy else alone[:1]), 0
    waiting = [row.id for row in suspects[:SUSPECTS_AT_ONCE] if not row.running][: request.limit]
    return waiting, request.limit - len(waiting)


def any_due(tx: Transaction, scope: ClaimScope, stage: str) -> bool:
    return tx.exists(
        f"""
        SELECT ({NEXT}) IS NOT NULL OR EXISTS (
            SELECT FROM units
            WHERE job_id = %(job)s AND stage = %(stage)s AND state = 'pending' AND NOT aside
              AND crashes >= 2 AND claim IS NULL AND {_DUE})
        """,
        **scope.priorities,
        job=scope.job_id,
        stage=stage,
        limit=1,
    )
