"""Moving a job to a new recipe while its settings stay as they are."""

from db import jobs
from db.connection import Transaction
from db.jobs import Job
from pagemill.kinds.recipes import Recipe


def change_recipe(tx: Transaction, job: Job, recipe: Recipe) -> tuple[Job, Job | None]:
    """Give the job this recipe, unless another run got there first. Returns as `jobs.declare`."""
    tx.lock(f"job {job.settings.destination}")
    now = jobs.find(tx, job.settings.destination)
    if now and (now.marker, now.recipe) == (job.marker, job.recipe):
        return jobs.declare(tx, now.settings, recipe, now.marker, adopting=now.adopting)
    return now or job, None
