"""What every flow does around its own work: signals, logs, cancellation and its final state."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any
from uuid import UUID

from prefect import State, get_run_logger, runtime
from prefect.client.orchestration import PrefectClient
from prefect.context import AsyncClientContext, FlowRunContext, TaskRunContext
from prefect.exceptions import Pause
from prefect.states import Cancelled

from flows.api import explained
from flows.cli_context import RunResult, cli_context
from flows.labels import Labels, count_labels
from flows.states import asks_to_stop, final_state, suspended
from pagemill.core.errors import OutageError, PagemillError, SettingsError
from pagemill.runs.outcome import Outcome
from pagemill.runs.stopping import StopReason
from tasks.prefect_tasks import PrefectTracker, log_to_prefect
from tasks.runtime.request import RunControl
from tasks.runtime.workspace import Workspace

logger = logging.getLogger(__name__)

WATCH_SECONDS = 2
LINGER_SECONDS = 3
WAIT_FOR_PREFECT = 3600
_LOGGED_PACKAGES = ("pagemill", "db", "tasks", "flows")


class FlowRunScope:
    """What a flow's body is given."""

    def __init__(self, workspace: Workspace, control: RunControl, client: PrefectClient) -> None:
        self.workspace, self.control, self.client = workspace, control, client
        self.id = UUID(runtime.flow_run.get_id())
        self.is_deployed = cli_context.get() is None
        self.tracker = PrefectTracker(str(self.id))
        self._background: set[asyncio.Task[None]] = set()

    def spawn_background(self, chore: Awaitable[None]) -> None:
        """Start something that the run neither waits for nor depends on."""

        async def do() -> None:
            try:
                with explained():
                    await chore
            except Exception as error:
                is_bug = not isinstance(error, PagemillError | TimeoutError)
                cause = str(error) or "Prefect did not answer in time"
                logger.warning("A chore in Prefect was left undone: %s", cause, exc_info=is_bug)

        self._background.add(asyncio.create_task(do()))

    async def watch_for_cancel(self) -> None:
        """Drain when the flow run is cancelled or paused. Nothing sends a signal for those."""
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            with suppress(PagemillError), explained():
                if reason := asks_to_stop((await self.client.read_flow_run(self.id)).state):
                    return self.control.stop.make(reason)

    async def wait_for_api(self, state: State[Any], labels: Labels, patience: float) -> State[Any]:
        """Label the flow run and return the state in which to end, once Prefect answers."""
        if self._background:
            await asyncio.wait(self._background, timeout=LINGER_SECONDS)
        give_up = time.monotonic() + patience
        while True:
            try:
                if labels:
                    with suppress(SettingsError), explained():
                        await self.client.update_flow_run_labels(self.id, labels)
                with explained():
                    return await self._settle(state)
            except PagemillError as error:
                waits = isinstance(error, OutageError) and not self.control.stop.reason
                if not waits or time.monotonic() > give_up:
                    return state
                await asyncio.sleep(WATCH_SECONDS)

    async def _settle(self, state: State[Any]) -> State[Any]:
        """The state in which to end, given any cancellation or pause.

        For a pause it raises `Pause`, which stops Prefect from setting a state of its own.
        """
        flow_run = await self.client.read_flow_run(self.id)
        reason = asks_to_stop(now := flow_run.state)
        if now is None or reason is None:
            return state
        if reason is StopReason.CANCELLATION:
            return Cancelled(message=state.message)
        # Only the runner can resume one. A fleet replaces its paused worker instead.
        resumable = state.is_cancelled() and self.is_deployed and not flow_run.work_pool_name
        if resumable and now.is_scheduled():
            raise Pause(state=now)
        state = suspended(state.message) if resumable else state.model_copy(update={"data": None})
        await self.client.set_flow_run_state(self.id, state, force=True)
        raise Pause(state=state)


def run_flow_body(
    body: Callable[[FlowRunScope], Awaitable[Outcome | State[Any]]],
    to_state: Callable[[RunResult], State[Any]] = final_state,
    patience: float = WAIT_FOR_PREFECT,
) -> State[Any]:
    """Run a flow's body, and return the flow run's final state.

    `to_state` maps an outcome or an error to that state. `patience` is how long to wait at the
    end for Prefect to be back.
    """
    cli = cli_context.get()
    if cli and not cli.take_run():
        return Cancelled(message="Prefect answered too late, and the run went on without it.")

    async def main(workspace: Workspace, control: RunControl) -> State[Any]:
        async with AsyncClientContext.get_or_create() as context:
            scope = FlowRunScope(workspace, control, context.client)
            try:
                ending: RunResult | State[Any] = await body(scope)
            except Exception as error:
                # A command shows the error itself.
                if not cli and not isinstance(error, PagemillError):
                    logger.exception("Unexpected error")
                ending = error
            state = ending if isinstance(ending, State) else to_state(ending)
            if cli and not isinstance(ending, State):
                cli.finish(ending, scope.id, state)
            labels = count_labels(ending) if isinstance(ending, Outcome) else {}
            return await scope.wait_for_api(state, labels, patience)

    with ExitStack() as stack:
        if cli:
            workspace, control = cli.workspace, cli.control
        else:
            control = RunControl()
            stack.enter_context(control.stop.on_signals())
            workspace = stack.enter_context(Workspace())
        with _logs_in_prefect(), _tasks_go_on_when_paused():
            return asyncio.run(main(workspace, control))


def _tasks_go_on_when_paused() -> FlowRunContext:
    """Hide a pause from task runs. Prefect would break off those that save the work in flight."""
    context, name = FlowRunContext.get(), "flow_run_suspension_request"
    assert context is not None
    unasked = FlowRunContext.model_fields[name].get_default(call_default_factory=True)
    return context.model_copy(update={name: unasked})


@contextmanager
def _logs_in_prefect() -> Iterator[None]:
    """Send pagemill's log to the task run that writes it, or else to the flow run."""
    # Prefect's own lines repeat a task run's state, and its tracebacks may quote a document.
    logging.getLogger("prefect.task_runs").setLevel(logging.CRITICAL)
    handler, loggers = _LogForwarder(), list(map(logging.getLogger, _LOGGED_PACKAGES))
    for package in loggers:
        package.setLevel(min(package.getEffectiveLevel(), logging.INFO))
        package.addHandler(handler)
    try:
        yield
    finally:
        for package in loggers:
            package.removeHandler(handler)


class _LogForwarder(logging.Handler):
    """Sends messages without their tracebacks, which may quote a document."""

    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self._flow_logger = get_run_logger()

    def emit(self, record: logging.LogRecord) -> None:
        if TaskRunContext.get():
            log_to_prefect(record.levelno, record.getMessage())
        else:
            self._flow_logger.log(record.levelno, "%s", record.getMessage())
