"""Reading from the ledger all that `status` and the dashboard show of a job."""

from dataclasses import replace
from datetime import datetime, timedelta

from db import counts, deployments, jobs, runs, trends, vacuum, workers
from db.connection import Transaction
from db.jobs import Job
from db.runs import RunRecord, WorkerRecord
from pagemill.reports.dashboard.snapshot import (
    FAILURES_READ,
    NIGHTS,
    History,
    Minutes,
    RunView,
    Snapshot,
    WorkerView,
)
from pagemill.runs.machine import is_known_dead

RECENT_RUNS, MOST_RUNS = 10, 2000
SILENT_SECONDS = 10
EXAMPLES = 2


def take_snapshot(tx: Transaction, job: Job) -> Snapshot:
    snapshot = _without_history(tx, job)
    last_start = max((run.started_at for run in snapshot.runs), default=snapshot.taken_at)
    has_failures = snapshot.counts.has_failures
    history = History(
        trends.lifetime_stats(tx, job.id),
        trends.run_totals(tx, job.id, last_start - timedelta(days=NIGHTS)),
        trends.first_failures(tx, job.id, FAILURES_READ, EXAMPLES) if has_failures else [],
        trends.last_success(tx, job.id),
    )
    to_check = trends.pending_pages(tx, job.id, "check")
    return replace(snapshot, history=history, pages_to_check=to_check)


def take_overview(tx: Transaction) -> list[Snapshot]:
    return [_without_history(tx, job) for job in jobs.every(tx)]


def _without_history(tx: Transaction, job: Job) -> Snapshot:
    now = trends.now(tx)
    latest = _latest_runs(tx, job.id, now)
    snapshot = Snapshot(job.settings, job.recipe, now, counts.read(tx, job.id), latest)
    snapshot = replace(snapshot, deployment=deployments.find(tx, job.settings.destination))
    if snapshot.running:
        snapshot = replace(snapshot, vacuum_blocker=vacuum.vacuum_blocker(tx))
    is_listing = bool(snapshot.running) and workers.anyone_discovering(tx, job.id, but=0)
    return replace(snapshot, is_listing=is_listing, minutes=_minutes(tx, job.id, snapshot))


def _latest_runs(tx: Transaction, job_id: int, now: datetime) -> list[RunView]:
    wanted = min(trends.runs_in_play(tx, job_id) + RECENT_RUNS, MOST_RUNS)
    records = runs.recent(tx, job_id, wanted)
    by_run: dict[int, list[WorkerRecord]] = {record.id: [] for record in records}
    for worker in runs.workers_of(tx, list(by_run)):
        by_run[worker.run_id].append(worker)
    views = [_run_view(record, by_run[record.id], now) for record in records]
    running = [view for view in views if view.outcome == "running"]
    ended = [view for view in views if view.outcome != "running"]
    return running + sorted(ended, key=lambda view: view.last_heard_at, reverse=True)


def _run_view(run: RunRecord, its_workers: list[WorkerRecord], now: datetime) -> RunView:
    outcome = run.outcome
    if outcome in ("running", "crashed"):
        # A run also lives just before its worker has joined, and while one that has left reports.
        is_new = not its_workers and (now - run.started_at).total_seconds() < workers.LEASE_SECONDS
        lives = is_new or any(_may_live(worker) for worker in its_workers)
        outcome = "running" if lives else "crashed"
    return RunView(
        run.id,
        run.purpose,
        outcome,
        run.message,
        run.started_at,
        run.seconds,
        run.backlog,
        run.stats,
        [_worker_view(worker, now) for worker in its_workers],
        run.flow_run,
    )


def _may_live(worker: WorkerRecord) -> bool:
    """Whether a worker's lease holds, and it is not a process of this machine that has died."""
    has_lease = worker.state != "lost" and worker.silent_seconds < workers.LEASE_SECONDS
    return has_lease and not is_known_dead(worker.machine, worker.process)


def _worker_view(worker: WorkerRecord, now: datetime) -> WorkerView:
    heard_at = now - timedelta(seconds=worker.silent_seconds)
    view = WorkerView(worker.id, worker.host, "live", heard_at, worker.stats, worker.engines)
    if worker.state == "left":
        return replace(view, state="left")
    if not _may_live(worker):
        return replace(view, state="lost")
    return replace(view, state="silent") if worker.silent_seconds > SILENT_SECONDS else view


def _minutes(tx: Transaction, job_id: int, snapshot: Snapshot) -> Minutes:
    """The throughput since the current runs began, or the last run that did something."""
    spanned = snapshot.current
    if not snapshot.running and not any(run.stats.units_ended for run in spanned):
        spanned = [run for run in snapshot.runs if run.stats.units_ended][:1]
    if not spanned:
        return []
    start = min(run.started_at for run in spanned).replace(second=0, microsecond=0)
    start = max(start, max(run.last_heard_at for run in spanned) - timedelta(days=1))
    return runs.throughput(tx, job_id, ((snapshot.taken_at - start).total_seconds() + 1) / 3600)
