"""A snapshot as the JSON that `pagemill status --json` prints."""

from dataclasses import asdict
from datetime import datetime

from pagemill.core.types import Json
from pagemill.destination.sidecar import timestamp
from pagemill.reports.dashboard import facts
from pagemill.reports.dashboard.forecast import forecast
from pagemill.reports.dashboard.health import assess
from pagemill.reports.dashboard.series import nights
from pagemill.reports.dashboard.snapshot import RunView, Snapshot, WorkerView
from pagemill.runs.outcome import job_json

# The ledger does not keep whether a failed run exited with 1 or with 2.
_EXIT_CODES = {"done": 0, "planned": 0, "done with failures": 3, "stopped": 4}


def brief_json(snapshot: Snapshot, links: dict[str, str]) -> Json:
    """A job's entry in the overview of all jobs, which has no history."""
    ahead = forecast(snapshot)
    return job_json(snapshot.settings, snapshot.recipe, snapshot.counts) | {
        "run": _run(snapshot.runs[0]) if snapshot.runs else None,
        "links": links,
        "updated_at": _time(snapshot.taken_at),
        "health": asdict(assess(snapshot)),
        "deployment": _deployment(snapshot),
        "forecast": asdict(ahead) | {"finishes_at": ahead.finishes_at and _time(ahead.finishes_at)},
        "workers": [_worker(worker) for worker in snapshot.workers],
    }


def full_json(snapshot: Snapshot, links: dict[str, str]) -> Json:
    """One job's status, with its failures, its last nights and the totals of all its runs."""
    history, lifetime = snapshot.history, snapshot.history.lifetime
    stats = {k: v for k, v in lifetime.as_json().items() if not k.endswith("_by_method")}
    return brief_json(snapshot, links) | {
        "failures": [
            {"cause": group.cause, "count": group.count, "examples": group.examples}
            for group in history.failures
        ],
        "failures_complete": history.has_every_failure,
        "nights": [asdict(night) | {"day": night.day.isoformat()} for night in nights(snapshot)],
        "all_runs": stats
        | {
            "cost": facts.cost(snapshot, lifetime),
            "cost_per_thousand": facts.cost_per_thousand(snapshot, lifetime),
        },
    }


def _deployment(snapshot: Snapshot) -> Json | None:
    if (deployment := snapshot.deployment) is None:
        return None
    due = snapshot.next_run and _time(snapshot.next_run)
    return {"schedule": deployment.schedule, "paused": deployment.is_paused, "next_run": due}


def _run(run: RunView) -> Json:
    return {
        "id": run.id,
        "purpose": run.purpose,
        "outcome": run.outcome,
        "exit_code": _EXIT_CODES.get(run.outcome),
        "stopped_by": run.message if run.outcome == "stopped" else None,
        "error": run.message if run.outcome == "failed" else None,
        "started_at": _time(run.started_at),
        "seconds": round(run.seconds, 3),
        "tokens_per_second": round(run.stats.tokens / max(run.seconds, 0.001), 1),
        **run.stats.as_json(),
    }


def _worker(worker: WorkerView) -> Json:
    return {
        "id": worker.id,
        "host": worker.host,
        "state": worker.state,
        "heard_at": _time(worker.heard_at),
        "figures": worker.stats.as_json(),
        "engines": worker.engines,
    }


def _time(moment: datetime) -> str:
    return timestamp(moment.timestamp())
