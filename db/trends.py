"""What a dashboard needs beyond the counters. Nothing here grows with the number of pages."""

from datetime import datetime

from db.connection import Transaction
from pagemill.dashboard.snapshot import RunTotal
from pagemill.runs.figures import Figures
from pagemill.runs.outcome import FailureGroup


def now(tx: Transaction) -> datetime:
    moment: datetime = tx.value("SELECT now()")
    return moment


def runs_in_play(tx: Transaction, job_id: int) -> int:
    """How many runs to go back for all that have a live worker, or ran beside the newest."""
    return int(
        tx.value(
            """
            SELECT count(*) FROM runs WHERE job_id = %(job)s AND id >= least(
                (SELECT min(run_id + 0) FROM workers WHERE job_id = %(job)s AND state = 'live'),
                (SELECT min(id) FROM runs WHERE job_id = %(job)s AND ended_at >= (
                    SELECT max(started_at) FROM runs WHERE job_id = %(job)s)))
            """,
            job=job_id,
        )
    )


def run_totals(tx: Transaction, job_id: int, since: datetime) -> list[RunTotal]:
    """Oldest first."""
    rows = tx.run(
        """
        SELECT started_at, backlog, (
            SELECT coalesce(sum(pages_done + chunks_done), 0)::bigint
            FROM workers, json_to_record(figures) AS f(pages_done bigint, chunks_done bigint)
            WHERE run_id = r.id) AS units_done
        FROM runs r WHERE job_id = %(job)s AND started_at >= %(since)s
        ORDER BY coalesce(ended_at, started_at)
        """,
        job=job_id,
        since=since,
    )
    return [RunTotal(**row._asdict()) for row in rows]


def lifetime_figures(tx: Transaction, job_id: int) -> Figures:
    """Of every run. Methods are left out, since the counters have those of today's results."""
    rows = tx.run(
        """
        WITH figure AS (
            SELECT key, value FROM runs r JOIN workers w ON w.run_id = r.id, json_each_text(figures)
            WHERE r.job_id = %(job)s)
        SELECT false AS is_attempt, key, sum(value::numeric)::text::json AS total
        FROM figure WHERE left(value, 1) <> '{' GROUP BY key
        UNION ALL
        SELECT true, a.key, sum(a.value::numeric)::text::json
        FROM figure, json_each_text(figure.value::json) a
        WHERE figure.key = 'attempts' GROUP BY a.key
        """,
        job=job_id,
    ).all()
    sums = {row.key: row.total for row in rows if not row.is_attempt}
    attempts = {row.key: row.total for row in rows if row.is_attempt}
    return Figures.total([sums | {"attempts": attempts}])


def first_failures(tx: Transaction, job_id: int, limit: int, examples: int) -> list[FailureGroup]:
    """Up to `limit` failures that are not dismissed, by cause, the commonest first."""
    # With many failures Postgres would hope to meet them early in a scan of every page.
    tx.run("SET LOCAL enable_seqscan = off")
    rows = tx.run(
        """
        SELECT cause, count(*) AS count, json_agg(json_build_object(
            'key', key, 'part', part, 'kind', kind, 'number', number, 'index', index,
            'message', message, 'id', NULL) ORDER BY rank) FILTER (WHERE rank <= %(n)s) AS examples
        FROM (
            SELECT *, row_number() OVER (
                PARTITION BY cause ORDER BY key, part, number, index) AS rank
            FROM (
                SELECT key, part, kind, number, index, cause, message FROM failures
                WHERE job_id = %(job)s AND NOT skipped AND NOT dismissed LIMIT %(limit)s) first
        ) ranked GROUP BY cause ORDER BY count DESC, cause
        """,
        job=job_id,
        limit=limit,
        n=examples,
    ).all()
    tx.run("SET LOCAL enable_seqscan TO DEFAULT")
    return [FailureGroup(row.cause, row.count, 0, row.examples) for row in rows]
