"""The tables that the page and the terminal both show, as plain text."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pagemill.kinds import traits_of
from pagemill.reports.dashboard.forecast import finish_in_words, progress_in_words
from pagemill.reports.dashboard.health import LEVELS, assess
from pagemill.reports.dashboard.snapshot import RunView, Snapshot, WorkerView
from pagemill.runs.stats import RunStats
from pagemill.runs.summary import amount, command, count_lines, counted, duration

WORKERS_SHOWN, RUNS_SHOWN = 12, 7
_NOTHING = "–"
_WORKER_ORDER = ("silent", "lost", "live", "left")


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: list[list[str]]


def progress(snapshot: Snapshot) -> dict[str, str]:
    lines = {"Progress": progress_in_words(snapshot), "Finish": finish_in_words(snapshot)}
    if snapshot.deployment or snapshot.settings.schedule:
        lines["Next run"] = next_run(snapshot)
    if snapshot.deployment and snapshot.deployment.schedule:
        lines["Schedule"] = snapshot.deployment.schedule
    lines |= count_lines(snapshot.counts)
    if snapshot.pages_to_check:
        lines["Check"] = f"{counted(snapshot.pages_to_check, 'pending page')} read, not yet checked"
    return lines | snapshot.current_stats.left_out_lines()


def last_run(snapshot: Snapshot) -> str:
    return snapshot.when(snapshot.runs[0].started_at) if snapshot.runs else "none"


def next_run(snapshot: Snapshot) -> str:
    """When Prefect will next start the job, or why it will not."""
    if snapshot.next_run:
        return snapshot.when(snapshot.next_run)
    if (deployment := snapshot.deployment) is None:
        return "not deployed"
    if deployment.is_paused:
        return "paused in Prefect"
    return "unknown" if deployment.due else "not scheduled"


def next_steps(snapshot: Snapshot, review: str | None) -> dict[str, str]:
    """The commands to suggest, by what they are for."""
    destination, steps = snapshot.settings.destination, {}
    if snapshot.counts.has_failures:
        steps["List the failures"] = command("failures", destination)
        steps["Try them again"] = command("retry", destination)
        steps["Accept them"] = command("dismiss", destination)
    if snapshot.counts.pages.doubtful:
        steps["List the doubtful pages"] = command("doubts", destination)
        steps["Do them again"] = command("backfill", destination, "--doubtful")
    if snapshot.counts.documents.outdated:
        steps["Redo outdated results"] = command("backfill", destination, "--outdated")
    if not review and snapshot.counts.units_ended:
        steps["Check results by eye"] = command("review", destination)
    return steps


def workers(snapshot: Snapshot) -> Table:
    """List the workers, with those in trouble first."""
    ranked = sorted(snapshot.workers, key=lambda worker: _WORKER_ORDER.index(worker.state))
    rows = [
        [
            f"{worker.host} #{worker.id}",
            worker.state,
            # Not "3 s ago", which would stay on a page that nothing updates any more.
            f"{snapshot.local(worker.heard_at):%b %d %H:%M:%S}",
            f"{worker.stats.units_ended:,}",
            "; ".join(_engine(engine, worker) for engine in worker.engines) or _NOTHING,
            _busy(worker.stats),
        ]
        for worker in ranked[:WORKERS_SHOWN]
    ]
    if (more := len(ranked) - len(rows)) > 0:
        rows.append([f"and {more:,} more", *[""] * 5])
    unit = snapshot.unit.capitalize()
    return Table(("Worker", "State", "Last heartbeat", unit, "Engine", "Busy"), rows)


def usage(snapshot: Snapshot) -> Table:
    """Set the work, tokens and cost of the current run beside those of all runs."""
    price, unit = snapshot.settings.hourly_price, traits_of(snapshot.settings.kind).units
    lines: dict[str, Callable[[RunStats], str]] = {
        f"{unit.capitalize()} done": lambda s: f"{getattr(s, f'{unit}_done'):,}"
    }
    lifetime = snapshot.history.lifetime
    if lifetime.tokens or lifetime.gpu_seconds:
        lines |= {
            "Prompt tokens": lambda s: f"{s.prompt_tokens:,}",
            "Reply tokens": lambda s: f"{s.completion_tokens:,}",
            "Wasted tokens": lambda s: f"{s.wasted_tokens:,} ({_share(s.wasted_tokens, s.tokens)})",
            "Engines busy": _busy,
            "GPU hours": lambda s: _amount(s.gpu_seconds / 3600),
        }
        if lifetime.pages_asked_again:
            lines["Asked again after a doubt"] = lambda s: (
                f"{counted(s.pages_asked_again, 'page')}, "
                f"{_share(s.asked_again_tokens, s.tokens)} of the tokens"
            )
        if price is not None:
            lines[f"Cost at {price:g} an hour"] = lambda s: _amount(cost(snapshot, s))
        lines[f"Cost per 1,000 {unit}"] = lambda s: (
            "needs hourly_price" if price is None else _amount(cost_per_thousand(snapshot, s))
        )
    rows = [[name, line(snapshot.current_stats), line(lifetime)] for name, line in lines.items()]
    headings = ("", "This run" if snapshot.running else "Last run", "All runs")
    return Table(headings, rows if snapshot.runs else [])


def cost(snapshot: Snapshot, stats: RunStats) -> float | None:
    price = snapshot.settings.hourly_price
    return None if price is None else stats.gpu_seconds / 3600 * price


def cost_per_thousand(snapshot: Snapshot, stats: RunStats) -> float | None:
    spent = cost(snapshot, stats)
    done = getattr(stats, f"{traits_of(snapshot.settings.kind).units}_done")
    return 1000 * spent / done if done and spent is not None else None


def runs(snapshot: Snapshot) -> Table:
    rows = [
        [
            snapshot.when(run.started_at),
            run.purpose,
            _ending(run),
            duration(run.seconds),
            f"{run.stats.units_ended:,}",
        ]
        for run in snapshot.runs[:RUNS_SHOWN]
    ]
    return Table(("Started", "Run", "Outcome", "Took", snapshot.unit.capitalize()), rows)


def worst_first(snapshots: Sequence[Snapshot]) -> list[Snapshot]:
    return sorted(snapshots, key=lambda snapshot: LEVELS.index(assess(snapshot).level))


def overview(snapshots: Sequence[Snapshot]) -> Table:
    rows = [
        [
            snapshot.settings.job_name,
            f"{(health := assess(snapshot)).level}: {health.state}",
            progress_in_words(snapshot),
            finish_in_words(snapshot),
            last_run(snapshot),
            next_run(snapshot),
            snapshot.settings.destination,
        ]
        for snapshot in snapshots
    ]
    headings = ("Job", "Health", "Progress", "Finish", "Last run", "Next run", "Destination")
    return Table(headings, rows)


def _ending(run: RunView) -> str:
    return f"stopped: {run.message}" if run.outcome == "stopped" else run.outcome


def _engine(engine: Mapping[str, Any], worker: WorkerView) -> str:
    if worker.state != "live":
        return str(engine["engine"]) if engine["up_seconds"] else _NOTHING
    if engine["state"] == "idle":
        return "idle"
    words = f"{engine['engine']} {engine['state']}, {engine['in_flight']:,} in flight"
    # Workers of an earlier version do not report their copies.
    if engine.get("copies", 0) > 1:
        words = f"{words} on {engine['copies_ready']} of {engine['copies']} copies"
    return words + (f", {engine['waiting']:,} queued" if engine["waiting"] else "")


def _busy(stats: RunStats) -> str:
    held = stats.engine_seconds
    return _share(stats.busy_seconds, held) if held else _NOTHING


def _share(part: float, whole: float) -> str:
    share = part / whole if whole else 0
    return f"{share:.1%}" if 0 < share < 0.1 else f"{share:.0%}"


def _amount(value: float | None) -> str:
    return _NOTHING if value is None else amount(value)
