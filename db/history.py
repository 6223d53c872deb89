"""All that the ledger knows of one document."""

from collections import defaultdict

from db import failures
from db.connection import Transaction
from pagemill.core import jsontext
from pagemill.core.types import Json


def find(tx: Transaction, job_id: int, key: str) -> Json | None:
    """The history of a file, or of one part of a record file."""
    row = tx.run(
        """
        WITH file AS NOT MATERIALIZED (
            SELECT * FROM documents WHERE job_id = %(job)s AND parent_id IS NULL)
        SELECT id, key, state, aside, size, content_hash, recipe, spooled, published FROM documents
        WHERE id = coalesce(
            (SELECT id FROM file WHERE key = %(key)s),
            (SELECT part.id FROM file JOIN documents part ON part.parent_id = file.id
             WHERE file.key = %(folder)s AND part.key = %(key)s))
        """,
        job=job_id,
        key=key,
        folder=key.rpartition("/")[0],
    ).first()
    if row is None:
        return None
    published = jsontext.loads(row.published or "null")
    parts = tx.run(
        "SELECT id, key, state, records FROM documents WHERE parent_id = %(id)s ORDER BY key",
        id=row.id,
    ).all()
    flawed = [part.id for part in parts if part.state != "done"][:1000]
    return {
        "key": row.key,
        "status": row.aside
        or {"new": "pending", "working": "pending", "ready": "pending"}.get(row.state, row.state),
        "size": row.size,
        "sha256": row.content_hash,
        "recipe": row.recipe,
        "files": [file["name"] for file in published["files"]] if published else [],
        "failures": failures.listing(tx, [row.id, *flawed]),
        "parts": [{"key": p.key, "status": p.state, "records": p.records} for p in parts],
        "units": _units(tx, row.id),
    }


def _units(tx: Transaction, document_id: int) -> list[Json]:
    attempts = defaultdict(list)
    for row in tx.run(
        """
        SELECT a.number, a.index, a.ended_at, a.stage, w.host, a.worker_id AS worker, a.outcome,
               a.cause, a.message, a.prompt_tokens, a.completion_tokens, a.seconds
        FROM attempts a LEFT JOIN workers w ON w.id = a.worker_id
        WHERE a.document_id = %(id)s ORDER BY a.ended_at
        """,
        id=document_id,
    ):
        attempt = row._asdict()
        attempts[attempt.pop("number"), attempt.pop("index")].append(attempt)
    units = tx.run(
        """
        SELECT kind, number, index, stage, method, recipe, attempts AS attempts_spent, crashes,
               CASE state WHEN 'done' THEN round(confidence::numeric, 4)::float8 END AS confidence,
               coalesce(CASE state WHEN 'done' THEN doubts END, '[]')::json AS doubts,
               CASE WHEN dismissed THEN 'dismissed' WHEN claim IS NOT NULL THEN 'running'
                    ELSE state END AS status
        FROM units WHERE document_id = %(id)s AND state <> 'retired' ORDER BY number, index
        """,
        id=document_id,
    )
    return [{**row._asdict(), "attempts": attempts[row.number, row.index]} for row in units]


def keys_like(tx: Transaction, job_id: int, key: str) -> list[str]:
    """A few keys that the user may have meant."""
    return tx.column(
        """
        SELECT key FROM documents
        WHERE job_id = %(job)s AND parent_id IS NULL AND strpos(lower(key), lower(%(name)s)) > 0
        LIMIT 3
        """,
        job=job_id,
        name=key.rpartition("/")[2].partition(".")[0],
    )
