"""The ledger's copy of what Prefect says of each job's deployment."""

from collections.abc import Sequence

from db import jobs
from db.connection import Transaction
from pagemill.reports.dashboard.snapshot import Deployment
from pagemill.settings import JobSettings


def find(tx: Transaction, destination: str) -> Deployment | None:
    row = tx.run(
        "SELECT schedule, paused, due FROM deployments WHERE destination = %(d)s", d=destination
    ).first()
    return Deployment(*row) if row else None


def replace(tx: Transaction, flow: str, deployed: Sequence[tuple[JobSettings, Deployment]]) -> None:
    """Make these the deployments of one Prefect server's flow, and list their jobs.

    A job that is no longer deployed and has never run leaves the ledger.
    """
    tx.lock("deployments")
    for settings, deployment in deployed:
        jobs.announce(tx, settings)
        _store(tx, flow, settings.destination, deployment)
    removed = tx.column(
        """
        DELETE FROM deployments WHERE flow = %(flow)s AND destination <> ALL(%(kept)s::text[])
        RETURNING destination
        """,
        flow=flow,
        kept=[settings.destination for settings, _ in deployed],
    )
    tx.run("DELETE FROM jobs WHERE marker = '' AND destination = ANY(%(d)s::text[])", d=removed)


def _store(tx: Transaction, flow: str, destination: str, deployment: Deployment) -> None:
    """Store a deployment. While its schedule stands, the first time that was missed is kept."""
    tx.run(
        """
        INSERT INTO deployments AS old
        VALUES (%(destination)s, %(flow)s, %(schedule)s, %(paused)s, %(due)s::timestamptz[])
        ON CONFLICT (destination) DO UPDATE
        SET flow = excluded.flow, schedule = excluded.schedule, paused = excluded.paused,
            due = ARRAY(
                SELECT moment FROM unnest(old.due) AS moment
                WHERE moment <= now() AND moment <> ALL(excluded.due)
                  AND old.schedule = excluded.schedule AND NOT excluded.paused
                  AND NOT EXISTS (
                    SELECT FROM runs r JOIN jobs j ON j.id = r.job_id
                    LEFT JOIN workers w ON w.run_id = r.id
                    WHERE j.destination = old.destination AND r.purpose = 'run'
                      AND coalesce(r.ended_at, w.heartbeat_at, r.started_at) >= moment)
                ORDER BY moment LIMIT 1) || excluded.due
        """,
        destination=destination,
        flow=flow,
        schedule=deployment.schedule,
        paused=deployment.is_paused,
        due=deployment.due,
    )
