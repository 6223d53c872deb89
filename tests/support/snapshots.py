"""Made-up snapshots, for what is derived from one."""

from datetime import UTC, datetime, timedelta

from pagemill.reports.dashboard.snapshot import Deployment, History, RunView, Snapshot, WorkerView
from pagemill.runs.counts import Counts, DocumentCounts, UnitCounts
from pagemill.runs.stats import RunStats
from pagemill.settings import JobSettings

NOW = datetime(2026, 3, 10, 4, 0, tzinfo=UTC)
HOSTILE = (
    "a|b \\| ` `` ``` [link](http://127.0.0.1:9/l) ![image](http://127.0.0.1:9/i) **bold** "
    "http://127.0.0.1:9/bare www.example.invalid me@example.invalid "
    "<img src=x onerror=window.ran=1></code></td></table>\n\n# heading\n```\n\x1b[2J\u202e"
)


def ago(**span):
    return NOW - timedelta(**span)


def deployed(*due, paused=False):
    """For `snapshot`: a job that Prefect starts at 02:00 each night."""
    return {"deployment": Deployment("0 2 * * * (UTC)", paused, [*due])}


NIGHTLY = deployed(ago(hours=2), ago(hours=-22))
PAUSED = deployed(paused=True)


def counted(done=0, pending=0, failed=0, **documents):
    """Of documents that have one page each."""
    pages = UnitCounts(done, failed, pending, by_method={"model": done} if done else {})
    return Counts(DocumentCounts(done=done + failed, pending=pending, **documents), pages)


def worker(state="live", *, host="gpu-1", engine="ready", restarts=0, silent=1):
    stats = {"engine": "vllm", "state": engine, "in_flight": 4, "waiting": 0, "restarts": restarts}
    stats["up_seconds"] = 60
    return WorkerView(1, host, state, ago(seconds=silent), RunStats(), [stats])


def run(outcome, *workers, started=None, seconds=60, message=None, backlog=None, **stats):
    started = started or ago(seconds=seconds)
    return RunView(
        1, "run", outcome, message, started, seconds, backlog, RunStats(**stats), [*workers], None
    )


def snapshot(
    *runs, counts=None, minutes=(), history=None, listing=False, deployment=None, **settings
):
    places = {"kind": "ocr", "source": "s3://in", "destination": "s3://out/a b", "timezone": "UTC"}
    return Snapshot(
        JobSettings(**places | settings),
        "recipe",
        NOW,
        counts or counted(10),
        list(runs),
        listing,
        list(minutes),
        history or History(),
        deployment=deployment,
    )
