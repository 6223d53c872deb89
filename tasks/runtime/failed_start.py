"""Recording a run that fails before it has begun, so that its job does not look healthy."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from db import documents, jobs, runs
from pagemill.core.errors import PagemillError, StoppedEarly
from pagemill.storage.job_stores import absolute
from tasks.runtime.request import Order
from tasks.runtime.workspace import Workspace


@contextmanager
def recorded(workspace: Workspace, order: Order, flow_run: str | None = None) -> Iterator[None]:
    """Put an error from within in the ledger as a run of the order's job, and raise it on."""
    try:
        yield
    except Exception as error:
        # A fleet's worker belongs to a run that has begun.
        if order.run_id is None and workspace.has_ledger:
            with suppress(PagemillError):  # The ledger may be the very thing that failed.
                _record(workspace, order, flow_run, error)
        raise


def _record(workspace: Workspace, order: Order, flow_run: str | None, error: Exception) -> None:
    workspace.unchecked_database.interrupt()
    if (job := _job_of(workspace, order)) is None:
        return
    outcome, message = "failed", None
    if isinstance(error, StoppedEarly):
        outcome = "stopped"
    elif isinstance(error, PagemillError):
        message = str(error)
    else:  # Its own words may quote a document.
        message = f"pagemill hit a bug ({type(error).__name__})."
    run_id = workspace.database.run(
        runs.begin, job.id, order.purpose, flow_run, documents.new_claim()
    )
    workspace.database.run(runs.end, run_id, outcome, message, None)


def _job_of(workspace: Workspace, order: Order) -> jobs.Job | None:
    """None for a command that states some other job than its destination has."""
    if isinstance(order.job, str):
        return workspace.job(order.job)
    settings = absolute(order.job)
    if settings.schedule:  # Nobody watches its first run, as they do a typed command's.
        workspace.database.run(jobs.announce, settings)
    job = workspace.database.run(jobs.find, settings.destination)
    return job if job and job.has_corpus_of(settings) else None
