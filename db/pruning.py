"""Files that the source no longer has."""

from db import changes, documents, publishing
from db.connection import Transaction
from db.documents import Document
from pagemill.kinds.base import Json


def missing(tx: Transaction, job_id: int) -> list[int]:
    return tx.column(
        """
        SELECT id FROM documents
        WHERE job_id = %(job)s AND parent_id IS NULL AND aside = 'missing' ORDER BY key
        """,
        job=job_id,
    )


def begin(tx: Transaction, document: Document) -> bool:
    """Note that its results are going, so that it is published anew if it comes back meanwhile."""
    return bool(
        tx.value(
            """
            UPDATE documents SET settled = NULL WHERE id = %(id)s AND aside = 'missing'
            RETURNING true
            """,
            id=document.id,
        )
    )


def finish(tx: Transaction, job_id: int, document: Document, line: Json) -> None:
    documents.lock(tx, [document.id])
    changes.add(tx, job_id, [line])
    if tx.value("SELECT aside FROM documents WHERE id = %(id)s", id=document.id) == "missing":
        publishing.forget(tx, [document.id])
    else:
        documents.plan_again(tx, [document.id])
