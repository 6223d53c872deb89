"""One server: kept up for as long as it is wanted, and watched while requests are inside it."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from pagemill.core.errors import ReplyError
from pagemill.core.messages import Request
from pagemill.engines.client.connection import Link
from pagemill.engines.client.in_flight import Flight
from pagemill.engines.client.request_errors import Busy, Setback, Silence, backoff
from pagemill.engines.client.server_info import Load, read_load
from pagemill.engines.client.throttle import Throttle
from pagemill.engines.place import Attached, Owned
from pagemill.settings import ModelSettings

logger = logging.getLogger(__name__)

TICK = 0.1
METRICS_SECONDS = 0.4
NO_METRICS_SECONDS = 10.0
OVERTAKING_SECONDS = 1.0
FAULTS_TO_RESTART = 20
"""A copy that fails this many requests in a row, while another answers, is at fault itself."""


@dataclass(frozen=True)
class Shared:
    """What the servers of a group have in common."""

    settings: ModelSettings
    canary: Callable[[str], Request]
    cap: asyncio.Semaphore
    changed: Callable[[], None]
    admit: Callable[[Link], None]
    """Raises if a server that has come up does not go with the others."""


class Server:
    def __init__(self, place: Attached | Owned, shared: Shared) -> None:
        self.place = place
        self.link: Link | None = None
        self.throttle = Throttle(shared.settings.concurrency)
        self.load: Load | None = None
        self.trouble: str | None = None
        """What went wrong last, until it has answered again."""
        self.tried = False
        self.starting = False
        self.left_out = False
        """Whether it is a copy of ours that has been given up for the rest of the run."""
        self.wanted = asyncio.Event()
        self._faults = 0
        self._unproven_link: Link | None = None
        self._shared = shared
        self._refusals = 0
        self._resume_at = self._latest_started = 0.0

    @property
    def ready(self) -> bool:
        return self.link is not None and not self.link.lost

    @property
    def in_flight(self) -> int:
        return len(self.link.flights) if self.link else 0

    @property
    def is_sound(self) -> bool:
        """Whether it is ready, and nothing has gone wrong with it since its last reply."""
        return self.ready and not self._faults and self.link is not self._unproven_link

    def is_on_probation(self, link: Link) -> bool:
        """Whether `link` is to a restarted copy that has answered nothing but the canary."""
        return link is self._unproven_link

    def has_room(self, now: float) -> bool:
        return self.ready and now >= self._resume_at and self.in_flight < self.throttle.limit

    def answered(self, flight: Flight) -> None:
        self.trouble, self._refusals = None, 0
        if flight.started:
            self.throttle.answered(flight.started - flight.sent, flight.heard - flight.started)
        if isinstance(self.place, Owned):
            self.place.failures = self._faults = 0
            self._unproven_link = None

    def failed(self, link: Link, has_sound_peer: bool) -> None:
        """A request has failed here, although the server passes the canary."""
        if not isinstance(self.place, Owned) or link.lost:
            return
        self._faults += 1
        if self._faults >= FAULTS_TO_RESTART and has_sound_peer:
            link.lost = f"it failed {self._faults} requests in a row while another copy answered"
            link.needs_canary = True

    def turned_away(self, busy: Busy, has_peers: bool) -> None:
        """If it holds nothing of ours, or others can take its load, it is left alone a while."""
        self.trouble = f"it is busy ({busy})"
        self.throttle.refused(self.in_flight)
        now = time.monotonic()
        if has_peers or not self.in_flight:
            self._refusals += now >= self._resume_at
            wait = busy.retry_after + backoff(self._refusals)
            self._resume_at = max(self._resume_at, now + wait)

    async def keep(self) -> None:
        """Runs until it is cancelled, or raises the reason why the run cannot go on."""
        while True:
            await self.wanted.wait()
            self.starting = isinstance(self.place, Owned) or not self.tried
            try:
                link = self.link = await self._come_up()
            finally:
                self.starting = False
            self.trouble, self.tried = None, True
            self._shared.changed()
            polling = asyncio.create_task(self._poll_metrics(link))
            try:
                await self._watch(link)
            finally:
                polling.cancel()
            self.trouble, self.load = link.lost, None
            logger.warning("%s is down: %s", link.label, link.lost)
            if isinstance(self.place, Owned):
                # A sick engine did not die of what is inside it. Restarting it is our doing.
                if link.needs_canary:
                    link.recall()
                else:
                    link.crash(link.lost or "")
            self.wanted.clear()
            self._shared.changed()

    async def _come_up(self) -> Link:
        tries, last, settings = 0, self.link, self._shared.settings
        while True:
            try:
                client, offer = await self.place.open(self._on_start)
                link = Link(
                    self.place.label,
                    client,
                    offer.engine,
                    offer.cards[0],
                    self._shared.canary,
                    self._shared.cap,
                    settings.stream_timeout,
                    proven=bool(last and last.proven),
                )
                self._shared.admit(link)
                if last:
                    if self._must_prove_itself(last):
                        await link.send_canary(settings.stream_timeout)
                    if isinstance(self.place, Owned):
                        self._unproven_link = link
                    logger.info("%s is back", link.label)
                return link
            except Setback as setback:
                if not self.tried:
                    logger.warning("%s is down: %s", self.place.label, setback)
                self.trouble, self.tried, self.starting = str(setback), True, False
                self._shared.changed()
                tries += 1
                self.wanted.clear()
                await asyncio.sleep(backoff(tries + 1, longest=2.0))
            await self.wanted.wait()

    def _must_prove_itself(self, last: Link) -> bool:
        """One that dies of every request must not pass for one that met poison."""
        if isinstance(self.place, Attached):
            return not last.proven or last.needs_canary
        # A GPU that has gone bad would otherwise be handed work that other copies can do.
        return not last.proven or self.place.has_peers

    def _on_start(self, flight: Flight) -> None:
        if self.link and flight in self.link.flights:
            self._latest_started = max(self._latest_started, flight.sent)
            self.throttle.started(flight.sent, flight.heard)

    async def _watch(self, link: Link) -> None:
        """Returns once the link is lost."""
        process = self.place.process if isinstance(self.place, Owned) else None
        while not link.lost:
            await asyncio.sleep(TICK)
            if process and (status := process.status) is not None:
                link.crash(f"it exited with status {status}; see {process.log}")
            count = len(link.flights)
            unstarted = [flight for flight in link.flights if flight.started is None]
            queued = sum(not self._is_overtaken(flight) for flight in unstarted)
            self.throttle.observe(
                time.monotonic(), time.time(), count, count - len(unstarted), queued
            )
            self._shared.changed()

    def _is_overtaken(self, flight: Flight) -> bool:
        """Engines serve in order, so one that a later request has passed is not just queued."""
        return self._latest_started > flight.sent + OVERTAKING_SECONDS

    def enforce_timeouts(self, link: Link, now: float) -> None:
        silence, whole = self._shared.settings.stream_timeout, self._shared.settings.request_timeout
        moving = None
        for flight in link.flights:
            if now - flight.sent > whole and flight.started and now - flight.heard <= silence:
                message = f"the reply was still not finished after {whole:g} s"
                flight.interrupt(ReplyError("timeout", message))
            elif now - flight.heard > min(silence, whole):
                moving = now - link.last_progress() < silence if moving is None else moving
                if flight.started or self._is_overtaken(flight) or not moving:
                    flight.interrupt(Silence(f"nothing came for {now - flight.heard:.0f} s"))
                elif now - flight.sent > whole:
                    flight.interrupt(Busy(f"a request waited {whole:g} s in its queue"))

    async def _poll_metrics(self, link: Link) -> None:
        misses = 0
        while True:
            await asyncio.sleep(TICK)
            if link.flights:
                self.load = await read_load(link.client, link.engine)
                self.throttle.measured(self.load, len(link.flights))
                misses = 0 if self.load else misses + 1
                await asyncio.sleep(min(NO_METRICS_SECONDS, METRICS_SECONDS * (1 + misses)))
            elif self.load:
                self.load = Load(0, 0)

    async def close(self) -> None:
        if self.link:
            await self.link.close()
        await self.place.aclose()
        self.link = self.load = self.trouble = None
        self.tried, self._faults = False, 0
        self.wanted.clear()
