"""How a run's steps are called: as plain functions here, or as tasks in a flow run."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class StepEnd:
    """What a step did, in words that quote no document, and how it ended."""

    message: str
    state: Literal["done", "done with failures", "stopped", "lost", "failed"] = "done"


Step = Callable[[T], Awaitable[StepEnd]]
Steps = Sequence[Step[Any]]


class Tracker:
    """Calls each step and records nothing."""

    flow_run: str | None = None
    """The id of the flow run that the steps belong to."""

    async def run(
        self, step: Step[T], subject: T, after: Steps = (), title: str | None = None
    ) -> None:
        """Call a step. The steps in `after` give it its work, and may still be running."""
        await step(subject)

    def log(self, message: str) -> None:
        """Add a line to the current step's own log, which the terminal does not show."""
