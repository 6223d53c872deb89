"""Writes a ledger's dashboards to Prefect. These calls raise when Prefect fails."""

import asyncio
import contextvars
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from itertools import count
from typing import Any

from db import deployments, failures, jobs, schema
from db.connection import Database, Transaction
from db.jobs import Job
from flows.dashboard import artifacts, rest, schedules, urls
from flows.dashboard.artifacts import Artifact
from flows.server import tag_of_ledger
from pagemill.core.batches import batched
from pagemill.core.environment import Environment
from pagemill.core.types import Json
from pagemill.reports.dashboard import failure_table
from pagemill.reports.dashboard.address import (
    failures_key,
    job_key,
    known_review,
    overview_key,
    remember_link,
)
from pagemill.reports.dashboard.health import assess
from pagemill.reports.dashboard.page import Links, job_page, overview_page, summary_line
from pagemill.reports.dashboard.snapshot import Snapshot
from pagemill.runs.summary import tally
from pagemill.services import LocalServices, pages
from pagemill.settings import JobSettings
from tasks.snapshot import take_overview, take_snapshot

Ledger = Callable[[Callable[[Transaction], Any]], Awaitable[Any]]

LOCK_SECONDS = 12
PLACEHOLDER = "Nothing has run yet. If a run has just begun, reload this page in a few seconds."


class ArtifactPublisher:
    """Keeps a page and a table of failures for each job, and the page of all jobs."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._ledger_id: str | None = None
        self._artifacts: dict[str, Artifact] = {}
        self._home = Environment().home
        self._forms: dict[str, dict[str, str]] = {}
        self._tabled: dict[int, tuple[int, ...]] = {}
        """By job, the counts of failures when this object last wrote their table."""

    async def link(self, destination: str) -> str:
        return (await self._artifact(job_key(await self._id(), destination))).url

    async def overview_link(self) -> str:
        return (await self._artifact(overview_key(await self._id()))).url

    async def read_deployments(self) -> None:
        """Copy the jobs' schedules and pauses from Prefect to the ledger."""
        if found := await schedules.read(tag_of_ledger(await self._id())):
            await self._ledger(lambda tx: deployments.replace(tx, *found))
        self._forms.clear()

    async def show(self, job: Job) -> str:
        """Write a job's page and return its link, which is new if the old page was deleted."""
        snapshot: Snapshot = await self._ledger(partial(take_snapshot, job=job))
        key = job_key(await self._id(), job.settings.destination)
        tables = self._write_failures(job, snapshot, key)
        links = await self._links(job.settings.destination, key, await anext(tables, None))
        summary, page = summary_line(snapshot, links.review), job_page(snapshot, links)
        if not snapshot.running and sum(snapshot.failure_counts) > failure_table.ROWS:
            # If this is cut off before the last table, the odd summary makes the next refresh
            # see the page as stale.
            await self._write(key, f"{summary} Its failures are being listed.", page)
        if not snapshot.running:
            async for _ in tables:
                pass
        await self._write(key, summary, page)
        return self._artifacts[key].url

    async def refresh_all(self) -> None:
        """Write the overview, and each outdated page that no run is updating."""
        ledger_id = await self._id()
        every: list[Snapshot] = await self._ledger(take_overview)
        by_key = {job_key(ledger_id, s.settings.destination): s for s in every}
        found, links = await artifacts.find(by_key), {}
        for key, snapshot in by_key.items():
            destination = snapshot.settings.destination
            links[destination] = found[key].url if key in found else await self.link(destination)
        levels = tally(Counter(assess(snapshot).level for snapshot in every))
        await self._write(overview_key(ledger_id), f"Jobs: {levels}.", overview_page(every, links))
        for key, snapshot in by_key.items():
            destination = snapshot.settings.destination
            summary = summary_line(snapshot, known_review(self._home, destination))
            is_current = key in found and found[key].description == summary
            if is_current or any(run.flow_run for run in snapshot.running):
                continue
            if job := await self._ledger(partial(jobs.find, destination=destination)):
                await self.show(job)

    async def _links(self, destination: str, key: str, failures_url: str | None) -> Links:
        if destination not in self._forms:
            self._forms[destination] = await urls.forms(destination)
        review, served = known_review(self._home, destination), None
        local = LocalServices(self._home).prefect_address()
        if review and "://" not in review and local and local.api_url == rest.api_url():
            served = local.ui_url + pages.offer_review(self._home, key, review)
        ui, overview = await urls.ui_url(), await self.overview_link()
        return Links(ui, overview, self._forms[destination], review, served, failures_url)

    async def _write_failures(self, job: Job, snapshot: Snapshot, key: str) -> AsyncIterator[str]:
        """Write the tables of the job's failures one by one, and yield the link of each."""
        sizes = snapshot.failure_counts
        if snapshot.running and any(sizes) and self._tabled.get(job.id) == sizes:
            yield (await self._artifact(failures_key(key, 1), "table")).url
            return
        number, dashboard = 0, (await self._artifact(key)).url
        if any(sizes):
            async for rows, has_more in self._failure_rows(job):
                number, following = number + 1, None
                if has_more and number < failure_table.MOST_TABLES:
                    following = (await self._artifact(failures_key(key, number + 1), "table")).url
                about = failure_table.heading(snapshot, number, has_more, dashboard, following)
                await self._write(failures_key(key, number), about, rows)
                self._tabled[job.id] = sizes
                yield self._artifacts[failures_key(key, number)].url
                if not following:
                    break
        for surplus in (failures_key(key, n) for n in count(number + 1)):
            if not (found := (await artifacts.find([surplus])).get(surplus)):
                return
            await artifacts.delete(found)
            self._artifacts.pop(surplus, None)

    async def _failure_rows(self, job: Job) -> AsyncIterator[tuple[list[Json], bool]]:
        """Yield the rows of each table, and whether more follow."""
        rows: list[Json] = []
        size = failure_table.ROWS
        failed = await self._ledger(partial(failures.failed_documents, job_id=job.id))
        for ids in batched(failed, 500):
            listed = await self._ledger(partial(failures.listing, document_ids=ids))
            rows += map(failure_table.row, listed)
            while len(rows) > size:
                yield rows[:size], True
                del rows[:size]
        yield rows, False

    async def _id(self) -> str:
        if self._ledger_id is None:
            self._ledger_id = str(await self._ledger(schema.prepare))
        return self._ledger_id

    async def _artifact(self, key: str, kind: str = "markdown") -> Artifact:
        if key not in self._artifacts:
            artifact = (await artifacts.find([key])).get(key)
            self._artifacts[key] = artifact = artifact or await self._create(key, kind)
            if kind == "markdown":
                remember_link(self._home, key, artifact.url)
        return self._artifacts[key]

    async def _create(self, key: str, kind: str) -> Artifact:
        """Create the artifact under a ledger lock, or two processes could each make one."""
        loop, context = asyncio.get_running_loop(), contextvars.copy_context()

        async def find_or_create() -> Artifact:
            found = (await artifacts.find([key])).get(key)
            return found or await artifacts.create(key, kind, PLACEHOLDER)

        def under_lock(tx: Transaction) -> Artifact:
            tx.lock(key)
            made = context.run(asyncio.run_coroutine_threadsafe, find_or_create(), loop)
            return made.result(LOCK_SECONDS)

        artifact: Artifact = await self._ledger(under_lock)
        return artifact

    async def _write(self, key: str, description: str, data: str | list[Json]) -> None:
        kind = "markdown" if isinstance(data, str) else "table"
        if not await artifacts.update(await self._artifact(key, kind), description, data):
            del self._artifacts[key]
            await artifacts.update(await self._artifact(key, kind), description, data)


async def dashboard_url(database: Database, settings: JobSettings) -> str:
    """Return the job's stable link, creating its dashboard if it has none yet."""
    return await _publisher(database).link(settings.destination)


async def refresh_dashboards(database: Database) -> str:
    """Show what happened outside a run, such as a crash or a pause. Returns the overview's link."""
    publisher = _publisher(database)
    await publisher.read_deployments()
    await publisher.refresh_all()
    return await publisher.overview_link()


def _publisher(database: Database) -> ArtifactPublisher:
    return ArtifactPublisher(lambda query: asyncio.to_thread(lambda: database.run(query)))
