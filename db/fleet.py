"""What a run tells its fleet's workers. It goes through the ledger, since Prefect may be away."""

from db.connection import Transaction

RUN_ENDED = "run's end"


def recall(tx: Transaction, worker_id: int, reason: str) -> None:
    tx.run(
        "UPDATE workers SET recalled = %(reason)s WHERE id = %(id)s AND recalled IS NULL",
        id=worker_id,
        reason=reason,
    )


def reason_to_leave(tx: Transaction, worker_id: int) -> str | None:
    reason: str | None = tx.value(
        """
        SELECT coalesce(w.recalled, (
            SELECT CASE WHEN state <> 'live' THEN %(ended)s END
            FROM workers WHERE run_id = w.run_id ORDER BY id LIMIT 1))
        FROM workers w WHERE id = %(id)s
        """,
        id=worker_id,
        ended=RUN_ENDED,
    )
    return reason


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
