"""An inference server for tests: real HTTP, scripted replies and faults, and no model.

    with ScriptedEngine(fault=lambda body: Status(503) if "x" in last_text(body) else None) as e:
        run(server=e.url)

`reply`, `fault` and `delay` are called with each request's JSON body, and may be replaced while
the engine runs. scripted_engine_process.py runs the same server as a process or an executable.
"""

import asyncio
import contextlib
import hashlib
import re
import threading
import time

import orjson
from aiohttp import web

from tests.support.scripted_engine_faults import (
    Cut,
    Die,
    Drop,
    Freeze,
    Hang,
    Loop,
    Say,
    Status,
    StreamError,
)
from tests.support.scripted_engine_wire import DONE, TRTLLM_FIELDS, WIRES, Frames, event

__all__ = ["Cut", "Die", "Drop", "Freeze", "Hang", "Loop", "Say", "Status", "StreamError"]

MODEL = "scripted-model"
IMAGE_TOKENS = 256
TOKEN = re.compile(r"\s*\S{1,12}|\s+")


def parts(body):
    for message in body.get("messages", ()):
        content = message["content"] or ""
        yield from [{"type": "text", "text": content}] if isinstance(content, str) else content


def last_text(body):
    """The raw prompt, or the text of the last user message."""
    if "prompt" in body:
        return body["prompt"]
    last = [message for message in body["messages"] if message["role"] == "user"][-1:]
    return "".join(part.get("text", "") for part in parts({"messages": last}))


def image_urls(body):
    return [part["image_url"]["url"] for part in parts(body) if part["type"] == "image_url"]


def echo(body):
    """The last user message, or for an image a text that follows from its hash."""
    if urls := image_urls(body):
        return f"The page reads {hashlib.sha256(''.join(urls).encode()).hexdigest()[:16]}."
    return last_text(body)


def prompt_tokens(body):
    """A word is a token."""
    sizes = (len(p["text"].split()) if "text" in p else IMAGE_TOKENS for p in parts(body))
    return sum(sizes) + len(body.get("prompt", "").split())


class ScriptedEngine:
    """`slots` requests run at once (None: all), and `queue` more may wait (None: all).

    A request holds its slot for `delay` seconds. Its first token comes after the share `prefill`
    of them, and the others in `steps` bursts; with `prefill=1` the whole reply comes at the end.
    With `steps="token"` each token is sent by itself, in steps that all replies share.
    """

    def __init__(
        self,
        reply=echo,
        *,
        fault=None,
        dialect="vllm",
        slots=None,
        queue=None,
        delay=0.0,
        prefill=0.05,
        steps=4,
        metrics=True,
        api_key=None,
        model=MODEL,
        context=32768,
        port=0,
        keep_requests=True,
    ):
        self.reply, self.fault, self.delay = reply, fault, delay
        self.dialect, self.wire = dialect, WIRES[dialect]
        self.slots, self.queue, self.prefill, self.steps = slots, queue, prefill, steps
        self.metrics, self.api_key, self.model, self.context = metrics, api_key, model, context
        self.port, self.keep_requests = port, keep_requests
        self.health = 200
        self.requests = []
        """The body of each inference request, in order of arrival."""
        self.count = self.completed = self.abandoned = self.deaths = 0
        self.running = self.waiting = self.peak_in_flight = 0
        self._busy, self._since = 0.0, time.monotonic()
        self._counted = self._since
        self._listener = self._stepper = None
        self._streams = []

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def busy_share(self):
        """The share of slot time that was used, since the start or `reset_stats`."""
        now = time.monotonic()
        busy = self._busy + self.running * (now - self._counted)
        return busy / ((now - self._since) * (self.slots or 1))

    def stats(self):
        names = "count completed abandoned deaths running waiting peak_in_flight busy_share"
        return {name: getattr(self, name) for name in names.split()}

    def reset_stats(self):
        self.count = self.completed = self.abandoned = self.peak_in_flight = 0
        self._busy = 0.0
        self._since = self._counted = time.monotonic()

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.revive()
        return self

    def __exit__(self, *error):
        self._call(self._shut_down())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def die(self, back_after=None):
        self._call(self.crash(back_after))

    def revive(self):
        self._call(self.listen())

    def _call(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(60)

    async def listen(self, after=0):
        await asyncio.sleep(after)
        self._free = asyncio.Semaphore(self.slots or 10**9)
        self._awake = asyncio.Event()
        self._awake.set()
        self._server = web.Server(self._route, handler_cancellation=True, access_log=None)
        self._listener = await asyncio.get_running_loop().create_server(
            self._server, "127.0.0.1", self.port, backlog=4096
        )
        self.port = self._listener.sockets[0].getsockname()[1]

    async def crash(self, back_after=None):
        self.deaths += 1
        self._hang_up()
        if back_after is not None:
            self._revival = asyncio.create_task(self.listen(back_after))

    def _hang_up(self):
        self._listener.close()
        for connection in self._server.connections:
            if connection.transport:
                connection.transport.abort()

    async def _shut_down(self):
        self._hang_up()
        await asyncio.sleep(0.01)
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    async def _route(self, request):
        path = request.path
        if not self._listener.is_serving():
            request.transport.abort()
        if path in ("/health", "/ready"):
            return web.Response(status=self.health)
        if path == "/scripted/stats":
            stats = self.stats()
            if request.method == "DELETE":
                self.reset_stats()
            return _json(stats)
        if path == self.wire.metrics_path and self.metrics and self.wire.gauges:
            values = zip(self.wire.gauges, (self.running, self.waiting), strict=True)
            lines = (f'# TYPE {name} gauge\n{name}{{engine="0"}} {n}.0\n' for name, n in values)
            return web.Response(text="".join(lines))
        if self.api_key and request.headers.get("Authorization") != f"Bearer {self.api_key}":
            return self._refuse(Status(401))
        if path == "/v1/models":
            names = [self.model] if isinstance(self.model, str) else self.model
            cards = [self.wire.card(name, self.context) for name in names]
            return _json({"object": "list", "data": cards})
        if path in ("/v1/chat/completions", "/v1/completions") and request.method == "POST":
            if request.content_type != "application/json":
                return self._refuse(Status(400, "Only 'application/json' is allowed"))
            return await self._infer(request, orjson.loads(await request.content.read()))
        return _json({"detail": "Not Found"}, 404)

    def _refuse(self, status):
        response = _json(self.wire.error(status.code, status.message), status.code)
        if status.retry_after is not None:
            response.headers["Retry-After"] = str(status.retry_after)
        return response

    def _objection(self, body):
        wire = self.wire
        names = [self.model] if isinstance(self.model, str) else self.model
        if wire.unknown_model and body.get("model") not in names:
            return Status(wire.unknown_model[0], wire.unknown_model[1].format(body.get("model")))
        if self.dialect == "trtllm" and (unknown := body.keys() - TRTLLM_FIELDS):
            return Status(400, f"Extra inputs are not permitted: {sorted(unknown)}")
        if not 0 < body.get("top_p", 1) <= 1:
            return Status(wire.client_fault, f"top_p must be in (0, 1], got {body['top_p']:.1f}.")
        if self.dialect == "sglang" and body.get("top_k") == 0:
            return Status(400, "top_k must be -1 (disable) or at least 1, got 0.")
        if message := wire.overflow(prompt_tokens(body), body.get("max_tokens", 1), self.context):
            return Status(wire.client_fault, message)
        if self.queue is not None and self.running + self.waiting >= self.slots + self.queue:
            in_stream = self.dialect == "sglang" and body.get("stream")
            return (StreamError if in_stream else Status)(*wire.overload)
        return None

    async def _infer(self, request, body):
        self.count += 1
        if self.keep_requests:
            self.requests.append(body)
        act = self._objection(body) or (self.fault and self.fault(body)) or self.reply(body)
        if isinstance(act, Status):
            return self._refuse(act)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream; charset=utf-8"})
        try:
            if isinstance(act, Drop):
                request.transport.abort()
            elif isinstance(act, StreamError) and not act.text:
                await response.prepare(request)
                await self._break(request, response, act)
            else:
                early = self.wire.early_headers and body.get("stream")
                async with self._slot(response.prepare(request) if early else asyncio.sleep(0)):
                    return await self._perform(request, response, body, act)
        except asyncio.CancelledError:
            self.abandoned += 1
            raise
        except ConnectionError:
            self.abandoned += 1
        return response

    @contextlib.asynccontextmanager
    async def _slot(self, greeting):
        free = self._free
        self.waiting += 1
        self.peak_in_flight = max(self.peak_in_flight, self.running + self.waiting)
        try:
            await greeting
            await free.acquire()
        finally:
            self.waiting -= 1
        self._occupy(1)
        try:
            yield
        finally:
            self._occupy(-1)
            free.release()

    def _occupy(self, change):
        now = time.monotonic()
        self._busy += self.running * (now - self._counted)
        self._counted = now
        self.running += change

    async def _work(self, seconds):
        if seconds > 0:
            await asyncio.sleep(seconds)
        await self._awake.wait()

    async def _perform(self, request, response, body, act):
        delay = self.delay(body) if callable(self.delay) else self.delay
        if isinstance(act, Freeze):
            self._awake.clear()
            if act.seconds is not None:
                asyncio.get_running_loop().call_later(act.seconds, self._awake.set)
            act = self.reply(body)
        await self._work(delay * self.prefill)
        if isinstance(act, Die):
            await self.crash(act.back_after)
            return response
        frames = Frames(self.wire, body)
        if isinstance(act, str | Say):
            say = Say(act) if isinstance(act, str) else act
            return await self._say(request, response, body, frames, say, delay * (1 - self.prefill))
        await response.prepare(request)
        tokens = TOKEN.findall(act.text)
        await response.write(frames.opening(None) + frames.tokens(tokens))
        if isinstance(act, Loop):
            for _ in range(body["max_tokens"] // len(tokens) // 8):
                await response.write(frames.tokens(tokens) * 8)
                await self._work(0.005)
            await response.write(frames.closing("length", None))
        else:
            await self._break(request, response, act)
        return response

    async def _break(self, request, response, act):
        while isinstance(act, Hang):
            await response.write(b": ping\n\n")
            await asyncio.sleep(0.1)
        if isinstance(act, StreamError) and self.dialect != "trtllm":
            error = event(self.wire.error(act.code, act.message, in_stream=True))
            await response.write(error + (b"" if self.dialect == "llamacpp" else DONE))
        elif isinstance(act, Cut) and act.tidy:
            await response.write(DONE)
        else:
            request.transport.close()

    async def _say(self, request, response, body, frames, say, seconds):
        text, prompt = say.text, prompt_tokens(body)
        for stop in body.get("stop") or ():
            text = text.partition(stop)[0]
        tokens = TOKEN.findall(text)
        room = min(body.get("max_tokens") or self.context, self.context - prompt)
        finish = "length" if len(tokens) > room else say.finish_reason
        del tokens[room:]
        usage = {"prompt_tokens": prompt, "completion_tokens": len(tokens)}
        usage["total_tokens"] = prompt + len(tokens)
        if not body.get("stream"):
            await self._work(seconds)
            self.completed += 1
            return _json(frames.whole("".join(tokens), say.reasoning, finish, usage))
        await response.prepare(request)
        data, sent, end = frames.opening(say.reasoning), 0, time.monotonic() + seconds
        if self.steps == "token":
            await response.write(data)
            await self._token_by_token(request.transport, frames, tokens, seconds)
            data, sent, seconds = b"", len(tokens), 0
        for left in range(self.steps if seconds else 0, 0, -1):
            upto = sent + max(1, (len(tokens) - sent) // (left + 1))
            await response.write(data + frames.tokens(tokens[sent:upto]))
            await self._work((end - time.monotonic()) / left)
            data, sent = b"", upto
        counted = (body.get("stream_options") or {}).get("include_usage")
        data += frames.tokens(tokens[sent:]) + frames.closing(finish, usage if counted else None)
        self.completed += 1
        await response.write_eof(data)
        return response

    async def _token_by_token(self, transport, frames, tokens, seconds):
        """Write past aiohttp, since a task that wakes for each token costs more than its client."""
        events = (frames.tokens([token]) for token in tokens)
        chunks = (b"%x\r\n%b\r\n" % (len(data), data) for data in events)
        self._streams.append((transport, chunks, ended := asyncio.Event()))
        if len(self._streams) == 1:
            self._stepper = asyncio.create_task(self._step(seconds / max(len(tokens), 1)))
        await ended.wait()

    async def _step(self, seconds):
        while self._streams:
            due, going = time.monotonic() + seconds, []
            for stream in self._streams:
                transport, chunks, ended = stream
                if transport.is_closing() or not (chunk := next(chunks, None)):
                    ended.set()
                else:
                    transport.write(chunk)
                    going.append(stream)
            self._streams = going
            if going:
                await asyncio.sleep(due - time.monotonic())


def _json(value, status=200):
    return web.Response(body=orjson.dumps(value), status=status, content_type="application/json")
