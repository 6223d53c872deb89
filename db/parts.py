"""The parts that a record file is spooled into."""

from collections.abc import Sequence
from dataclasses import dataclass

from db import documents, planning
from db.connection import Transaction, recordset
from db.documents import DocumentRow
from pagemill.core import jsontext
from pagemill.core.errors import Fault, NotADocument
from pagemill.core.types import BadLine
from pagemill.destination.sidecar import Published
from pagemill.kinds.base import Finished, UnitPlan


@dataclass(frozen=True)
class Part:
    key: str
    digest: str
    records: int
    size: int


@dataclass(frozen=True)
class PartResult:
    key: str
    digest: str
    records: int
    state: str
    published: Published | None


def begin(tx: Transaction, file: DocumentRow, adopted: Published | None) -> list[PartResult]:
    """Start spooling, and return the earlier parts. An obsolete one may have no segment."""
    if not documents.lock_held(tx, [file]):
        return []
    tx.run("DELETE FROM faults WHERE document_id = %(id)s AND NOT dismissed", id=file.id)
    tx.run(
        """
        UPDATE documents
        SET settled = NULL, dismissed = false, records = 1, failed_records = 0,
            published = coalesce(%(adopted)s, published)
        WHERE id = %(id)s
        """,
        id=file.id,
        adopted=jsontext.dumps(adopted) if adopted else None,
    )
    tx.run(
        """
        WITH back AS (
            UPDATE documents SET aside = NULL WHERE parent_id = %(id)s AND aside IS NOT NULL
            RETURNING id, state
        )
        UPDATE units SET aside = false
        WHERE document_id = ANY(ARRAY(SELECT id FROM back WHERE state NOT IN ('new', 'obsolete')))
        """,
        id=file.id,
    )
    return results(tx, file.id)


def add(tx: Transaction, file: DocumentRow, new: Sequence[Part], bad: Sequence[BadLine]) -> bool:
    """Register parts that are new or changed, and bad lines. False if the claim is lost."""
    if not documents.lock_held(tx, [file]):
        return False
    written = tx.column(
        """
        INSERT INTO documents AS d
            (job_id, parent_id, key, stamp, records, size, modified, priority, first_key)
        SELECT file.job_id, file.id, r.*, file.modified, file.priority, file.first_key
        FROM json_to_recordset(%(rows)s) AS r(key text, digest text, records integer, size bigint),
             documents file
        WHERE file.id = %(id)s
        ON CONFLICT (parent_id, key) WHERE parent_id IS NOT NULL DO UPDATE
        SET stamp = excluded.stamp, records = excluded.records, size = excluded.size,
            modified = excluded.modified, priority = excluded.priority, failed_records = 0,
            state = 'new'
        WHERE d.stamp <> excluded.stamp OR d.state = 'obsolete'
        RETURNING id
        """,
        id=file.id,
        rows=recordset(map(vars, new)),
    )
    documents.plan_again(tx, written)
    if bad and tx.repeated:
        tx.run(
            "DELETE FROM faults WHERE document_id = %(id)s AND line >= %(first)s AND NOT dismissed",
            id=file.id,
            first=bad[0].number,
        )
    planning.add_faults(tx, [(file.id, line.number, line.error) for line in bad])
    return True


def finish(
    tx: Transaction,
    file: DocumentRow,
    keys: list[str],
    content_hash: str | None,
    error: Fault | None,
) -> None:
    """End spooling. `keys` are all the parts that the file now has."""
    if not documents.lock_held(tx, [file]):
        return
    known = tx.run("SELECT key, id FROM documents WHERE parent_id = %(id)s", id=file.id)
    current = set(keys)
    gone = [id_ for key, id_ in known if key not in current]
    _make_obsolete(tx, gone)
    planning.add_faults(tx, [(file.id, None, error)] if error else [])
    _carry_over_dismissals(tx, file, is_unchanged=content_hash == file.content_hash)
    skipped = isinstance(error, NotADocument) and not gone and not file.published
    _end(tx, file, content_hash, "skipped" if skipped else "working")


def set_encoding(tx: Transaction, file: DocumentRow, encoding: str | None) -> None:
    if documents.lock_held(tx, [file]):
        tx.run("UPDATE documents SET encoding = %(e)s WHERE id = %(id)s", id=file.id, e=encoding)


def encoding_of(tx: Transaction, file_id: int) -> str | None:
    """A record file's encoding. None for Parquet, or if it was read before this was recorded."""
    found: str | None = tx.value("SELECT encoding FROM documents WHERE id = %(id)s", id=file_id)
    return found


def fail(tx: Transaction, file: DocumentRow, error: Fault) -> None:
    """End spooling with a failure that leaves the file's parts and its content hash alone."""
    if not documents.lock_held(tx, [file]):
        return
    tx.run(
        "DELETE FROM faults WHERE document_id = %(id)s AND (line IS NULL OR NOT dismissed)",
        id=file.id,
    )
    planning.add_faults(tx, [(file.id, None, error)])
    _end(tx, file, file.content_hash, "working")


def _end(tx: Transaction, file: DocumentRow, content_hash: str | None, state: str) -> None:
    tx.run(
        """
        UPDATE documents
        SET state = %(state)s, content_hash = %(hash)s, claim = NULL, worker_id = NULL,
            records = (SELECT count(*) FROM faults WHERE document_id = %(id)s)
        WHERE id = %(id)s
        """,
        id=file.id,
        hash=content_hash,
        state=state,
    )
    documents.advance(tx, [file.id])


def _carry_over_dismissals(tx: Transaction, file: DocumentRow, *, is_unchanged: bool) -> None:
    """The faults that were dismissed before this pass stay so, unless the file has changed."""
    tx.run(
        """
        WITH earlier AS (
            DELETE FROM faults WHERE document_id = %(id)s AND dismissed RETURNING line, cause)
        UPDATE faults f SET dismissed = true FROM earlier
        WHERE f.document_id = %(id)s AND NOT f.dismissed AND %(unchanged)s
          AND coalesce(f.line, 0) = coalesce(earlier.line, 0) AND f.cause = earlier.cause
        """,
        id=file.id,
        unchanged=is_unchanged,
    )


def spool_again(tx: Transaction, file_ids: list[int]) -> None:
    """Have record files read again, because their segments may be lost.

    Their parts are obsolete until spooling finds them again, and keep their units meanwhile.
    """
    documents.plan_again(tx, file_ids)
    ids = tx.column("SELECT id FROM documents WHERE parent_id = ANY(%(f)s::bigint[])", f=file_ids)
    documents.plan_again(tx, ids)
    tx.run("UPDATE documents SET state = 'obsolete' WHERE id = ANY(%(ids)s::bigint[])", ids=ids)


def _make_obsolete(tx: Transaction, ids: list[int]) -> None:
    documents.lock(tx, ids)
    tx.run(
        """
        UPDATE documents SET state = 'obsolete', claim = NULL, worker_id = NULL
        WHERE id = ANY(%(ids)s::bigint[])
        """,
        ids=ids,
    )
    planning.replace_faults(tx, dict.fromkeys(ids))
    units = tx.column("SELECT id FROM units WHERE document_id = ANY(%(ids)s::bigint[])", ids=ids)
    planning.retire(tx, units)


def outdated_successes(
    tx: Transaction, part: DocumentRow, units: Sequence[UnitPlan], recipes: Sequence[str]
) -> dict[planning.Position, Finished]:
    """The latest results that the file's other parts have for these units, under other recipes.

    A unit that this part has done, or that can reuse a result of these `recipes`, needs none.
    """
    rows = tx.run(
        """
        SELECT wanted.position, twin.method, twin.recipe, twin.result
        FROM unnest(%(identities)s::uuid[]) WITH ORDINALITY wanted(identity, position), LATERAL (
            SELECT u.method, u.recipe, u.result, u.recipe = ANY(%(recipes)s::text[])
                   OR u.document_id = %(id)s AND u.state = 'done' AS is_needless
            FROM units u
            WHERE u.identity = wanted.identity AND u.state IN ('done', 'retired')
              AND u.result IS NOT NULL
              AND (SELECT parent_id FROM documents WHERE id = u.document_id) = %(file)s
            ORDER BY is_needless DESC, u.id DESC LIMIT 1) twin
        WHERE NOT twin.is_needless
        """,
        id=part.id,
        file=part.parent_id,
        identities=[planning.identity(unit) for unit in units],
        recipes=list(recipes),
    )
    found = {}
    for position, method, recipe, result in rows:
        unit = units[position - 1]
        position = (unit.number, unit.index)
        found[position] = Finished(
            unit.kind, *position, unit.spec, method, recipe, jsontext.loads(result)
        )
    return found


def results(tx: Transaction, file_id: int) -> list[PartResult]:
    rows = tx.run(
        """
        SELECT key, stamp, records, state, published FROM documents
        WHERE parent_id = %(id)s ORDER BY key
        """,
        id=file_id,
    )
    return [
        PartResult(
            row.key, row.stamp, row.records, row.state, jsontext.loads(row.published or "null")
        )
        for row in rows
    ]
