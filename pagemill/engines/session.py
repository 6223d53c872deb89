"""One attempt's use of a model: it sends requests, and sends them again after an outage."""

import asyncio
from typing import TYPE_CHECKING, Self

from pagemill.core.errors import ContextOverflow, EngineCrash, ReplyError, SettingsError
from pagemill.core.messages import Reply, Request
from pagemill.engines.backends.overflow import room_for_reply
from pagemill.engines.client.connection import ServerCondition
from pagemill.engines.client.http import tokens_used
from pagemill.engines.client.request_errors import (
    AmbiguousError,
    Busy,
    Rejected,
    Unreachable,
    backoff,
)
from pagemill.engines.server import Route, Server

if TYPE_CHECKING:
    from pagemill.engines.group import EngineGroup


class Session:
    """Implements `Model`. It counts towards the group's limit from its first `ask` to its exit."""

    def __init__(self, group: "EngineGroup") -> None:
        self.prompt_tokens = self.completion_tokens = 0
        self.asked = False
        """Whether a request was sent."""
        self.outages = 0
        """How many outages were waited out."""
        self._group = group
        self._admitted = False
        self._one_at_a_time = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        if self._admitted:
            self._admitted = False
            self._group.end_attempt(self)

    async def engine(self) -> str:
        return (await self._group.any_connection()).engine.name

    async def context_length(self) -> int | None:
        """The longest prompt plus reply, if the server says."""
        return (await self._group.any_connection()).model.context

    async def ask(self, request: Request) -> Reply:
        async with self._one_at_a_time:
            if not self._admitted:
                await self._group.begin_attempt()
                self._admitted = True
            try:
                return await self._send_until_answered(request)
            except SettingsError as error:
                self._group.fail(error)
                raise

    async def _send_until_answered(self, request: Request) -> Reply:
        """Retry what is the server's fault, which costs no attempt. Raise what is the request's."""
        max_tokens = request.sampling.max_tokens
        tries = 0
        unhealthy_servers: set[Server] = set()
        while True:
            route = await self._group.begin_request(self)
            wait = 0.0
            try:
                return await self._send(route, request, max_tokens)
            except ReplyError:
                route.server.request_failed(route.connection)
                raise
            except Unreachable as error:
                route.connection.mark_lost(str(error))
            except Busy as busy:
                wait = route.server.turned_away(busy)
            except AmbiguousError as error:
                if lowered := _lower_max_tokens(route, error, request, max_tokens):
                    max_tokens = lowered
                    continue
                await _raise_if_to_blame(route, error, unhealthy_servers)
            self.outages += 1
            tries += 1
            await self._sleep(wait + backoff(tries))

    async def _send(self, route: Route, request: Request, max_tokens: int) -> Reply:
        self.asked = True
        try:
            reply = await route.connection.send(request, max_tokens, route.pending)
        finally:
            self._group.end_request(self, route)
            prompt, completion = tokens_used(request, route.pending)
            self.prompt_tokens += prompt
            self.completion_tokens += completion
        route.server.answered(route.pending)
        return reply

    async def _sleep(self, seconds: float) -> None:
        """Sleep in short steps, so that a long Retry-After ends as soon as the group fails."""
        while seconds > 0:
            await asyncio.sleep(min(seconds, 0.5))
            seconds -= 0.5
            await self._group.ensure_running()


async def _raise_if_to_blame(route: Route, error: AmbiguousError, unhealthy: set[Server]) -> None:
    """Raise `ReplyError` or `EngineCrash`, or return if the request may be sent again for free.

    `unhealthy` collects the servers that have gone down under this request.
    """
    server, connection = route.server, route.connection
    try:
        verdict = await connection.diagnose(route.pending, error)
    except ReplyError:
        server.passed_canary()
        server.request_failed(connection)
        raise
    except EngineCrash:
        if server.is_suspect(connection):
            return
        raise
    if verdict is ServerCondition.BUSY:
        server.turned_away(Busy(str(error)))
    elif server in unhealthy and connection.last_reply_at:
        # Behind a proxy, an engine that this request kills looks unhealthy and never dead.
        raise EngineCrash(f"{connection.label} went down again: {connection.lost}")
    else:
        unhealthy.add(server)


def _lower_max_tokens(
    route: Route, error: AmbiguousError, request: Request, asked: int
) -> int | None:
    """A lower token limit to try, or None unless the request was refused as too long."""
    engine, model = route.connection.engine, route.connection.model
    if not isinstance(error, Rejected) or not error.mentions(engine.too_long):
        return None
    again = asked < request.sampling.max_tokens
    if room := room_for_reply(error.server_text, asked, model.context, again):
        return room
    raise ContextOverflow(f"the prompt does not fit the model's context: {error}") from None
