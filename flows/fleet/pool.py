"""Starts and cancels workers' flow runs in a Prefect work pool."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

from prefect import State
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Cancelling

from flows.api import PAGE, as_name
from flows.fleet import worker
from flows.fleet.roster import FleetWorker
from flows.lifecycle import FlowRunScope
from pagemill.core.batches import batched
from pagemill.settings import JobSettings


class WorkPool:
    def __init__(self, scope: FlowRunScope, settings: JobSettings) -> None:
        self._scope, self._client, self._settings = scope, scope.client, settings
        self._deployment: UUID | None = None
        self._started = 0

    async def start(self, assignment: worker.Assignment) -> FleetWorker:
        if self._deployment is None:
            # The job may never have been deployed, or its pool was changed for this run.
            self._deployment = await worker.deploy(
                self._client, self._scope.workspace, self._settings
            )
        number, job = self._started + 1, as_name(self._settings.job_name)
        flow_run = await self._client.create_flow_run_from_deployment(
            self._deployment,
            parameters={"assignment": assignment.model_dump(mode="json", exclude_defaults=True)},
            name=f"{job} run {assignment.run_id} worker {number}",
            # If the reply is lost, asking again does not start a second worker.
            idempotency_key=f"{self._scope.id} {assignment.run_id} {number}",
        )
        self._started = number
        return FleetWorker(flow_run.id, flow_run.name, flow_run.state)

    async def refresh(self, members: Sequence[FleetWorker]) -> None:
        """Read their states, many to a request."""
        for batch in batched(members, PAGE):
            ids = FlowRunFilterId(any_=[member.flow_run for member in batch])
            found = await self._client.read_flow_runs(flow_run_filter=FlowRunFilter(id=ids))
            states = {flow_run.id: flow_run.state for flow_run in found}
            for member in batch:
                member.state = states.get(member.flow_run) or Cancelled(message="It was deleted.")

    async def withdraw(self, member: FleetWorker, why: str) -> None:
        """Cancel a worker that has not joined. If it joins all the same, it is recalled."""
        await self.set_state(member, (Cancelled if member.is_queued else Cancelling)(message=why))

    async def set_state(self, member: FleetWorker, state: State[Any]) -> None:
        with suppress(ObjectNotFound):
            await self._client.set_flow_run_state(member.flow_run, state)
