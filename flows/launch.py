"""Starting a run from a command: as a flow run if Prefect answers, and without Prefect if not.

The flow runs in a thread, so that the command can leave on time however Prefect behaves. Prefect
and the steps are imported late, so that the services can start while they load.
"""

import asyncio
import logging
import threading
import time
from contextlib import suppress
from dataclasses import replace

from tenacity import RetryCallState, Retrying, retry, wait_fixed

from flows.cli_context import CliContext, cli_context
from flows.server import ledger_tag, use_prefect
from pagemill.core.errors import OutageError, PagemillError
from pagemill.core.unicode import printable
from pagemill.runs.outcome import Outcome
from pagemill.settings import JobSettings
from pagemill.settings.choices import BackfillChoice
from tasks.runtime.request import RunControl, RunRequest
from tasks.runtime.workspace import Workspace

logger = logging.getLogger(__name__)

WAIT_TO_BEGIN = 60
WAIT_TO_END = 20
WAIT_WHEN_STOPPED = 4
RETRY_SECONDS = 2
KEYS_SHOWN = 50
LONGEST_REASON = 300


def run_untracked(workspace: Workspace, request: RunRequest, control: RunControl) -> Outcome:
    """Do a run in this thread, with no Prefect at all."""
    from flows.dashboard import Dashboard
    from flows.failure_rate import FailureRate
    from flows.pipeline import execute_run
    from tasks.pipeline import RunHook

    hooks: list[RunHook] = [Dashboard(control.links)]
    if request.purpose != "worker":  # The rate is the whole run's, and a worker does only a part.
        hooks.append(FailureRate())
    return asyncio.run(execute_run(workspace, request, control, None, hooks))


def launch(
    workspace: Workspace, request: RunRequest, settings: JobSettings, control: RunControl
) -> Outcome:
    """Do a run as a flow run if possible. `settings` are those that it will run with."""
    deadlines, stop = control.deadlines(settings), control.stop
    needs_prefect = bool(settings.work_pool) and request.purpose != "plan"
    context = CliContext(workspace, control, request)
    flow = _FlowThread(context, _abridged(request), keeps_trying=needs_prefect)
    is_configured = flow.configure_prefect()
    workspace.open_for_run(deadlines)
    if is_configured:
        flow.start()

    # Wait for the flow to take the run. If it does not in time, take the run here.
    patience = max(WAIT_TO_BEGIN, settings.patience) if needs_prefect else WAIT_TO_BEGIN
    begin_by = time.monotonic() + min(patience, (deadlines.time_limit - time.monotonic()) / 2)
    while flow.is_alive() and not (context.is_taken or stop.reason or time.monotonic() > begin_by):
        flow.join(0.05)
    if context.take_run():
        if needs_prefect and not stop.reason:
            raise OutageError(
                f"The job's workers are started through Prefect, which {flow.trouble} "
                "Run it again once Prefect is back."
            )
        if not stop.reason:
            logger.warning("This run goes on without Prefect, which %s", flow.trouble)
        return run_untracked(workspace, request, control)

    # Wait for the run to end, and then a little longer for Prefect to hear of it.
    while flow.is_alive() and context.ending is None:
        flow.join(0.05)
    seconds = WAIT_WHEN_STOPPED if stop.reason else WAIT_TO_END
    flow.join(max(min(seconds, deadlines.tell_prefect_by - time.monotonic()), 0.1))
    if not isinstance(context.ending, Outcome):
        raise context.ending or PagemillError(f"The run was cut short, as Prefect {flow.trouble}")
    return context.ending


def _abridged(request: RunRequest) -> RunRequest:
    """Shorten a long list of keys, as Prefect takes at most 512 KiB of parameters."""
    choice = request.choice
    if not isinstance(choice, BackfillChoice) or len(choice.key_list) <= KEYS_SHOWN:
        return request
    shown = [*choice.key_list[:KEYS_SHOWN], f"(and {len(choice.key_list) - KEYS_SHOWN:,} more)"]
    return replace(request, choice=choice.model_copy(update={"key_list": shown}))


class _FlowThread(threading.Thread):
    """Calls the flow for a request. It is a daemon, so the command's exit ends its retries."""

    def __init__(self, context: CliContext, request: RunRequest, *, keeps_trying: bool) -> None:
        super().__init__(name="flow", daemon=True)
        self._cli, self._request, self._keeps_trying = context, request, keeps_trying
        self._is_local = False
        self.trouble = "did not answer in time."
        """What went wrong, worded to follow "Prefect"."""

    def configure_prefect(self) -> bool:
        """Point this process at the user's Prefect or the local one. False if that fails."""
        try:
            self._is_local = use_prefect(self._cli.workspace) is not None
        except PagemillError as error:
            self.trouble = str(error)
            return False
        return True

    def run(self) -> None:
        retrying = Retrying(
            wait=wait_fixed(RETRY_SECONDS),
            stop=lambda _: not self._keeps_trying or self._cli.is_taken,
            after=self._note_failure,
            retry_error_callback=lambda _: self._send_final_state(),
        )
        retrying(self._call_flow)
        if self._cli.ending:
            _flush_prefect()

    def _call_flow(self) -> None:
        from prefect import tags
        from prefect.exceptions import Pause

        from flows import jobs

        if self._is_local:
            self._cli.workspace.services.prefect()
        cli_context.set(self._cli)
        with tags(ledger_tag(self._cli.workspace)), suppress(Pause):
            jobs.call(self._request)

    def _note_failure(self, attempt: RetryCallState) -> None:
        error = attempt.outcome.exception() if attempt.outcome else None
        logger.debug("Prefect failed", exc_info=error)
        reason = printable(str(error).partition("\n")[0], LONGEST_REASON) or type(error).__name__
        self.trouble = f"failed: {reason.rstrip('.')}."

    @retry(wait=wait_fixed(RETRY_SECONDS))
    def _send_final_state(self) -> None:
        """Tell Prefect how the run ended after the flow failed to, so it is not left Running."""
        if self._cli.final_state:
            from prefect import get_client

            flow_run, state = self._cli.final_state
            with get_client(sync_client=True) as client:
                client.set_flow_run_state(flow_run, state.model_copy(update={"data": None}), True)


def _flush_prefect() -> None:
    """Send the task runs and logs that Prefect has queued, as the command skips exit hooks."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    for worker in (EventsWorker, APILogWorker):
        with suppress(Exception):
            worker.drain_all(timeout=WAIT_TO_END)
