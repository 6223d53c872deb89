"""HTTP to one server. It reports what happened, and leaves the blame to `connection.py`."""

import asyncio
import contextlib
import errno
import math
import time
from collections.abc import Callable, Mapping

import aiohttp

from pagemill.core.errors import ReplyError, SettingsError
from pagemill.core.messages import Reply, Request
from pagemill.engines.backends.base import Engine
from pagemill.engines.client.body import ImageBody, encode, texts
from pagemill.engines.client.request_errors import (
    AmbiguousError,
    Busy,
    ConnectionBroken,
    Rejected,
    RequestError,
    Unfinished,
    Unreachable,
    read_error,
    retry_after,
    scrub,
)
from pagemill.engines.client.stream import Stream
from pagemill.engines.client.urls import proxy_for, root_url

KEEP_ALIVE = 2.0
"""Well under the 5 s after which the engines close an idle connection."""
LOOP_CHECK_CHARACTERS = 400
LONGEST_PAUSE = 1.5
PAUSE_SHARE = 0.04
"""The share of a reply's time for which its tokens gather in the socket between two reads."""
END_SECONDS = 0.25

_OUT_OF_SOCKETS = (errno.EMFILE, errno.ENFILE, errno.EADDRNOTAVAIL, errno.ENOBUFS)


class InFlightRequest:
    """The progress of one request in one server. `Client.send` fills it in, and others read it."""

    def __init__(self) -> None:
        self.sent_at = self.heard_at = time.monotonic()
        self.started_at: float | None = None
        """When its first token came. `heard_at` is when the latest did."""
        self.stream = Stream()
        self.timeout: asyncio.Timeout | None = None
        self.interruption: Exception | None = None
        self.pause_share = PAUSE_SHARE
        self.paused_until = 0.0

    def interrupt(self, reason: Exception) -> None:
        """Close its connection, and raise `reason` where its reply is awaited."""
        if self.timeout and not self.interruption:
            self.interruption = reason
            self.timeout.reschedule(0)


class Client:
    """Sends requests to one server, and streams its replies."""

    def __init__(
        self,
        url: str,
        key: str | None,
        on_first_token: Callable[[InFlightRequest], None] | None = None,
    ) -> None:
        self.url = root_url(url)
        self._key = key.strip() if key else None
        self._on_first_token = on_first_token
        self._usual_seconds = 0.0
        """For how long replies have lately streamed."""
        self._replies = 0
        self._pooled = self._session(aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE))
        self._unpooled = self._session(aiohttp.TCPConnector(limit=0, force_close=True))

    def _session(self, connector: aiohttp.TCPConnector) -> aiohttp.ClientSession:
        headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        if self._key:
            headers["Authorization"] = f"Bearer {self._key}"
        return aiohttp.ClientSession(
            connector=connector,
            headers=headers,
            proxy=proxy_for(self.url),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
        )

    async def aclose(self) -> None:
        await self._pooled.close()
        await self._unpooled.close()

    async def get(self, path: str, timeout: float = 10) -> tuple[int, bytes]:
        if self._pooled.closed:
            raise Unreachable("it was stopped")
        try:
            async with asyncio.timeout(timeout), self._pooled.get(self.url + path) as response:
                return response.status, await response.read()
        except (aiohttp.ClientError, OSError) as error:
            raise self._not_reached(error) from None

    async def send(
        self,
        request: Request,
        engine: Engine,
        model: str,
        max_tokens: int,
        pending: InFlightRequest,
    ) -> Reply:
        """Send one request. Raises a `RequestError`, or whatever `pending` is interrupted with."""
        path = "/v1/completions" if isinstance(request.content, str) else "/v1/chat/completions"
        body = encode(request, engine, model, max_tokens)
        try:
            async with asyncio.timeout(None) as pending.timeout:
                response = await self._post(self.url + path, body, pending)
                try:
                    await self._receive(response, request, engine, pending)
                except BaseException:
                    response.close()  # This is what makes the engine stop generating.
                    raise
                response.release()
        except (aiohttp.ClientError, OSError) as error:
            if not pending.stream.finish_reason:
                broken = ConnectionBroken(f"the connection broke ({type(error).__name__})")
                raise pending.interruption or broken from None
        finally:
            pending.timeout = None
        return self._reply(request, pending)

    async def _post(
        self, url: str, body: bytes | ImageBody, pending: InFlightRequest
    ) -> aiohttp.ClientResponse:
        try:
            return await self._pooled.post(url, data=body, allow_redirects=False)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise self._not_reached(error) from None
        except aiohttp.ClientConnectionError:
            if time.monotonic() - pending.sent_at > KEEP_ALIVE or self._unpooled.closed:
                raise
        # The server may have been closing an idle connection just as we took it from the pool.
        return await self._unpooled.post(url, data=body, allow_redirects=False)

    async def _receive(
        self,
        response: aiohttp.ClientResponse,
        request: Request,
        engine: Engine,
        pending: InFlightRequest,
    ) -> None:
        if response.status != 200:
            server_text, _ = read_error(await response.read())
            raise self._refusal(response.status, server_text, request, response.headers)
        kind = response.content_type
        if kind == "text/html":
            raise Rejected("it sent a web page", 404)
        if kind == "application/json":
            pending.stream.take(await response.read())
            pending.stream.done = True
            self._note_progress(pending, request, 0)
        else:
            await self._read_stream(response, request, pending)
        if pending.stream.error is not None:
            server_text, code = read_error(pending.stream.error)
            status = code or (503 if engine.queue_full.search(server_text) else 500)
            raise self._refusal(status, server_text, request, {})

    async def _read_stream(
        self, response: aiohttp.ClientResponse, request: Request, pending: InFlightRequest
    ) -> None:
        stream, content = pending.stream, response.content
        unchecked, age = 0, 0.0
        while stream.error is None and not stream.done and (data := await content.readany()):
            pieces, seen = stream.pieces, len(stream.text)
            stream.feed(data)
            if stream.pieces == pieces and (pending.started_at or not stream.finish_reason):
                continue
            self._note_progress(pending, request, seen)
            age = pending.heard_at - (pending.started_at or 0)
            if stream.finish_reason:
                continue
            if request.loops:
                unchecked += sum(map(len, stream.text[seen:]))
                if unchecked >= LOOP_CHECK_CHARACTERS:
                    unchecked = 0
                    if request.loops("".join(stream.text)):
                        raise ReplyError("loop", "the reply kept repeating itself, and was ended")
            if not self._replies:  # Until one has ended, the oldest is the best guess.
                self._usual_seconds = max(age, self._usual_seconds)
            if not request.on_text:
                await _pause_reading(response, pending, max(age, self._usual_seconds))
        stream.feed(b"\n")
        self._replies += 1
        self._usual_seconds += (age - self._usual_seconds) / min(self._replies, 8)
        if stream.done and not content.is_eof():
            # Only a connection whose reply was read to its end can be used again.
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(END_SECONDS):
                    await content.wait_eof()

    def _note_progress(self, pending: InFlightRequest, request: Request, seen: int) -> None:
        pending.heard_at = time.monotonic()
        if pending.started_at is None:
            pending.started_at = pending.heard_at
            if self._on_first_token and pending.stream.error is None:
                self._on_first_token(pending)
        if request.on_text and (text := "".join(pending.stream.text[seen:])):
            request.on_text(text)

    def _reply(self, request: Request, pending: InFlightRequest) -> Reply:
        stream = pending.stream
        if stream.finish_reason is None:
            kind = Unfinished if stream.done else ConnectionBroken
            raise kind("the reply ended with no finish reason")
        if stream.finish_reason == "repetition":
            raise ReplyError("loop", "the engine ended the reply because it kept repeating itself")
        if stream.finish_reason not in ("stop", "length"):
            reason = scrub(stream.finish_reason, self._key)[:40]
            raise AmbiguousError(f"the reply ended as {reason!r}")
        return Reply(
            "".join(stream.text),
            stream.finish_reason,
            "".join(stream.reasoning) or None,
            *tokens_used(request, pending),
        )

    def _refusal(
        self, status: int, server_text: str, request: Request, headers: Mapping[str, str]
    ) -> RequestError:
        message = f"{status} {scrub(server_text, self._key, texts(request))}".strip()
        if status in (429, 503, 529):
            return Busy(message, retry_after(headers.get("Retry-After")))
        return Rejected(message, status, server_text)

    def _not_reached(self, error: Exception) -> Exception:
        if isinstance(error, aiohttp.ClientSSLError):
            return SettingsError.with_remedy(
                f"no secure connection can be made to {self.url} ({type(error).__name__})",
                "check http:// against https://, or name its certificate authority in "
                "SSL_CERT_FILE",
            )
        if isinstance(error, aiohttp.ClientConnectorDNSError):
            return Unreachable("its host name is unknown")
        if isinstance(error, OSError) and error.errno in _OUT_OF_SOCKETS:
            return Busy("this process is out of sockets")
        if isinstance(error, TimeoutError):
            return Unreachable("it does not answer")
        if isinstance(error, OSError) and error.errno == errno.ECONNREFUSED:
            return Unreachable("the connection was refused")
        return Unreachable(f"the connection failed ({type(error).__name__})")


async def _pause_reading(
    response: aiohttp.ClientResponse, pending: InFlightRequest, reply_seconds: float
) -> None:
    """Let tokens gather in the socket, since waking up for each costs more than parsing it.

    The pause is a small share of a reply's time, so its end is never noticed much too late.
    """
    seconds = min(LONGEST_PAUSE, reply_seconds * pending.pause_share)
    transport = response.connection and response.connection.transport
    if seconds > 0.002 and transport and transport.is_reading():
        transport.pause_reading()
        try:
            # Replies wake at shared times, so that one turn of the event loop serves many.
            grid = 2.0 ** math.floor(math.log2(seconds / 3))
            pending.paused_until = (pending.heard_at + seconds) // grid * grid
            await asyncio.sleep(pending.paused_until - time.monotonic())
        finally:
            if not transport.is_closing():
                transport.resume_reading()


def tokens_used(request: Request, pending: InFlightRequest) -> tuple[int, int]:
    """Prompt and reply tokens, estimated from the text if the server gave no count."""
    stream = pending.stream
    prompt = stream.count("prompt_tokens", -1)
    if prompt < 0:
        prompt = sum(map(len, texts(request))) // 4 + 1 if stream.pieces else 0
    return prompt, stream.count("completion_tokens", stream.pieces)
