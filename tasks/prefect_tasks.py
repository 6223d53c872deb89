"""The steps of a run as Prefect task runs."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any, get_args

from prefect import task
from prefect.cache_policies import NO_CACHE

from pagemill.errors import PagemillError
from tasks.tracking import Step, Tracker

logger = logging.getLogger(__name__)


class PrefectTracker(Tracker):
    """A step's work starts at once and its task run follows it, so Prefect cannot hold it up."""

    def __init__(self, flow_run: str) -> None:
        self.flow_run = flow_run
        self._work: dict[str, asyncio.Future[None]] = {}
        self._task_runs: set[asyncio.Task[None]] = set()

        async def follow(title: str) -> None:
            await asyncio.wait([work := self._work.pop(title)])
            if not work.cancelled() and (error := work.exception()):
                raise PagemillError(str(error))

        options = task(task_run_name="{title}", cache_policy=NO_CACHE, persist_result=False)
        self._tasks: dict[str, Any] = {
            step: options(follow).with_options(name=step) for step in get_args(Step)
        }

    async def track(self, step: Step, title: str, body: Callable[[], Awaitable[None]]) -> None:
        work = self._work[title] = asyncio.ensure_future(body())
        self._task_runs.add(task_run := asyncio.create_task(self._record(step, title)))
        task_run.add_done_callback(self._task_runs.discard)
        await work

    async def settle(self, seconds: float) -> None:
        """Let the last task runs reach their final states."""
        if self._task_runs:
            await asyncio.wait(self._task_runs, timeout=seconds)

    async def _record(self, step: Step, title: str) -> None:
        try:
            await self._tasks[step](title, return_state=True)
        except Exception:
            self._work.pop(title, None)
            logger.debug("Prefect did not record the task run %r", title, exc_info=True)
