"""Looking for due runs, and starting them."""

import asyncio
import logging
import signal
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from prefect import get_client
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.client.schemas.sorting import FlowRunSort
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings

from db import liveness
from flows.api import explained
from flows.dashboard import refresh_dashboards
from flows.runner.children import RunProcesses
from flows.runner.overlap import decide, occupancy
from flows.server import RUNNER_TAG, ledger_tag
from flows.states import WAITING, skipped, waiting
from flows.sweep import sweep
from pagemill.core.errors import PagemillError
from pagemill.runs.deadlines import KILL_AFTER
from pagemill.runs.stopping import stop_signals
from tasks.runtime.workspace import Workspace

logger = logging.getLogger(__name__)

LOCAL_POLL_SECONDS = 1
REMOTE_POLL_SECONDS = 3
MAINTENANCE_SECONDS = 20
REQUEST_SECONDS = 15


class Runner:
    """Polls Prefect for due flow runs, and starts each in a child process."""

    def __init__(self, workspace: Workspace, is_local: bool) -> None:
        self._workspace, self._tags = workspace, [RUNNER_TAG, ledger_tag(workspace)]
        self._pause = LOCAL_POLL_SECONDS if is_local else REMOTE_POLL_SECONDS
        self._client = get_client(httpx_settings={"timeout": REQUEST_SECONDS})
        self._children = RunProcesses(self._client, workspace)
        self._last_error: str | None = None

    async def serve(self) -> None:
        """Start due runs until SIGTERM, SIGINT or SIGHUP, and then drain them."""
        stopping = asyncio.Event()
        for number in stop_signals():
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        logger.info("Serving the deployments that are tagged %s", " and ".join(self._tags))
        # The next round asks again, and sooner than Prefect's own retries would.
        with temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0}):
            async with self._client:
                loops = [
                    asyncio.create_task(self._repeat(self._poll, self._pause)),
                    asyncio.create_task(self._repeat(self._maintain, MAINTENANCE_SECONDS)),
                ]
                await stopping.wait()
                for loop in loops:
                    loop.cancel()
                await self._drain()

    async def _repeat(self, step: Callable[[], Awaitable[None]], seconds: float) -> None:
        while True:
            await self._try(step)
            await asyncio.sleep(seconds)

    async def _try(self, step: Callable[[], Awaitable[None]]) -> None:
        """Run a step and log its error, unless that is the same as the last one."""
        message = None
        try:
            with explained():
                await step()
        except Exception as error:
            if (message := str(error)) != self._last_error:
                logger.warning("%s", error, exc_info=not isinstance(error, PagemillError))
        self._last_error = message

    async def _poll(self) -> None:
        await self._children.reap()
        by_job: defaultdict[str, list[FlowRun]] = defaultdict(list)
        for flow_run in await self._due():
            if destination := _regular_destination(flow_run):
                by_job[destination].append(flow_run)
            else:
                await self._children.start(flow_run)
        for destination, due in by_job.items():
            await self._start_without_overlap(destination, due)

    async def _due(self) -> list[FlowRun]:
        """Return our flow runs that are due, oldest first."""
        due = {
            "tags": {"all_": self._tags},
            "state": {"type": {"any_": ["SCHEDULED"]}},
            "next_scheduled_start_time": {"before_": datetime.now(UTC)},
        }
        newest = await self._client.read_flow_runs(
            flow_run_filter=FlowRunFilter.model_validate(due),
            sort=FlowRunSort.EXPECTED_START_TIME_DESC,
        )
        # One that was paused and resumed may still be draining.
        busy = {flow_run.id for flow_run in self._children.running}
        return [run for run in reversed(newest) if not run.work_pool_name and run.id not in busy]

    async def _start_without_overlap(self, destination: str, due: Sequence[FlowRun]) -> None:
        database = self._workspace.database
        job = occupancy(
            await asyncio.to_thread(database.run, liveness.of_regular_runs, destination)
        )
        if job == "free" and destination in map(_regular_destination, self._children.running):
            job = "unsure"  # It is just starting, or just ending.
        decision = decide(due, job)
        if decision.start:
            await self._children.start(decision.start)
        for flow_run, why in decision.skip:
            logger.info("Skipping flow run %s. %s", flow_run.id, why)
            await self._client.set_flow_run_state(flow_run.id, skipped(why))
        for flow_run in decision.wait:
            if flow_run.state_name != WAITING:
                state = waiting(flow_run.expected_start_time, "The job's last run has not ended.")
                await self._client.set_flow_run_state(flow_run.id, state)

    async def _maintain(self) -> None:
        await sweep(self._client, self._workspace)
        await refresh_dashboards(self._workspace.database)
        # Prefect shows a deployment as ready only while someone asks for its runs in this way.
        ours = DeploymentFilter.model_validate({"tags": {"all_": self._tags}})
        deployments = await self._client.read_deployments(deployment_filter=ours)
        if ids := [deployment.id for deployment in deployments if not deployment.work_pool_name]:
            await self._client.get_scheduled_flow_runs_for_deployments(ids, limit=1)

    async def _drain(self) -> None:
        self._children.signal(signal.SIGTERM)
        give_up = time.monotonic() + KILL_AFTER
        while self._children.running:
            if time.monotonic() > give_up:
                self._children.signal(signal.SIGKILL)
            await asyncio.sleep(0.1)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._try(self._children.reap), 3)


def _regular_destination(flow_run: FlowRun) -> str | None:
    """Return a regular run's destination. None for a backfill, retry or dismissal."""
    job = flow_run.parameters.get("job")
    return str(job.get("destination")).rstrip("/") if isinstance(job, dict) else None
