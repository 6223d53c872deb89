"""Which processes stand behind runs and flow runs. Prefect's states are checked against this."""

from dataclasses import dataclass
from typing import Any

from db.connection import Transaction


@dataclass(frozen=True)
class Presence:
    """A worker's last sign of life, and the state of its run."""

    worker_id: int
    flow_run: str | None
    host: str
    machine: str
    process: str
    state: str
    silent_seconds: float
    leads: bool
    """Whether it began its run. The others are a fleet's workers."""
    run_seconds: float
    run_outcome: str | None
    run_message: str | None


def _select(tx: Transaction, where: str, **parameters: Any) -> list[Presence]:
    rows = tx.run(
        f"""
        SELECT w.id, w.flow_run, w.host, w.machine, w.process, w.state,
               extract(epoch FROM now() - w.heartbeat_at)::float8,
               w.id = (SELECT min(id) FROM workers WHERE run_id = r.id),
               extract(epoch FROM now() - r.started_at)::float8, r.outcome, r.message
        FROM workers w JOIN runs r ON r.id = w.run_id JOIN jobs j ON j.id = w.job_id
        WHERE {where} ORDER BY w.id
        """,
        **parameters,
    )
    return [Presence(*row) for row in rows]


def of_flow_run(tx: Transaction, flow_run: str) -> list[Presence]:
    """A flow run's workers, oldest first. One that was retried has several."""
    return _select(tx, "w.flow_run = %(id)s", id=flow_run)


def of_run(tx: Transaction, run_id: int) -> list[Presence]:
    """A run's workers, starting with the one that leads it."""
    return _select(tx, "r.id = %(run)s", run=run_id)


def of_regular_runs(tx: Transaction, destination: str) -> list[Presence]:
    """The live workers that lead a job's runs, other than its backfills and retries."""
    where = "j.destination = %(destination)s AND r.purpose = 'run' AND w.state = 'live'"
    return [found for found in _select(tx, where, destination=destination) if found.leads]
