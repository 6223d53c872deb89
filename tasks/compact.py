"""Compact: drop from the ledger what is old or is safe in DEST."""

from collections import Counter
from dataclasses import asdict

from db import compaction, documents
from db.connection import Database

_IDS_AT_ONCE = 1000


def compact(database: Database, job_id: int, keep_seconds: float) -> compaction.Dropped:
    """In short transactions, so that a run can go on meanwhile."""
    database.run(compaction.begin, job_id, keep_seconds)
    dropped = Counter[str]()
    for after in range(0, database.run(documents.last_id), _IDS_AT_ONCE):
        step = database.run(compaction.compact, job_id, after, after + _IDS_AT_ONCE, keep_seconds)
        dropped.update(asdict(step))
    return compaction.Dropped(**dropped)
