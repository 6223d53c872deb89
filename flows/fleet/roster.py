"""The workers that a run has asked for, as Prefect and the ledger know them."""

import time
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from prefect import State

from db.liveness import Presence
from db.workers import LEASE_SECONDS

LOSSES_PER_WORKER = 3
LOSS_WINDOW_SECONDS = 3600


@dataclass
class FleetWorker:
    """One worker that the run has asked for."""

    flow_run: UUID
    name: str
    state: State[Any] | None = None
    presence: Presence | None = None
    """None until it has joined the ledger."""
    active_at: float = field(default_factory=time.monotonic)
    """When it was last seen waiting in the pool's queue, or with work to do."""

    @property
    def is_live(self) -> bool:
        return self.presence is not None and self.presence.state == "live"

    @property
    def is_queued(self) -> bool:
        return self.presence is None and (self.state is None or self.state.is_scheduled())

    @property
    def idle_seconds(self) -> float:
        return time.monotonic() - self.active_at

    @property
    def has_vanished(self) -> bool:
        """Whether the ledger has lost it. Its flow run may still say Running."""
        if self.presence is None or self.is_live:
            return False
        return self.presence.state == "lost" or self.presence.silent_seconds > LEASE_SECONDS


class Roster:
    """A run's current workers, and its recent losses."""

    def __init__(self, max_workers: int) -> None:
        self.members: dict[UUID, FleetWorker] = {}
        self.last_loss = ""
        self._allowed_losses = LOSSES_PER_WORKER * max_workers
        self._lost_at: deque[float] = deque()

    def update(self, present: Sequence[Presence], busy: Collection[int], work_waits: bool) -> None:
        """Note what the ledger says of each member, and whether it is idle."""
        by_flow_run = {found.flow_run: found for found in present}
        for member in self.members.values():
            before, member.presence = member.presence, by_flow_run.get(str(member.flow_run))
            if member.presence:
                is_active = before is None or work_waits or member.presence.worker_id in busy
            else:
                is_active = member.is_queued
            if is_active:
                member.active_at = time.monotonic()

    def lose(self, member: FleetWorker, why: str) -> None:
        del self.members[member.flow_run]
        self._lost_at.append(time.monotonic())
        self.last_loss = why

    @property
    def may_replace(self) -> bool:
        """Whether few enough were lost lately. Old losses expire, to suit spot machines."""
        while self._lost_at and self._lost_at[0] < time.monotonic() - LOSS_WINDOW_SECONDS:
            self._lost_at.popleft()
        return len(self._lost_at) < self._allowed_losses
