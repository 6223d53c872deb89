"""Running an order from a command: as a flow run if Prefect answers, and without it if not.

The flow runs in a thread, so that the command can leave on time however Prefect behaves.
"""

import asyncio
import logging
import threading
import time
from contextlib import suppress
from typing import Any
from uuid import UUID

from flows.server import ledger_tag, use_prefect
from pagemill.core.errors import OutageError, PagemillError
from pagemill.runs.budget import DRAIN_SECONDS, end_time
from pagemill.runs.outcome import Outcome
from pagemill.settings import JobSettings
from tasks.runtime.request import Caller, Order
from tasks.runtime.workspace import Workspace

logger = logging.getLogger(__name__)

WAIT_TO_BEGIN = 60
WAIT_TO_END = 20
WAIT_WHEN_STOPPED = 4
RETRY_SECONDS = 2


def run_untracked(workspace: Workspace, order: Order, caller: Caller) -> Outcome:
    from flows.dashboard import Dashboard
    from tasks.pipeline import carry_out

    return asyncio.run(carry_out(workspace, order, caller, None, [Dashboard(caller.links)]))


def launch(workspace: Workspace, order: Order, settings: JobSettings, caller: Caller) -> Outcome:
    """`settings` are those that the order will run with."""
    ends = end_time(settings, caller.started)
    needs_prefect = bool(settings.work_pool) and order.purpose != "plan"
    patience = max(WAIT_TO_BEGIN, settings.patience) if needs_prefect else WAIT_TO_BEGIN
    flow = _FlowThread(workspace, order, caller, insists=needs_prefect)
    try:
        flow.is_local = use_prefect(workspace) is not None
    except PagemillError as error:
        flow.trouble = str(error)
        workspace.open_for_run(caller.stop, ends)
    else:
        workspace.open_for_run(caller.stop, ends)
        flow.start()
    begin_by = time.time() + min(patience, (ends - time.time()) / 2)
    while flow.is_alive() and not flow.turn.locked():
        if caller.stop.reason or time.time() > begin_by:
            break
        flow.join(0.05)
    if flow.turn.acquire(blocking=False):
        if needs_prefect and not caller.stop.reason:
            raise OutageError(
                f"The job's workers are started through Prefect, which {flow.trouble} "
                "Run it again once Prefect is back."
            )
        if not caller.stop.reason:
            logger.warning("This run goes on without Prefect, which %s", flow.trouble)
        return run_untracked(workspace, order, caller)

    while flow.is_alive() and flow.ending is None:
        flow.join(0.05)
    drained_by = caller.stop.at + DRAIN_SECONDS + 1 - time.monotonic()
    hurry = min(WAIT_WHEN_STOPPED, drained_by) if caller.stop.reason else WAIT_TO_END
    flow.join(max(min(hurry, ends - time.time() - 0.7), 0.1))
    if not isinstance(flow.ending, Outcome):
        raise flow.ending or PagemillError(f"The run was cut short, as Prefect {flow.trouble}")
    return flow.ending


class _FlowThread(threading.Thread):
    def __init__(
        self, workspace: Workspace, order: Order, caller: Caller, *, insists: bool
    ) -> None:
        super().__init__(name="flow", daemon=True)
        self._workspace, self._order, self._caller = workspace, order, caller
        self._insists = insists
        self.is_local = False
        self.turn = threading.Lock()
        """Taken by whoever carries out the order: the flow, or the command that gave up on it."""
        self.trouble = "did not answer in time."
        self.ending: Outcome | Exception | None = None
        self._final: tuple[UUID, Any] | None = None

    def run(self) -> None:
        while not self._try_flow() and self._insists and not self.turn.locked():
            time.sleep(RETRY_SECONDS)
        if self.ending:
            _flush_prefect()

    def _try_flow(self) -> bool:
        try:
            self._call_flow()
        except Exception as error:
            logger.debug("Prefect failed", exc_info=True)
            reason = str(error).partition("\n")[0] or type(error).__name__
            self.trouble = f"failed: {reason.rstrip('.')}."
            self._insist_on_final_state()
            return False
        return True

    def _call_flow(self) -> None:
        from prefect import tags

        from flows import jobs, lifecycle

        if self.is_local:
            self._workspace.services.prefect()
        may_begin = lambda: self.turn.acquire(blocking=False)  # noqa: E731
        lifecycle.host.set(lifecycle.Host(self._workspace, self._caller, may_begin, self._ended))
        with tags(ledger_tag(self._workspace)):
            jobs.call(self._order)

    def _ended(self, ending: Outcome | Exception, state: Any) -> None:
        from prefect import runtime

        self._final = (UUID(runtime.flow_run.get_id()), state)
        self.ending = ending

    def _insist_on_final_state(self) -> None:
        """A run that is left Running tells a lie. The command ends this loop by leaving."""
        from prefect import get_client

        while self._final:
            flow_run, state = self._final
            with suppress(Exception), get_client(sync_client=True) as client:
                client.set_flow_run_state(flow_run, state.model_copy(update={"data": None}), True)
                return
            time.sleep(RETRY_SECONDS)


def _flush_prefect() -> None:
    """Task runs and logs are sent in the background, and the command exits without hooks."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    for worker in (EventsWorker, APILogWorker):
        with suppress(Exception):
            worker.drain_all(timeout=WAIT_TO_END)
