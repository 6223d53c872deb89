"""The flows. Their parameters are the forms in Prefect's UI."""

from datetime import datetime
from typing import Any

from prefect import State, flow, runtime

from flows.conduct import conduct
from flows.order import Order
from pagemill.settings import JobSettings
from pagemill.settings.choices import BackfillChoice, FailureChoice
from pagemill.settings.overrides import Overrides


def _run_name() -> str:
    parameters = runtime.flow_run.parameters
    if job := parameters.get("job"):
        name = JobSettings.model_validate(job).job_name
    else:
        name = parameters["destination"].rstrip("/").rpartition("/")[2]
    # Prefect refuses a name that holds any of these.
    return f"{name} {datetime.now():%Y-%m-%d %H:%M}".translate(dict.fromkeys(b"/%&><", "_"))


@flow(name="pagemill-run", flow_run_name=_run_name, persist_result=False)
def run_job(job: JobSettings, plan_only: bool = False, adopt: bool = False) -> State[Any]:
    """Do whatever is new, changed or unfinished in a job.

    Args:
        job: The job's settings.
        plan_only: Only register and plan, for workers to run.
        adopt: Take over a destination that another ledger wrote.
    """
    return conduct(Order("plan" if plan_only else "run", job, adopt=adopt))


@flow(name="pagemill-retry", flow_run_name=_run_name, persist_result=False)
def retry(
    destination: str, choose: FailureChoice = FailureChoice(), limits: Overrides = Overrides()
) -> State[Any]:
    """Give failures fresh attempts, and run them.

    Args:
        destination: The job's destination.
        choose: Which failures. Leave it empty for all that are not dismissed.
        limits: For this run alone. What is left empty is as in the job.
    """
    return conduct(Order("retry", destination, limits.given(), choice=choose))


@flow(name="pagemill-backfill", flow_run_name=_run_name, persist_result=False)
def backfill(
    destination: str, choose: BackfillChoice = BackfillChoice(), limits: Overrides = Overrides()
) -> State[Any]:
    """Do chosen documents again. Old results stay until their replacements are whole.

    Args:
        destination: The job's destination.
        choose: Which documents.
        limits: For this run alone. What is left empty is as in the job.
    """
    return conduct(Order("backfill", destination, limits.given(), choice=choose))


def call(order: Order) -> None:
    """Run the flow that carries out an order, in this process."""
    if not isinstance(order.job, str):
        run_job(order.job, order.purpose == "plan", order.adopt, return_state=True)
    elif isinstance(order.choice, BackfillChoice):
        backfill(order.job, order.choice, Overrides(**order.overrides), return_state=True)
    elif isinstance(order.choice, FailureChoice):
        retry(order.job, order.choice, Overrides(**order.overrides), return_state=True)
