"""Finding the earlier key of a record file that was renamed, so that its results are reused."""

from collections.abc import Sequence

from db import documents
from db.connection import Transaction
from db.documents import DocumentRow

_SAME_SIZE = "job_id = %(job)s AND spooled AND size = %(size)s"


def candidates(tx: Transaction, job_id: int, file: DocumentRow) -> list[DocumentRow]:
    """The record files of this one's size that earlier runs have read."""
    ids = tx.column(
        f"""
        SELECT id FROM documents WHERE {_SAME_SIZE} AND content_hash IS NOT NULL
          AND (priority <> %(priority)s OR aside IS NOT NULL)
        """,
        job=job_id,
        size=file.item.entry.size,
        priority=file.priority,
    )
    return list(documents.load(tx, ids).values())


def unread(tx: Transaction, job_id: int, size: int) -> list[DocumentRow]:
    """The record files of this size that wait to be read for the first time."""
    ids = tx.column(
        f"""
        SELECT id FROM documents
        WHERE {_SAME_SIZE} AND content_hash IS NULL AND aside IS NULL ORDER BY id
        """,
        job=job_id,
        size=size,
    )
    return list(documents.load(tx, ids).values())


def inherit(
    tx: Transaction, job_id: int, file: DocumentRow, first_key: str, gone: Sequence[int]
) -> bool:
    """Give the file this first key, unless a file besides those that are `gone` has taken it."""
    tx.lock(f"renames {job_id}")
    changed = tx.run(
        f"""
        UPDATE documents SET first_key = %(key)s
        WHERE id = %(id)s AND NOT EXISTS (SELECT FROM documents WHERE parent_id = %(id)s)
          AND NOT EXISTS (
              SELECT FROM documents WHERE {_SAME_SIZE} AND first_key = %(key)s
                AND id <> %(id)s AND id <> ALL(%(gone)s::bigint[]))
        """,
        job=job_id,
        id=file.id,
        size=file.item.entry.size,
        key=first_key,
        gone=list(gone),
    )
    return bool(changed.rowcount)
