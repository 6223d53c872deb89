"""The seam between a run's steps and whoever watches them."""

from collections.abc import Awaitable, Callable
from typing import Literal

Step = Literal["discover", "select", "plan", "work", "publish", "report"]


class Tracker:
    """Runs steps as they are. A flow's tracker makes each a Prefect task run."""

    flow_run: str | None = None
    """The id of the flow run that the steps belong to."""

    async def track(self, step: Step, title: str, body: Callable[[], Awaitable[None]]) -> None:
        await body()
