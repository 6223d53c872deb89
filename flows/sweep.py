"""Ending the flow runs whose processes are gone, which Prefect would show as running for ever."""

import asyncio
import logging
from datetime import UTC, datetime, timedelta
from typing import Any

from prefect import State
from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.states import Cancelled, Completed, Crashed

from db import liveness
from db.liveness import Presence
from db.workers import LEASE_SECONDS
from flows.server import ledger_tag
from flows.states import is_called_off, state_of
from pagemill.runs.machine import is_gone, this_process
from pagemill.runs.stopping import StopReason
from tasks.runtime.workspace import Workspace

logger = logging.getLogger(__name__)

SILENCE_SECONDS = 4 * LEASE_SECONDS
"""Longer than a lease: while Postgres is away, every worker is silent."""
TIME_TO_BEGIN = timedelta(hours=1)
RESUMES = "What it finished is kept, and the next run goes on from there."


async def sweep(client: PrefectClient, workspace: Workspace) -> None:
    """Give a final state to each of the ledger's flow runs whose process is gone."""
    unfinished = {
        "tags": {"all_": [ledger_tag(workspace)]},
        "state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}},
    }
    flow_runs = await client.read_flow_runs(
        flow_run_filter=FlowRunFilter.model_validate(unfinished)
    )
    for flow_run in flow_runs:
        found = await process_of(workspace, flow_run)
        if found and has_vanished(found):
            await end(client, flow_run, last_state(found))
        elif not found and _never_began(flow_run):
            await end(client, flow_run, Crashed(message="Its process never began the run."))


async def process_of(workspace: Workspace, flow_run: FlowRun) -> Presence | None:
    """Return the process of the flow run's latest try, if that has reached the ledger."""
    state = flow_run.state
    if state is None or state.is_pending():
        return None
    tries = await asyncio.to_thread(workspace.database.run, liveness.of_flow_run, str(flow_run.id))
    # Prefect does not count a resumed run as another try.
    if len(tries) < flow_run.run_count or any(t.run_message == StopReason.PAUSE for t in tries):
        age = (datetime.now(UTC) - state.timestamp).total_seconds()
        tries = [found for found in tries if found.silent_seconds < age]
    return tries[-1] if tries else None


def has_vanished(found: Presence) -> bool:
    if found.machine == this_process().machine:
        return is_gone(found.process)
    return found.state == "lost" or found.silent_seconds > SILENCE_SECONDS


def last_state(found: Presence) -> State[Any]:
    """Return the state that a process which is gone would have reported to Prefect."""
    unreported = "It could not tell Prefect so itself."
    if found.leads and found.run_outcome:
        reason = f" ({found.run_message})" if found.run_message else ""
        message = f"The ledger has this run as {found.run_outcome}{reason}. {unreported}"
        return state_of(found.run_outcome, found.run_message, message)
    if found.state == "left" and not found.leads:
        return Completed(name="Stopped", message=f"The worker has left. {unreported}")
    return Crashed(message=f"Its process on {found.host} died or fell silent. {RESUMES}")


async def end(client: PrefectClient, flow_run: FlowRun, state: State[Any]) -> None:
    """Set a flow run's final state, unless its own process has done so meanwhile."""
    now = (await client.read_flow_run(flow_run.id)).state
    if now and now.is_final():
        return
    if is_called_off(now):
        state = Cancelled(message=state.message)
    await client.set_flow_run_state(flow_run.id, state.model_copy(update={"data": None}), True)
    logger.info("Marked the flow run %r as %s", flow_run.name, state.name)
    await _end_task_runs(client, flow_run, is_crash=state.is_crashed())


async def _end_task_runs(client: PrefectClient, flow_run: FlowRun, *, is_crash: bool) -> None:
    unfinished = {
        "flow_run_id": {"any_": [flow_run.id]},
        "state": {"type": {"any_": ["PENDING", "RUNNING"]}},
    }
    message = "Its process ended without telling Prefect how this step did."
    found = await client.read_task_runs(task_run_filter=TaskRunFilter.model_validate(unfinished))
    for task_run in found:
        state: State[Any] = (
            Crashed(message=message) if is_crash else Completed(name="Ended", message=message)
        )
        await client.set_task_run_state(task_run.id, state, force=True)


def _never_began(flow_run: FlowRun) -> bool:
    state = flow_run.state
    # A work pool may take any time to find a machine.
    if state is None or (flow_run.work_pool_name and state.is_pending()):
        return False
    return state.timestamp < datetime.now(UTC) - TIME_TO_BEGIN
