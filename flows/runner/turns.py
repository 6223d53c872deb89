"""Which of a job's due runs starts, so that its runs neither overlap nor pile up."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from prefect.client.schemas.objects import FlowRun

from db.liveness import Presence
from db.workers import LEASE_SECONDS
from pagemill.runs.deadlines import next_occurrence
from pagemill.runs.machine import is_gone, this_process
from tasks.runtime.heartbeat import BEAT_SECONDS

Occupancy = Literal["free", "unsure", "running"]


@dataclass
class Turns:
    start: FlowRun | None = None
    wait: list[FlowRun] = field(default_factory=list)
    skip: list[tuple[FlowRun, str]] = field(default_factory=list)


def occupancy(leaders: Sequence[Presence]) -> Occupancy:
    """A run that has just fallen silent is waited for: if it crashed, it must not cost a night."""
    machine = this_process().machine
    silences = [p.silent_seconds for p in leaders if p.machine != machine or not is_gone(p.process)]
    shortest = min(silences, default=LEASE_SECONDS)
    if shortest >= LEASE_SECONDS:
        return "free"
    return "running" if shortest < 2 * BEAT_SECONDS else "unsure"


def take_turns(due: Sequence[FlowRun], job: Occupancy) -> Turns:
    """`due` is oldest first. A run that was started by hand is never skipped: someone awaits it."""
    turns, line = Turns(), [run for run in due if not run.auto_scheduled]
    nights = [run for run in due if run.auto_scheduled]
    for night in nights:
        if night is not nights[-1]:
            turns.skip.append((night, "It was missed, and a later run takes up its work."))
        elif _is_past_its_end(night):
            turns.skip.append((night, "It was missed, and its stop_at has passed."))
        elif job == "running":
            turns.skip.append((night, "The job's last run was still going."))
        else:
            line.insert(0, night)
    if line and job == "free":
        turns.start = line.pop(0)
    turns.wait = line
    return turns


def _is_past_its_end(night: FlowRun) -> bool:
    """Started now, it would run on until tomorrow's `stop_at`."""
    job, due_at = night.parameters["job"], night.expected_start_time
    if not (due_at and job.get("stop_at")):
        return False
    return next_occurrence(job["stop_at"], job.get("timezone"), due_at.timestamp()) <= time.time()
