"""What a dashboard needs beyond the counters. Nothing here grows with the number of pages."""

from datetime import datetime

from db.connection import Transaction
from pagemill.reports.dashboard.snapshot import RunTotal
from pagemill.runs.outcome import FailureGroup
from pagemill.runs.stats import RunStats
from pagemill.runs.stopping import StopReason


def now(tx: Transaction) -> datetime:
    moment: datetime = tx.value("SELECT now()")
    return moment


def runs_in_play(tx: Transaction, job_id: int) -> int:
    """How many of the latest runs cover all that are live or overlapped with the newest."""
    # `run_id + 0` stops Postgres from walking the index on runs to find the minimum.
    return tx.integer(
        """
        SELECT count(*) FROM runs WHERE job_id = %(job)s AND id >= least(
            (SELECT min(run_id + 0) FROM workers WHERE job_id = %(job)s AND state = 'live'),
            (SELECT min(id) FROM runs WHERE job_id = %(job)s AND ended_at >= (
                SELECT max(started_at) FROM runs WHERE job_id = %(job)s)))
        """,
        job=job_id,
    )


def pending_pages(tx: Transaction, job_id: int, stage: str) -> int:
    return tx.integer(
        """
        SELECT coalesce(sum(count), 0) FROM tallies
        WHERE job_id = %(job)s AND (subject, state, detail) = ('page', 'pending', %(stage)s)
        """,
        job=job_id,
        stage=stage,
    )


def last_success(tx: Transaction, job_id: int) -> datetime | None:
    """When a run last did the job's work, or as much of it as its budget allowed."""
    moment: datetime | None = tx.value(
        """
        SELECT max(ended_at) FROM runs
        WHERE job_id = %(job)s AND purpose IN ('run', 'worker') AND (
            outcome IN ('done', 'done with failures')
            OR outcome = 'stopped' AND message = ANY(%(budgets)s::text[]))
        """,
        job=job_id,
        budgets=[StopReason.TIME_BUDGET.value, StopReason.TOKEN_BUDGET.value],
    )
    return moment


def run_totals(tx: Transaction, job_id: int, since: datetime) -> list[RunTotal]:
    """What each run since then did and left, oldest first."""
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


def lifetime_stats(tx: Transaction, job_id: int) -> RunStats:
    """The sum of every run's stats, less the methods, which the job's counters have."""
    names = [name for name, value in RunStats().as_json().items() if not isinstance(value, dict)]
    sums = tx.value(
        f"""
        WITH figure AS (
            SELECT f.* FROM runs r JOIN workers w ON w.run_id = r.id, json_to_record(figures)
                AS f(attempts json, {", ".join(f"{name} numeric" for name in names)})
            WHERE r.job_id = %(job)s
        ), outcome AS (
            SELECT key, sum(value::bigint) FROM figure, json_each_text(attempts) GROUP BY key)
        SELECT to_json(total) FROM (
            SELECT (SELECT json_object_agg(key, sum) FROM outcome) AS attempts,
                   {", ".join(f"sum({name}) AS {name}" for name in names)}
            FROM figure) total
        """,
        job=job_id,
    )
    return RunStats.total([{name: value for name, value in sums.items() if value}])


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
