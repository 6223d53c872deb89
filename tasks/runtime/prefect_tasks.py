"""The steps of a run as Prefect task runs."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any, get_args

from prefect import State, task
from prefect.cache_policies import NO_CACHE
from prefect.context import TagsContext
from prefect.states import Completed, Failed

from pagemill.core.errors import PagemillError
from tasks.runtime.request import Step, Tracker

logger = logging.getLogger(__name__)


class PrefectTracker(Tracker):
    """Shows each step as a task run. The work starts first, so Prefect cannot hold it up."""

    def __init__(self, flow_run: str) -> None:
        self.flow_run = flow_run
        self.task_runs: set[asyncio.Task[None]] = set()
        """Those that have not reached their final states."""
        self._work: dict[str, tuple[Step, asyncio.Future[None]]] = {}

        async def follow(title: str) -> State[Any]:
            step, work = self._work.pop(title)
            await asyncio.wait([work])
            return _final_state(step, work)

        options = task(task_run_name="{title}", cache_policy=NO_CACHE, persist_result=False)
        self._tasks: dict[str, Any] = {
            step: options(follow).with_options(name=step) for step in get_args(Step)
        }

    async def track(self, step: Step, title: str, body: Callable[[], Awaitable[None]]) -> None:
        title = title.encode(errors="replace").decode()  # It may hold any file's name.
        self._work[title] = step, (work := asyncio.ensure_future(body()))
        self.task_runs.add(task_run := asyncio.create_task(self._record(step, title)))
        task_run.add_done_callback(self.task_runs.discard)
        await work

    async def _record(self, step: Step, title: str) -> None:
        try:
            # With the flow's tags, each task run would first ask the server about their limits.
            with TagsContext(current_tags=set()):
                await self._tasks[step](title, return_state=True)
        except Exception:
            self._work.pop(title, None)
            logger.debug("Prefect did not record the task run %r", title, exc_info=True)


def _final_state(step: Step, work: asyncio.Future[None]) -> State[Any]:
    if work.cancelled():
        # Planning has no end of its own: it waits for new documents until the run ends.
        return Completed() if step == "plan" else Completed(name="Stopped")
    error = work.exception()
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if error is None:
        return Completed()
    # Only our own messages are sure to quote no document.
    message = str(error) if isinstance(error, PagemillError) else type(error).__name__
    return Failed(message=message, data=PagemillError(message))
