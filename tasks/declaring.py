"""Recording a job in DEST and in the ledger, in an order that a crash at any point cannot spoil."""

from db import jobs
from db.jobs import Job
from pagemill.core import jsontext
from pagemill.core.errors import SettingsError
from pagemill.core.types import Json
from pagemill.destination import checkpoint, ownership
from pagemill.destination.layout import recipe_path
from pagemill.kinds.base import Kind
from pagemill.kinds.recipes import Recipe
from pagemill.settings import JobSettings
from pagemill.storage import Store
from pagemill.storage.job_stores import Places
from tasks import checkpoints, reconcile
from tasks.runtime.workspace import Workspace


def declare_job(
    workspace: Workspace,
    places: Places,
    settings: JobSettings,
    kind: Kind,
    recipe: Recipe,
    *,
    adopt: bool,
) -> tuple[Job, Job | None]:
    """Return the job as it is now and as it was, with a DEST that agrees with the ledger."""
    database, destination = workspace.database, places.destination
    earlier = database.run(jobs.find, settings.destination)
    if found := ownership.read(destination):
        ownership.check(found, settings, workspace.ledger_id, adopt=adopt)
    if earlier and not _continues(earlier, settings, found, adopt=adopt):
        earlier = None
    is_emptied = bool(earlier and not adopt and _check_age(workspace, destination, earlier, found))

    # First, so that a DEST which cannot be written to changes nothing in the ledger.
    write_recipe(destination, recipe)
    if earlier and is_emptied:
        database.run(jobs.publish_everything_again, earlier.id)
    marker = earlier.marker if earlier else ""
    owned = ownership.take(destination, settings, workspace.ledger_id, adopt=adopt, marker=marker)
    adopting = adopt or not (earlier or owned.is_new)
    job, before = database.run(jobs.declare, settings, recipe, owned.marker, adopting=adopting)
    if adopting:
        reconcile.adopt(database, places, job, kind.is_record_file)
    elif is_emptied:
        checkpoints.advance(database, destination, job.id)
    return job, before


def write_recipe(destination: Store, recipe: Recipe) -> None:
    for recipe_hash, body in recipe.files().items():
        if destination.stat(recipe_path(recipe_hash)) is None:
            destination.write(recipe_path(recipe_hash), jsontext.encode(body, indent=True))


def _continues(earlier: Job, settings: JobSettings, found: Json | None, *, adopt: bool) -> bool:
    """Whether these settings are for the job that the ledger has, and not for a new one."""
    if not earlier.marker or earlier.settings.kind != settings.kind:
        return False
    return adopt or earlier.has_corpus_of(settings) or bool(found and found["id"] == earlier.marker)


def _check_age(workspace: Workspace, destination: Store, job: Job, found: Json | None) -> bool:
    """Refuse a DEST of another age than the ledger. Returns True for one that was emptied."""
    database = workspace.database
    if found and found["id"] != job.marker:
        # Earlier versions gave DEST a new id whenever they filled it again.
        if reconcile.has_results(destination):
            raise checkpoints.different_ages(destination, "ledger")
    elif found:
        reconcile.verify(database, destination, job)
        return False
    elif checkpoint.read(destination) != checkpoint.NONE:
        checkpoints.require_same_age(database, destination, job.id)
    if database.run(jobs.needs_destination, job.id):
        raise SettingsError(
            f"{destination.location} has lost its job.json, and the ledger cannot fill it again, "
            "as the text of some results was kept only there. Mount it or put it back. If it is "
            "gone for good, run with --adopt, which infers what is lost again."
        )
    return True
