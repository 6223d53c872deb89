"""A server from when it is found ready until it is lost, and whose fault its failures are."""

import asyncio
import enum
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from pagemill.core.errors import EngineCrash, ReplyError, SettingsError
from pagemill.core.messages import Message, Reply, Request
from pagemill.engines.backends.base import Engine
from pagemill.engines.backends.openai import OpenAi
from pagemill.engines.client.http import LONGEST_REST, Client
from pagemill.engines.client.in_flight import Flight
from pagemill.engines.client.overflow import MARGIN
from pagemill.engines.client.request_errors import (
    Broken,
    Busy,
    Doubt,
    Refusal,
    Setback,
    Silence,
    Unreachable,
)
from pagemill.engines.client.server_info import Card, is_dead, refused_key

GATHER_SECONDS = LONGEST_REST + 0.1
"""Streams that break together are all seen to within this time."""
LONGEST_SECOND_SILENCE = 60.0


class Verdict(enum.Enum):
    FINE = enum.auto()
    """The server answers others, so the fault is the request's."""
    BUSY = enum.auto()
    """It had no room for the canary."""
    SICK = enum.auto()
    """It is up, and fails everything."""
    BOUNCED = enum.auto()
    """It dropped all that it had, and is back."""
    DEAD = enum.auto()


@dataclass
class Inquiry:
    witnesses: list[Flight]
    """The other replies that were streaming when the first doubt arose."""
    began: float = field(default_factory=time.monotonic)
    doubts: dict[Flight, Doubt] = field(default_factory=dict)

    def count(self, kind: type[Doubt]) -> int:
        return sum(isinstance(doubt, kind) for doubt in self.doubts.values())

    def all_broke(self) -> bool:
        others = (flight for flight in self.witnesses if flight not in self.doubts)
        survivors = sum(bool(f.timeout) or f.heard > self.began + GATHER_SECONDS for f in others)
        return self.count(Broken) > max(1, survivors)


class Link:
    def __init__(
        self,
        label: str,
        client: Client,
        engine: Engine,
        card: Card,
        canary: Callable[[str], Request],
        cap: asyncio.Semaphore,
        stream_timeout: float,
        proven: bool,
    ) -> None:
        self.label, self.client, self.engine, self.card = label, client, engine, card
        self.proven = proven
        """Whether this server has ever answered a request of ours."""
        self.flights: set[Flight] = set()
        self.heard = 0.0
        """When a reply last ended well."""
        self.lost: str | None = None
        """Why it takes no more requests."""
        self.needs_canary = False
        """Whether it may look healthy without being so."""
        self._canary, self._cap, self._stream_timeout = canary, cap, stream_timeout
        self._crashed = False
        self._chats = False
        self._inquiry: tuple[Inquiry, asyncio.Task[Verdict]] | None = None

    def last_progress(self) -> float:
        return max([self.heard, *(flight.heard for flight in self.flights if flight.started)])

    async def send(self, request: Request, max_tokens: int, flight: Flight) -> Reply:
        self._chats |= not isinstance(request.content, str)
        if context := self.card.context:
            max_tokens = min(max_tokens, max(1, context - MARGIN))
        try:
            async with self._cap:
                if self.lost:
                    raise Unreachable(self.lost)
                reply = await self.client.send(
                    request, self.engine, self.card.name, max_tokens, flight
                )
        except Refusal as refusal:
            self._raise_if_settings(refusal)
            raise
        self.heard, self.proven = time.monotonic(), True
        return reply

    def _raise_if_settings(self, refusal: Refusal) -> None:
        if refusal.status == 401:
            raise refused_key(self.label) from None
        unknown = any(phrase in refusal.words for phrase in self.engine.unknown_model)
        if not self.proven and (unknown or refusal.status == 404):
            raise SettingsError(
                f"{self.label} does not serve {self.card.name} ({refusal}); check --model and "
                "--server"
            ) from None

    def crash(self, reason: str, interrupt: bool = True) -> None:
        """Whatever was inside is a victim, even if its stream breaks only later."""
        if not self._crashed:
            self._crashed = True
            self.lost = reason
        for flight in self.flights if interrupt else ():
            flight.interrupt(Broken(reason))

    async def judge(self, flight: Flight, doubt: Doubt) -> Verdict:
        """Raises the fault, if it is the request's or a crash. Otherwise it may be sent again."""
        # A failure from a spell of sickness is not put to a server that may since have recovered.
        verdict = Verdict.SICK
        if not self._crashed and not self.needs_canary:
            inquiry, task = self._inquiry = self._inquiry or self._open_inquiry()
            inquiry.doubts[flight] = doubt
            await asyncio.wait([task])
            verdict = Verdict.BUSY if task.cancelled() else task.result()
        if self._crashed:
            raise EngineCrash(f"{self.label} went down: {self.lost}")
        if verdict is Verdict.BOUNCED and isinstance(doubt, Broken):
            raise EngineCrash(f"{self.label} dropped all its connections at once")
        if verdict in (Verdict.FINE, Verdict.BOUNCED):
            raise ReplyError(doubt.cause, f"{self.engine.name} failed this request alone: {doubt}")
        return verdict

    def _open_inquiry(self) -> tuple[Inquiry, asyncio.Task[Verdict]]:
        inquiry = Inquiry([flight for flight in self.flights if flight.started])
        task = asyncio.create_task(self._inquire(inquiry))
        # If every doubter is cancelled, nobody is left to take its exception.
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        return inquiry, task

    async def _inquire(self, inquiry: Inquiry) -> Verdict:
        try:
            if inquiry.count(Broken) or inquiry.count(Silence):
                await asyncio.sleep(GATHER_SECONDS)
            # After one long silence, a second need not be as long.
            silence = self._stream_timeout
            if inquiry.count(Silence):
                silence = min(silence, LONGEST_SECOND_SILENCE)
            verdict = await self._examine(silence)
            return Verdict.BOUNCED if verdict is Verdict.FINE and inquiry.all_broke() else verdict
        finally:
            self._inquiry = None

    async def _examine(self, silence: float) -> Verdict:
        try:
            await self.send_canary(silence)
        except Silence:
            self.needs_canary = True
            self.crash("it has stopped generating")
        except Unreachable as error:
            self.crash(str(error), interrupt=False)
        except Setback as error:
            if await is_dead(self.client, self.engine):
                self.crash(f"its health check fails ({error})", interrupt=False)
            elif isinstance(error, Busy):
                return Verdict.BUSY
            else:
                self.lost, self.needs_canary = f"it fails every request ({error})", True
                return Verdict.SICK
        else:
            return Verdict.FINE
        return Verdict.DEAD

    async def send_canary(self, silence: float) -> None:
        """It may wait in the engine's queue for as long as other replies keep coming."""
        request, flight = self._canary(self.engine.name), Flight()
        # Many gateways have only the chat route.
        if isinstance(request.content, str) and self._chats and isinstance(self.engine, OpenAi):
            request = replace(request, content=[Message("user", request.content)])
        sending = asyncio.create_task(self.send(request, request.sampling.max_tokens, flight))
        try:
            while not (await asyncio.wait([sending], timeout=0.1))[0]:
                if time.monotonic() - max(flight.heard, self.last_progress()) > silence:
                    raise Silence(f"it was silent for {silence:g} s")
            await sending
        except ReplyError:
            pass  # A canary that loops has still been answered.
        except Refusal as refusal:
            if refusal.status < 500 and refusal.status != 408 and not self.proven:
                raise SettingsError(
                    f"{self.label} refuses even a tiny request with these settings: {refusal}"
                ) from None
            raise
        finally:
            sending.cancel()

    def recall(self) -> None:
        """Take back what is inside, to be sent again at no cost."""
        self.lost = self.lost or "it was stopped"
        for flight in self.flights:
            flight.interrupt(Unreachable(self.lost))

    async def close(self) -> None:
        self.recall()
        if self._inquiry:
            task = self._inquiry[1]
            task.cancel()
            await asyncio.wait([task])
