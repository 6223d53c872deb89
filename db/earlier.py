"""A copy of the units behind a document's result, kept while that result is being replaced.

It is made before planning drops a success, and goes once a result is written that needs none of
it. In the copy, a unit that was not done has no result.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from db.connection import Transaction, recordset
from db.documents import DocumentRow
from pagemill.core import jsontext
from pagemill.core.errors import Fault
from pagemill.kinds.best_units import StoredUnit

_COLUMNS = "document_id, number, index, content_hash, kind, identity, spec, method, recipe, result"
_FROM_UNITS = """
    SELECT document_id, number, index, content_hash, kind, identity, spec, method, u.recipe,
           CASE WHEN u.state = 'done' THEN result END AS result
    FROM units u, LATERAL (SELECT content_hash FROM documents WHERE id = u.document_id LIMIT 1) d
    WHERE document_id = ANY(%(ids)s::bigint[]) AND u.state <> 'retired' AND spec <> 'null'
      AND (SELECT 1 FROM earlier_units WHERE document_id = u.document_id LIMIT 1) IS NULL
"""
_NOT_DONE = Fault("unfinished", "it was not done in the earlier result either")


@dataclass(frozen=True)
class Earlier:
    units: Sequence[StoredUnit] = ()
    content_hash: str | None = None
    """The hash of the source that they were made from."""

    @property
    def done(self) -> list[StoredUnit]:
        return [unit for unit in self.units if not unit.error]


def stored_unit(row: Any, error: Fault | None) -> StoredUnit:
    """Read a row of `units` or of `earlier_units`."""
    spec, result = jsontext.loads(row.spec), jsontext.loads(row.result or "null")
    fields = (row.kind, row.number, row.index, spec, row.method, row.recipe, result, error)
    return StoredUnit(*fields, identity=row.identity.hex)


def save(tx: Transaction, document_ids: Sequence[int]) -> None:
    """Copy these documents' units. A copy that exists already is the one that DEST shows."""
    if document_ids:
        tx.run(f"INSERT INTO earlier_units ({_COLUMNS}) {_FROM_UNITS}", ids=list(document_ids))


def load(tx: Transaction, document: DocumentRow, *, or_current: bool = False) -> Earlier:
    """Read a document's copy. With `or_current`, one without a copy gives its current units."""
    saved = f"SELECT {_COLUMNS} FROM earlier_units WHERE document_id = ANY(%(ids)s::bigint[])"
    query = f"{saved} UNION ALL {_FROM_UNITS}" if or_current else saved
    rows = tx.run(f"{query} ORDER BY number, index", ids=[document.id]).all()
    units = [stored_unit(row, None if row.result else _NOT_DONE) for row in rows]
    return Earlier(units, rows[0].content_hash if rows else None)


def drop(tx: Transaction, document_ids: Sequence[int]) -> None:
    if document_ids:
        tx.run(
            "DELETE FROM earlier_units WHERE document_id = ANY(%(ids)s::bigint[])",
            ids=list(document_ids),
        )


def store(tx: Transaction, document_id: int, earlier: Earlier) -> None:
    """Make these units the copy of a document that has none."""
    tx.run(
        f"""
        INSERT INTO earlier_units ({_COLUMNS})
        SELECT %(id)s, number, index, %(hash)s, kind, identity, spec, method, recipe, result
        FROM json_to_recordset(%(rows)s) AS r(
            number integer, index integer, kind text, identity uuid, spec text, method text,
            recipe text, result text)
        """,
        id=document_id,
        hash=earlier.content_hash,
        rows=recordset(
            {
                "number": unit.number,
                "index": unit.index,
                "kind": unit.kind,
                "identity": unit.identity,
                "spec": jsontext.dumps(unit.spec),
                "method": unit.method,
                "recipe": unit.recipe,
                "result": None if unit.error else jsontext.dumps(unit.result),
            }
            for unit in earlier.units
        ),
    )
