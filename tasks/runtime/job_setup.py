"""From settings to a job that is ready to work on. Whatever is wrong with them shows here."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from db import jobs, recipe_changes
from pagemill.core.environment import Environment, reveal
from pagemill.core.errors import OutageError, SettingsError
from pagemill.kinds import build_kind
from pagemill.kinds.base import Kind
from pagemill.kinds.recipes import Recipe, is_upgrade
from pagemill.runs.summary import command
from pagemill.settings import JobSettings, ModelSettings
from pagemill.source.listing import read_keys
from pagemill.storage.job_stores import Places, absolute, open_places
from tasks import reconcile
from tasks.declaring import declare_job, write_recipe
from tasks.runtime.workspace import Workspace

if TYPE_CHECKING:
    from pagemill.engines.group import EngineGroup

logger = logging.getLogger(__name__)

M = TypeVar("M", bound=ModelSettings)

_GLANCE_SECONDS = 2


@dataclass(frozen=True)
class OpenJob:
    job: jobs.Job
    settings: JobSettings
    """As they hold in this process."""
    places: Places
    kind: Kind
    recipe: Recipe
    engines: Mapping[str, EngineGroup]
    """By stage."""
    keys: list[str] | None = None
    """From `--keys`, which is read only once since it may be a pipe."""


def declare(workspace: Workspace, settings: JobSettings, *, adopt: bool) -> OpenJob:
    """Create or update the job that these settings state in full."""
    settings = absolute(settings)
    places = open_places(settings, workspace.environment)
    keys = read_keys(settings.keys_file, settings.source) if settings.keys_file else None
    earlier = workspace.database.run(jobs.find, settings.destination)
    settings = name_models(settings, earlier.settings if earlier else None, workspace.environment)
    kind, recipe, engines = build_stages(settings, workspace.environment)
    if first := kind.stages[0].model:
        # A default's name is kept too, for a worker that is later given a server instead.
        settings = settings.model_copy(update={"model": first.model})
    job, before = declare_job(workspace, places, settings, kind, recipe, adopt=adopt)
    _warn_of_new_recipe(job, before, recipe)
    return OpenJob(job, settings, places, kind, recipe, engines, keys)


def resume(workspace: Workspace, job: jobs.Job, settings: JobSettings) -> OpenJob:
    """Open a job with the settings that the ledger kept, and this machine's overrides."""
    if job.problem:
        raise SettingsError(
            f"This pagemill cannot use the job's stored settings: {job.problem.rstrip('?.')}. "
            "Use the version that last ran the job, or run the job's own command with this one."
        )
    settings = absolute(settings)
    places = open_places(settings, workspace.environment)
    reconcile.verify(workspace.database, places.destination, job)
    kind, recipe, engines = build_stages(settings, workspace.environment)
    if recipe.hash != job.recipe and is_upgrade(kind.stages, job.stage_recipes):
        write_recipe(places.destination, recipe)
        job, before = workspace.database.run(recipe_changes.change_recipe, job, recipe)
        _warn_of_new_recipe(job, before, recipe)
    if recipe.hash != job.recipe:
        raise SettingsError(
            f"The job's recipe differs here ({', '.join(recipe.differences(job.stage_recipes))}). "
            "Use the version of pagemill that last ran the job, or run the job's own command once "
            "with this one."
        )
    return OpenJob(job, settings, places, kind, recipe, engines)


def _warn_of_new_recipe(job: jobs.Job, before: jobs.Job | None, recipe: Recipe) -> None:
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
    """The recipe needs each model's name, which an attached server can tell."""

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
            patience = _GLANCE_SECONDS if known else settings.patience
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
