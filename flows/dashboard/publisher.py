"""Writes a ledger's dashboards to Prefect. These calls raise when Prefect fails."""

import asyncio
import contextvars
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from db import jobs, schema
from db.connection import Database, Transaction
from flows.dashboard import artifacts
from flows.dashboard.artifacts import Artifact
from pagemill.core.environment import Environment
from pagemill.reports.dashboard.address import job_key, local_review, overview_key, remember_link
from pagemill.reports.dashboard.health import assess
from pagemill.reports.dashboard.page import Links, job_page, overview_page, summary_line
from pagemill.reports.dashboard.snapshot import Snapshot
from pagemill.runs.summary import tally
from pagemill.settings import JobSettings
from tasks.snapshot import take_overview, take_snapshot

Ledger = Callable[[Callable[[Transaction], Any]], Awaitable[Any]]

LOCK_SECONDS = 12
PLACEHOLDER = "Nothing has run yet. This page fills in once a run begins."


class ArtifactPublisher:
    """Keeps one Markdown artifact for each job, and one for the overview."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._ledger_id: str | None = None
        self._artifacts: dict[str, Artifact] = {}
        self._home = Environment().home

    async def link(self, destination: str) -> str:
        return (await self._artifact(job_key(await self._id(), destination))).url

    async def links(self, destination: str, review: str | None) -> Links:
        overview = await self._artifact(overview_key(await self._id()))
        ui = await artifacts.ui_url()
        return Links(ui, overview.url, await artifacts.forms(destination), review)

    async def show(self, snapshot: Snapshot, page: str) -> str:
        """Write a job's page and return its link, which is new if the old page was deleted."""
        key = job_key(await self._id(), snapshot.settings.destination)
        await self._write(key, summary_line(snapshot), page)
        return self._artifacts[key].url

    async def refresh_all(self) -> None:
        """Write the overview, and each outdated page that no run is updating."""
        ledger_id = await self._id()
        every: list[Snapshot] = await self._ledger(take_overview)
        by_key = {job_key(ledger_id, s.settings.destination): s for s in every}
        found = await artifacts.find(by_key)
        urls = {by_key[key].settings.destination: artifact.url for key, artifact in found.items()}
        levels = tally(Counter(assess(snapshot).level for snapshot in every))
        await self._write(overview_key(ledger_id), f"Jobs: {levels}.", overview_page(every, urls))
        for key, snapshot in by_key.items():
            is_current = key in found and found[key].description == summary_line(snapshot)
            if not is_current and not any(run.flow_run for run in snapshot.running):
                await self._catch_up(snapshot.settings.destination)

    async def _catch_up(self, destination: str) -> None:
        if job := await self._ledger(partial(jobs.find, destination=destination)):
            links = await self.links(destination, local_review(destination))
            snapshot = await self._ledger(partial(take_snapshot, job=job))
            await self.show(snapshot, job_page(snapshot, links))

    async def _id(self) -> str:
        if self._ledger_id is None:
            self._ledger_id = str(await self._ledger(schema.prepare))
        return self._ledger_id

    async def _artifact(self, key: str) -> Artifact:
        if key not in self._artifacts:
            artifact = (await artifacts.find([key])).get(key)
            self._artifacts[key] = artifact = artifact or await self._create(key)
            remember_link(self._home, key, artifact.url)
        return self._artifacts[key]

    async def _create(self, key: str) -> Artifact:
        """Create the artifact under a ledger lock, or two processes could each make one."""
        loop, context = asyncio.get_running_loop(), contextvars.copy_context()

        async def find_or_create() -> Artifact:
            found = (await artifacts.find([key])).get(key)
            return found or await artifacts.create(key, PLACEHOLDER)

        def under_lock(tx: Transaction) -> Artifact:
            tx.lock(key)
            made = context.run(asyncio.run_coroutine_threadsafe, find_or_create(), loop)
            return made.result(LOCK_SECONDS)

        artifact: Artifact = await self._ledger(under_lock)
        return artifact

    async def _write(self, key: str, description: str, page: str) -> None:
        if not await artifacts.update(await self._artifact(key), description, page):
            del self._artifacts[key]
            await artifacts.update(await self._artifact(key), description, page)


async def dashboard_url(database: Database, settings: JobSettings) -> str:
    """Return the job's stable link, creating its dashboard if it has none yet."""
    return await _publisher(database).link(settings.destination)


async def refresh_dashboards(database: Database) -> None:
    """Show what no run has shown, such as a crash, a missed night or a dismissal."""
    await _publisher(database).refresh_all()


def _publisher(database: Database) -> ArtifactPublisher:
    return ArtifactPublisher(lambda query: asyncio.to_thread(lambda: database.run(query)))
