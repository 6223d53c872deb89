"""What the ledger keeps for listings: files' indexes, and which folders METS has regrouped."""

from collections.abc import Mapping, Sequence

from db import documents
from db.connection import Database, Transaction, recordset
from pagemill.storage.indexes import Indexes
from pagemill.storage.item import Item

BEFORE_METS = "before-mets"
"""In place of a recipe, it makes a document outdated until a backfill applies its METS file."""


class StoredIndexes(Indexes):
    """Keeps the indexes of a job's packages and METS files."""

    def __init__(self, database: Database, job_id: int) -> None:
        self._database, self._job_id = database, job_id
        self._used: list[int] = []

    def _load(self, stamps: Mapping[str, str]) -> Mapping[str, str]:
        sql = """
            SELECT i.* FROM json_to_recordset(%(rows)s) AS r(key text, stamp text), LATERAL (
                SELECT id, key, content FROM indexes
                WHERE job_id = %(job)s AND key = r.key AND stamp = r.stamp LIMIT 1) i
        """
        wanted = recordset({"key": k, "stamp": s} for k, s in stamps.items() if _is_storable(k))
        rows = self._database.run(lambda tx: tx.run(sql, job=self._job_id, rows=wanted).all())
        self._used += [row.id for row in rows]
        return {row.key: row.content for row in rows}

    def _save(self, key: str, stamp: str, index: str) -> None:
        sql = """
            INSERT INTO indexes (job_id, key, stamp, content)
            VALUES (%(job)s, %(key)s, %(stamp)s, %(content)s)
            ON CONFLICT (job_id, key) DO UPDATE
            SET stamp = excluded.stamp, content = excluded.content RETURNING id
        """
        if _is_storable(key):
            values = {"job": self._job_id, "key": key, "stamp": stamp, "content": index}
            self._used.append(self._database.run(lambda tx: tx.integer(sql, **values)))

    def drop_unused(self, tx: Transaction) -> None:
        """After a whole listing, drop the indexes of the files that it did not meet."""
        tx.run(
            """
            DELETE FROM indexes WHERE id IN (
                SELECT id FROM indexes WHERE job_id = %(job)s
                EXCEPT SELECT unnest(%(used)s::bigint[]))
            """,
            job=self._job_id,
            used=self._used,
        )


def _is_storable(key: str) -> bool:
    return "\0" not in key and len(key.encode()) <= 2000


def note_mets_folders(tx: Transaction, job_id: int, folders: Mapping[str, str]) -> None:
    """Note, for documents by key, the folder whose METS file makes another of their images."""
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
