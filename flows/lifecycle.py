"""What every flow does around its own work: signals, logs, cancellation and its final state."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from prefect import State, runtime
from prefect.client.orchestration import PrefectClient
from prefect.context import AsyncClientContext
from prefect.states import Cancelled

from flows.api import explained
from flows.logs import logs_in_prefect
from flows.states import CANCELLATION, final_state, is_called_off
from pagemill.core.errors import OutageError, PagemillError
from pagemill.runs.outcome import Outcome
from tasks.pipeline import Companion, carry_out
from tasks.prefect_tasks import PrefectTracker
from tasks.runtime.request import Caller, Order
from tasks.runtime.workspace import Workspace

logger = logging.getLogger(__name__)

WATCH_SECONDS = 2
LINGER_SECONDS = 3
WAIT_FOR_PREFECT = 3600

Ending = Outcome | Exception


@dataclass
class Host:
    """The command that runs a flow in its own process. A deployment's run has none."""

    workspace: Workspace
    caller: Caller
    may_begin: Callable[[], bool]
    ended: Callable[[Ending, State[Any]], None]


host: ContextVar[Host | None] = ContextVar("host", default=None)


class FlowRunScope:
    """What a flow's own work is given."""

    def __init__(self, workspace: Workspace, caller: Caller, client: PrefectClient) -> None:
        self.workspace, self.caller, self.client = workspace, caller, client
        self.id = UUID(runtime.flow_run.get_id())
        self.is_deployed = host.get() is None
        self._tracker = PrefectTracker(str(self.id))
        self._chores: set[asyncio.Task[None]] = set()

    async def carry_out(self, order: Order, companions: Sequence[Companion]) -> Outcome:
        return await carry_out(self.workspace, order, self.caller, self._tracker, companions)

    def meanwhile(self, chore: Awaitable[None]) -> None:
        """Do something that the run neither waits for nor depends on."""

        async def do() -> None:
            try:
                with explained():
                    await chore
            except Exception as error:
                is_bug = not isinstance(error, PagemillError)
                logger.warning("A chore in Prefect was left undone: %s", error, exc_info=is_bug)

        self._chores.add(asyncio.create_task(do()))

    async def watch_for_cancel(self) -> None:
        """Nothing signals a run that a command or the runner started."""
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            with suppress(PagemillError):
                if await self._is_called_off():
                    return self.caller.stop.make(CANCELLATION)

    async def deliverable(self, state: State[Any], patience: float) -> State[Any]:
        """Wait until Prefect is there to hear the state. A cancelled run can take no other."""
        if unfinished := self._chores | self._tracker.task_runs:
            await asyncio.wait(unfinished, timeout=LINGER_SECONDS)
        give_up = time.monotonic() + patience
        while True:
            try:
                called_off = await self._is_called_off()
            except PagemillError as error:
                waits = isinstance(error, OutageError) and not self.caller.stop.reason
                if not waits or time.monotonic() > give_up:
                    return state
                await asyncio.sleep(WATCH_SECONDS)
            else:
                return Cancelled(message=state.message) if called_off else state

    async def _is_called_off(self) -> bool:
        with explained():
            return is_called_off((await self.client.read_flow_run(self.id)).state)


Act = Callable[[FlowRunScope], Awaitable[Outcome | State[Any]]]
Judge = Callable[[Ending], State[Any]]


def conduct(act: Act, judge: Judge = final_state, patience: float = WAIT_FOR_PREFECT) -> State[Any]:
    """The body of every flow. `patience` is how long it waits at its end for Prefect to be back."""
    hosted = host.get()
    if hosted and not hosted.may_begin():
        return Cancelled(message="Prefect answered too late, and the run went on without it.")
    with _surroundings(hosted) as (workspace, caller), logs_in_prefect():

        async def perform() -> State[Any]:
            async with AsyncClientContext.get_or_create() as context:
                scope = FlowRunScope(workspace, caller, context.client)
                ending = await _attempt(act, scope)
                state = ending if isinstance(ending, State) else judge(ending)
                if hosted and not isinstance(ending, State):
                    hosted.ended(ending, state)
                return await scope.deliverable(state, patience)

        return asyncio.run(perform())


async def _attempt(act: Act, scope: FlowRunScope) -> Ending | State[Any]:
    try:
        return await act(scope)
    except Exception as error:
        if scope.is_deployed and not isinstance(error, PagemillError):
            logger.exception("Unexpected error")
        return error


@contextmanager
def _surroundings(hosted: Host | None) -> Iterator[tuple[Workspace, Caller]]:
    if hosted:
        yield hosted.workspace, hosted.caller
    else:
        caller = Caller()
        with caller.stop.on_signals(), Workspace() as workspace:
            yield workspace, caller
