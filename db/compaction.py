"""Dropping from the ledger what DEST also holds, and fetching it back when it is needed."""

from collections.abc import Sequence
from dataclasses import dataclass

from db import documents, planning
from db.connection import Transaction, recordset
from db.documents import Document
from pagemill import jsontext
from pagemill.kinds.base import Finished, UnitPlan


@dataclass(frozen=True)
class Dropped:
    results: int = 0
    attempts: int = 0
    retired: int = 0


def begin(tx: Transaction, job_id: int, keep_seconds: float) -> None:
    tx.run("UPDATE jobs SET compacted = true WHERE id = %(job)s", job=job_id)
    tx.run(
        "DELETE FROM throughput WHERE job_id = %(job)s AND minute < now() - %(s)s * interval '1s'",
        job=job_id,
        s=keep_seconds,
    )


def compact(tx: Transaction, job_id: int, after: int, through: int, keep_seconds: float) -> Dropped:
    """For the documents in a range of ids that are wholly done. Failures keep their history."""
    ids = tx.column(
        """
        SELECT id FROM documents d
        WHERE id > %(after)s AND id <= %(through)s AND job_id = %(job)s AND state = 'done'
          AND NOT EXISTS (
              SELECT FROM documents WHERE id = d.parent_id AND state IN ('new', 'working', 'ready'))
        FOR NO KEY UPDATE SKIP LOCKED
        """,
        job=job_id,
        after=after,
        through=through,
    )
    owned = "document_id = ANY(%(ids)s::bigint[])"
    retired = tx.run(f"DELETE FROM units WHERE {owned} AND state = 'retired'", ids=ids)
    results = tx.run(
        f"UPDATE units SET result = NULL, spec = 'null' WHERE {owned} AND result IS NOT NULL",
        ids=ids,
    )
    attempts = tx.run(
        f"DELETE FROM attempts WHERE {owned} AND ended_at <= now() - %(s)s * interval '1s'",
        ids=ids,
        s=keep_seconds,
    )
    return Dropped(results.rowcount, attempts.rowcount, retired.rowcount)


def holders(
    tx: Transaction, job_id: int, planned: Document, units: Sequence[UnitPlan], recipes: list[str]
) -> list[Document]:
    """The compacted documents whose published results these units could reuse."""
    ids = tx.column(
        """
        SELECT DISTINCT twin.document_id FROM unnest(%(identities)s::uuid[]) wanted, LATERAL (
            SELECT document_id FROM units
            WHERE identity = wanted AND recipe = ANY(%(recipes)s::text[]) AND job_id = %(job)s
              AND state = 'done' AND result IS NULL LIMIT 1) twin
        WHERE (SELECT 1 FROM units
               WHERE identity = wanted AND recipe = ANY(%(recipes)s::text[]) AND job_id = %(job)s
                 AND state IN ('done', 'retired') AND result IS NOT NULL LIMIT 1) IS NULL
        UNION (SELECT document_id FROM units
               WHERE document_id = %(id)s AND state = 'done' AND result IS NULL LIMIT 1)
        """,
        job=job_id,
        id=planned.id,
        identities=list({planning.identity(unit) for unit in units}),
        recipes=recipes,
    )
    return list(documents.load(tx, ids).values())


def restore(tx: Transaction, holder: Document, units: Sequence[Finished]) -> None:
    documents.lock(tx, [holder.id])
    tx.run(
        """
        UPDATE units u SET result = r.result
        FROM json_to_recordset(%(rows)s)
            AS r(number integer, index integer, recipe text, result text)
        WHERE u.document_id = %(id)s AND u.state = 'done' AND u.result IS NULL
          AND (u.number, u.index, u.recipe) = (r.number, r.index, r.recipe)
          AND (SELECT published FROM documents WHERE id = %(id)s) = %(published)s
        """,
        id=holder.id,
        published=jsontext.dumps(holder.published),
        rows=recordset(
            {
                "number": unit.number,
                "index": unit.index,
                "recipe": unit.recipe,
                "result": jsontext.dumps(unit.result),
            }
            for unit in units
        ),
    )
