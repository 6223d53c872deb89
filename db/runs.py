"""Runs, and what their workers have reported."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from db.connection import Transaction, storable
from db.workers import LEASE_SECONDS
from pagemill.runs.stats import RunStats


@dataclass(frozen=True)
class RunRecord:
    id: int
    purpose: str
    flow_run: str | None
    started_at: datetime
    seconds: float
    outcome: str
    """An `Ending`, `running`, or `crashed` for one whose workers vanished."""
    message: str | None
    backlog: int | None
    stats: RunStats


@dataclass(frozen=True)
class WorkerRecord:
    id: int
    run_id: int
    host: str
    machine: str
    process: str
    state: str
    silent_seconds: float
    stats: RunStats
    engines: list[dict[str, Any]]


_ALIVE = f"(w.state = 'live' AND w.heartbeat_at > now() - interval '{LEASE_SECONDS}s')"


def begin(
    tx: Transaction, job_id: int, purpose: str, flow_run: str | None, token: int | None = None
) -> int:
    """Add a run and return its id. Repeated with the same `token`, it adds no second one."""
    return tx.integer(
        """
        INSERT INTO runs (job_id, purpose, flow_run, token)
        VALUES (%(job)s, %(purpose)s, %(flow)s, %(token)s)
        ON CONFLICT (token) DO UPDATE SET started_at = runs.started_at RETURNING id
        """,
        job=job_id,
        purpose=purpose,
        flow=flow_run,
        token=token,
    )


def leased_processes(tx: Transaction, job_id: int) -> list[tuple[str, str]]:
    """The machine and process of each of the job's workers whose lease holds."""
    rows = tx.run(
        f"SELECT machine, process FROM workers w WHERE job_id = %(job)s AND {_ALIVE}", job=job_id
    )
    return [(row.machine, row.process) for row in rows]


def purpose(tx: Transaction, run_id: int) -> str:
    return str(tx.value("SELECT purpose FROM runs WHERE id = %(id)s", id=run_id))


def end(
    tx: Transaction, run_id: int, outcome: str, message: str | None, backlog: int | None
) -> None:
    tx.run(
        """
        UPDATE runs
        SET ended_at = now(), outcome = %(outcome)s, message = %(message)s, backlog = %(backlog)s
        WHERE id = %(id)s
        """,
        id=run_id,
        outcome=outcome,
        message=storable(message),
        backlog=backlog,
    )


def stats(tx: Transaction, run_id: int) -> RunStats:
    return RunStats.total(tx.column("SELECT figures FROM workers WHERE run_id = %(r)s", r=run_id))


def recent(tx: Transaction, job_id: int, limit: int) -> list[RunRecord]:
    """The job's latest runs, newest first."""
    rows = tx.run(
        f"""
        SELECT r.id, r.purpose, r.flow_run, r.started_at, r.message, r.backlog, w.stats,
               extract(epoch FROM coalesce(r.ended_at, w.heard_at, r.started_at) - r.started_at)
                   ::float8 AS seconds,
               coalesce(r.outcome, CASE WHEN w.alive THEN 'running' ELSE 'crashed' END) AS outcome
        FROM runs r, LATERAL (
            SELECT json_agg(figures) AS stats, max(heartbeat_at) AS heard_at,
                   bool_or({_ALIVE}) AS alive
            FROM workers w WHERE run_id = r.id) w
        WHERE r.job_id = %(job)s ORDER BY r.id DESC LIMIT %(limit)s
        """,
        job=job_id,
        limit=limit,
    )
    return [RunRecord(**{**r._asdict(), "stats": RunStats.total(r.stats or [])}) for r in rows]


def workers_of(tx: Transaction, run_ids: list[int]) -> list[WorkerRecord]:
    rows = tx.run(
        f"""
        SELECT id, run_id, host, machine, process, figures AS stats, engines,
               CASE WHEN state = 'live' AND NOT {_ALIVE} THEN 'lost' ELSE state END AS state,
               extract(epoch FROM now() - heartbeat_at)::float8 AS silent_seconds
        FROM workers w WHERE run_id = ANY(%(runs)s::integer[]) ORDER BY id
        """,
        runs=run_ids,
    )
    return [WorkerRecord(**{**r._asdict(), "stats": RunStats.total([r.stats])}) for r in rows]


def throughput(tx: Transaction, job_id: int, hours: float) -> list[tuple[datetime, int]]:
    """Pages and chunks ended in each minute of the last hours in which any ended."""
    rows = tx.run(
        """
        SELECT minute, sum(units) AS units FROM throughput
        WHERE job_id = %(job)s AND minute > now() - %(hours)s * interval '1h'
        GROUP BY minute ORDER BY minute
        """,
        job=job_id,
        hours=hours,
    )
    return [(row.minute, row.units) for row in rows]
