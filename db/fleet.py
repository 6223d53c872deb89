"""What a run tells its fleet's workers. It goes through the ledger, since Prefect may be away."""

from collections.abc import Sequence

from db import claims
from db.connection import Transaction
from db.documents import ClaimScope
from pagemill.runs.stopping import StopReason


def recall(tx: Transaction, worker_id: int, reason: StopReason) -> None:
    tx.run(
        "UPDATE workers SET recalled = %(reason)s WHERE id = %(id)s AND recalled IS NULL",
        id=worker_id,
        reason=reason.value,
    )


def reason_to_leave(tx: Transaction, worker_id: int) -> StopReason | None:
    """Why the worker must stop: it was recalled, or the process that leads its run is gone."""
    reason = tx.value(
        """
        SELECT coalesce(w.recalled, (
            SELECT CASE WHEN state <> 'live' THEN %(ended)s END
            FROM workers WHERE run_id = w.run_id ORDER BY id LIMIT 1))
        FROM workers w WHERE id = %(id)s
        """,
        id=worker_id,
        ended=StopReason.RUN_ENDED.value,
    )
    return StopReason(reason) if reason else None


def busy_workers(tx: Transaction, job_id: int) -> set[int]:
    return set(
        tx.column(
            """
            SELECT worker_id FROM units WHERE job_id = %(job)s AND claim IS NOT NULL
            UNION SELECT worker_id FROM documents WHERE job_id = %(job)s AND claim IS NOT NULL
            """,
            job=job_id,
        )
    )


def units_in_flight(tx: Transaction, job_id: int) -> int:
    return tx.integer(
        "SELECT count(*) FROM units WHERE job_id = %(job)s AND claim IS NOT NULL", job=job_id
    )


def units_waiting(tx: Transaction, scope: ClaimScope, stages: Sequence[str], most: int) -> int:
    """Count the units that a worker could claim now, up to `most` in each stage."""
    return sum(claims.count_due(tx, scope, stage, most) for stage in stages)
