"""Queries for telling one cause that hits all work from the faults of single units and files."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from db import documents, partitions, planning
from db.completions import Completion
from db.connection import Transaction, recordset
from db.documents import ClaimScope, DocumentRow
from pagemill.core import jsontext
from pagemill.core.errors import ACCESS_CAUSES
from pagemill.kinds.base import Unit, UnitKind

_RECENT_UNITS = 200_000
"""How far back to look for a success, so that the search does not read a whole large ledger."""


@dataclass(frozen=True)
class Spent:
    """A unit's recent attempts in one stage."""

    before: Unit
    """The unit as it was before the first of them."""
    last: Completion


@dataclass(frozen=True)
class GivenBack:
    """A unit that had ended, and is pending again."""

    id: int
    kind: UnitKind
    state: str
    method: str | None


def hold_back(tx: Transaction, scope: ClaimScope, token: int, ids: Collection[int]) -> int:
    """Keep these documents from being published, and release the others that this token held.

    The hold is an ordinary claim, so it ends with the lease. Returns how many were released.
    """
    parameters = {"job": scope.job_id, "worker": scope.worker_id, "claim": token, "ids": list(ids)}
    changed = tx.column(
        """
        UPDATE documents
        SET claim = CASE WHEN claim IS NULL THEN %(claim)s END,
            worker_id = CASE WHEN claim IS NULL THEN %(worker)s END
        WHERE id = ANY(%(ids)s::bigint[] || ARRAY(
                SELECT id FROM documents
                WHERE job_id = %(job)s AND worker_id = %(worker)s AND claim = %(claim)s))
          AND CASE WHEN id = ANY(%(ids)s::bigint[]) THEN state = 'ready' AND claim IS NULL
                   ELSE claim = %(claim)s END
        RETURNING claim IS NULL
        """,
        **parameters,
    )
    return sum(changed)


def more_is_coming(tx: Transaction, scope: ClaimScope, stages: Sequence[str]) -> bool:
    """Whether the last of these stages may get more units, now or by way of the others."""
    return tx.exists(
        f"""
        SELECT EXISTS (
            SELECT FROM units
            WHERE job_id = %(job)s AND stage = ANY(%(stages)s) AND {partitions.FREE}
              AND {partitions.IN_SCOPE}
        ) OR EXISTS (
            SELECT FROM units
            WHERE partition_id = ANY(ARRAY({partitions.OPEN})) AND stage = ANY(%(stages)s)
              AND {partitions.UNCLAIMED} AND {partitions.IN_SCOPE}
        ) OR EXISTS (
            SELECT FROM units
            WHERE job_id = %(job)s AND claim IS NOT NULL AND stage = ANY(%(earlier)s::text[])
        ) OR EXISTS (
            SELECT FROM documents
            WHERE job_id = %(job)s AND step IN ('plan', 'spool')
              AND priority BETWEEN %(best)s AND %(worst)s
        ) OR EXISTS (
            SELECT FROM documents WHERE job_id = %(job)s AND claim IS NOT NULL AND state = 'new'
        )
        """,
        **scope.priorities,
        job=scope.job_id,
        stages=list(stages),
        earlier=list(stages[:-1]),
    )


def known_good_unit(
    tx: Transaction, job_id: int, recipe: str, suspects: Sequence[int]
) -> tuple[DocumentRow, Unit] | None:
    """A recent unit that a model answered under this recipe, at the first attempt."""
    row = tx.run(
        """
        SELECT u.document_id, u.number, u.index, u.spec
        FROM (SELECT * FROM units ORDER BY id DESC LIMIT %(recent)s) u
        JOIN documents d ON d.id = u.document_id AND d.aside IS NULL AND d.state <> 'new'
        WHERE u.job_id = %(job)s AND u.state = 'done' AND u.recipe = %(recipe)s AND u.attempts = 0
          AND u.completion_tokens > 0 AND u.spec <> 'null' AND u.id <> ALL(%(suspects)s::bigint[])
        ORDER BY u.id DESC LIMIT 1
        """,
        job=job_id,
        recipe=recipe,
        recent=_RECENT_UNITS,
        suspects=list(suspects),
    ).first()
    if row is None:
        return None
    document = documents.load(tx, [row.document_id])[row.document_id]
    return document, Unit(row.number, row.index, jsontext.loads(row.spec))


def give_back(tx: Transaction, spent: Sequence[Spent]) -> list[GivenBack]:
    """Undo these attempts, and reopen their documents.

    A reply among them is dropped, checked or not, also from the units that have reused it. A
    failure that a later stage has taken up or finished meanwhile is left alone.
    """
    rows = tx.run(
        """
        WITH r AS (
            SELECT * FROM json_to_recordset(%(rows)s) AS r(
                id bigint, stage text, next_stage text, attempts integer, cause text, result text,
                candidates text[], has_reply boolean)
        )
        SELECT u.id, u.document_id, u.kind, u.state, u.method, u.number, r.stage, r.cause,
               r.candidates,
               CASE WHEN u.stage = r.stage THEN least(u.attempts, r.attempts)
                    ELSE r.attempts END AS attempts
        FROM r JOIN units u USING (id)
        WHERE u.state IN ('pending', 'failed')
          AND (u.stage = r.stage OR u.stage = r.next_stage AND u.claim IS NULL)
        UNION
        SELECT u.id, u.document_id, u.kind, u.state, u.method, u.number, r.stage, r.cause,
               r.candidates, least(u.attempts, r.attempts)
        FROM r JOIN units first USING (id)
        JOIN units u ON (u.identity, u.recipe, u.job_id, u.result) = (
            first.identity, first.recipe, first.job_id,
            CASE WHEN r.has_reply THEN coalesce(r.result, first.result) ELSE r.result END)
        WHERE u.state IN ('done', 'retired') AND u.result IS NOT NULL AND u.id >= r.id
        UNION
        SELECT u.id, u.document_id, u.kind, u.state, u.method, u.number, r.stage, r.cause,
               r.candidates, least(u.attempts, r.attempts)
        FROM r JOIN units first USING (id)
        JOIN units u ON (u.identity, u.job_id) = (first.identity, first.job_id)
        WHERE r.has_reply AND u.candidates IS NOT NULL
        """,
        rows=recordset(
            {
                "id": one.last.claimed.id,
                "stage": one.last.claimed.stage,
                "next_stage": one.last.stage,
                "attempts": one.before.attempts,
                "cause": one.before.last_cause,
                "result": one.last.result if one.last.state == "done" else None,
                "candidates": [candidate.dumps() for candidate in one.before.candidates] or None,
                "has_reply": one.last.outcome == "done",
            }
            for one in spent
        ),
    ).all()
    retired = [row.id for row in rows if row.state == "retired"]
    rows = [row for row in rows if row.state != "retired"]
    _reopen_documents(tx, {row.document_id for row in rows})
    tx.run("DELETE FROM units WHERE id = ANY(%(ids)s::bigint[])", ids=retired)
    # The claim goes too: another worker that holds the unit would write the old count back.
    tx.run(
        """
        UPDATE units u
        SET state = 'pending', stage = r.stage, attempts = r.attempts, cause = r.cause,
            message = NULL, method = NULL, recipe = NULL, result = NULL, not_before = NULL,
            candidates = r.candidates, dismissed = false, claim = NULL, worker_id = NULL
        FROM json_to_recordset(%(rows)s)
            AS r(id bigint, stage text, attempts integer, cause text, state text, candidates text[])
        WHERE u.id = r.id AND u.state = r.state
        """,
        rows=recordset(row._asdict() for row in rows),
    )
    chunks_of_dropped_pages = tx.column(
        """
        SELECT u.id FROM units page JOIN units u USING (document_id, number)
        WHERE page.id = ANY(%(ids)s::bigint[]) AND u.index > 0
        """,
        ids=[row.id for row in rows if row.kind == "page"],
    )
    planning.retire(tx, chunks_of_dropped_pages)
    return [GivenBack(r.id, r.kind, r.state, r.method) for r in rows if r.state != "pending"]


def _reopen_documents(tx: Transaction, ids: set[int]) -> None:
    ids = ids | {d.parent_id for d in documents.load(tx, ids).values() if d.parent_id}
    documents.lock(tx, ids)
    tx.run(
        """
        UPDATE documents SET state = 'working', settled = NULL, claim = NULL, worker_id = NULL
        WHERE id = ANY(%(ids)s::bigint[]) AND state IN ('ready', 'done', 'partial', 'failed')
        """,
        ids=list(ids),
    )


def sample_files(tx: Transaction, job_id: int, count: int) -> list[DocumentRow]:
    """Up to `count` files that have been read before, and then as many that have not, at random."""
    some = """
        SELECT id FROM documents
        WHERE job_id = %(job)s AND parent_id IS NULL AND aside IS NULL AND problem IS NULL
          AND size > 0 AND content_hash IS {} ORDER BY random() LIMIT %(count)s
    """
    return [
        document
        for known in ("NOT NULL", "NULL")
        for document in documents.load(
            tx, tx.column(some.format(known), job=job_id, count=count)
        ).values()
    ]


def retry_access_faults(tx: Transaction, job_id: int, priority: int) -> int:
    """Plan again the files that could not be read, and return how many. It costs no inference."""
    refused = "job_id = %(job)s AND cause = ANY(%(causes)s) AND NOT dismissed"
    parameters = {"job": job_id, "causes": list(ACCESS_CAUSES)}
    ids = tx.column(f"SELECT DISTINCT document_id FROM failures WHERE {refused}", **parameters)
    documents.plan_again(tx, ids, priority)
    tx.run(
        f"""
        DELETE FROM units
        WHERE document_id = ANY(%(ids)s::bigint[]) AND state = 'failed' AND {refused}
        """,
        ids=ids,
        **parameters,
    )
    return len(ids)
