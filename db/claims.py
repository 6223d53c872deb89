"""Claiming the units that a worker tries next, from its partitions. No claim waits for a lock.

Units with the same content are twins, and share one result.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from db import documents, partitions
from db.connection import Transaction
from db.documents import ClaimScope, DocumentRow
from db.partitions import DUE, MAY_TAKE_OVER, OPEN, OTHERS, OWN, next_free, next_leased
from pagemill.core import jsontext
from pagemill.core.retries import CRASHES_TO_RUN_ALONE, CRASHES_TO_SUSPECT, SUSPECTS_AT_ONCE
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
    partition: int


@dataclass(frozen=True)
class ClaimRequest:
    stage: str
    limit: int
    recipes: Sequence[str]
    """The recipes whose results may be reused."""
    shared_engine: bool
    """Whether other workers' requests may go to the same engine as ours."""
    partition_size: int = 500
    earlier_stages: Sequence[str] = ()
    """Those that pass units on to this one."""
    worth_taking: int | None = 1
    """How many units must wait in another worker's partition for this one to take some over."""


MOST_AT_ONCE = 250
"""Each unit of a claim takes a place in Postgres's table of locks, which is small."""

_SUSPECT = f"""
    job_id = %(job)s AND stage = %(stage)s AND state = 'pending' AND NOT aside
    AND crashes >= {CRASHES_TO_SUSPECT}
"""
_DUE_SUSPECTS = f"SELECT FROM units WHERE {_SUSPECT} AND claim IS NULL AND {DUE}"
_ENGINES_SUSPECT = f"""
    {_SUSPECT} AND CASE WHEN claim IS NULL THEN {DUE} ELSE %(shared)s OR worker_id = %(worker)s END
"""
_ENGINE_LOCK = "hashtextextended('pagemill engine ' || %(engine)s, 0)"
_TRY_CONTENT_LOCK = "pg_try_advisory_xact_lock(uuid_hash_extended(identity, %(job)s))"

# The lock on a unit's content keeps two workers from claiming twins at the same moment. The shared
# lock on the engine keeps a suspect from being sent in alone while this claim is under way.
# `set_config` does what `Transaction.keep_to_indexes` does, and saves its round trip.
_SURVEY = f"""
WITH own AS MATERIALIZED ({next_leased(OWN, locking="FOR NO KEY UPDATE SKIP LOCKED")})
SELECT ARRAY(SELECT id FROM own) AS ids,
       ARRAY(SELECT id FROM own WHERE NOT {_TRY_CONTENT_LOCK}) AS contested,
       (SELECT max(priority) FROM own) AS priority,
       (SELECT priority FROM ({next_free(limit="1")}) free) AS free_priority,
       EXISTS ({OTHERS}) AS others_have_partitions, suspects.crashes AS most_crashes,
       CASE WHEN coalesce(suspects.crashes, 0) < {CRASHES_TO_RUN_ALONE}
            THEN pg_try_advisory_xact_lock_shared({_ENGINE_LOCK}) END AS may_add,
       set_config('enable_seqscan', 'off', true)
FROM (SELECT max(crashes) AS crashes FROM units WHERE {_ENGINES_SUSPECT}) suspects
"""

CANDIDATES = """
SELECT u.id, u.document_id, u.kind, u.number, u.index, u.spec, u.attempts, u.cause, u.crashes,
       u.partition_id, u.identity::text,
       twin.stage, twin.method, twin.recipe, twin.result, u.candidates,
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
WHERE u.id = ANY(%(ids)s::bigint[])
"""


def claim(
    tx: Transaction, scope: ClaimScope, token: int, request: ClaimRequest
) -> list[Claimed] | None:
    """Claim the next units of a stage. None if there are none; empty if it is worth asking again.

    A unit whose twin is being worked on is put off, so that the two are inferred once.
    """
    documents.undo_repeated_claim(tx, "units", scope.job_id, token)
    limit = min(request.limit, MOST_AT_ONCE)
    parameters = partitions.parameters(scope, request.stage) | {
        "shared": request.shared_engine,
        "engine": f"{scope.job_id} {request.stage} {request.shared_engine or scope.worker_id}",
        "earlier": list(request.earlier_stages),
    }
    found = tx.run(_SURVEY, **parameters, limit=limit).one()
    suspects = _admit_suspects(tx, parameters, limit) if found.most_crashes else []
    new = [suspect for suspect in suspects if not suspect.is_ours]
    partitions.add(tx, scope, request.stage, request.partition_size, new)
    room = limit - len(suspects) if found.may_add else 0
    if room and _lease_more(tx, scope, request, parameters, found, room):
        found = tx.run(_SURVEY, **parameters, limit=room).one()
    if not (ids := [*(suspect.id for suspect in suspects), *found.ids[:room]]):
        return None
    # This is a second statement, so that it sees what earlier holders of the locks have claimed.
    rows = tx.run(CANDIDATES, ids=ids, recipes=list(request.recipes)).all()
    contested = {*found.contested, *(suspect.id for suspect in suspects if not suspect.has_lock)}
    taken = _one_of_each(sorted(rows, key=lambda row: row.id), contested)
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


def _lease_more(
    tx: Transaction,
    scope: ClaimScope,
    request: ClaimRequest,
    parameters: dict[str, Any],
    found: Any,
    room: int,
) -> bool:
    """Lease units if the worker's own fall short, or if fresher ones wait. Says whether it did."""
    stage, size, is_short = request.stage, request.partition_size, len(found.ids) < room
    worst = scope.priorities["worst"] if is_short else found.priority - 1
    has_free = found.free_priority is not None and found.free_priority <= worst
    if has_free and partitions.lease(tx, scope, stage, size, room, worst):
        return True
    if not (is_short and request.worth_taking and found.others_have_partitions):
        return False
    return tx.exists(f"SELECT {MAY_TAKE_OVER}", **parameters) and partitions.take_over(
        tx, scope, stage, size, request.worth_taking
    )


def _one_of_each(rows: list[Any], contested: set[int]) -> list[Any]:
    taken, identities = [], set()
    for row in rows:
        has_twin = row.twin_is_claimed or row.id in contested or row.identity in identities
        # Failures are not reused, so twins of one would only queue up to fail one by one.
        if row.result is not None or row.twin_has_failed or not has_twin:
            taken.append(row)
            identities.add(row.identity)
    return taken


def _claimed(row: Any, token: int, document: DocumentRow, request: ClaimRequest) -> Claimed:
    # If a twin has more replies, the unit starts from those, so that none is asked for twice.
    candidates = tuple(map(Candidate.loads, row.candidates_of_twin or ()))
    if not candidates or any(c.recipe not in request.recipes for c in candidates if c.is_new):
        candidates = tuple(map(Candidate.loads, row.candidates or ()))
    spec = jsontext.loads(row.spec)
    unit = Unit(row.number, row.index, spec, row.attempts, row.cause, candidates)
    twin = None if row.result is None else Reusable(row.stage, row.method, row.recipe, row.result)
    return Claimed(
        row.id, token, document, row.kind, request.stage, unit, row.crashes, twin, row.partition_id
    )


def _admit_suspects(tx: Transaction, parameters: dict[str, Any], limit: int) -> Sequence[Any]:
    """Lock the units that were in crashes and may go now, whichever partition they are in.

    They go in small groups, and after one more crash each goes alone into an empty engine.
    """
    if not tx.try_lock(f"suspects {parameters['engine']}"):
        return []
    suspects = tx.run(
        f"""
        SELECT id, crashes, claim IS NOT NULL AS running FROM units WHERE {_ENGINES_SUSPECT}
        ORDER BY running DESC, crashes DESC, id LIMIT 100
        """,
        **parameters,
    ).all()
    if alone := [row.id for row in suspects if row.crashes >= CRASHES_TO_RUN_ALONE]:
        ids = alone[:1] if _reserve_empty_engine(tx, parameters) else []
    else:
        ids = [row.id for row in suspects[:SUSPECTS_AT_ONCE] if not row.running][:limit]
    # `state || ''` stops Postgres from choosing an index on the state over the primary key.
    rows = tx.run(
        f"""
        SELECT id, priority, {_TRY_CONTENT_LOCK} AS has_lock,
               partition_id = ANY(ARRAY({OWN})) AS is_ours
        FROM units
        WHERE id = ANY(%(ids)s::bigint[]) AND state || '' = 'pending' AND claim IS NULL
          AND NOT aside FOR NO KEY UPDATE SKIP LOCKED
        """,
        **parameters,
        ids=ids,
    )
    return list(rows)


def _reserve_empty_engine(tx: Transaction, parameters: dict[str, Any]) -> bool:
    """Whether the engine has no unit, and can get none before this transaction ends."""
    if not tx.exists(f"SELECT pg_try_advisory_xact_lock({_ENGINE_LOCK})", **parameters):
        return False
    return not tx.exists(
        """
        SELECT true FROM units
        WHERE job_id = %(job)s AND claim IS NOT NULL AND stage = %(stage)s
          AND (%(shared)s OR worker_id = %(worker)s) LIMIT 1
        """,
        **parameters,
    )


def any_due(
    tx: Transaction, scope: ClaimScope, stage: str, earlier_stages: Sequence[str] = ()
) -> bool:
    """Whether this worker could claim a unit of the stage now."""
    return tx.exists(
        f"""
        SELECT EXISTS (SELECT FROM ({next_free()}) free)
            OR EXISTS (SELECT FROM ({next_leased(OWN)}) own)
            OR EXISTS ({_DUE_SUSPECTS}) OR {MAY_TAKE_OVER}
        """,
        **partitions.parameters(scope, stage),
        earlier=list(earlier_stages),
        limit=1,
    )


def count_due(tx: Transaction, scope: ClaimScope, stage: str, most: int) -> int:
    """Count the stage's units that wait for any worker, up to `most`."""
    return tx.integer(
        f"""
        SELECT least(%(limit)s,
            (SELECT count(*) FROM ({next_free()}) free)
            + (SELECT count(*) FROM ({next_leased(OPEN)}) leased)
            + (EXISTS ({_DUE_SUSPECTS}))::integer)
        """,
        **partitions.parameters(scope, stage),
        limit=most,
    )
