"""The servers of one stage: which gets the next request, and when to give up on them all."""

import asyncio
import contextlib
import logging
import resource
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pagemill.core.errors import OutageError, SettingsError
from pagemill.core.messages import Request
from pagemill.engines.client.connection import Link
from pagemill.engines.client.in_flight import Flight
from pagemill.engines.client.throttle import FIRST_LIMIT, HIGHEST_LIMIT
from pagemill.engines.place import Attached, Owned
from pagemill.engines.server import TICK, Server, Shared
from pagemill.engines.wait_queue import Line
from pagemill.settings import ModelSettings

logger = logging.getLogger(__name__)

SPARE_FILES = 512
FROZEN_SECONDS = 5.0


@dataclass(frozen=True, slots=True)
class Seat:
    server: Server
    link: Link
    flight: Flight


class Pool:
    """A slot is held for a whole attempt. A seat, in one server, is held for one request."""

    def __init__(
        self,
        find_places: Callable[[], Sequence[Attached | Owned]],
        settings: ModelSettings,
        canary: Callable[[str], Request],
        patience: float,
    ) -> None:
        self._highest = settings.concurrency or HIGHEST_LIMIT
        cap = asyncio.Semaphore(self._highest)
        self._shared = Shared(settings, canary, cap, self.advance, self._admit)
        self._find_places = find_places
        self.servers: list[Server] = []
        """Empty until the first request, since only a machine that does the work needs GPUs."""
        self.slots = Line(self._take_slot, lambda _: self.free_slot())
        self.seats = Line(self._take_seat, self.free_seat)
        self.engines = Line(self._known_link, lambda _: None)
        self.engine: str | None = None
        """Its name, once a server has come up."""
        self.in_flight = 0
        self.elsewhere = 0
        """Holders of slots who have left a seat, and want no other yet."""
        self._first_limit = settings.concurrency or FIRST_LIMIT
        self._patience = patience
        self._held = 0
        self._copies_proven = False
        self._links: dict[Link, Server] = {}
        self._first_link: Link | None = None
        self._tasks: list[asyncio.Task[None]] = []
        self._failure: Exception | None = None
        self._stopping = asyncio.Lock()
        self._up, self._busy = Stopwatch(), Stopwatch()

    @property
    def running(self) -> bool:
        return bool(self._tasks)

    @property
    def awaited(self) -> bool:
        return bool(self.slots or self.seats or self.engines)

    @property
    def seconds(self) -> tuple[float, float]:
        """How long it has been up, and how long it has had a request inside."""
        return self._up.seconds, self._busy.seconds

    @property
    def limit(self) -> int:
        """Slots whose holders are busy elsewhere, as in saving a result, leave no seat empty."""
        room = sum(server.throttle.limit for server in self.servers if server.ready)
        return min(self._highest, room + min(room, self.elsewhere) or self._first_limit)

    async def wake(self) -> None:
        """Call before any wait in one of the lines."""
        if self._stopping.locked():
            async with self._stopping:
                pass
        if self._failure:
            raise self._failure.with_traceback(None)
        if not self._tasks:
            self._highest = min(self._highest, _allow_sockets(self._highest))
            self._up.start()
            self._tasks = [asyncio.create_task(self._serve()), asyncio.create_task(self._tick())]
        for server in self.servers:
            server.wanted.set()

    async def stop(self) -> None:
        async with self._stopping:
            tasks, self._tasks = self._tasks, []
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await asyncio.gather(*(link.close() for link in self._links))
            await asyncio.gather(*(server.close() for server in self.servers))
            self._links.clear()
            self._failure = self._first_link = None
            self._up.stop()

    def fail(self, error: Exception) -> None:
        """End every wait, now and until `stop`."""
        self._failure = self._failure or error
        for line in (self.slots, self.seats, self.engines):
            line.fail(self._failure)

    def answered(self, seat: Seat) -> None:
        seat.server.answered(seat.flight)
        if isinstance(seat.server.place, Owned) and not self._copies_proven:
            # Copies share their settings, so one that refuses everything from now on is just bad.
            self._copies_proven = True
            for link in filter(None, (server.link for server in self.servers)):
                link.proven = True
        self.advance()

    def has_sound_peer(self, server: Server) -> bool:
        return any(peer.is_sound for peer in self.servers if peer is not server)

    def free_slot(self) -> None:
        self._held -= 1
        self.slots.advance()

    def free_seat(self, seat: Seat) -> None:
        seat.link.flights.remove(seat.flight)
        self.in_flight -= 1
        if not self.in_flight:
            self._busy.stop()

    def _take_slot(self) -> bool | None:
        if self._held >= self.limit:
            return None
        self._held += 1
        return True

    def _take_seat(self) -> Seat | None:
        now = time.monotonic()
        free = [server for server in self.servers if server.has_room(now)]
        if not free or not self._known_link():
            return None
        # A suspect is sent alone, so a tie must not go to the copy that keeps crashing.
        server = min(free, key=lambda s: (s.in_flight / s.throttle.limit, s.place.restarts))
        assert server.link
        seat = Seat(server, server.link, Flight())
        seat.link.flights.add(seat.flight)
        self.in_flight += 1
        self._busy.start()
        return seat

    def _known_link(self) -> Link | None:
        """Nothing is sent until each attached server has been looked at, in case they disagree."""
        settled = not self._failure and all(
            server.tried or isinstance(server.place, Owned) for server in self.servers
        )
        return self._first_link if settled else None

    def advance(self) -> None:
        self.engines.advance()
        self.seats.advance()
        self.slots.advance()

    def _admit(self, link: Link) -> None:
        link.proven |= self._copies_proven
        first = self._first_link = self._first_link or link
        self.engine = first.engine.name
        if link.engine.name != first.engine.name:
            raise SettingsError(
                f"{first.label} runs {first.engine.name} and {link.label} runs {link.engine.name}; "
                "they are prompted differently, so give servers of one kind"
            )

    @property
    def _in_use(self) -> list[Server]:
        return [server for server in self.servers if not server.left_out]

    async def _serve(self) -> None:
        if not self._in_use:
            try:
                places = await asyncio.to_thread(self._find_places)
            except Exception as error:
                self.fail(error)
                return
            self.servers = [Server(place, self._shared) for place in places]
        async with asyncio.TaskGroup() as keeping:
            for server in self._in_use:
                server.wanted.set()
                keeping.create_task(self._keep(server))

    async def _keep(self, server: Server) -> None:
        try:
            await server.keep()
        except OSError as error:
            self.fail(OutageError(f"cannot start {server.place.label}: {error}"))
        except OutageError as error:
            self._leave_out(server, error)
        except Exception as error:
            self.fail(error)
        await server.close()

    def _leave_out(self, server: Server, error: OutageError) -> None:
        """Go on without a copy that was given up, unless it was the last."""
        if len(self.servers) == 1 or not isinstance(server.place, Owned):
            self.fail(error)
            return
        server.left_out = True
        if left := len(self._in_use):
            logger.warning(
                "%s keeps failing and is left out, with %d of %d copies remaining; see %s",
                *(server.place.label, left, len(self.servers), server.place.log),
            )
        else:
            labels = ", ".join(server.place.label for server in self.servers)
            error.args = (f"every copy of the model has failed ({labels}). {error}",)
            self.fail(error)

    async def _tick(self) -> None:
        troubled = 0.0
        while True:
            before = time.monotonic()
            await asyncio.sleep(TICK)
            now = time.monotonic()
            # Time for which this process was frozen says nothing about the servers.
            if now - before > FROZEN_SECONDS:
                continue
            self._watch_links(now)
            if self.seats or self.engines:
                for server in self.servers:
                    server.wanted.set()
            troubled = troubled + now - before if self._is_troubled() else 0.0
            if troubled > self._patience and not self.in_flight:
                reasons = "; ".join(f"{s.place.label}: {s.trouble}" for s in self._in_use)
                self.fail(
                    OutageError(
                        f"no engine has answered for {self._patience:g} s ({reasons}); check it, "
                        "then run the same command again to resume"
                    )
                )
            self.advance()

    def _watch_links(self, now: float) -> None:
        """A link that is lost can still have replies coming."""
        self._links = {link: server for link, server in self._links.items() if link.flights}
        self._links |= {server.link: server for server in self.servers if server.link}
        for link, server in self._links.items():
            server.enforce_timeouts(link, now)

    def _is_troubled(self) -> bool:
        """Whether someone waits, and no server will do. Our own has until its start timeout."""
        waiting = self._held or self.engines
        return bool(waiting and self._in_use) and all(
            server.trouble and (server.ready or isinstance(server.place, Attached))
            for server in self._in_use
        )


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
