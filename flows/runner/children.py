"""The processes of the runs that the runner has started."""

import logging
import subprocess
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from uuid import UUID

from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.responses import SetStateStatus
from prefect.exceptions import ObjectNotFound
from prefect.states import Crashed, Pending

from flows import sweep
from flows.states import is_called_off, waiting
from pagemill.core.import_path import python_module
from tasks.runtime.workspace import Workspace

logger = logging.getLogger(__name__)

FALSE_STARTS = 3


@dataclass
class RunProcess:
    flow_run: FlowRun
    process: subprocess.Popen[bytes] | None = None
    """None if Prefect's answer to the claim was lost."""

    @property
    def is_alive(self) -> bool:
        return self.process is not None and self.process.poll() is None


class RunProcesses:
    """Starts, signals and reaps the processes of flow runs."""

    def __init__(self, client: PrefectClient, workspace: Workspace) -> None:
        self._client, self._workspace = client, workspace
        self._children: dict[UUID, RunProcess] = {}
        self._false_starts = Counter[UUID]()

    @property
    def running(self) -> list[FlowRun]:
        return [child.flow_run for child in self._children.values() if child.is_alive]

    async def start(self, flow_run: FlowRun) -> None:
        if flow_run.id in self._children:
            return
        child = self._children[flow_run.id] = RunProcess(flow_run)
        # Prefect grants this once, so two runners never start the same run.
        status = (await self._client.set_flow_run_state(flow_run.id, Pending())).status
        if status != SetStateStatus.ACCEPT:
            del self._children[flow_run.id]
            return
        logger.info("Starting flow run %s", flow_run.id)
        command = python_module("flows.runner.child", str(flow_run.id))
        child.process = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def signal(self, number: int) -> None:
        for child in self._children.values():
            if child.process:
                child.process.send_signal(number)

    async def reap(self) -> None:
        """Give each ended process's flow run the state that it could not report itself."""
        for child in [child for child in self._children.values() if not child.is_alive]:
            with suppress(ObjectNotFound):
                await self._set_final_state(
                    child, await self._client.read_flow_run(child.flow_run.id)
                )
            del self._children[child.flow_run.id]

    async def _set_final_state(self, child: RunProcess, flow_run: FlowRun) -> None:
        state = flow_run.state
        if state is None or state.is_final() or state.is_scheduled() or state.is_paused():
            return
        if child.process is None and not state.is_pending():
            return  # Another runner has it.
        if found := await sweep.process_of(self._workspace, flow_run):
            await sweep.end(self._client, flow_run, sweep.last_state(found))
            return
        # It did nothing yet. An outage of Prefect, or `down`, is no reason to lose a night.
        self._false_starts[flow_run.id] += 1
        if self._false_starts[flow_run.id] < FALSE_STARTS and not is_called_off(state):
            again = waiting(flow_run.expected_start_time, "Its process ended before it began.")
            await self._client.set_flow_run_state(flow_run.id, again, force=True)
        else:
            message = "Its process ended before the run began. The runner's log says why."
            await sweep.end(self._client, flow_run, Crashed(message=message))
