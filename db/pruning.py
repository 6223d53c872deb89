"""Removing from the ledger the files that the source no longer has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from db import changes, documents, publishing
from db.connection import Transaction
from db.documents import DocumentRow
from pagemill.core.types import Json


@dataclass(frozen=True)
class Amount:
    files: int
    documents: int
    """Each record counts."""


def missing(tx: Transaction, job_id: int) -> list[int]:
    return tx.column(
        """
        SELECT id FROM documents
        WHERE job_id = %(job)s AND parent_id IS NULL AND aside = 'missing' ORDER BY key
        """,
        job=job_id,
    )


def begin(tx: Transaction, document: DocumentRow) -> bool:
    """Note that its results are going, so that it is published anew if it comes back meanwhile."""
    return tx.exists(
        """
        UPDATE documents SET settled = NULL WHERE id = %(id)s AND aside = 'missing'
        RETURNING true
        """,
        id=document.id,
    )


def finish(tx: Transaction, job_id: int, document: DocumentRow, line: Json) -> None:
    documents.lock(tx, [document.id])
    changes.add(tx, job_id, [line])
    if tx.value("SELECT aside FROM documents WHERE id = %(id)s", id=document.id) == "missing":
        publishing.forget(tx, [document.id])
    else:
        documents.plan_again(tx, [document.id])


def share(tx: Transaction, job_id: int, file_ids: list[int]) -> tuple[Amount, Amount]:
    """How much of the job these files are, and how much it has in all."""
    rows = tx.run(
        """
        SELECT chosen.id IS NOT NULL AS is_chosen,
               count(*) FILTER (WHERE parent_id IS NULL) AS files, sum(records) AS documents
        FROM documents d
        LEFT JOIN unnest(%(ids)s::bigint[]) chosen(id) ON chosen.id = coalesce(d.parent_id, d.id)
        WHERE job_id = %(job)s AND state NOT IN ('skipped', 'obsolete') GROUP BY 1
        """,
        job=job_id,
        ids=file_ids,
    ).all()

    def total(some: Sequence[Any]) -> Amount:
        return Amount(sum(row.files for row in some), sum(row.documents for row in some))

    return total([row for row in rows if row.is_chosen]), total(rows)
