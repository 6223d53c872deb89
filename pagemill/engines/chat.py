"""A console for trying a model and a prompt before a run."""

import asyncio
import contextlib
import logging
import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace

from pagemill.core.environment import Environment, reveal
from pagemill.core.errors import ContextOverflow, EngineCrash, ReplyError, SettingsError
from pagemill.core.messages import Launch, Message, Reply, Request, Sampling
from pagemill.engines.group import EngineGroup
from pagemill.engines.probe import offered_model
from pagemill.settings import ModelSettings

logger = logging.getLogger(__name__)

MAX_TOKENS = 2048
TEMPERATURE = 0.7
PATIENCE = 20.0

# A reply must not be able to drive the terminal.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


async def chat(
    settings: ModelSettings,
    *,
    environment: Environment,
    read_line: Callable[[], str],
    write: Callable[[str], None],
    system_prompt: str | None = None,
    greedy: bool = False,
    stop: Sequence[str] = (),
    patience: float = PATIENCE,
) -> None:
    """Answer each line until `stop` or the end of the input. `clear` forgets the history.

    `read_line` may block, and raises `EOFError` at the end, as `input` does. `write` gets the
    replies as they stream, and nothing else: remarks go to the log.
    """
    key = reveal(environment.api_key)
    sampling = _sampling(settings, greedy, stop)
    settings = await _with_model(settings, key, patience)
    canary = Request([Message("user", "Hello")], replace(sampling, max_tokens=4))
    group = EngineGroup(
        settings, Launch(), lambda _: canary, home=environment.home, api_key=key, patience=patience
    )
    try:
        async with group.session() as model:
            context = await model.context_length()
        logger.info("Talking to %s. `clear` forgets the history; `stop` leaves.", settings.model)
        talk = Conversation(group, sampling, system_prompt or settings.prompt, context, write)
        while (line := await _next_line(read_line)) is not None and line.strip() != "stop":
            if line.strip() == "clear":
                talk.clear()
            elif line.strip():
                await talk.answer(line.rstrip("\r\n"))
    finally:
        await group.close()


class Conversation:
    """Keeps a chat's history, and forgets its oldest turns when the context is full."""

    def __init__(
        self,
        group: EngineGroup,
        sampling: Sampling,
        system_prompt: str | None,
        context: int | None,
        write: Callable[[str], None],
    ) -> None:
        self._group, self._sampling, self._context, self._write = group, sampling, context, write
        self._opening = [Message("system", system_prompt)] if system_prompt else []
        self._turns: list[tuple[str, str]] = []
        self._tokens_per_character = 0.0
        self._mid_line = False

    def clear(self) -> None:
        self._turns.clear()
        logger.info("The history is forgotten.")

    async def answer(self, question: str) -> None:
        try:
            reply = await self._ask(question)
        except (ReplyError, EngineCrash) as error:
            self._end_line()
            logger.warning("No reply: %s", error)
            return
        self._end_line()
        if reply.finish_reason == "length":
            logger.warning("The reply was cut off after %d tokens.", reply.completion_tokens)
            if reply.completion_tokens < self._sampling.max_tokens:
                self._context = self._context or reply.prompt_tokens + reply.completion_tokens
        self._turns.append((question, reply.text))

    async def _ask(self, question: str) -> Reply:
        """Ask with as much history as fits. Turns are forgotten only once there is a reply."""
        dropped = 0
        while dropped < len(self._turns) and self._is_crowded(self._messages(dropped, question)):
            dropped += 1
        while True:
            messages = self._messages(dropped, question)
            try:
                async with self._group.session() as model:
                    reply = await model.ask(Request(messages, self._sampling, on_text=self._show))
                break
            except ContextOverflow:
                if dropped == len(self._turns):
                    raise
                dropped += 1
        self._tokens_per_character = reply.prompt_tokens / _characters(messages)
        if dropped:
            self._end_line()
            logger.info("To fit the context, the oldest turns are forgotten (%d).", dropped)
            del self._turns[:dropped]
        return reply

    def _messages(self, dropped: int, question: str) -> list[Message]:
        messages = list(self._opening)
        for asked, answered in self._turns[dropped:]:
            messages += [Message("user", asked), Message("assistant", answered)]
        return [*messages, Message("user", question)]

    def _is_crowded(self, messages: list[Message]) -> bool:
        """Whether too little room is left for a reply, which most engines would just cut short."""
        if not self._context:
            return False
        room = min(self._sampling.max_tokens, self._context // 4)
        return _characters(messages) * self._tokens_per_character + room > self._context

    def _show(self, text: str) -> None:
        self._mid_line = True
        self._write(_CONTROLS.sub("", text))

    def _end_line(self) -> None:
        if self._mid_line:
            self._mid_line = False
            self._write("\n")


def _characters(messages: list[Message]) -> int:
    """The messages' length, with an allowance for what the chat template adds."""
    return 100 + sum(len(message.content) + 20 for message in messages)


def _sampling(settings: ModelSettings, greedy: bool, stop: Sequence[str]) -> Sampling:
    if greedy and settings.temperature:
        raise SettingsError("--greedy means a temperature of 0; give only one of the two")
    temperature = TEMPERATURE if settings.temperature is None else settings.temperature
    return Sampling(
        settings.max_tokens or MAX_TOKENS,
        0.0 if greedy else temperature,
        settings.top_p or 1.0,
        settings.top_k,
        settings.seed,
        stop,
    )


async def _with_model(settings: ModelSettings, key: str | None, patience: float) -> ModelSettings:
    if settings.model:
        return settings
    if not settings.server:
        raise SettingsError("chat needs a model; add --engine and --model, or --server")
    return settings.model_copy(update={"model": await offered_model(settings, key, patience)})


async def _next_line(read_line: Callable[[], str]) -> str | None:
    """Read a line in a daemon thread. An executor's would keep us alive after Ctrl-C."""
    line: Future[str] = Future()

    def read() -> None:
        if line.set_running_or_notify_cancel():
            try:
                line.set_result(read_line())
            except Exception as error:
                line.set_exception(error)

    threading.Thread(target=read, daemon=True).start()
    with contextlib.suppress(EOFError):
        return await asyncio.wrap_future(line)
    return None
