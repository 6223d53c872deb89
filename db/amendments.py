"""The ledger's copy of a job's edits and withdrawals."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict

from db.connection import Transaction, recordset
from db.documents import DocumentRow
from pagemill.destination.amendments import Amendment

_COLUMNS = "a.kind, a.id, a.key, a.at, a.undone, a.content, a.page, a.text"


def store(tx: Transaction, job_id: int, amendments: Iterable[Amendment]) -> None:
    """Store each one, unless the ledger has a later version of it."""
    tx.run(
        """
        INSERT INTO amendments AS a (job_id, kind, id, key, at, undone, content, page, text)
        SELECT %(job)s, r.* FROM json_to_recordset(%(rows)s) AS r(
            kind text, id text, key text, at text, undone boolean, content text, page integer,
            text text)
        ON CONFLICT (job_id, kind, id) DO UPDATE
        SET key = excluded.key, at = excluded.at, undone = excluded.undone,
            content = excluded.content, page = excluded.page, text = excluded.text
        WHERE excluded.at >= a.at
        """,
        job=job_id,
        rows=recordset(map(asdict, amendments)),
    )


def _select(tx: Transaction, condition: str, **parameters: object) -> list[Amendment]:
    sql = f"SELECT {_COLUMNS} FROM amendments a WHERE a.job_id = %(job)s AND {condition}"
    return [Amendment(*row) for row in tx.run(f"{sql} ORDER BY a.at", **parameters)]


def every(tx: Transaction, job_id: int) -> list[Amendment]:
    return _select(tx, "true", job=job_id)


def job_with_edits(tx: Transaction, document: DocumentRow) -> int | None:
    """The id of the document's job, if that has any edits. Most jobs have none."""
    job_id: int | None = tx.value(
        """
        SELECT job_id FROM amendments
        WHERE job_id = (SELECT job_id FROM documents WHERE id = %(id)s) AND kind = 'edit' LIMIT 1
        """,
        id=document.id,
    )
    return job_id


def edits_of(tx: Transaction, job_id: int, document: DocumentRow) -> list[Amendment]:
    """The edits of a document's pages and those made under its key, undone ones too, in order."""
    return _select(
        tx,
        """
        a.kind = 'edit' AND (a.key = %(key)s OR a.id = ANY(ARRAY(
            SELECT replace(identity::text, '-', '') FROM units
            WHERE document_id = %(id)s AND kind = 'page')))
        """,
        job=job_id,
        key=document.key,
        id=document.id,
    )


def withdrawals(
    tx: Transaction, job_id: int, keys: Sequence[str], hashes: Sequence[str] = ()
) -> list[Amendment]:
    """The withdrawals in force for any of these keys or content hashes."""
    return _select(
        tx,
        """
        a.kind = 'withdrawal' AND NOT a.undone
        AND (a.key = ANY(%(keys)s::text[]) OR a.content = ANY(%(hashes)s::text[]))
        """,
        job=job_id,
        keys=list(keys),
        hashes=list(hashes),
    )
