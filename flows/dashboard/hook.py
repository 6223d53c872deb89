"""Keeping a job's dashboard current while it runs, and leaving a copy in DEST."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import count

from flows.dashboard.publisher import ArtifactPublisher
from pagemill.core.environment import Environment
from pagemill.core.errors import PagemillError
from pagemill.destination.layout import REVIEW_FILE, run_report_path
from pagemill.reports.dashboard.address import known_review, note_review
from pagemill.reports.dashboard.page import UPDATE_SECONDS, Links, job_page
from pagemill.runs.outcome import Outcome
from tasks.pipeline import RunHook
from tasks.report import report_name
from tasks.runtime.run import Run
from tasks.snapshot import take_snapshot

logger = logging.getLogger(__name__)

FIRST_PAUSE = 2.0
"""A run that is shorter writes its page only once."""
UPDATES_PER_REFRESH = 4
CALL_SECONDS = 20
LAST_CALL_SECONDS, LAST_CALL_AFTER_FAILURE = 5, 1


class Dashboard(RunHook):
    """Updates the job's page during a run, and writes a copy to DEST at its end.

    No error in here reaches the run. Outside a flow run it only writes the copy.
    """

    def __init__(self, links: dict[str, str]) -> None:
        self._run_links = links
        self._home = Environment().home
        self._publisher: ArtifactPublisher | None = None
        self._is_failing = False

    async def accompany(self, run: Run) -> None:
        if not run.tracker.flow_run:
            return
        async with self._best_effort(CALL_SECONDS):
            destination = run.settings.destination
            self._run_links["dashboard"] = await self._publisher_for(run).link(destination)
        pause = FIRST_PAUSE
        for update in count():
            await asyncio.sleep(pause)
            pause = min(pause * 2, UPDATE_SECONDS)
            refresh_all = update % UPDATES_PER_REFRESH == 0
            if refresh_all:
                await self._look_for_review(run)
            async with self._best_effort(CALL_SECONDS):
                await self._update(run, refresh_all=refresh_all or self._is_failing)

    async def conclude(self, run: Run, outcome: Outcome) -> None:
        prefect_seconds = LAST_CALL_AFTER_FAILURE if self._is_failing else LAST_CALL_SECONDS
        async with self._best_effort(LAST_CALL_SECONDS):
            await self._look_for_review(run)
            links = Links(review=known_review(self._home, run.settings.destination))
            page = job_page(await run.ledger(take_snapshot, run.job), links)
            path = run_report_path(report_name(outcome), ".md")
            await run.io(run.destination.write, path, page.encode(errors="replace"))
        if run.tracker.flow_run:
            async with self._best_effort(prefect_seconds):
                await self._update(run, refresh_all=True)

    async def _update(self, run: Run, *, refresh_all: bool) -> None:
        publisher = self._publisher_for(run)
        # The job's own page comes first, as a run's end leaves little time.
        self._run_links["dashboard"] = await publisher.show(run.job)
        if refresh_all:
            await publisher.read_deployments()
            await publisher.refresh_all()

    async def _look_for_review(self, run: Run) -> None:
        # Not `_best_effort`: trouble with storage says nothing about Prefect.
        with suppress(Exception):
            found = await asyncio.wait_for(run.io(run.destination.stat, REVIEW_FILE), 1)
            note_review(self._home, run.settings.destination, exists=bool(found))

    def _publisher_for(self, run: Run) -> ArtifactPublisher:
        self._publisher = self._publisher or ArtifactPublisher(run.ledger)
        return self._publisher

    @asynccontextmanager
    async def _best_effort(self, seconds: float) -> AsyncIterator[None]:
        """Limit the block's time and swallow its error. Only the first in a row is a warning."""
        try:
            async with asyncio.timeout(seconds):
                yield
        except Exception as error:
            logger.log(
                logging.DEBUG if self._is_failing else logging.WARNING,
                "The dashboard was not updated: %s",
                str(error) or type(error).__name__,
                exc_info=not isinstance(error, PagemillError | TimeoutError),
            )
            self._is_failing = True
        else:
            self._is_failing = False
