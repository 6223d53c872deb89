"""A stage's copies of its model, or its attached servers, as the scheduler sees them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from pagemill.core.errors import OutageError
from pagemill.core.messages import Launch, Request
from pagemill.engines.backends.registry import ENGINES
from pagemill.engines.client.urls import root_url
from pagemill.engines.launch.launcher import Launcher
from pagemill.engines.place import Attached, Owned, own_places
from pagemill.engines.pool import Pool
from pagemill.engines.session import Session
from pagemill.settings import ModelSettings

__all__ = ["EngineGroup", "EngineStats", "Session"]

State = Literal["idle", "starting", "ready", "down"]


@dataclass(frozen=True)
class EngineStats:
    engine: str
    """For attached servers, `openai` until they have said more."""
    state: State
    limit: int
    in_flight: int
    running: int | None
    """With `waiting`, from the engines' metrics. Other workers' requests count too."""
    waiting: int | None
    restarts: int
    gpus: int
    """Those that the copies were given. One that waits or was left out is paid for too."""
    up_seconds: float
    """How long the engine has been held, its start included."""
    busy_seconds: float
    """How long it has had at least one request inside."""
    copies: int = 0
    """Engine processes or attached servers. 0 until the first request."""
    copies_ready: int = 0
    left_out: tuple[str, ...] = ()
    """The copies that were given up, such as `vllm on GPU 3`."""


class EngineGroup:
    """Starts nothing until a session asks, but refuses what the engine cannot honour at once."""

    def __init__(
        self,
        settings: ModelSettings,
        launch: Launch,
        canary: Callable[[str], Request],
        *,
        home: Path,
        api_key: str | None,
        patience: float,
    ) -> None:
        find_places: Callable[[], Sequence[Attached | Owned]]
        if name := settings.engine:
            launcher = Launcher(ENGINES[name], settings, launch, canary(name))
            find_places = partial(own_places, launcher, settings, home)
        else:
            urls = dict.fromkeys(map(root_url, settings.server))
            find_places = [Attached(url, api_key, settings, len(urls) > 1) for url in urls].copy
        self._pool = Pool(find_places, settings, canary, patience)
        self._name: str = settings.engine or "openai"

    @property
    def limit(self) -> int:
        """How many requests it wants in flight now."""
        return self._pool.limit

    def session(self) -> Session:
        """`async with group.session() as model:` is one attempt."""
        return Session(self._pool)

    async def stop(self) -> None:
        """Free the GPUs until the next `ask`. An attached server is only let go of."""
        await self._pool.stop()
        if self._pool.awaited:
            await self._pool.wake()

    async def close(self) -> None:
        closed = OutageError("the engine was stopped")
        self._pool.fail(closed)
        await self._pool.stop()
        self._pool.fail(closed)

    def stats(self) -> EngineStats:
        pool = self._pool
        servers = pool.servers
        loads = [server.load for server in servers if server.load]
        return EngineStats(
            pool.engine or self._name,
            self._state(),
            pool.limit,
            pool.in_flight,
            sum(load.running for load in loads) if loads else None,
            sum(load.waiting for load in loads) if loads else None,
            sum(server.place.restarts for server in servers),
            sum(server.place.gpus for server in servers),
            *pool.seconds,
            copies=len(servers),
            copies_ready=sum(server.ready for server in servers),
            left_out=tuple(server.place.label for server in servers if server.left_out),
        )

    def _state(self) -> State:
        servers = self._pool.servers
        if not self._pool.running:
            return "idle"
        if any(server.ready for server in servers):
            return "ready"
        return "starting" if not servers or any(server.starting for server in servers) else "down"
