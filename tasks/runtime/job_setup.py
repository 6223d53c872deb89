"""From settings to a job that is ready to work on. Whatever is wrong with them shows here."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from db import jobs
from db.jobs import Job
from pagemill.core import jsontext
from pagemill.core.environment import Environment, reveal
from pagemill.core.errors import OutageError, SettingsError
from pagemill.core.types import Json
from pagemill.destination import checkpoint, ownership
from pagemill.destination.layout import recipe_path
from pagemill.kinds import build_kind
from pagemill.kinds.base import Kind
from pagemill.kinds.recipes import Recipe, is_upgrade
from pagemill.runs.summary import command
from pagemill.settings import JobSettings, ModelSettings
from pagemill.settings.loading import overridden
from pagemill.source.catalogue import Catalogue
from pagemill.source.listing import read_keys
from pagemill.storage import Store
from pagemill.storage.job_stores import JobStores, absolute, open_stores
from tasks import reconcile
from tasks.runtime import checkpoints, failed_start, removal
from tasks.runtime.interruptible import unless_stopped
from tasks.runtime.request import RunControl, RunRequest
from tasks.runtime.workspace import Workspace

if TYPE_CHECKING:
    from pagemill.engines.group import EngineGroup

logger = logging.getLogger(__name__)

M = TypeVar("M", bound=ModelSettings)

_QUICK_PROBE_SECONDS = 2


@dataclass(frozen=True)
class OpenJob:
    job: Job
    settings: JobSettings
    """With this process's overrides."""
    stores: JobStores
    kind: Kind
    recipe: Recipe
    engines: Mapping[str, EngineGroup]
    """By stage."""
    keys: list[str] | None = None
    """From `--keys`, which is read only once since it may be a pipe."""
    catalogue: Catalogue | None = None


def open_job(
    workspace: Workspace, request: RunRequest, control: RunControl, flow_run: str | None
) -> OpenJob:
    """Open the request's job, unless a signal or the time limit comes first."""
    if isinstance(request.job, str):
        job = workspace.job(request.job)
        if not job.marker:
            raise SettingsError(f"The job {job.name} has not run yet. Start a run of it first.")
        settings = overridden(job.settings, request.overrides)
        work = partial(_resume, workspace, job, settings)
    else:
        settings = request.job
        work = partial(_declare, workspace, settings, adopt=request.adopt)
    with failed_start.recorded(workspace, request, flow_run):
        return unless_stopped(work, control.deadlines(settings))


def _declare(workspace: Workspace, settings: JobSettings, *, adopt: bool) -> OpenJob:
    """Create or update the job that these settings state in full."""
    settings = absolute(settings)
    stores = open_stores(settings, workspace.environment)
    keys = read_keys(settings.keys_file, settings.source) if settings.keys_file else None
    catalogue = _catalogue(settings, workspace.environment)
    earlier = workspace.database.run(jobs.find, settings.destination)
    settings = name_models(settings, earlier.settings if earlier else None, workspace.environment)
    kind, recipe, engines = build_stages(settings, workspace.environment)
    if first := kind.stages[0].model:
        # A default's name is kept too, for a worker that is later given a server instead.
        settings = settings.model_copy(update={"model": first.model})
    job, before = _record_job(workspace, stores, settings, kind, recipe, adopt=adopt)
    _warn_of_new_recipe(job, before, recipe)
    return OpenJob(job, settings, stores, kind, recipe, engines, keys, catalogue)


def _catalogue(settings: JobSettings, environment: Environment) -> Catalogue | None:
    return Catalogue(settings.metadata, settings, environment) if settings.metadata else None


def _resume(workspace: Workspace, job: Job, settings: JobSettings) -> OpenJob:
    """Open a job with the settings that the ledger kept, and this machine's overrides."""
    if job.problem:
        raise SettingsError(
            f"This pagemill cannot use the job's stored settings: {job.problem.rstrip('?.')}. "
            "Use the version that last ran the job, or run the job's own command with this one."
        )
    settings = absolute(settings)
    stores = open_stores(settings, workspace.environment)
    reconcile.verify(workspace.database, stores.destination, job)
    kind, recipe, engines = build_stages(settings, workspace.environment)
    if recipe.hash != job.recipe and is_upgrade(kind.stages, job.stage_recipes):
        _write_recipe(stores.destination, recipe)
        job, before = workspace.database.run(jobs.change_recipe, job, recipe)
        _warn_of_new_recipe(job, before, recipe)
    if recipe.hash != job.recipe:
        raise SettingsError(
            f"The job's recipe differs here ({', '.join(recipe.differences(job.stage_recipes))}). "
            "Use the version of pagemill that last ran the job, or run the job's own command once "
            "with this one."
        )
    return OpenJob(job, settings, stores, kind, recipe, engines)


def _warn_of_new_recipe(job: Job, before: Job | None, recipe: Recipe) -> None:
    if before and before.recipe != job.recipe:
        logger.warning(
            "The recipe has changed since the last run (%s). It applies to new and unfinished "
            "work. Older results are now outdated; to redo them: %s",
            ", ".join(recipe.differences(before.stage_recipes)),
            command("backfill", job.settings.destination, "--outdated"),
        )


def build_stages(
    settings: JobSettings, environment: Environment
) -> tuple[Kind, Recipe, dict[str, EngineGroup]]:
    """Return a job's kind, its recipe, and each model stage's engine. Starts nothing."""
    kind = build_kind(settings, environment)
    engines = {}
    for stage in kind.stages:
        if stage.model:
            # Here, since a job without a model should not wait for the HTTP client to load.
            from pagemill.engines.group import EngineGroup

            engines[stage.name] = EngineGroup(
                stage.model,
                stage.launch,
                stage.canary,
                home=environment.home,
                api_key=reveal(environment.api_key),
                patience=settings.patience,
            )
    return kind, Recipe.of(kind.stages), engines


def name_models(
    settings: JobSettings, earlier: JobSettings | None, environment: Environment
) -> JobSettings:
    """Fill in the names of attached servers' models, which the recipe needs."""

    def named(stage: M, before: ModelSettings | None) -> M:
        if not stage.server:
            return stage
        from pagemill.engines.probe import check_offered, offered_model

        if stage.model:
            # A mistyped name must not become the job's recipe and outdate its results.
            if before and before.model != stage.model:
                asyncio.run(check_offered(stage, reveal(environment.api_key)))
            return stage
        known = before.model if before and before.server == stage.server else None
        try:
            patience = _QUICK_PROBE_SECONDS if known else settings.patience
            name = asyncio.run(offered_model(stage, reveal(environment.api_key), patience))
        except OutageError:
            # There may be no work for the server, and then the run can do without it.
            if not known:
                raise
            name = known
        return stage.model_copy(update={"model": name})

    tables = {
        name: named(stage, earlier and getattr(earlier, name))
        for name in ("second_model", "correction")
        if (stage := getattr(settings, name))
    }
    return named(settings, earlier).model_copy(update=tables)


def _record_job(
    workspace: Workspace,
    stores: JobStores,
    settings: JobSettings,
    kind: Kind,
    recipe: Recipe,
    *,
    adopt: bool,
) -> tuple[Job, Job | None]:
    """Record the job in DEST and in the ledger, and return it as it is now and as it was.

    The order is such that the next run can mend a crash at any point.
    """
    database, destination = workspace.database, stores.destination
    earlier = database.run(jobs.find, settings.destination)
    if found := ownership.read(destination):
        ownership.check(found, settings, workspace.ledger_id, adopt=adopt)
    if earlier and not _is_same_job(earlier, settings, found, adopt=adopt):
        earlier = None
    is_emptied = bool(earlier and not adopt and _check_age(workspace, destination, earlier, found))

    # First, so that a DEST which cannot be written to changes nothing in the ledger.
    _write_recipe(destination, recipe)
    if earlier and is_emptied:
        database.run(jobs.publish_everything_again, earlier.id)
    marker = earlier.marker if earlier else ""
    owned = ownership.take(destination, settings, workspace.ledger_id, adopt=adopt, marker=marker)
    adopting = adopt or not (earlier or owned.is_new)
    job, before = database.run(jobs.declare, settings, recipe, owned.marker, adopting=adopting)
    if adopting or is_emptied:
        removal.reconcile_amendments(database, destination, job)
    if adopting:
        reconcile.adopt(database, stores, job, kind.is_record_file)
    elif is_emptied:
        checkpoints.advance(database, destination, job.id)
    return job, before


def _write_recipe(destination: Store, recipe: Recipe) -> None:
    for recipe_hash, body in recipe.files().items():
        if destination.stat(recipe_path(recipe_hash)) is None:
            destination.write(recipe_path(recipe_hash), jsontext.encode(body, indent=True))


def _is_same_job(earlier: Job, settings: JobSettings, found: Json | None, *, adopt: bool) -> bool:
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
