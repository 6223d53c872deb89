"""Creates or updates one Prefect deployment."""

from dataclasses import dataclass, field
from typing import Any, Literal
from uuid import UUID

from prefect import Flow
from prefect.client.orchestration import PrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.filters import (
    DeploymentFilter,
    DeploymentFilterName,
    FlowFilter,
    FlowFilterName,
)
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule

from flows.server import POOL_TAG, RUNNER_TAG

Change = Literal["created", "updated", "unchanged"]


@dataclass(frozen=True)
class DeploymentSpec:
    """What a deployment should hold."""

    flow: Flow[..., Any]
    name: str
    ledger_tag: str
    description: str
    parameters: dict[str, Any] = field(default_factory=dict)
    schedule: CronSchedule | None = None
    work_pool: str | None = None
    version: str | None = None

    async def apply(self, client: PrefectClient) -> tuple[UUID, Change]:
        """Create or update it. One that matches is left alone, to keep its scheduled runs."""
        wanted: dict[str, Any] = {
            "description": self.description,
            # By module, as pagemill is installed wherever its flows run.
            "entrypoint": f"{self.flow.fn.__module__}.{self.flow.fn.__name__}",
            "parameters": self.parameters,
            "parameter_openapi_schema": self.flow.parameters.model_dump_for_openapi(),
            "version": self.version,
            "work_pool_name": self.work_pool,
        }
        schedules = [self.schedule] if self.schedule else []
        tags = {POOL_TAG if self.work_pool else RUNNER_TAG, self.ledger_tag}
        found = await find(client, self.flow, self.name)
        if (
            found
            and all(getattr(found, name) == value for name, value in wanted.items())
            and [entry.schedule for entry in found.schedules] == schedules
            and tags <= set(found.tags)
        ):
            return found.id, "unchanged"
        # Carry a pause over, since Prefect makes a changed schedule active again.
        before = found.schedules if found else []
        active = not before or any(entry.active for entry in before)
        made = await client.create_deployment(
            await client.create_flow_from_name(self.flow.name),
            self.name,
            schedules=[DeploymentScheduleCreate(schedule=one, active=active) for one in schedules],
            paused=found.paused if found else None,
            tags=sorted(tags),
            job_variables=found.job_variables if found else None,
            **wanted,
        )
        return made, "updated" if found else "created"


async def find(client: PrefectClient, flow: Flow[..., Any], name: str) -> DeploymentResponse | None:
    by_flow = FlowFilter(name=FlowFilterName(any_=[flow.name]))
    by_name = DeploymentFilter(name=DeploymentFilterName(any_=[name]))
    found = await client.read_deployments(flow_filter=by_flow, deployment_filter=by_name)
    return found[0] if found else None
