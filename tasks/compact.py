"""Compact: drop from the ledger what is old or is safe in DEST."""

from collections import Counter
from dataclasses import asdict

from db import compaction, counts
from db.connection import Database

_IDS_AT_ONCE = 1000


def compact(database: Database, job_id: int, keep_seconds: float) -> compaction.Dropped:
    """Compact a job in short transactions, so that a run can go on meanwhile."""
    database.run(compaction.begin, job_id, keep_seconds)
    dropped = Counter[str]()
    awaited, last_unit = set[int](), 0
    for after in range(0, database.run(compaction.last_owner), _IDS_AT_ONCE):
        through = after + _IDS_AT_ONCE
        more, last_unit = database.run(compaction.awaited, job_id, last_unit)
        awaited.update(more)
        spared = list(awaited.intersection(range(after + 1, through + 1)))
        step = database.run(compaction.compact, job_id, after, through, keep_seconds, spared)
        dropped.update(asdict(step))
        # Any unfinished document may be a pruned one under a new name.
        if not database.run(counts.read, job_id).documents.pending:
            dropped.update(asdict(database.run(compaction.drop_ownerless, job_id, after, through)))
    return compaction.Dropped(**dropped)
