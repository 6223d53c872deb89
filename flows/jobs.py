"""The flows that users start. Their parameters are the forms in Prefect's UI."""

import asyncio
import logging
from functools import partial
from typing import Any

from prefect import State, flow
from prefect.states import Completed

from db import failures
from flows.cli_context import cli_context
from flows.dashboard import Dashboard
from flows.failure_rate import FailureRate
from flows.lifecycle import FlowRunScope, run_flow_body
from flows.pipeline import execute_run
from flows.run_page import RunPage, run_name
from flows.secrets import load_secrets
from flows.sweep import sweep
from pagemill.core.errors import SettingsError
from pagemill.runs.deadlines import Deadlines
from pagemill.runs.outcome import Outcome
from pagemill.runs.summary import counted
from pagemill.settings import JobSettings
from pagemill.settings.choices import BackfillChoice, FailureChoice
from pagemill.settings.overrides import Overrides
from tasks.backfill import estimate
from tasks.pipeline import RunHook
from tasks.runtime import failed_start
from tasks.runtime.request import RunRequest
from tasks.runtime.workspace import USUAL_PATIENCE

logger = logging.getLogger(__name__)


@flow(name="pagemill-run", flow_run_name=run_name, persist_result=False)
def run_job(job: JobSettings, plan_only: bool = False, adopt: bool = False) -> State[Any]:
    """Do whatever is new, changed or unfinished in a job.

    Args:
        job: The job's settings. Give paths in full.
        plan_only: Only register and plan, for workers to run.
        adopt: Take over a destination that another ledger wrote, or one of another age.
    """
    return _run(RunRequest("plan" if plan_only else "run", job, adopt=adopt))


@flow(name="pagemill-retry", flow_run_name=run_name, persist_result=False)
def retry(
    destination: str, choose: FailureChoice = FailureChoice(), limits: Overrides = Overrides()
) -> State[Any]:
    """Give failures fresh attempts, and run them.

    Args:
        destination: The job's destination.
        choose: Which failures. Leave it empty for all that are not dismissed.
        limits: For this run alone. What is left empty is as in the job.
    """
    return _run(RunRequest("retry", destination, limits.given(), choice=choose))


@flow(name="pagemill-backfill", flow_run_name=run_name, persist_result=False)
def backfill(
    destination: str,
    dry_run: bool = False,
    choose: BackfillChoice = BackfillChoice(),
    limits: Overrides = Overrides(),
) -> State[Any]:
    """Do chosen documents again. Old results stay until their replacements are whole.

    Args:
        destination: The job's destination.
        dry_run: Change nothing, and only say how much it is and what it would cost.
        choose: Which documents. A document must meet every condition that is given.
        limits: For this run alone. What is left empty is as in the job.
    """
    if dry_run:
        return run_flow_body(partial(_estimate, destination, choose))
    return _run(RunRequest("backfill", destination, limits.given(), choice=choose))


@flow(name="pagemill-dismiss", flow_run_name=run_name, persist_result=False)
def dismiss(destination: str, choose: FailureChoice = FailureChoice()) -> State[Any]:
    """Accept failures, so that runs no longer end with them.

    Args:
        destination: The job's destination.
        choose: Which failures. Leave it empty for all.
    """
    return run_flow_body(partial(_dismiss, destination, choose))


def call(request: RunRequest) -> None:
    """Run the flow for a command's request, in this process."""
    limits = Overrides(**request.overrides)
    if not isinstance(request.job, str):
        run_job(request.job, request.purpose == "plan", request.adopt, return_state=True)
    elif isinstance(request.choice, BackfillChoice):
        backfill(request.job, False, request.choice, limits, return_state=True)
    elif isinstance(request.choice, FailureChoice):
        retry(request.job, request.choice, limits, return_state=True)


def _run(request: RunRequest) -> State[Any]:
    request = cli.request if (cli := cli_context.get()) else request
    failure_rate = FailureRate()
    return run_flow_body(partial(_execute, request, failure_rate), failure_rate.final_state)


async def _execute(request: RunRequest, failure_rate: FailureRate, scope: FlowRunScope) -> Outcome:
    """Do the run, with its failure limit, its dashboard and perhaps a fleet beside it."""
    workspace, control = scope.workspace, scope.control
    async with RunPage(scope, request.job) as page:
        if scope.is_deployed:
            await _prepare_deployed_run(request, scope)
        hooks: list[RunHook] = [failure_rate, page, Dashboard(control.links)]
        if _settings(request, scope).work_pool:
            from flows.fleet.coordinator import Fleet

            hooks.append(Fleet(scope, Overrides(**request.overrides)))
        scope.spawn_background(sweep(scope.client, workspace))
        watching = asyncio.create_task(scope.watch_for_cancel())
        try:
            return await execute_run(workspace, request, control, scope.tracker, hooks)
        finally:
            watching.cancel()


def _settings(request: RunRequest, scope: FlowRunScope) -> JobSettings:
    job = request.job
    return scope.workspace.job(job).settings if isinstance(job, str) else job


async def _prepare_deployed_run(request: RunRequest, scope: FlowRunScope) -> None:
    """Open the ledger, check the form and load the secrets. A command has done its own part."""
    workspace, control = scope.workspace, scope.control
    if isinstance(request.job, str):
        deadlines, patience = Deadlines(control.stop), USUAL_PATIENCE
    else:
        deadlines, patience = control.deadlines(request.job), request.job.patience
    # Before the secrets are loaded, so that none of them can move the run to another ledger.
    await asyncio.to_thread(workspace.open_for_run, deadlines, patience)
    job = _settings(request, scope)
    _check_form(request, job)
    with failed_start.recorded(workspace, request, str(scope.id)):
        await load_secrets(job.secrets)
    workspace.reload_environment()


def _check_form(request: RunRequest, job: JobSettings) -> None:
    if request.choice == BackfillChoice():
        raise SettingsError(
            "Choose what to backfill, such as Outdated, Since or Include. "
            "Everything redoes the whole job."
        )
    for name, place in (("source", job.source), ("destination", job.destination)):
        if "://" not in place and not place.startswith(("/", "~")):
            raise SettingsError(f"The {name} {place} is a relative path. Give it in full.")


async def _estimate(destination: str, choice: BackfillChoice, scope: FlowRunScope) -> State[Any]:
    async with RunPage(scope, destination) as page:
        job = scope.workspace.job(destination)
        _check_form(RunRequest("backfill", destination, choice=choice), job.settings)
        lines = estimate(scope.workspace.database, job, choice, None).lines()
        lines["Chosen"] = choice.in_words()
        sizes = " ".join(f"{name}: {value}." for name, value in lines.items())
        state = _completed("Estimated", f"Nothing was changed. This backfill would redo: {sizes}")
        await page.stay_for_log()
    return state


async def _dismiss(destination: str, choice: FailureChoice, scope: FlowRunScope) -> State[Any]:
    async with RunPage(scope, destination):
        job = scope.workspace.job(destination)
        count = scope.workspace.database.run(failures.dismiss, job.id, choice)
    return _completed("Done", f"Dismissed {counted(count, 'failure')}.")


def _completed(name: str, message: str) -> State[Any]:
    logger.info("%s", message)
    return Completed(name=name, message=message)
