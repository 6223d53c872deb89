"""Putting jobs on a Prefect server, and taking them off."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from prefect import Flow
from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.filters import FlowFilter, FlowFilterName
from prefect.client.schemas.responses import DeploymentResponse
from prefect.exceptions import ObjectLimitReached

from flows import jobs
from flows.api import PAGE
from flows.dashboard import dashboard_url, schedules, urls
from flows.deploy import notifications
from flows.deploy.deployment_spec import Change, DeploymentSpec, find
from flows.deploy.job_file import JobFile
from flows.fleet import worker
from flows.secrets import read_secrets
from flows.server import ledger_tag
from pagemill.core.errors import SettingsError
from pagemill.reports.dashboard.address import job_key
from pagemill.runs.summary import command
from tasks.runtime.workspace import Workspace

_FOLLOW_UP_FLOWS: dict[str, Flow[..., Any]] = {
    "backfill": jobs.backfill,
    "retry": jobs.retry,
    "dismiss": jobs.dismiss,
}


@dataclass(frozen=True)
class Deployed:
    """One job's entry in `deploy --json`."""

    name: str
    destination: str
    change: Change
    deployment_id: UUID
    schedule: str | None
    timezone: str | None
    paused: bool
    next_run: str | None
    url: str
    dashboard: str


class Registry:
    """Manages the deployments and automations of a ledger's jobs."""

    def __init__(self, client: PrefectClient, workspace: Workspace) -> None:
        self._client, self._workspace = client, workspace

    async def deploy(self, job_files: Sequence[JobFile]) -> list[Deployed]:
        """Deploy the jobs. If one of them is refused, none is deployed."""
        existing = await self._deployed_jobs()
        renamed = [name for job in job_files for name in _former_names(job, existing)]
        blocks = [await self._check_references(job) for job in job_files]
        for name in renamed:
            await self.remove(name)
        deployed, known = [], {deployment.name for deployment in existing}
        for job, block in zip(job_files, blocks, strict=True):
            try:
                deployed.append(await self._deploy(job, block))
            except ObjectLimitReached:
                if job.name not in known:  # A job is deployed whole or not at all.
                    await self.remove(job.name)
                raise
        return deployed

    async def remove(self, name: str) -> bool:
        """Delete a job's deployments and return whether it had any. A begun run goes on."""
        await notifications.remove(self._client, name)
        await self._delete(await find(self._client, worker.work, worker.deployment_name(name)))
        for purpose, flow in _FOLLOW_UP_FLOWS.items():
            await self._delete(await find(self._client, flow, f"{name} ({purpose})"))
        await self._delete(found := await find(self._client, jobs.run_job, name))
        return found is not None

    async def _check_references(self, job: JobFile) -> UUID | None:
        """Check that the job's secrets, pool and block exist, and return the block."""
        settings = job.settings
        try:
            await read_secrets(settings.secrets)
            if settings.work_pool:
                await worker.check_pool(self._client, settings.work_pool)
            if settings.notify:
                return await notifications.find_block(self._client, settings.notify)
        except SettingsError as error:
            raise SettingsError(f"{job.path}: {error}") from None
        return None

    async def _deploy(self, job: JobFile, block: UUID | None) -> Deployed:
        client, settings = self._client, job.settings
        dashboard = await dashboard_url(self._workspace.database, settings)
        specs = self._specs(job, await self._dashboard_link(job, dashboard))
        applied = [await spec.apply(client) for spec in specs]
        if settings.work_pool:
            await worker.deploy(client, self._workspace, settings)
        else:
            await self._delete(await find(client, worker.work, worker.deployment_name(job.name)))
        if block:
            await notifications.notify(client, job.name, [id_ for id_, _ in applied], block)
        else:
            await notifications.remove(client, job.name)
        deployment_id, change = applied[0]
        held = await client.read_deployment(deployment_id)
        deployment = await schedules.describe([held.model_dump(mode="json")])
        zone = ZoneInfo(job.schedule.timezone or "UTC") if job.schedule else None
        return Deployed(
            job.name,
            settings.destination,
            change,
            deployment_id,
            job.schedule.cron if job.schedule else None,
            job.schedule.timezone if job.schedule else None,
            deployment.is_paused,
            deployment.due[0].astimezone(zone).isoformat() if deployment.due else None,
            f"{await urls.ui_url()}/deployments/deployment/{deployment_id}",
            dashboard,
        )

    async def _dashboard_link(self, job: JobFile, dashboard: str) -> str:
        link = f"**[Open the job's dashboard]({dashboard})**"
        by_key = await urls.key_url(job_key(self._workspace.ledger_id, job.settings.destination))
        fallback = f"\n\nIf that page was deleted, [its successor]({by_key}) is listed by its key."
        return link + (fallback if by_key != dashboard else "")

    def _specs(self, job: JobFile, link: str) -> list[DeploymentSpec]:
        """Return the job's deployment, followed by its backfill, retry and dismiss."""
        settings, tag = job.settings, ledger_tag(self._workspace)
        own = DeploymentSpec(
            jobs.run_job,
            job.name,
            tag,
            f"Does whatever is new, changed or unfinished in the job.\n\n{link}",
            {"job": settings.model_dump(mode="json", exclude_defaults=True)},
            job.schedule,
            version=str(job.path),
        )
        return [own] + [
            DeploymentSpec(
                flow,
                f"{job.name} ({purpose})",
                tag,
                f"{(flow.description or '').splitlines()[0]}\n\n{link}",
                {"destination": settings.destination},
            )
            for purpose, flow in _FOLLOW_UP_FLOWS.items()
        ]

    async def _deployed_jobs(self) -> list[DeploymentResponse]:
        by_flow = FlowFilter(name=FlowFilterName(any_=[jobs.run_job.name]))
        found: list[DeploymentResponse] = []
        for offset in count(0, PAGE):
            found += await self._client.read_deployments(
                flow_filter=by_flow, offset=offset, limit=PAGE
            )
            if len(found) < offset + PAGE:
                break
        return found

    async def _delete(self, deployment: DeploymentResponse | None) -> None:
        if deployment:
            await self._client.delete_deployment(deployment.id)


def _former_names(job: JobFile, existing: Sequence[DeploymentResponse]) -> list[str]:
    """Return the names that this file deployed the job under before. Refuse other clashes."""
    former = []
    for deployment in existing:
        destination = deployment.parameters.get("job", {}).get("destination")
        same_name = deployment.name == job.name
        if same_name == (destination == job.settings.destination):
            continue
        if deployment.version != str(job.path):
            raise SettingsError(
                f"{job.path} has the {'name' if same_name else 'destination'} of the deployed job "
                f"{deployment.name}, which came from {deployment.version} and writes to "
                f"{destination}. Change it, or first run: "
                f"{command('deploy', '--remove', deployment.name)}"
            )
        if not same_name:
            former.append(deployment.name)
    return former
