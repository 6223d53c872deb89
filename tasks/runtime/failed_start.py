"""Recording a run that fails before it has begun, so that its job does not look healthy."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from db import documents, jobs, runs
from pagemill.core.errors import PagemillError, StoppedEarly
from pagemill.storage.job_stores import absolute
from tasks.runtime.request import RunRequest
from tasks.runtime.workspace import Workspace


@contextmanager
def recorded(
    workspace: Workspace, request: RunRequest, flow_run: str | None = None
) -> Iterator[None]:
    """Record an error from the block as a failed run of the request's job, and re-raise it."""
    try:
        yield
    except Exception as error:
        # A fleet's worker belongs to a run that has begun.
        if request.run_id is None and workspace.has_ledger:
            with suppress(PagemillError):  # The ledger may be the very thing that failed.
                _record(workspace, request, flow_run, error)
        raise


def _record(
    workspace: Workspace, request: RunRequest, flow_run: str | None, error: Exception
) -> None:
    workspace.unchecked_database.interrupt()
    if (job := _job_of(workspace, request)) is None:
        return
    outcome, message = "failed", None
    if isinstance(error, StoppedEarly):
        outcome = "stopped"
    elif isinstance(error, PagemillError):
        message = str(error)
    else:  # Its own words may quote a document.
        message = f"pagemill hit a bug ({type(error).__name__})."
    run_id = workspace.database.run(
        runs.begin, job.id, request.purpose, flow_run, documents.new_claim()
    )
    workspace.database.run(runs.end, run_id, outcome, message, None)


def _job_of(workspace: Workspace, request: RunRequest) -> jobs.Job | None:
    """The request's job, or None if its destination belongs to a different job."""
    if isinstance(request.job, str):
        return workspace.job(request.job)
    settings = absolute(request.job)
    if settings.schedule:  # Nobody watches a scheduled first run, so the job must show up.
        workspace.database.run(jobs.announce, settings)
    job = workspace.database.run(jobs.find, settings.destination)
    return job if job and job.has_corpus_of(settings) else None
