"""Keeping a job's dashboard current while it runs, and leaving a copy in DEST."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import count

from flows.dashboard.publisher import Board
from pagemill.core.errors import PagemillError
from pagemill.destination.layout import REVIEW_FILE, run_report_path
from pagemill.reports.dashboard.page import UPDATE_SECONDS, Links, job_page
from pagemill.runs.outcome import Outcome
from tasks.pipeline import RunHook
from tasks.report import report_name
from tasks.runtime.run import Run
from tasks.snapshot import take_snapshot

logger = logging.getLogger(__name__)

FIRST_PAUSE = 2.0
"""A run that is shorter writes its page only once."""
UPDATES_PER_SWEEP = 4
CALL_SECONDS = 20
LAST_CALL_SECONDS, LAST_CALL_AFTER_FAILURE = 5, 1


class Dashboard(RunHook):
    """Nothing that goes wrong in here reaches the run. Outside a flow it only writes the copy."""

    def __init__(self, links: dict[str, str]) -> None:
        self._caller_links = links
        self._links = Links()
        self._board: Board | None = None
        self._is_failing = False

    async def accompany(self, run: Run) -> None:
        if not run.tracker.flow_run:
            return
        async with self._trying(CALL_SECONDS):
            await self._find_links(run)
        pause, is_announced = FIRST_PAUSE, False
        for update in count():
            await asyncio.sleep(pause)
            pause = min(pause * 2, UPDATE_SECONDS)
            async with self._trying(CALL_SECONDS):
                await self._update(run, sweep=update % UPDATES_PER_SWEEP == 0)
                if not is_announced:
                    logger.info("Dashboard: %s", self._caller_links["dashboard"])
                    is_announced = True

    async def conclude(self, run: Run, outcome: Outcome) -> None:
        prefect_seconds = LAST_CALL_AFTER_FAILURE if self._is_failing else LAST_CALL_SECONDS
        async with self._trying(2 * LAST_CALL_SECONDS):
            await self._look_for_review(run)
            snapshot = await run.ledger(take_snapshot, run.job)
            page = job_page(snapshot, self._links)
            path = run_report_path(report_name(outcome), ".md")
            async with self._trying(LAST_CALL_SECONDS):
                await run.io(run.destination.write, path, page.encode(errors="replace"))
            if run.tracker.flow_run:
                async with self._trying(prefect_seconds):
                    if not self._links.ui:
                        await self._find_links(run)
                        page = job_page(snapshot, self._links)
                    self._caller_links["dashboard"] = await self._on(run).show(snapshot, page)
                    await self._on(run).sweep()

    async def _update(self, run: Run, *, sweep: bool) -> None:
        if sweep or self._is_failing:
            await self._look_for_review(run)
            await self._find_links(run)
        snapshot = await run.ledger(take_snapshot, run.job)
        page = job_page(snapshot, self._links)
        self._caller_links["dashboard"] = await self._on(run).show(snapshot, page)
        if sweep:
            await self._on(run).sweep()

    async def _find_links(self, run: Run) -> None:
        destination = run.settings.destination
        self._caller_links["dashboard"] = await self._on(run).link(destination)
        self._links = await self._on(run).links(destination, self._links.review)

    async def _look_for_review(self, run: Run) -> None:
        try:
            # Not `_trying`: trouble with storage says nothing about Prefect.
            found = await asyncio.wait_for(run.io(run.destination.stat, REVIEW_FILE), 1)
        except Exception:
            return
        review = f"{run.settings.destination}/{REVIEW_FILE}" if found else None
        self._links = replace(self._links, review=review)

    def _on(self, run: Run) -> Board:
        self._board = self._board or Board(run.ledger)
        return self._board

    @asynccontextmanager
    async def _trying(self, seconds: float) -> AsyncIterator[None]:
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
