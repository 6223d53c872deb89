"""The flows that users start. Their parameters are the forms in Prefect's UI."""

import asyncio
import logging
import math
from datetime import datetime
from functools import partial
from typing import Any

from prefect import State, flow, runtime
from prefect.states import Completed

from db import failures
from flows.api import as_name
from flows.dashboard import Dashboard
from flows.failure_rate import FailureRate
from flows.lifecycle import FlowRunScope, conduct
from flows.secrets import load_secrets
from flows.sweep import sweep
from pagemill.core.environment import Environment
from pagemill.core.errors import SettingsError
from pagemill.runs.budget import end_time
from pagemill.runs.outcome import Outcome
from pagemill.runs.summary import counted
from pagemill.settings import JobSettings
from pagemill.settings.choices import BackfillChoice, FailureChoice
from pagemill.settings.overrides import Overrides
from tasks.backfill import estimate
from tasks.pipeline import Companion
from tasks.runtime import failed_start
from tasks.runtime.request import Order
from tasks.runtime.workspace import USUAL_PATIENCE

logger = logging.getLogger(__name__)


def _run_name(purpose: str = "") -> str:
    parameters = runtime.flow_run.parameters
    if job := parameters.get("job"):
        name = JobSettings.model_validate(job).job_name
    else:
        folder = parameters["destination"].rstrip("/").rpartition("/")[2]
        name = runtime.deployment.get_name() or f"{folder} ({purpose})"
    return as_name(f"{name} {datetime.now():%Y-%m-%d %H:%M}")


@flow(name="pagemill-run", flow_run_name=_run_name, persist_result=False)
def run_job(job: JobSettings, plan_only: bool = False, adopt: bool = False) -> State[Any]:
    """Do whatever is new, changed or unfinished in a job.

    Args:
        job: The job's settings. Give paths in full.
        plan_only: Only register and plan, for workers to run.
        adopt: Take over a destination that another ledger wrote, or one of another age.
    """
    return _lead(Order("plan" if plan_only else "run", job, adopt=adopt))


@flow(name="pagemill-retry", flow_run_name=lambda: _run_name("retry"), persist_result=False)
def retry(
    destination: str, choose: FailureChoice = FailureChoice(), limits: Overrides = Overrides()
) -> State[Any]:
    """Give failures fresh attempts, and run them.

    Args:
        destination: The job's destination.
        choose: Which failures. Leave it empty for all that are not dismissed.
        limits: For this run alone. What is left empty is as in the job.
    """
    return _lead(Order("retry", destination, limits.given(), choice=choose))


@flow(name="pagemill-backfill", flow_run_name=lambda: _run_name("backfill"), persist_result=False)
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
        return conduct(partial(_estimate, destination, choose))
    return _lead(Order("backfill", destination, limits.given(), choice=choose))


@flow(name="pagemill-dismiss", flow_run_name=lambda: _run_name("dismiss"), persist_result=False)
def dismiss(destination: str, choose: FailureChoice = FailureChoice()) -> State[Any]:
    """Accept failures, so that runs no longer end with them.

    Args:
        destination: The job's destination.
        choose: Which failures. Leave it empty for all.
    """
    return conduct(partial(_dismiss, destination, choose))


def call(order: Order) -> None:
    """Run the flow that carries out an order, in this process."""
    limits = Overrides(**order.overrides)
    if not isinstance(order.job, str):
        run_job(order.job, order.purpose == "plan", order.adopt, return_state=True)
    elif isinstance(order.choice, BackfillChoice):
        backfill(order.job, False, order.choice, limits, return_state=True)
    elif isinstance(order.choice, FailureChoice):
        retry(order.job, order.choice, limits, return_state=True)


def _lead(order: Order) -> State[Any]:
    failure_rate = FailureRate()
    return conduct(partial(_carry_out, order, failure_rate), failure_rate.judge)


async def _carry_out(order: Order, failure_rate: FailureRate, scope: FlowRunScope) -> Outcome:
    workspace, links = scope.workspace, scope.caller.links
    if scope.is_deployed:  # Before the secrets are read: a run keeps to its ledger.
        await asyncio.to_thread(_open_ledger, order, scope)
    job = workspace.job(order.job).settings if isinstance(order.job, str) else order.job
    if scope.is_deployed:
        _check_form(order, job)
        with failed_start.recorded(workspace, order, str(scope.id)):
            await load_secrets(job.secrets)
        workspace.environment = Environment()
    if url := runtime.flow_run.get_flow_run_ui_url():
        links["run"] = url
    companions: list[Companion] = [failure_rate, Dashboard(links)]
    if job.work_pool:
        from flows.fleet.coordinator import Fleet

        companions.append(Fleet(scope, Overrides(**order.overrides)))
    scope.meanwhile(sweep(scope.client, workspace))
    watching = asyncio.create_task(scope.watch_for_cancel())
    try:
        return await scope.carry_out(order, companions)
    finally:
        watching.cancel()


def _open_ledger(order: Order, scope: FlowRunScope) -> None:
    ends, patience = math.inf, USUAL_PATIENCE
    if not isinstance(order.job, str):
        ends, patience = end_time(order.job, scope.caller.started), order.job.patience
    scope.workspace.open_for_run(scope.caller.stop, ends, patience)


def _check_form(order: Order, job: JobSettings) -> None:
    if order.choice == BackfillChoice():
        raise SettingsError(
            "Choose what to backfill, such as Outdated, Since or Include. "
            "Everything redoes the whole job."
        )
    for name, place in (("source", job.source), ("destination", job.destination)):
        if "://" not in place and not place.startswith(("/", "~")):
            raise SettingsError(f"The {name} {place} is a relative path. Give it in full.")


async def _estimate(destination: str, choice: BackfillChoice, scope: FlowRunScope) -> State[Any]:
    job = scope.workspace.job(destination)
    lines = estimate(scope.workspace.database, job, choice, None).lines()
    figures = " ".join(f"{name}: {value}." for name, value in lines.items())
    return _said("Estimated", f"Nothing was changed. This backfill would redo: {figures}")


async def _dismiss(destination: str, choice: FailureChoice, scope: FlowRunScope) -> State[Any]:
    job = scope.workspace.job(destination)
    count = scope.workspace.database.run(failures.dismiss, job.id, choice)
    return _said("Done", f"Dismissed {counted(count, 'failure')}.")


def _said(name: str, message: str) -> State[Any]:
    logger.info("%s", message)
    return Completed(name=name, message=message)
