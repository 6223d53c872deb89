"""A job's progress, from the counters that triggers keep."""

from collections import Counter

from db.connection import Transaction
from pagemill.runs.counts import Counts, DocumentCounts, UnitCounts

_OPEN = ("new", "working", "ready")

TOTALS = """
SELECT subject, state, detail, sum(count)::bigint AS count FROM tallies
WHERE job_id = %(job)s GROUP BY subject, state, detail HAVING sum(count) <> 0
"""


def read(tx: Transaction, job_id: int) -> Counts:
    recipe = tx.value("SELECT recipe FROM jobs WHERE id = %(job)s", job=job_id)
    rows = tx.run(TOTALS, job=job_id).all()

    def by_detail(subject: str, *states: str) -> Counter[str]:
        found: Counter[str] = Counter()
        for row in rows:
            if row.subject == subject and row.state in states:
                found[row.detail] += row.count
        return found

    def total(subject: str, *states: str) -> int:
        return by_detail(subject, *states).total()

    def units(kind: str) -> UnitCounts:
        return UnitCounts(
            done=total(kind, "done"),
            failed=total(kind, "failed"),
            pending=total(kind, "pending"),
            dismissed=total(kind, "dismissed"),
            by_method=dict(by_detail(kind, "done").most_common()),
            doubtful=total(kind, "doubtful"),
        )

    done_by_recipe = by_detail("document", "done", "partial")
    # A record file that is spooled but not yet published is work, though it holds no record.
    open_files = total("file", *_OPEN) + total("records", *_OPEN)
    documents = DocumentCounts(
        done=done_by_recipe.total(),
        failed=total("document", "failed"),
        pending=total("document", *_OPEN) or min(open_files, 1),
        skipped=total("document", "skipped", "excluded"),
        missing=total("document", "missing"),
        outdated=done_by_recipe.total() - done_by_recipe[recipe],
        dismissed=total("document", "dismissed") + by_detail("file", "partial")["dismissed"],
        partial=total("file", "partial"),
        unplanned=total("document", "new"),
    )
    return Counts(documents, units("page"), units("chunk"))


def any_open(tx: Transaction, job_id: int, priority: int) -> bool:
    """Whether a document of this priority has work left."""
    return any(
        row.subject in ("file", "records") and row.state in _OPEN and row.detail == str(priority)
        for row in tx.run(TOTALS, job=job_id)
    )


def add_up(tx: Transaction, job_id: int) -> None:
    """Replace the counters' differences by their sums."""
    tx.run(
        """
        WITH gone AS (
            DELETE FROM tallies
            WHERE job_id = %(job)s
              AND (SELECT pg_try_advisory_xact_lock(hashtextextended('pagemill tallies', %(job)s)))
            RETURNING *
        )
        INSERT INTO tallies SELECT job_id, subject, state, detail, sum(count) FROM gone
        GROUP BY job_id, subject, state, detail HAVING sum(count) <> 0
        """,
        job=job_id,
    )
