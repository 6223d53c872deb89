"""Whether a job is healthy, and what to run if it is not."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise
from typing import Literal

from pagemill.reports.dashboard.snapshot import Snapshot
from pagemill.runs.stopping import StopReason
from pagemill.runs.summary import command, counted, duration, plural, tally

Level = Literal["unhealthy", "needs attention", "healthy"]
LEVELS: tuple[Level, ...] = ("unhealthy", "needs attention", "healthy")

STALL = timedelta(minutes=15)
LATENESS = timedelta(minutes=15)
RUNS_OF_GROWTH = 3
_PLANNED_STOPS = (StopReason.TIME_BUDGET, StopReason.TOKEN_BUDGET, StopReason.CHOICE_DONE)


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong, and perhaps the command that mends it."""

    level: Level
    text: str
    detail: str | None = None
    """An error's message. It may hold any characters, so it is shown as code."""
    command: str | None = None


@dataclass(frozen=True)
class Health:
    level: Level
    state: str
    """`running`, `crashed`, how the last run ended, or `not started`."""
    findings: list[Finding]
    """The worst first."""


def assess(snapshot: Snapshot) -> Health:
    """Run the checks below. The job is as healthy as its worst finding."""
    checks = (_workers, _engines, _stall, _vacuum) if snapshot.running else (_last_run, _missed_run)
    findings = [finding for check in (*checks, _failures, _backlog) for finding in check(snapshot)]
    findings.sort(key=lambda finding: LEVELS.index(finding.level))
    state = snapshot.runs[0].outcome if snapshot.runs else "not started"
    if state == "done with failures" and not snapshot.counts.has_failures:
        state = "done"
    return Health(findings[0].level if findings else "healthy", state, findings)


def _last_run(snapshot: Snapshot) -> Iterator[Finding]:
    go_on = command("worker", snapshot.settings.destination)
    pending = snapshot.counts.documents.pending
    if not snapshot.runs:
        if not snapshot.deployment:
            yield Finding("needs attention", "No run has begun. Run the job's own command again.")
        return
    # A retry or backfill that left the rest alone has not made up for the run before it.
    last = next(
        (run for run in snapshot.runs if run.message != StopReason.CHOICE_DONE), snapshot.runs[0]
    )
    when = snapshot.when(last.last_heard_at)
    # A worker lists nothing, so it cannot make up for a run that died while listing.
    again = "Run the job again to resume" + (", or finish what is known:" if pending else ".")
    remedy = go_on if pending else None
    is_scheduled = snapshot.deployment and snapshot.deployment.due
    goes_on_by_itself = is_scheduled and last.message in _PLANNED_STOPS
    if last.outcome == "crashed":
        text = f"The last run crashed or lost the database, and was last heard at {when}. {again}"
        yield Finding("unhealthy", text, command=remedy)
    elif last.outcome == "failed":
        yield Finding("unhealthy", f"The last run failed at {when}. {again}", last.message, remedy)
    elif last.outcome == "planned" and pending:
        yield Finding("needs attention", "The job is planned, and has no worker:", command=go_on)
    elif last.message == StopReason.PAUSE:
        text = f"The last run was paused at {when}, with work left. Resume it in Prefect, or run"
        yield Finding("needs attention", f"{text} the job again.")
    elif (last.outcome == "stopped" or pending) and not goes_on_by_itself:
        why = f"was stopped by its {last.message}" if last.message else "ended"
        text = f"The last run {why} at {when}, with work left. {again}"
        yield Finding("needs attention", text, command=remedy)


def _missed_run(snapshot: Snapshot) -> Iterator[Finding]:
    # Count from the last run's end, because a run is not started while another is going on.
    heard = [run.last_heard_at for run in snapshot.runs if run.purpose == "run"]
    times = snapshot.deployment.due if snapshot.deployment else []
    due = next((moment for moment in times if not heard or moment > heard[0]), None)
    if due and snapshot.taken_at > due + LATENESS:
        text = (
            f"A run was due at {snapshot.when(due)}, and none has begun. Look for one that failed "
            "in Prefect. Otherwise start the runner:"
        )
        yield Finding("unhealthy", text, command="pagemill up")


def _workers(snapshot: Snapshot) -> Iterator[Finding]:
    states = Counter(worker.state for worker in snapshot.workers)
    if states["silent"] and not states["live"]:
        quiet = snapshot.taken_at - max(worker.heard_at for worker in snapshot.workers)
        text = f"No worker has been heard for {duration(quiet.total_seconds())}."
        yield Finding("unhealthy", text)
    elif states["silent"]:
        yield Finding("needs attention", f"{counted(states['silent'], 'worker')} went silent.")
    if lost := states["lost"]:
        text = f"Lost {counted(lost, 'worker')} during this run. The others take over."
        yield Finding("needs attention", text)


def _engines(snapshot: Snapshot) -> Iterator[Finding]:
    engines = [e for w in snapshot.workers if w.state == "live" for e in w.engines]
    states = Counter(engine["state"] for engine in engines)
    if down := states["down"]:
        text = f"{counted(down, 'engine')} went down. The run waits, and spends no attempts."
        yield Finding("needs attention" if states["ready"] else "unhealthy", text)
    if restarts := sum(engine["restarts"] for engine in engines):
        yield Finding("needs attention", f"Engines were restarted {counted(restarts, 'time')}.")


def _stall(snapshot: Snapshot) -> Iterator[Finding]:
    began = min(run.started_at for run in snapshot.running)
    quiet = snapshot.taken_at - max([began, *(minute for minute, _ in snapshot.minutes)])
    works = any(run.purpose != "plan" for run in snapshot.running)
    if works and quiet > STALL and snapshot.counts.units_left:
        text = f"No {snapshot.unit} have been done for {duration(quiet.total_seconds())}."
        yield Finding("needs attention", text)


def _vacuum(snapshot: Snapshot) -> Iterator[Finding]:
    if blocker := snapshot.vacuum_blocker:
        text = f"An old snapshot in Postgres slows every claim. {blocker.REMEDY}"
        yield Finding("needs attention", text, str(blocker))


def _failures(snapshot: Snapshot) -> Iterator[Finding]:
    counts = snapshot.counts
    failed = {
        "document": counts.documents.failed,
        "page": counts.pages.failed,
        "chunk": counts.chunks.failed,
    }
    if counts.has_failures:
        named = tally({plural(count, name): count for name, count in failed.items()})
        units = counts.pages.failed + counts.chunks.failed
        mostly = units > counts.pages.done + counts.chunks.done
        yield Finding("unhealthy" if mostly else "needs attention", f"Failed: {named}.")


def _backlog(snapshot: Snapshot) -> Iterator[Finding]:
    nightly = [run for run in snapshot.runs if run.purpose == "run" and run.backlog is not None]
    backlogs = [run.backlog or 0 for run in nightly[: RUNS_OF_GROWTH + 1]]
    grew = sum(newer > older for newer, older in pairwise(backlogs))
    if grew == RUNS_OF_GROWTH and snapshot.counts.documents.pending > backlogs[-1]:
        text = (
            f"The backlog grew in each of the last {grew} runs, from {backlogs[-1]:,} to "
            f"{backlogs[0]:,} documents. Give the job more time or more workers."
        )
        yield Finding("needs attention", text)
