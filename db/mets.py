"""The documents that a METS file regroups, and the backfill that replaces them with its book."""

from collections.abc import Mapping, Sequence

from db import documents
from db.connection import Transaction, recordset
from pagemill.storage.item import Item

BEFORE_METS = "before-mets"
"""In place of a recipe, it makes a document outdated until a backfill applies its METS file."""


def note_mets_folders(tx: Transaction, job_id: int, folders: Mapping[str, str]) -> None:
    """Note, for each key, the folder whose METS file puts its images in another document."""
    rows = documents.by_key(tx, job_id, list(folders))
    tx.run(
        """
        UPDATE documents d
        SET mets_folder = r.folder,
            recipe = CASE WHEN before_mets AND recipe IS NOT NULL THEN %(mark)s ELSE recipe END
        FROM json_to_recordset(%(rows)s) AS r(id bigint, folder text)
        WHERE d.id = r.id AND d.id = ANY(%(ids)s::bigint[])
          AND (mets_folder IS DISTINCT FROM r.folder OR before_mets AND recipe <> %(mark)s)
        """,
        ids=[row.id for row in rows],
        rows=recordset({"id": row.id, "folder": folders[row.key]} for row in rows),
        mark=BEFORE_METS,
    )


def apply_mets(tx: Transaction, job_id: int, book: Item, folder: str, priority: int) -> None:
    """Register a METS file's book in place of the documents that its images have made so far."""
    keys = [item.entry.key for item in book.without_mets]
    ids = documents.ids_by_key(tx, job_id, [*keys, book.entry.key])
    documents.lock(tx, ids.values())
    replaced: Sequence[int] = [id_ for key, id_ in ids.items() if key != book.entry.key]
    tx.run(
        """
        UPDATE documents
        SET before_mets = false, mets_folder = CASE WHEN id = ANY(%(old)s::bigint[]) THEN %(f)s END,
            backfill_id = CASE WHEN id <> ALL(%(old)s::bigint[]) THEN backfill_id END
        WHERE id = ANY(%(ids)s::bigint[])
        """,
        ids=list(ids.values()),
        old=replaced,
        f=folder,
    )
    documents.set_aside(tx, replaced, "missing")
    documents.register(tx, job_id, [book], priority)
