"""A fleet's worker: a flow run in the work pool, with one engine."""

import asyncio
import shlex
import time
from functools import partial
from typing import Any
from uuid import UUID

from prefect import State, flow
from prefect.client.orchestration import PrefectClient
from prefect.exceptions import ObjectNotFound
from pydantic import Field

from db import fleet, liveness
from flows.api import as_name
from flows.cli_context import RunResult
from flows.deploy.deployment_spec import DeploymentSpec
from flows.lifecycle import FlowRunScope, run_flow_body
from flows.pipeline import execute_run
from flows.secrets import load_secrets
from flows.server import ledger_tag
from flows.states import failed, final_state, skipped
from pagemill.core.errors import SettingsError
from pagemill.runs.deadlines import RECALL_HEAD_START, Deadlines
from pagemill.runs.outcome import Outcome
from pagemill.runs.stopping import StopRequest
from pagemill.settings import JobSettings
from pagemill.settings.fields import Settings
from pagemill.settings.overrides import Overrides
from tasks.pipeline import RunHook
from tasks.runtime.request import RunRequest
from tasks.runtime.run import Run
from tasks.runtime.workspace import USUAL_PATIENCE, Workspace

REFUSED = "Refused"
"""The state of a worker with wrong settings. Another in its place would fare no better."""
LISTEN_SECONDS = 1


class Assignment(Settings):
    """Filled in by the run that starts the worker."""

    destination: str
    """The job's destination."""
    ledger_id: str
    """The ledger that has the job."""
    run_id: int
    """The run to join."""
    seconds: float | None = None
    """When to have ended, counted from the run's start on the database's clock."""
    limits: Overrides = Overrides()
    """In place of the job's settings."""
    secrets: dict[str, str] = Field(default_factory=dict)
    """Environment variables, each with the name of its Secret block."""


@flow(name="pagemill-worker", persist_result=False)
def work(assignment: Assignment) -> State[Any]:
    """Work on a run of a job until it needs this worker no more. The job's runs start these."""
    # It does not wait for Prefect at its end, as that would hold a GPU.
    return run_flow_body(partial(_serve, assignment), _final_state, patience=0)


async def _serve(assignment: Assignment, scope: FlowRunScope) -> Outcome | State[Any]:
    workspace, control = scope.workspace, scope.control
    await load_secrets(assignment.secrets)
    workspace.reload_environment()
    patience = assignment.limits.patience or USUAL_PATIENCE
    await asyncio.to_thread(workspace.open_for_run, Deadlines(control.stop), patience)
    if workspace.ledger_id != assignment.ledger_id:
        raise SettingsError(
            "This worker has another ledger than its run. Set PAGEMILL_DATABASE_URL where the "
            "pool's workers run, or name a Secret block for it under the job's [secrets]."
        )
    present = workspace.database.run(liveness.of_run, assignment.run_id)
    if not present or present[0].state != "live":
        return skipped("Its run had already ended.")
    budget = None
    if assignment.seconds is not None:
        if (left := assignment.seconds - present[0].run_seconds) < 1:
            return skipped("Its run had no time left.")
        budget = left + time.time() - control.started
    overrides = assignment.limits.given() | {"time_budget": budget, "stop_at": None}
    request = RunRequest("worker", assignment.destination, overrides, run_id=assignment.run_id)
    return await execute_run(workspace, request, control, scope.tracker, [_Recall(control.stop)])


def _final_state(ending: RunResult) -> State[Any]:
    error = ending.error if isinstance(ending, Outcome) else ending
    return failed(str(error), REFUSED) if isinstance(error, SettingsError) else final_state(ending)


class _Recall(RunHook):
    """Drains this worker when its run asks it to leave, through the ledger."""

    def __init__(self, stop: StopRequest) -> None:
        self._stop = stop

    async def accompany(self, run: Run) -> None:
        while not (reason := await run.ledger(fleet.reason_to_leave, run.worker_id)):
            await asyncio.sleep(LISTEN_SECONDS)
        self._stop.make(reason, RECALL_HEAD_START)


def deployment_name(job_name: str) -> str:
    return f"{as_name(job_name)} (worker)"


async def check_pool(client: PrefectClient, pool: str) -> None:
    try:
        await client.read_work_pool(pool)
    except ObjectNotFound:
        raise SettingsError(
            f"Prefect has no work pool named {pool}. Create it in Prefect's UI, or start a "
            f"worker that does: prefect worker start --type process --pool {shlex.quote(pool)}"
        ) from None


async def deploy(client: PrefectClient, workspace: Workspace, settings: JobSettings) -> UUID:
    assert settings.work_pool
    await check_pool(client, settings.work_pool)
    name, tag = deployment_name(settings.job_name), ledger_tag(workspace)
    spec = DeploymentSpec(work, name, tag, work.description or "", work_pool=settings.work_pool)
    return (await spec.apply(client))[0]
