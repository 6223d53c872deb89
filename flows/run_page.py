"""What a flow run's own page shows of its job: its name, and the way to the dashboard."""

import asyncio
import logging
from contextlib import suppress
from datetime import datetime
from typing import Self
from zoneinfo import ZoneInfo

from prefect import runtime

from flows.api import as_name
from flows.dashboard import artifacts, dashboard_url, refresh_dashboards, urls
from flows.lifecycle import FlowRunScope
from pagemill.settings import JobSettings
from tasks.pipeline import RunHook
from tasks.runtime.run import Run

logger = logging.getLogger(__name__)

CATCH_UP_SECONDS = 15
LOG_SECONDS = 12
"""The UI asks for a run's state every 5 s, and for its log 5 s later if it was Running."""


def run_name(timezone: str | None = None) -> str:
    """Name the current flow run after its job and its start, in the job's time zone."""
    parameters = runtime.flow_run.parameters
    if given := parameters.get("job"):
        job = JobSettings.model_validate(given)
        name, timezone = job.job_name, job.timezone
    else:
        purpose = str(runtime.flow_run.flow_name).removeprefix("pagemill-")
        folder = parameters["destination"].rstrip("/").rpartition("/")[2]
        name = (runtime.deployment.get_name() or folder).removesuffix(f" ({purpose})")
        name += f" ({purpose}{', dry run' if parameters.get('dry_run') else ''})"
    now = datetime.now().astimezone(ZoneInfo(timezone) if timezone else None)
    return as_name(f"{name} {now:%Y-%m-%d %H:%M %Z}")


class RunPage(RunHook):
    """Links a flow run to its job's dashboard.

    Enter it around the flow's work, and make it a hook of the run if there is one. If no run
    begins, as in a failed start or a dismissal, it brings the dashboard up to date itself.
    """

    def __init__(self, scope: FlowRunScope, job: JobSettings | str) -> None:
        self._scope, self._is_linked = scope, False
        self._destination = job if isinstance(job, str) else job.destination

    async def __aenter__(self) -> Self:
        return self

    async def accompany(self, run: Run) -> None:
        self._is_linked = True
        self._scope.spawn_background(self._introduce(run.settings))

    async def stay_for_log(self) -> None:
        """Keep a short run going until a page that was open from its start shows its log."""
        await self._catch_up()
        self._is_linked = True
        if self._scope.is_deployed:
            await asyncio.sleep(LOG_SECONDS)

    async def __aexit__(self, *_: object) -> None:
        if not (self._is_linked or self._scope.control.stop.reason):
            await self._catch_up()

    async def _catch_up(self) -> None:
        workspace = self._scope.workspace
        # The job may be unknown, or the ledger away. The flow run's own state says so.
        with suppress(Exception):
            workspace.unchecked_database.interrupt()
            async with asyncio.timeout(CATCH_UP_SECONDS):
                job = await asyncio.to_thread(workspace.job, self._destination)
                await self._introduce(job.settings)
                await refresh_dashboards(workspace.database)

    async def _introduce(self, job: JobSettings) -> None:
        scope = self._scope
        scope.control.links["run"] = f"{await urls.ui_url()}/runs/flow-run/{scope.id}"
        url = await dashboard_url(scope.workspace.database, job)
        logger.info("Dashboard: %s", url)
        await artifacts.attach_link(str(scope.id), "The job's dashboard", url)
        if job.timezone and "job" not in runtime.flow_run.parameters:
            # The name was chosen before the ledger could say which zone the job has.
            await scope.client.update_flow_run(scope.id, name=run_name(job.timezone))
