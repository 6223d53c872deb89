"""The steps of a run as Prefect tasks.

Prefect runs a task in this process, and another thread tells the server of its states. So a step
does its work inside its task run, and still does not wait for the server.
"""

import asyncio
import logging
from collections import defaultdict
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any, TypeVar
from uuid import UUID, uuid4

from prefect import State, Task, get_run_logger, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import TaskRunResult
from prefect.context import TagsContext, TaskRunContext
from prefect.exceptions import PrefectSignal
from prefect.states import Completed, Crashed, Failed
from prefect.task_engine import run_task_async

from pagemill.core.errors import PagemillError
from tasks.runtime.tracker import Step, StepEnd, Steps, Tracker

logger = logging.getLogger(__name__)

T = TypeVar("T")

MOST_EDGES = 200
"""How many partitions the graph joins to `publish`. An event's size is limited."""


@dataclass
class _Call:
    """One call of a step, as its task run and its caller share it."""

    title: str
    upstream: list[list[UUID]]
    """The task runs of each step that feeds it. They may grow while it runs."""
    has_begun: bool = False
    error: BaseException | None = None

    def inputs(self) -> list[TaskRunResult]:
        """The task runs of the last of those steps that has any."""
        return [TaskRunResult(id=id_) for id_ in next(filter(None, reversed(self.upstream)), [])]


_call: ContextVar[_Call] = ContextVar("call")


@cache
def as_task(step: Step[T]) -> Task[..., Any]:
    """The step as a task of its name, whose state and last log line say what it did."""

    @task(task_run_name=lambda: _call.get().title, cache_policy=NO_CACHE, persist_result=False)
    @wraps(step)
    async def tracked(*args: Any, **kwargs: Any) -> State[Any]:
        call = _call.get()
        _note_inputs(call)
        call.has_begun = True
        try:
            end = await step(*args, **kwargs)
        except asyncio.CancelledError as error:
            call.error, end = error, StepEnd("The run ended before this step did.", "stopped")
        except Exception as error:
            call.error, end = error, StepEnd(_safe_words(error), "failed")
        _note_inputs(call)
        log_to_prefect(logging.ERROR if end.state == "failed" else logging.INFO, end.message)
        return _state(end)

    return tracked


class PrefectTracker(Tracker):
    """Calls each step as a task. If Prefect cannot start one, the step runs without it."""

    def __init__(self, flow_run: str) -> None:
        self.flow_run = flow_run
        self._task_runs: defaultdict[str, list[UUID]] = defaultdict(list)

    async def run(
        self, step: Step[T], subject: T, after: Steps = (), title: str | None = None
    ) -> None:
        definition, id_ = as_task(step), uuid4()
        if len(known := self._task_runs[step.__name__]) < MOST_EDGES:
            known.append(id_)
        upstream = [self._task_runs[other.__name__] for other in after]
        call = _Call(_encodable(title or definition.name), upstream)
        _call.set(call)
        try:
            # With the flow's tags, each task run would first ask the server about their limits.
            with TagsContext(current_tags=set()):
                parameters = {step.__code__.co_varnames[0]: subject}
                await run_task_async(definition, id_, parameters=parameters, return_type="state")
        except (Exception, PrefectSignal):
            logger.debug("Prefect did not record the task run %r", call.title, exc_info=True)
        if call.error:
            raise call.error
        if not call.has_begun:
            await step(subject)

    def log(self, message: str) -> None:
        if TaskRunContext.get():
            log_to_prefect(logging.INFO, message)


def log_to_prefect(level: int, message: str) -> None:
    """Add a line to the log of the current task run."""
    # A logger of our own, since Prefect's is silenced: its tracebacks may quote a document.
    ours = get_run_logger().getChild("pagemill")  # type: ignore[union-attr]
    ours.setLevel(logging.INFO)
    ours.log(level, "%s", _encodable(message))


def _note_inputs(call: _Call) -> None:
    """Draw the graph's edges. `wait_for` would draw them too, but the steps must overlap."""
    if context := TaskRunContext.get():
        context.task_run.task_inputs["after"] = [*call.inputs()]


def _state(end: StepEnd) -> State[Any]:
    message = _encodable(end.message)
    if end.state == "failed":
        return Failed(message=message, data=PagemillError(message))
    if end.state == "lost":
        return Crashed(message=message)
    name = "Completed" if end.state == "done" else end.state.title().replace(" ", "")
    return Completed(name=name, message=message)


def _safe_words(error: BaseException) -> str:
    """Only our own messages are sure to quote no document."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) if isinstance(error, PagemillError) else type(error).__name__


def _encodable(text: str) -> str:
    """Text that JSON can carry, though it may hold any file's name."""
    return text.encode(errors="replace").decode()
