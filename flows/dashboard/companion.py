"""Keeping a job's dashboard current."""

import asyncio
from contextlib import suppress

from prefect.client.schemas.actions import ArtifactCreate
from prefect.client.schemas.filters import ArtifactFilter, ArtifactFilterKey
from prefect.context import AsyncClientContext
from prefect.settings import get_current_settings

from db import schema
from db.connection import Database
from flows.pipeline import Companion
from pagemill.dashboard.address import job_key
from pagemill.settings import JobSettings
from tasks.run import Run


async def dashboard_url(database: Database, settings: JobSettings) -> str:
    """The job's stable link. Its dashboard is created if need be, even before its first run."""
    key = job_key(await asyncio.to_thread(database.run, schema.prepare), settings.destination)
    async with AsyncClientContext.get_or_create() as context:
        named = ArtifactFilter(key=ArtifactFilterKey(any_=[key]))
        found = await context.client.read_artifacts(artifact_filter=named, limit=1)
        fresh = ArtifactCreate(key=key, type="markdown", data="This job has not run yet.")
        artifact = found[0] if found else await context.client.create_artifact(fresh)
    return f"{get_current_settings().ui_url}/artifacts/artifact/{artifact.id}"


class Dashboard(Companion):
    def __init__(self, links: dict[str, str]) -> None:
        self._links = links

    async def accompany(self, run: Run) -> None:
        with suppress(Exception):  # The run does not depend on Prefect being up.
            self._links["dashboard"] = await dashboard_url(run.database, run.settings)
