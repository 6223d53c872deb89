"""Carrying out an order inside a Prefect flow run."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from prefect import State, get_run_logger, runtime
from prefect.client.orchestration import PrefectClient
from prefect.context import AsyncClientContext
from prefect.states import Cancelled, Completed, Failed

from flows.order import Caller, Order
from flows.pipeline import carry_out
from pagemill.errors import PagemillError
from pagemill.runs.outcome import Outcome
from pagemill.runs.summary import headline
from tasks.prefect_tasks import PrefectTracker
from tasks.workspace import Workspace

CANCELLED = "cancellation"
WATCH_SECONDS = 2
PACKAGES = ("pagemill", "db", "tasks", "flows")


@dataclass
class Host:
    """The command that runs a flow in its own process. A deployment's run has none."""

    workspace: Workspace
    caller: Caller
    may_begin: Callable[[], bool] = lambda: True
    ended: Callable[[Outcome | Exception, State[Any]], None] = lambda ending, state: None


host: ContextVar[Host] = ContextVar("host")


def conduct(order: Order) -> State[Any]:
    """The body of every flow that does a job's work."""
    with _hosted() as hosted, hosted.caller.stop.on_signals(), _logs_in_prefect():
        if not hosted.may_begin():
            return Cancelled(message="Prefect answered too late, and the run went on without it.")
        ending: Outcome | Exception
        try:
            ending = asyncio.run(_tracked(hosted, order))
        except Exception as error:
            ending = error
        hosted.ended(ending, state := final_state(ending))
        if not isinstance(ending, Outcome | PagemillError):
            raise ending
        return state


def final_state(ending: Outcome | Exception) -> State[Any]:
    if not isinstance(ending, Outcome):
        return Failed(message=str(ending), data=PagemillError(str(ending)))
    message = headline(ending)
    if ending.error:
        return Failed(message=f"{ending.error} {message}", data=PagemillError(str(ending.error)))
    if ending.stopped_by in ("signal", CANCELLED):
        return Cancelled(message=message)
    name = "OutOfTime" if ending.stopped_by == "time budget" else ending.ending.title()
    return Completed(name=name.replace(" ", ""), message=message, data=ending.as_json())


@contextmanager
def _hosted() -> Iterator[Host]:
    if hosted := host.get(None):
        yield hosted
    else:
        with Workspace() as workspace:
            yield Host(workspace, Caller())


async def _tracked(hosted: Host, order: Order) -> Outcome:
    flow_run = runtime.flow_run.get_id()
    assert flow_run
    if url := runtime.flow_run.get_flow_run_ui_url():
        hosted.caller.links["run"] = url
    async with AsyncClientContext.get_or_create() as context:
        tracker = PrefectTracker(flow_run)
        watching = asyncio.create_task(_watch_for_cancel(context.client, flow_run, hosted.caller))
        try:
            return await carry_out(hosted.workspace, order, hosted.caller, tracker)
        finally:
            watching.cancel()
            await tracker.settle(0.5)


async def _watch_for_cancel(client: PrefectClient, flow_run: str, caller: Caller) -> None:
    """Nothing signals a run that a command started, and running tasks are never told."""
    while True:
        await asyncio.sleep(WATCH_SECONDS)
        with suppress(Exception):  # The run does not depend on Prefect being up.
            state = (await client.read_flow_run(UUID(flow_run))).state
            if state and (state.is_cancelling() or state.is_cancelled()):
                return caller.stop.make(CANCELLED)


@contextmanager
def _logs_in_prefect() -> Iterator[None]:
    handler, loggers = _Forwarder(logging.INFO), list(map(logging.getLogger, PACKAGES))
    for package in loggers:
        package.setLevel(min(package.getEffectiveLevel(), logging.INFO))
        package.addHandler(handler)
    try:
        yield
    finally:
        for package in loggers:
            package.removeHandler(handler)


class _Forwarder(logging.Handler):
    """Sends messages without their tracebacks, which may quote a document."""

    def __init__(self, level: int) -> None:
        super().__init__(level)
        self._flow_logger = get_run_logger()

    def emit(self, record: logging.LogRecord) -> None:
        self._flow_logger.log(record.levelno, "%s", record.getMessage())
