"""Snapshots as the Prometheus metrics that `pagemill status --prometheus` prints."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from pagemill.core.unicode import sendable
from pagemill.reports.dashboard.forecast import forecast
from pagemill.reports.dashboard.health import LEVELS, assess
from pagemill.reports.dashboard.snapshot import FAILURES_READ, Snapshot

_UNIT_STATES = ("done", "failed", "pending", "dismissed")
_DOCUMENT_STATES = (*_UNIT_STATES, "skipped", "missing")
_WORKER_STATES = ("live", "silent", "lost")


@dataclass(frozen=True)
class _Reading:
    """One metric of one job. A name that ends in `_total` is a counter's."""

    name: str
    help: str
    value: float | Mapping[str, float] | None
    """None where it is unknown. A mapping has a value for each value of `label`."""
    label: str = ""


def metrics_text(snapshots: Sequence[Snapshot]) -> str:
    """The jobs' metrics, in the text format of node_exporter's textfile collector."""
    registry = CollectorRegistry()
    registry.register(_Jobs(snapshots))
    return generate_latest(registry).decode()


class _Jobs(Collector):
    def __init__(self, snapshots: Sequence[Snapshot]) -> None:
        self._snapshots = snapshots

    def collect(self) -> Iterator[Metric]:
        families: dict[str, Metric] = {}
        for snapshot in self._snapshots:
            # Prometheus keeps the label `job` for itself, and two jobs may share a name.
            settings = snapshot.settings
            job = {"name": settings.job_name, "destination": settings.destination}
            for reading in _readings(snapshot):
                name, value = f"pagemill_{reading.name}", reading.value
                kind = "counter" if name.endswith("_total") else "gauge"
                family = Metric(name.removesuffix("_total"), reading.help, kind)
                family = families.setdefault(name, family)
                for key, number in (value if isinstance(value, Mapping) else {"": value}).items():
                    labels = job | ({reading.label: key} if reading.label else {})
                    if number is not None:
                        family.add_sample(name, {k: sendable(v) for k, v in labels.items()}, number)
        yield from (family for family in families.values() if family.samples)


def _readings(snapshot: Snapshot) -> Iterator[_Reading]:
    yield from _health(snapshot)
    yield from _progress(snapshot)
    yield from _usage(snapshot)


def _health(snapshot: Snapshot) -> Iterator[_Reading]:
    level, deployment = assess(snapshot).level, snapshot.deployment
    levels = {name.replace(" ", "_"): name == level for name in LEVELS}
    yield _Reading("health", "1 for the level that the job has.", levels, "level")
    yield _Reading("running", "Whether a run is going on.", bool(snapshot.running))
    states = Counter(worker.state for worker in snapshot.workers if snapshot.running)
    workers = dict.fromkeys(_WORKER_STATES, 0) | {s: n for s, n in states.items() if s != "left"}
    yield _Reading("workers", "The workers of the runs that are going on.", workers, "state")
    is_paused = deployment.is_paused if deployment and deployment.schedule else None
    yield _Reading("schedule_paused", "Whether the schedule is paused in Prefect.", is_paused)
    yield _Reading(
        "next_run_timestamp_seconds", "When the next run is due.", _epoch(snapshot.next_run)
    )
    yield _Reading(
        "last_success_timestamp_seconds",
        "When a run last finished the work or used up its budget. 0 if none has.",
        _epoch(snapshot.history.last_success) or 0,
    )
    yield _Reading("status_timestamp_seconds", "When this was read.", _epoch(snapshot.taken_at))


def _progress(snapshot: Snapshot) -> Iterator[_Reading]:
    counts, ahead = snapshot.counts, forecast(snapshot)
    for name in ("documents", "pages", "chunks"):
        states = _DOCUMENT_STATES if name == "documents" else _UNIT_STATES
        by_state = {state: getattr(getattr(counts, name), state) for state in states}
        yield _Reading(name, f"The job's {name}.", by_state, "state")
    yield _Reading(
        "outdated_documents", "Done documents that an older recipe made.", counts.documents.outdated
    )
    yield _Reading("doubtful_pages", "Done pages that have a doubt.", counts.pages.doubtful)
    yield _Reading("backlog_units", "The pages and chunks left, estimated.", ahead.units_left)
    yield _Reading(
        "backlog_seconds",
        "The running time that they need at the latest rate.",
        ahead.seconds_left if ahead.units_left else 0,
    )
    yield _Reading(
        "units_per_second",
        "Pages and chunks ended a second, in the last 10 minutes of a run that is going on.",
        (ahead.units_per_minute or 0) / 60 if snapshot.running else 0,
    )
    yield _Reading(
        "failures",
        f"The first {FAILURES_READ} failures that are not dismissed.",
        {group.cause: group.count for group in snapshot.history.failures},
        "cause",
    )


def _usage(snapshot: Snapshot) -> Iterator[_Reading]:
    total = snapshot.history.lifetime
    done = total.pages_done + total.chunks_done
    yield _Reading("units_done_total", "Pages and chunks done.", done)
    # A series that first appears at 1 would show no increase.
    attempts = {"done": 0, "error": 0, "crash": 0, **total.attempts}
    yield _Reading("attempts_total", "Attempts at pages and chunks.", attempts, "outcome")
    tokens = {"prompt": total.prompt_tokens, "reply": total.completion_tokens}
    yield _Reading("tokens_total", "Tokens sent and received.", tokens, "part")
    yield _Reading("wasted_tokens_total", "Tokens that gave no result.", total.wasted_tokens)
    yield _Reading(
        "pages_asked_again_total", "Pages asked for again after a doubt.", total.pages_asked_again
    )
    yield _Reading(
        "asked_again_tokens_total", "Tokens spent on asking again.", total.asked_again_tokens
    )
    yield _Reading("gpu_seconds_total", "Engines' time, times their GPUs.", total.gpu_seconds)
    yield _Reading("engine_seconds_total", "Time for which engines ran.", total.engine_seconds)
    yield _Reading("engine_busy_seconds_total", "Their time with a request.", total.busy_seconds)


def _epoch(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None
