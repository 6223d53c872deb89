"""Decides which of a job's due runs starts, so that its runs neither overlap nor pile up."""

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
class OverlapDecision:
    """The due run to start now, those that wait, and those to skip, each with its reason."""

    start: FlowRun | None = None
    wait: list[FlowRun] = field(default_factory=list)
    skip: list[tuple[FlowRun, str]] = field(default_factory=list)


def occupancy(leaders: Sequence[Presence]) -> Occupancy:
    """Say whether a regular run of the job is going on, from its processes' heartbeats.

    One that has just fallen silent is "unsure". The next run then waits and is not skipped, in case
    that one has crashed.
    """
    machine = this_process().machine
    silences = [p.silent_seconds for p in leaders if p.machine != machine or not is_gone(p.process)]
    shortest = min(silences, default=LEASE_SECONDS)
    if shortest >= LEASE_SECONDS:
        return "free"
    return "running" if shortest < 2 * BEAT_SECONDS else "unsure"


def decide(due: Sequence[FlowRun], job: Occupancy) -> OverlapDecision:
    """Sort a job's due runs, given oldest first. One that was started by hand is never skipped."""
    decision, queue = OverlapDecision(), [run for run in due if not run.auto_scheduled]
    scheduled = [run for run in due if run.auto_scheduled]
    for flow_run in scheduled:
        if flow_run is not scheduled[-1]:
            decision.skip.append((flow_run, "It was missed, and a later run takes up its work."))
        elif _is_past_its_end(flow_run):
            decision.skip.append((flow_run, "It was missed, and its stop_at has passed."))
        elif job == "running":
            decision.skip.append((flow_run, "The job's last run was still going."))
        else:
            queue.insert(0, flow_run)
    if queue and job == "free":
        decision.start = queue.pop(0)
    decision.wait = queue
    return decision


def _is_past_its_end(flow_run: FlowRun) -> bool:
    """Whether its `stop_at` has passed. Started now, it would run on until tomorrow's."""
    job, due_at = flow_run.parameters["job"], flow_run.expected_start_time
    if not (due_at and job.get("stop_at")):
        return False
    return next_occurrence(job["stop_at"], job.get("timezone"), due_at.timestamp()) <= time.time()
