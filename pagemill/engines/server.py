"""One server of a group: it is kept up while it is wanted, and watched while it holds requests."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from pagemill.core.errors import ReplyError
from pagemill.core.messages import Request
from pagemill.engines.backends.base import Engine
from pagemill.engines.client.connection import ServerConnection
from pagemill.engines.client.http import Client, InFlightRequest
from pagemill.engines.client.request_errors import Busy, RequestError, Silence, backoff
from pagemill.engines.client.server_info import Load, ModelInfo, read_load
from pagemill.engines.client.throttle import Throttle
from pagemill.settings import ModelSettings

logger = logging.getLogger(__name__)

TICK = 0.1
METRICS_SECONDS = 0.4
NO_METRICS_SECONDS = 10.0
OVERTAKING_SECONDS = 1.0
MANY_REQUESTS = 32
"""With more than this in a server, each reply is read less often, to save CPU time."""


@dataclass(frozen=True)
class GroupContext:
    """What a group gives to each of its servers."""

    settings: ModelSettings
    canary: Callable[[str], Request]
    concurrency_cap: asyncio.Semaphore
    on_change: Callable[[], None]
    """Called when a server may have room that it did not have before."""
    on_connect: Callable[[ServerConnection], None]
    """Raises if a server that has come up does not match the others."""


@dataclass(frozen=True, slots=True)
class Route:
    """Where one request is sent."""

    server: "Server"
    connection: ServerConnection
    pending: InFlightRequest


class Server(ABC):
    """What `AttachedServer` and `LocalServer` share. It outlives each of its connections."""

    gpus = restarts = 0
    left_out = False
    """Whether it has been given up for the rest of the run."""

    def __init__(self, label: str, context: GroupContext, has_peers: bool) -> None:
        self.label = label
        self.connection: ServerConnection | None = None
        self.throttle = Throttle(context.settings.concurrency)
        self.load: Load | None = None
        self.last_error: str | None = None
        """What went wrong last, until it has answered again."""
        self.tried = self.starting = False
        self._context, self._settings, self._has_peers = context, context.settings, has_peers
        self._client: Client | None = None
        self._wanted = asyncio.Event()
        self._refusals = 0
        self._resume_at = self._latest_started = 0.0

    @abstractmethod
    async def _open(self) -> ServerConnection:
        """Reach or start the server. Raises a `RequestError` if it is worth trying again."""

    @abstractmethod
    async def _check_recovery(self, new: ServerConnection, last: ServerConnection) -> None:
        """Send a canary if need be, so that a server that is still broken gets no page to blame."""

    @property
    def ready(self) -> bool:
        return self.connection is not None and not self.connection.lost

    @property
    def requests(self) -> int:
        return len(self.connection.in_flight) if self.connection else 0

    def has_room(self, now: float) -> bool:
        return self.ready and now >= self._resume_at and self.requests < self.throttle.limit

    def open_route(self) -> Route:
        assert self.connection
        pending = self.connection.add_request()
        # Longer pauses leave ended replies in their slots, which only an adaptive limit offsets.
        if not self._settings.concurrency:
            pending.pause_share *= min(max(self.requests / MANY_REQUESTS, 1), 3)
        return Route(self, self.connection, pending)

    def wake(self) -> None:
        """Ask `keep_up` to connect, if it is waiting to be needed."""
        self._wanted.set()

    def answered(self, pending: InFlightRequest) -> None:
        self.last_error, self._refusals = None, 0
        if started := pending.started_at:
            self.throttle.answered(started - pending.sent_at, pending.heard_at - started)
        self._context.on_change()

    def passed_canary(self) -> None:
        self.last_error = None

    def request_failed(self, connection: ServerConnection) -> None:  # noqa: B027 (optional)
        """Note that a request has failed here, although the server seems healthy."""

    def is_suspect(self, connection: ServerConnection) -> bool:
        """Whether a crash of `connection` is more likely this server's fault than a request's."""
        return False

    def turned_away(self, busy: Busy) -> float:
        """Send less to a server that is busy. Returns the seconds that the request should wait."""
        self.last_error = f"it is busy ({busy})"
        self.throttle.refused(self.requests)
        now = time.monotonic()
        # Pause it if others can take its load, or if no reply is coming to show that it has room.
        if self._has_peers or not self.requests:
            self._refusals += now >= self._resume_at
            wait = busy.retry_after + backoff(self._refusals)
            self._resume_at = max(self._resume_at, now + wait)
        # Retry-After applies to this server only, so another may be tried at once.
        return 0.0 if self._has_peers else busy.retry_after

    async def keep_up(self) -> None:
        """Connect, and reconnect after each loss. Raises the reason if the run cannot go on."""
        while True:
            await self._wanted.wait()
            self.starting = not self.tried
            try:
                connection = self.connection = await self._connect()
            finally:
                self.starting = False
            self.last_error, self.tried = None, True
            self._context.on_change()
            polling = asyncio.create_task(self._poll_metrics(connection))
            try:
                await self._watch(connection)
            finally:
                polling.cancel()
            self.last_error, self.load = connection.lost, None
            logger.warning("%s is down: %s", connection.label, connection.lost)
            self._wanted.clear()
            self._context.on_change()

    async def _connect(self) -> ServerConnection:
        tries, last = 0, self.connection
        while True:
            try:
                connection = await self._open()
                self._context.on_connect(connection)
                if last:
                    await self._check_recovery(connection, last)
                    logger.info("%s is back", self.label)
                return connection
            except RequestError as error:
                if not self.tried:
                    logger.warning("%s is down: %s", self.label, error)
                self.last_error, self.tried, self.starting = str(error), True, False
                self._context.on_change()
                tries += 1
                self._wanted.clear()
                await asyncio.sleep(backoff(tries + 1, longest=2.0))
            await self._wanted.wait()

    def _new_connection(self, client: Client, engine: Engine, model: ModelInfo) -> ServerConnection:
        return ServerConnection(
            self.label,
            client,
            engine,
            model,
            self._context.canary,
            self._context.concurrency_cap,
            self._settings.stream_timeout,
            proven=bool(self.connection and self.connection.proven),
        )

    def _on_first_token(self, pending: InFlightRequest) -> None:
        if self.connection and pending in self.connection.in_flight:
            self._latest_started = max(self._latest_started, pending.sent_at)
            self.throttle.started(pending.sent_at, pending.heard_at)

    async def _watch(self, connection: ServerConnection) -> None:
        """Return once the connection is lost."""
        while not connection.lost:
            await asyncio.sleep(TICK)
            self._tick(connection)

    def _tick(self, connection: ServerConnection) -> None:
        """Tell the throttle how many requests are streaming and how many are queued."""
        count = len(connection.in_flight)
        unstarted = [pending for pending in connection.in_flight if pending.started_at is None]
        queued = sum(not self._is_overtaken(pending) for pending in unstarted)
        self.throttle.observe(time.monotonic(), time.time(), count, count - len(unstarted), queued)
        self._context.on_change()

    def _is_overtaken(self, pending: InFlightRequest) -> bool:
        """Whether a later request has started. Engines serve in order, so this one is stuck."""
        return self._latest_started > pending.sent_at + OVERTAKING_SECONDS

    def enforce_timeouts(self, connection: ServerConnection, now: float) -> None:
        """Interrupt the requests that are past --stream-timeout or --request-timeout."""
        silence, whole = self._settings.stream_timeout, self._settings.request_timeout
        moving = None
        for pending in connection.in_flight:
            age, quiet = now - pending.sent_at, now - pending.heard_at
            if age > whole and pending.started_at and quiet <= silence:
                message = f"the reply was still not finished after {whole:g} s"
                pending.interrupt(ReplyError("timeout", message))
            elif quiet > min(silence, whole):
                # A queued request may be silent for as long as other replies are moving.
                moving = now - connection.last_progress() < silence if moving is None else moving
                if pending.started_at or self._is_overtaken(pending) or not moving:
                    pending.interrupt(Silence(f"nothing came for {quiet:.0f} s"))
                elif age > whole:
                    pending.interrupt(Busy(f"a request waited {whole:g} s in its queue"))

    async def _poll_metrics(self, connection: ServerConnection) -> None:
        misses = 0
        while True:
            await asyncio.sleep(TICK)
            if connection.in_flight:
                self.load = await read_load(connection.client, connection.engine)
                self.throttle.measured(self.load, len(connection.in_flight))
                misses = 0 if self.load else misses + 1
                await asyncio.sleep(min(NO_METRICS_SECONDS, METRICS_SECONDS * (1 + misses)))
            elif self.load:
                self.load = Load(0, 0)

    async def close(self) -> None:
        if self.connection:
            await self.connection.close()
        await self._release()
        self.connection = self.load = self.last_error = None
        self.tried = False
        self._wanted.clear()

    async def _release(self) -> None:
        """Give up what `_open` acquired."""
        if self._client:
            await self._client.aclose()
        # Only now, so that a close that is cancelled halfway is finished by the next one.
        self._client = None
