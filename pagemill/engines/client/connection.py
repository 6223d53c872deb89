"""A connection to one server, which decides whether a failure is the request's or the server's.

It decides by sending a canary: a tiny request that any healthy server answers.
"""

import asyncio
import enum
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from pagemill.core.errors import EngineCrash, ReplyError, SettingsError
from pagemill.core.messages import Message, Reply, Request
from pagemill.engines.backends.base import Engine
from pagemill.engines.backends.openai import OpenAi
from pagemill.engines.backends.overflow import MARGIN
from pagemill.engines.client.http import Client, InFlightRequest
from pagemill.engines.client.request_errors import (
    AmbiguousError,
    Busy,
    ConnectionBroken,
    Rejected,
    RequestError,
    Silence,
    Unreachable,
)
from pagemill.engines.client.server_info import ModelInfo, is_dead, refused_key

GATHER_SECONDS = 0.35
"""Streams that break together are all noticed within this time, once they are being read."""
LONGEST_SECOND_SILENCE = 60.0


class ServerCondition(enum.Enum):
    """What a canary showed about the server."""

    HEALTHY = enum.auto()
    """The server answers others, so the fault is the request's."""
    BUSY = enum.auto()
    """It had no room for the canary."""
    UNHEALTHY = enum.auto()
    """It is up, and fails everything."""
    RESTARTED = enum.auto()
    """It dropped all its connections, and is back."""
    DEAD = enum.auto()


@dataclass
class CanaryCheck:
    """The failures that wait for the verdict of one canary."""

    streaming: list[InFlightRequest]
    """The other replies that were streaming at the first failure."""
    gathered_at: float
    """When each of them that broke at that time will have been noticed."""
    errors: dict[InFlightRequest, AmbiguousError] = field(default_factory=dict)

    def count(self, kind: type[AmbiguousError]) -> int:
        return sum(isinstance(error, kind) for error in self.errors.values())

    def most_broke(self) -> bool:
        """Whether more streams broke than went on, as when a server restarts."""
        others = (pending for pending in self.streaming if pending not in self.errors)
        survivors = sum(bool(f.timeout) or f.heard_at > self.gathered_at for f in others)
        return self.count(ConnectionBroken) > max(1, survivors)


class ServerConnection:
    """A server from when it is found ready until it is lost. A restart makes a new one."""

    def __init__(
        self,
        label: str,
        client: Client,
        engine: Engine,
        model: ModelInfo,
        canary: Callable[[str], Request],
        concurrency_cap: asyncio.Semaphore,
        stream_timeout: float,
        proven: bool,
    ) -> None:
        self.label, self.client, self.engine, self.model = label, client, engine, model
        self.proven = proven
        """Whether this server has ever answered us, which shows that the settings are right."""
        self.in_flight: set[InFlightRequest] = set()
        self.last_reply_at = 0.0
        self.lost: str | None = None
        """Why it takes no more requests."""
        self.needs_canary = False
        """Whether its health check may pass although it cannot answer."""
        self._canary, self._stream_timeout = canary, stream_timeout
        self._concurrency_cap = concurrency_cap
        self._crashed = False
        self._uses_chat = False
        self._check: tuple[CanaryCheck, asyncio.Task[ServerCondition]] | None = None

    def add_request(self) -> InFlightRequest:
        self.in_flight.add(pending := InFlightRequest())
        return pending

    def remove_request(self, pending: InFlightRequest) -> None:
        self.in_flight.remove(pending)

    def last_progress(self) -> float:
        """When the server last sent a token of any reply."""
        return max(
            [
                self.last_reply_at,
                *(pending.heard_at for pending in self.in_flight if pending.started_at),
            ]
        )

    async def send(self, request: Request, max_tokens: int, pending: InFlightRequest) -> Reply:
        self._uses_chat |= not isinstance(request.content, str)
        if context := self.model.context:
            max_tokens = min(max_tokens, max(1, context - MARGIN))
        try:
            async with self._concurrency_cap:
                if self.lost:
                    raise Unreachable(self.lost)
                reply = await self.client.send(
                    request, self.engine, self.model.name, max_tokens, pending
                )
        except Rejected as refusal:
            self._raise_if_settings(refusal)
            raise
        self.last_reply_at, self.proven = time.monotonic(), True
        return reply

    def _raise_if_settings(self, refusal: Rejected) -> None:
        if refusal.status == 401:
            raise refused_key(self.label) from None
        unknown = refusal.mentions(self.engine.unknown_model)
        if not self.proven and (unknown or refusal.status == 404):
            raise SettingsError(
                f"{self.label} does not serve {self.model.name} ({refusal}); check --model and "
                "--server"
            ) from None

    def mark_proven(self) -> None:
        self.proven = True

    def mark_lost(self, reason: str) -> None:
        self.lost = self.lost or reason

    def mark_unhealthy(self, reason: str) -> None:
        self.lost, self.needs_canary = reason, True

    def mark_crashed(self, reason: str, interrupt: bool = True) -> None:
        """Count every request inside as part of a crash, even if its stream breaks only later."""
        if not self._crashed:
            self._crashed = True
            self.lost = reason
        for pending in self.in_flight if interrupt else ():
            pending.interrupt(ConnectionBroken(reason))

    async def diagnose(self, pending: InFlightRequest, error: AmbiguousError) -> ServerCondition:
        """Raise the request's `ReplyError` or an `EngineCrash`, or return if it may be resent."""
        # An unhealthy server gets no canary: it may have recovered since, and the request would
        # then be blamed.
        verdict = ServerCondition.UNHEALTHY
        if not self._crashed and not self.needs_canary:
            check, task = self._check = self._check or self._begin_check()
            check.errors[pending] = error
            await asyncio.wait([task])
            verdict = ServerCondition.BUSY if task.cancelled() else task.result()
        if self._crashed:
            raise EngineCrash(f"{self.label} went down: {self.lost}")
        if verdict is ServerCondition.RESTARTED and isinstance(error, ConnectionBroken):
            raise EngineCrash(f"{self.label} dropped all its connections at once")
        if verdict in (ServerCondition.HEALTHY, ServerCondition.RESTARTED):
            raise ReplyError(error.cause, f"{self.engine.name} failed this request alone: {error}")
        return verdict

    def _begin_check(self) -> tuple[CanaryCheck, asyncio.Task[ServerCondition]]:
        streaming = [pending for pending in self.in_flight if pending.started_at]
        read_at = max([time.monotonic(), *(pending.paused_until for pending in streaming)])
        check = CanaryCheck(streaming, read_at + GATHER_SECONDS)
        task = asyncio.create_task(self._run_check(check))
        # If every waiting request is cancelled, nobody is left to take its exception.
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        return check, task

    async def _run_check(self, check: CanaryCheck) -> ServerCondition:
        try:
            if check.count(ConnectionBroken) or check.count(Silence):
                await asyncio.sleep(check.gathered_at - time.monotonic())
            # After one long silence, a second need not be as long.
            silence = self._stream_timeout
            if check.count(Silence):
                silence = min(silence, LONGEST_SECOND_SILENCE)
            verdict = await self._canary_verdict(silence)
            return (
                ServerCondition.RESTARTED
                if verdict is ServerCondition.HEALTHY and check.most_broke()
                else verdict
            )
        finally:
            self._check = None

    async def _canary_verdict(self, silence: float) -> ServerCondition:
        try:
            await self.send_canary(silence)
        except Silence:
            self.needs_canary = True
            self.mark_crashed("it has stopped generating")
        except Unreachable as error:
            self.mark_crashed(str(error), interrupt=False)
        except RequestError as error:
            if await is_dead(self.client, self.engine):
                self.mark_crashed(f"its health check fails ({error})", interrupt=False)
            elif isinstance(error, Busy):
                return ServerCondition.BUSY
            else:
                self.mark_unhealthy(f"it fails every request ({error})")
                return ServerCondition.UNHEALTHY
        else:
            return ServerCondition.HEALTHY
        return ServerCondition.DEAD

    async def send_canary(self, silence: float) -> None:
        """Send a canary, which may wait in the engine's queue while other replies keep coming."""
        request, pending = self._canary(self.engine.name), InFlightRequest()
        # Many gateways have only the chat route.
        if isinstance(request.content, str) and self._uses_chat and isinstance(self.engine, OpenAi):
            request = replace(request, content=[Message("user", request.content)])
        sending = asyncio.create_task(self.send(request, request.sampling.max_tokens, pending))
        try:
            while not (await asyncio.wait([sending], timeout=0.1))[0]:
                if time.monotonic() - max(pending.heard_at, self.last_progress()) > silence:
                    raise Silence(f"it was silent for {silence:g} s")
            await sending
        except ReplyError:
            pass  # A canary that loops has still been answered.
        except Rejected as refusal:
            if refusal.status < 500 and refusal.status != 408 and not self.proven:
                raise SettingsError(
                    f"{self.label} refuses even a tiny request with these settings: {refusal}"
                ) from None
            raise
        finally:
            sending.cancel()

    def recall_requests(self) -> None:
        """Interrupt the requests inside, so that they are sent again at no cost."""
        self.lost = self.lost or "it was stopped"
        for pending in self.in_flight:
            pending.interrupt(Unreachable(self.lost))

    async def close(self) -> None:
        self.recall_requests()
        if self._check:
            task = self._check[1]
            task.cancel()
            await asyncio.wait([task])
