"""One attempt's line to a model."""

import asyncio
from typing import Self

from pagemill.core.errors import ContextOverflow, EngineCrash, ReplyError, SettingsError
from pagemill.core.messages import Reply, Request
from pagemill.engines.client.connection import Link, Verdict
from pagemill.engines.client.http import tokens_used
from pagemill.engines.client.overflow import room_for_reply
from pagemill.engines.client.request_errors import Busy, Doubt, Refusal, Unreachable, backoff
from pagemill.engines.pool import Pool, Seat
from pagemill.engines.server import Server


class Session:
    """Implements `Model`. It takes a slot at its first `ask`, and holds it until it exits."""

    def __init__(self, pool: Pool) -> None:
        self.prompt_tokens = self.completion_tokens = 0
        self.asked = False
        """Whether a request was sent."""
        self.setbacks = 0
        """How many outages were waited out."""
        self._pool = pool
        self._has_slot = self._elsewhere = False
        self._turn = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        if self._has_slot:
            self._has_slot = False
            self._be_elsewhere(False)
            self._pool.free_slot()

    def _be_elsewhere(self, elsewhere: bool) -> None:
        self._pool.elsewhere += elsewhere - self._elsewhere
        self._elsewhere = elsewhere

    async def engine(self) -> str:
        return (await self._link()).engine.name

    async def context_length(self) -> int | None:
        """The longest prompt plus reply, if the server says."""
        return (await self._link()).card.context

    async def _link(self) -> Link:
        await self._pool.wake()
        return await self._pool.engines.wait()

    async def ask(self, request: Request) -> Reply:
        async with self._turn:
            if not self._has_slot:
                await self._pool.wake()
                self._has_slot = await self._pool.slots.wait()
            try:
                return await self._persist(request)
            except SettingsError as error:
                self._pool.fail(error)
                raise

    async def _persist(self, request: Request) -> Reply:
        max_tokens = request.sampling.max_tokens
        tries = 0
        sickened: set[Server] = set()
        while True:
            await self._pool.wake()
            self._be_elsewhere(False)
            seat = await self._pool.seats.wait()
            link, wait = seat.link, 0.0
            try:
                return await self._send(seat, request, max_tokens)
            except ReplyError:
                self._failed(seat)
                raise
            except Unreachable as error:
                link.lost = link.lost or str(error)
            except Busy as busy:
                wait = self._turned_away(seat, busy)
            except Doubt as doubt:
                if lowered := _lower_max_tokens(link, doubt, request, max_tokens):
                    max_tokens = lowered
                    continue
                await self._judge(seat, doubt, sickened)
            self.setbacks += 1
            tries += 1
            await self._rest(wait + backoff(tries))

    async def _send(self, seat: Seat, request: Request, max_tokens: int) -> Reply:
        self.asked = True
        try:
            reply = await seat.link.send(request, max_tokens, seat.flight)
        finally:
            self._pool.free_seat(seat)
            self._be_elsewhere(True)
            prompt, completion = tokens_used(request, seat.flight)
            self.prompt_tokens += prompt
            self.completion_tokens += completion
        self._pool.answered(seat)
        return reply

    async def _judge(self, seat: Seat, doubt: Doubt, sickened: set[Server]) -> None:
        """Returns if the request may be sent again at no cost."""
        try:
            verdict = await seat.link.judge(seat.flight, doubt)
        except ReplyError:
            seat.server.trouble = None
            self._failed(seat)
            raise
        except EngineCrash:
            # A bad GPU dies of every request. If this one is to blame, another copy will show it.
            if seat.server.is_on_probation(seat.link) and self._pool.has_sound_peer(seat.server):
                return
            raise
        if verdict is Verdict.BUSY:
            self._turned_away(seat, Busy(str(doubt)))
        elif seat.server in sickened and seat.link.heard:
            # Behind a proxy, an engine that this request kills looks only sick.
            raise EngineCrash(f"{seat.link.label} went down again: {seat.link.lost}")
        else:
            sickened.add(seat.server)

    def _failed(self, seat: Seat) -> None:
        seat.server.failed(seat.link, self._pool.has_sound_peer(seat.server))

    def _turned_away(self, seat: Seat, busy: Busy) -> float:
        """Seconds to wait. Retry-After speaks for one server, and another may be tried sooner."""
        has_peers = len(self._pool.servers) > 1
        seat.server.turned_away(busy, has_peers)
        return 0.0 if has_peers else busy.retry_after

    async def _rest(self, seconds: float) -> None:
        """A long Retry-After must not outlast the news that the run is over."""
        while seconds > 0:
            await asyncio.sleep(min(seconds, 0.5))
            seconds -= 0.5
            await self._pool.wake()


def _lower_max_tokens(link: Link, doubt: Doubt, request: Request, asked: int) -> int | None:
    """None unless the request was refused as too long."""
    if not isinstance(doubt, Refusal) or not any(p in doubt.words for p in link.engine.too_long):
        return None
    again = asked < request.sampling.max_tokens
    if room := room_for_reply(doubt.words, asked, link.card.context, again):
        return room
    raise ContextOverflow(f"the prompt does not fit the model's context: {doubt}") from None
