"""The servers of one stage: which one gets the next request, and when to give up on them all.

A request goes from a `Session`, through the `ServerConnection` that this group chooses for it, to
the HTTP `Client`. Three limits apply on the way:

- `EngineGroup.limit` bounds the attempts that use the model at once, over all servers.
- Each server's `Throttle` bounds the requests in that server.
- `--concurrency` bounds all open requests. It is checked last, so that canaries count too.
"""

import asyncio
import contextlib
import logging
import math
import resource
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from pagemill.core.errors import OutageError, SettingsError
from pagemill.core.messages import Launch, Request
from pagemill.engines.attached import attached_servers
from pagemill.engines.backends.registry import engine_named
from pagemill.engines.client.connection import ServerConnection
from pagemill.engines.client.throttle import FIRST_LIMIT, HIGHEST_LIMIT
from pagemill.engines.launch.launcher import Launcher
from pagemill.engines.local import local_servers
from pagemill.engines.server import TICK, GroupContext, Route, Server
from pagemill.engines.session import Session
from pagemill.engines.wait_queue import WaitQueue
from pagemill.settings import ModelSettings

__all__ = ["EngineGroup", "EngineStats", "Session"]

logger = logging.getLogger(__name__)

SPARE_FILES = 512
FROZEN_SECONDS = 5.0
GIVEN_UP_SECONDS = 300

State = Literal["idle", "starting", "ready", "down"]


@dataclass(frozen=True)
class EngineStats:
    """A snapshot of a group, for progress reports and the dashboard."""

    engine: str
    """For attached servers, `openai` until they have said which engine they run."""
    state: State
    limit: int
    in_flight: int
    running: int | None
    """With `waiting`, from the engines' metrics. Other workers' requests count too."""
    waiting: int | None
    restarts: int
    gpus: int
    """The GPUs of all copies, since one that waits or was left out is paid for too."""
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
    """Runs a stage's copies of its model, or attaches to its servers, and shares out requests.

    Nothing starts until a session asks, but settings that the engine cannot honour are refused at
    once. `canary` makes a tiny request for an engine's name. `patience` is how many seconds all
    servers may be down before the run ends.
    """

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
        self._highest_limit = settings.concurrency or HIGHEST_LIMIT
        self._first_limit = settings.concurrency or FIRST_LIMIT
        cap = asyncio.Semaphore(self._highest_limit)
        context = GroupContext(settings, canary, cap, self._advance_queues, self._check_same_engine)
        self._make_servers: Callable[[], Sequence[Server]]
        if name := settings.engine:
            launcher = Launcher(engine_named(name), settings, launch, canary(name))
            self._make_servers = partial(local_servers, launcher, context, home)
        else:
            self._make_servers = partial(attached_servers, context, api_key)
        self._is_local = bool(settings.engine)
        self._engine_name: str = settings.engine or "openai"
        self._patience = patience
        # Empty until the first request, since only a machine that does the work needs GPUs.
        self._servers: Sequence[Server] = []
        self._connections: dict[ServerConnection, Server] = {}
        self._first_connection: ServerConnection | None = None

        self._attempt_queue = WaitQueue(self._try_admit_attempt, lambda _: self._free_attempt())
        self._request_queue = WaitQueue(self._try_route, self._close_route)
        self._connection_queue = WaitQueue(self._try_connection, lambda _: None)
        self._queues = (self._connection_queue, self._request_queue, self._attempt_queue)
        self._attempts = self._requests = 0
        self._between_requests: set[Session] = set()

        self._tasks: list[asyncio.Task[None]] = []
        self._failure: Exception | None = None
        self._failed_at = math.inf
        self._stopping = asyncio.Lock()
        self._up, self._busy = Stopwatch(), Stopwatch()

    @property
    def limit(self) -> int:
        """How many attempts may use the model at once, now."""
        room = sum(server.throttle.limit for server in self._servers if server.ready)
        # An attempt that is between requests, as when it saves its result, takes up no room.
        wanted = room + min(room, len(self._between_requests))
        return min(self._highest_limit, wanted or self._first_limit)

    def session(self) -> Session:
        """Begin one attempt, as in `async with group.session() as model:`."""
        return Session(self)

    async def stop(self) -> None:
        """Free the GPUs until the next request. Attached servers are only disconnected."""
        await self._shut_down()
        if any(self._queues):
            await self.ensure_running()

    def has_given_up(self, error: OutageError) -> bool:
        """Whether this error is the outage for which the group has stopped trying."""
        return error is self._failure

    async def retry_if_due(self) -> None:
        """Start afresh some minutes after giving up, for a run that has gone on without it."""
        is_due = time.monotonic() > self._failed_at + GIVEN_UP_SECONDS
        if is_due and isinstance(self._failure, OutageError):
            self._failed_at = math.inf
            await self.stop()

    async def close(self) -> None:
        """Stop for good. Whoever waits, or asks later, gets an `OutageError`."""
        closed = OutageError("the engine was stopped")
        self.fail(closed)
        await self._shut_down()
        self.fail(closed)

    def stats(self) -> EngineStats:
        servers = self._servers
        loads = [server.load for server in servers if server.load]
        return EngineStats(
            engine=self._engine_name,
            state=self._state(),
            limit=self.limit,
            in_flight=self._requests,
            running=sum(load.running for load in loads) if loads else None,
            waiting=sum(load.waiting for load in loads) if loads else None,
            restarts=sum(server.restarts for server in servers),
            gpus=sum(server.gpus for server in servers),
            up_seconds=self._up.seconds,
            busy_seconds=self._busy.seconds,
            copies=len(servers),
            copies_ready=sum(server.ready for server in servers),
            left_out=tuple(server.label for server in servers if server.left_out),
        )

    def _state(self) -> State:
        servers = self._servers
        if not self._tasks:
            return "idle"
        if any(server.ready for server in servers):
            return "ready"
        return "starting" if not servers or any(server.starting for server in servers) else "down"

    # What a session calls.

    async def ensure_running(self) -> None:
        """Start the servers if they are stopped, or raise the error that ended the group."""
        if self._stopping.locked():
            async with self._stopping:
                pass
        if self._failure:
            raise self._failure.with_traceback(None)
        if not self._tasks:
            self._highest_limit = min(self._highest_limit, _allow_sockets(self._highest_limit))
            self._up.start()
            self._tasks = [asyncio.create_task(self._serve()), asyncio.create_task(self._monitor())]
        for server in self._servers:
            server.wake()

    async def any_connection(self) -> ServerConnection:
        """Wait for a connection that tells which engine and model the servers run."""
        await self.ensure_running()
        return await self._connection_queue.wait()

    async def begin_attempt(self) -> None:
        """Wait until fewer than `limit` attempts use the model."""
        await self.ensure_running()
        await self._attempt_queue.wait()

    def end_attempt(self, session: Session) -> None:
        self._between_requests.discard(session)
        self._free_attempt()

    async def begin_request(self, session: Session) -> Route:
        """Wait until a server has room for one more request."""
        await self.ensure_running()
        self._between_requests.discard(session)
        return await self._request_queue.wait()

    def end_request(self, session: Session, route: Route) -> None:
        self._close_route(route)
        self._between_requests.add(session)

    def fail(self, error: Exception) -> None:
        """End every wait with `error`, now and until the group is stopped."""
        if not self._failure:
            self._failure, self._failed_at = error, time.monotonic()
        for queue in self._queues:
            queue.fail(self._failure)

    # What the queues hand out. Each `_try` method gives None if the waiter must go on waiting.

    def _advance_queues(self) -> None:
        for queue in self._queues:
            queue.advance()

    def _try_admit_attempt(self) -> bool | None:
        if self._attempts >= self.limit:
            return None
        self._attempts += 1
        return True

    def _free_attempt(self) -> None:
        self._attempts -= 1
        self._attempt_queue.advance()

    def _try_route(self) -> Route | None:
        now = time.monotonic()
        free = [server for server in self._servers if server.has_room(now)]
        if not free or not self._try_connection():
            return None
        self._requests += 1
        self._busy.start()
        # A page suspected of a crash is sent alone, so a tie must not go to a copy that crashes.
        return min(free, key=lambda s: (s.requests / s.throttle.limit, s.restarts)).open_route()

    def _close_route(self, route: Route) -> None:
        route.connection.remove_request(route.pending)
        self._requests -= 1
        if not self._requests:
            self._busy.stop()

    def _try_connection(self) -> ServerConnection | None:
        # Nothing is sent until each attached server has been tried, in case they disagree.
        all_tried = self._is_local or all(server.tried for server in self._servers)
        return self._first_connection if all_tried and not self._failure else None

    def _check_same_engine(self, new: ServerConnection) -> None:
        first = self._first_connection = self._first_connection or new
        self._engine_name = first.engine.name
        if new.engine.name != first.engine.name:
            raise SettingsError(
                f"{first.label} runs {first.engine.name} and {new.label} runs {new.engine.name}; "
                "they are prompted differently, so give servers of one kind"
            )

    # The two background tasks: `_serve` keeps the servers up, and `_monitor` watches the clock.

    @property
    def _in_use(self) -> list[Server]:
        return [server for server in self._servers if not server.left_out]

    async def _serve(self) -> None:
        if not self._in_use:
            try:
                self._servers = await asyncio.to_thread(self._make_servers)
            except Exception as error:
                self.fail(error)
                return
        async with asyncio.TaskGroup() as tasks:
            for server in self._in_use:
                server.wake()
                tasks.create_task(self._keep_up(server))

    async def _keep_up(self, server: Server) -> None:
        try:
            await server.keep_up()
        except OSError as error:
            self.fail(OutageError(f"cannot start {server.label}: {error}"))
        except Exception as error:
            self.fail(error)
        await server.close()

    async def _monitor(self) -> None:
        """Enforce the requests' timeouts, and fail once an outage has outlasted `patience`."""
        outage_seconds = 0.0
        while True:
            before = time.monotonic()
            await asyncio.sleep(TICK)
            now = time.monotonic()
            # Time for which this process was frozen says nothing about the servers.
            if now - before > FROZEN_SECONDS:
                continue
            # A lost connection is kept for as long as replies may still come over it.
            self._connections = {c: s for c, s in self._connections.items() if c.in_flight}
            self._connections |= {s.connection: s for s in self._servers if s.connection}
            for connection, server in self._connections.items():
                server.enforce_timeouts(connection, now)
            if self._request_queue or self._connection_queue:
                for server in self._servers:
                    server.wake()
            outage_seconds = outage_seconds + now - before if self._is_in_outage() else 0.0
            if outage_seconds > self._patience and not self._requests:
                reasons = "; ".join(f"{s.label}: {s.last_error}" for s in self._in_use)
                self.fail(
                    OutageError.with_remedy(
                        f"no engine has answered for {self._patience:g} s ({reasons})",
                        "check it, then run the same command again to resume",
                    )
                )
            self._advance_queues()

    def _is_in_outage(self) -> bool:
        """Whether someone is waiting and every server is failing."""
        waiting = self._attempts or self._connection_queue
        # A copy that is restarting does not count, since it has until its start timeout.
        return bool(waiting and self._in_use) and all(
            server.last_error and (server.ready or not self._is_local) for server in self._in_use
        )

    async def _shut_down(self) -> None:
        async with self._stopping:
            tasks, self._tasks = self._tasks, []
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await asyncio.gather(*(connection.close() for connection in self._connections))
            await asyncio.gather(*(server.close() for server in self._servers))
            self._connections.clear()
            self._failure = self._first_connection = None
            self._up.stop()


class Stopwatch:
    def __init__(self) -> None:
        self._total = 0.0
        self._since: float | None = None

    @property
    def seconds(self) -> float:
        return self._total + (0 if self._since is None else time.monotonic() - self._since)

    def start(self) -> None:
        if self._since is None:
            self._since = time.monotonic()

    def stop(self) -> None:
        self._total, self._since = self.seconds, None


def _allow_sockets(count: int) -> int:
    """Raise the limit on open files, which is often 1024, and say how many sockets fit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = count + SPARE_FILES
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return count
    with contextlib.suppress(OSError, ValueError):
        wanted = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
        soft = wanted
    return max(soft - SPARE_FILES, soft // 2)
