"""Dropping from the ledger what DEST also holds, and fetching it back when it is needed."""

from collections.abc import Sequence
from dataclasses import dataclass

from db import documents, planning
from db.connection import Transaction, recordset
from db.documents import DocumentRow
from pagemill.core import jsontext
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


def has_begun(tx: Transaction, job_id: int) -> bool:
    """Whether the job has ever been compacted."""
    return tx.exists("SELECT compacted FROM jobs WHERE id = %(job)s", job=job_id)


def last_owner(tx: Transaction) -> int:
    """The highest id that a document has, or had if its units are still here."""
    return max(documents.last_id(tx), tx.value("SELECT coalesce(max(document_id), 0) FROM units"))


def awaited(tx: Transaction, job_id: int, after: int) -> tuple[list[int], int]:
    """The documents whose results the pending units above an id can reuse, and the highest id."""
    last = tx.integer("SELECT coalesce(max(id), 0) FROM units")
    ids = tx.column(
        """
        SELECT DISTINCT twin.document_id
        FROM (SELECT DISTINCT identity FROM units
              WHERE id > %(after)s AND job_id = %(job)s AND state = 'pending') waiting
        JOIN units twin USING (identity)
        WHERE twin.job_id = %(job)s AND twin.state IN ('done', 'retired')
          AND twin.result IS NOT NULL
        """,
        job=job_id,
        after=after,
    )
    return ids, last


def drop_ownerless(tx: Transaction, job_id: int, after: int, through: int) -> Dropped:
    """Delete the successes that pruned files and removed parts have left, for a range of ids."""
    gone = tx.run(
        """
        DELETE FROM units u
        WHERE document_id > %(after)s AND document_id <= %(through)s AND state = 'retired'
          AND job_id = %(job)s AND NOT EXISTS (SELECT FROM documents WHERE id = u.document_id)
        """,
        job=job_id,
        after=after,
        through=through,
    )
    return Dropped(retired=gone.rowcount)


def compact(
    tx: Transaction,
    job_id: int,
    after: int,
    through: int,
    keep_seconds: float,
    spared: Sequence[int] = (),
) -> Dropped:
    """Drop the text and old attempts of the wholly done documents in a range of ids."""
    ids = tx.column(
        """
        SELECT id FROM documents d
        WHERE id > %(after)s AND id <= %(through)s AND job_id = %(job)s AND state = 'done'
          AND id <> ALL(%(spared)s::bigint[]) AND NOT EXISTS (
              SELECT FROM documents WHERE id = d.parent_id AND state IN ('new', 'working', 'ready'))
        FOR NO KEY UPDATE SKIP LOCKED
        """,
        job=job_id,
        after=after,
        through=through,
        spared=list(spared),
    )
    owned = "document_id = ANY(%(ids)s::bigint[])"
    retired = tx.run(f"DELETE FROM units WHERE {owned} AND state = 'retired'", ids=ids)
    # A page's corrected chunks stay, since KEY.json does not say where each one's text ends.
    results = tx.run(
        f"""
        UPDATE units SET result = NULL, spec = 'null'
        WHERE {owned} AND result IS NOT NULL AND (kind = 'page' OR document_id NOT IN (
            SELECT document_id FROM units WHERE {owned} AND kind = 'page'))
        """,
        ids=ids,
    )
    attempts = tx.run(
        f"DELETE FROM attempts WHERE {owned} AND ended_at <= now() - %(s)s * interval '1s'",
        ids=ids,
        s=keep_seconds,
    )
    return Dropped(results.rowcount, attempts.rowcount, retired.rowcount)


def holders(
    tx: Transaction,
    job_id: int,
    planned: DocumentRow,
    units: Sequence[UnitPlan],
    recipes: list[str],
) -> list[DocumentRow]:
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


def compacted_within(tx: Transaction, file_id: int) -> list[DocumentRow]:
    """The file or its parts, where only DEST has their results."""
    ids = tx.column(
        """
        SELECT id FROM documents d WHERE (id = %(id)s OR parent_id = %(id)s) AND EXISTS (
            SELECT FROM units WHERE document_id = d.id AND state = 'done' AND result IS NULL)
        """,
        id=file_id,
    )
    return list(documents.load(tx, ids).values())


def restore(tx: Transaction, holder: DocumentRow, units: Sequence[Finished]) -> None:
    """Put results that were read from DEST back into a compacted document's units."""
    documents.lock(tx, [holder.id])
    tx.run(
        """
        UPDATE units u SET result = r.result, spec = coalesce(nullif(u.spec, 'null'), r.spec)
        FROM json_to_recordset(%(rows)s)
            AS r(number integer, index integer, recipe text, spec text, result text)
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
                "spec": jsontext.dumps(unit.spec),
                "result": jsontext.dumps(unit.result),
            }
            for unit in units
        ),
    )
