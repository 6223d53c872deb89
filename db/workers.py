"""Workers and their leases, on the database's clock.

One lease covers a worker's partitions and claims. It starts in `join`, and `beat` renews it. It
ends in `leave`, or in another worker's `reap` once its process is dead or silent for too long.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from db import partitions
from db.connection import Transaction
from db.documents import ClaimScope
from pagemill.core import jsontext
from pagemill.runs.machine import Process

LEASE_SECONDS = 30


@dataclass(frozen=True)
class WorkerStats:
    totals: dict[str, Any]
    """The worker's `RunStats` as JSON."""
    engines: Sequence[dict[str, Any]]
    holds_gpu: bool
    discovering: bool
    units_since_last: int


@dataclass(frozen=True)
class Peer:
    id: int
    purpose: str
    machine: str
    process: str
    holds_gpu: bool


@dataclass(frozen=True)
class HeartbeatReply:
    was_lost: bool
    recipe: str | None
    """The job's recipe now. None if the job is gone."""
    peers: list[Peer]


def join(
    tx: Transaction,
    job_id: int,
    run_id: int,
    me: Process,
    *,
    discovering: bool,
    flow_run: str | None = None,
    token: int | None = None,
) -> int:
    """Add a worker and return its id. Repeated with the same `token`, it adds no second one."""
    return tx.integer(
        """
        INSERT INTO workers
            (job_id, run_id, host, machine, process, discovering, flow_run, token)
        VALUES (%(job)s, %(run)s, %(host)s, %(machine)s, %(process)s, %(discovering)s, %(flow)s,
                %(token)s)
        ON CONFLICT (token) DO UPDATE SET heartbeat_at = now() RETURNING id
        """,
        job=job_id,
        run=run_id,
        host=me.host,
        machine=me.machine,
        process=me.process,
        discovering=discovering,
        flow=flow_run,
        token=token,
    )


def beat(tx: Transaction, scope: ClaimScope, stats: WorkerStats) -> HeartbeatReply:
    """Renew the lease. A worker that was given up for lost comes back with nothing claimed."""
    state = tx.value("SELECT state FROM workers WHERE id = %(id)s FOR UPDATE", id=scope.worker_id)
    if state == "lost":
        _release(tx, scope.job_id, [scope.worker_id])
    _store_stats(tx, scope, stats, "left" if state == "left" else "live")
    peers = tx.run(
        """
        SELECT w.id, r.purpose, w.machine, w.process, w.holds_gpu
        FROM workers w JOIN runs r ON r.id = w.run_id
        WHERE w.job_id = %(job)s AND w.state = 'live' AND w.id <> %(id)s
        """,
        job=scope.job_id,
        id=scope.worker_id,
    )
    recipe = tx.value("SELECT recipe FROM jobs WHERE id = %(job)s", job=scope.job_id)
    return HeartbeatReply(state == "lost", recipe, [Peer(*row) for row in peers])


def leave(tx: Transaction, scope: ClaimScope, stats: WorkerStats) -> None:
    """End the worker's lease, and free what it still holds."""
    _store_stats(tx, scope, stats, "left")
    _release(tx, scope.job_id, [scope.worker_id])


def _store_stats(tx: Transaction, scope: ClaimScope, stats: WorkerStats, state: str) -> None:
    tx.run(
        """
        UPDATE workers
        SET state = %(state)s, heartbeat_at = now(), figures = %(figures)s, engines = %(engines)s,
            holds_gpu = %(holds_gpu)s, discovering = %(discovering)s
        WHERE id = %(id)s
        """,
        id=scope.worker_id,
        state=state,
        figures=jsontext.dumps(stats.totals),
        engines=jsontext.dumps(stats.engines),
        holds_gpu=stats.holds_gpu,
        discovering=stats.discovering,
    )
    if stats.units_since_last:
        tx.run(
            """
            INSERT INTO throughput AS t (job_id, minute, units, worker_id)
            SELECT id, date_trunc('minute', now()), %(units)s, CASE
                WHEN pg_try_advisory_xact_lock(hashtextextended('pagemill throughput', id)) THEN 0
                ELSE %(worker)s END
            FROM jobs WHERE id = %(job)s
            ON CONFLICT (job_id, minute, worker_id) DO UPDATE SET units = t.units + excluded.units
            """,
            worker=scope.worker_id,
            job=scope.job_id,
            units=stats.units_since_last,
        )


def reap(tx: Transaction, job_id: int, dead_ids: Sequence[int], *, by_lease: bool) -> int:
    """Give up on workers that are known dead or whose leases ran out, and free what they held.

    Right after a restart of Postgres every lease looks old, so none is judged then.
    """
    lost = tx.column(
        """
        UPDATE workers SET state = 'lost', holds_gpu = false
        WHERE id IN (
            SELECT id FROM workers
            WHERE job_id = %(job)s AND state = 'live' AND (
                id = ANY(%(dead)s::integer[])
                OR %(by_lease)s AND heartbeat_at < now() - %(lease)s * interval '1s'
                   AND pg_postmaster_start_time() < now() - interval '10s')
            FOR UPDATE SKIP LOCKED)
        RETURNING id
        """,
        job=job_id,
        dead=list(dead_ids),
        lease=LEASE_SECONDS,
        by_lease=by_lease,
    )
    # Workers lost earlier count too: one may have claimed since, or its rows were locked then.
    holders = tx.column(
        """
        SELECT id FROM workers WHERE state <> 'live' AND id = ANY(ARRAY(
            SELECT worker_id FROM units WHERE job_id = %(job)s AND claim IS NOT NULL
            UNION SELECT worker_id FROM documents WHERE job_id = %(job)s AND claim IS NOT NULL
            UNION SELECT worker_id FROM partitions WHERE job_id = %(job)s AND state = 'open'))
        FOR UPDATE SKIP LOCKED
        """,
        job=job_id,
    )
    if holders:
        _release(tx, job_id, holders)
    return len(lost)


def _release(tx: Transaction, job_id: int, worker_ids: list[int]) -> None:
    """Free these workers' claims and partitions. A lost worker's claims count one crash each."""
    tx.run(
        """
        UPDATE documents SET claim = NULL, worker_id = NULL
        WHERE id = ANY(ARRAY(
            SELECT id FROM documents
            WHERE job_id = %(job)s AND claim IS NOT NULL AND worker_id = ANY(%(workers)s)
            FOR NO KEY UPDATE SKIP LOCKED))
        """,
        job=job_id,
        workers=worker_ids,
    )
    tx.run(
        """
        WITH held AS (
            SELECT u.id, u.worker_id, w.state = 'lost' AS crashed
            FROM units u JOIN workers w ON w.id = u.worker_id
            WHERE u.job_id = %(job)s AND u.claim IS NOT NULL AND u.worker_id = ANY(%(workers)s)
            FOR NO KEY UPDATE OF u SKIP LOCKED
        ), freed AS (
            UPDATE units u
            SET claim = NULL, worker_id = NULL, crashes = u.crashes + held.crashed::integer
            FROM held WHERE u.id = held.id
            RETURNING u.job_id, u.document_id, u.number, u.index, u.stage, held.worker_id,
                      u.partition_id, held.crashed
        )
        INSERT INTO attempts (job_id, document_id, number, index, stage, worker_id, partition_id,
                              outcome, cause, message)
        SELECT job_id, document_id, number, index, stage, worker_id, partition_id,
               'crash', 'worker-lost', 'The worker that held it was lost.'
        FROM freed WHERE crashed
        """,
        job=job_id,
        workers=worker_ids,
    )
    partitions.release(tx, job_id, worker_ids)


def anyone_discovering(tx: Transaction, job_id: int, but: int) -> bool:
    return tx.exists(
        """
        SELECT true FROM workers
        WHERE job_id = %(job)s AND state = 'live' AND discovering AND id <> %(but)s LIMIT 1
        """,
        job=job_id,
        but=but,
    )
