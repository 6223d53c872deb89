"""What a command shares with the flow that it runs in a thread of its own process."""

import threading
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from uuid import UUID

from pagemill.runs.outcome import Outcome
from tasks.runtime.request import RunControl, RunRequest
from tasks.runtime.workspace import Workspace

if TYPE_CHECKING:
    from prefect import State

RunResult = Outcome | Exception


@dataclass
class CliContext:
    workspace: Workspace
    control: RunControl
    request: RunRequest
    """In full. The flow's parameters may leave out what is too large for Prefect."""
    ending: RunResult | None = None
    final_state: "tuple[UUID, State[Any]] | None" = None
    """The flow run, and the state that Prefect must be told."""
    _taken: threading.Lock = field(default_factory=threading.Lock)

    @property
    def is_taken(self) -> bool:
        return self._taken.locked()

    def take_run(self) -> bool:
        """True only for the first to ask: the flow, or the command that gave up waiting for it."""
        return self._taken.acquire(blocking=False)

    def finish(self, ending: RunResult, flow_run: UUID, state: "State[Any]") -> None:
        """Hand the run's end to the command, before Prefect has been told."""
        self.final_state = flow_run, state
        self.ending = ending


# A flow's parameters are a form in Prefect's UI, so live objects cannot be among them.
cli_context: ContextVar[CliContext | None] = ContextVar("cli_context", default=None)
