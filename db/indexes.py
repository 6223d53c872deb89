"""What listings have read inside packages and METS files, kept until those files change."""

from collections.abc import Mapping

from db.connection import Database, Transaction, recordset
from pagemill.storage.indexes import Indexes


class StoredIndexes(Indexes):
    """One job's indexes. It notes which of them a listing uses, for `drop_unused`."""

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
