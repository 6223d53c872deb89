"""The stage that has a model answer a record."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING

from pagemill.core.errors import ContextOverflow, InputError
from pagemill.core.messages import Message, Model, Reply, Request, Sampling
from pagemill.core.types import Json
from pagemill.kinds.base import Done, Source, Stage, Unit
from pagemill.kinds.empty_replies import EMPTY_REPLY, check_answered
from pagemill.kinds.generate.questions import Question
from pagemill.kinds.known_pages import known_text
from pagemill.settings import JobSettings

if TYPE_CHECKING:
    from pagemill.kinds.generate.schema import ReplySchema

_RETRY_TEMPERATURE_STEP = 0.2
_SEEDS = 2**31
_USUAL_MAX_TOKENS = 1024
_LABEL = re.compile(r"[^\W_][\w-]{0,23}[.!]?")


@dataclass(frozen=True)
class Sample:
    question: Question
    seed_offset: int = 0


class GenerateStage(Stage):
    name = "generation"
    unit_kind = "chunk"

    def __init__(
        self, settings: JobSettings, read: Callable[[Unit, Source], Awaitable[Sample]]
    ) -> None:
        self.model = self._settings = settings
        self._read = read
        self._sampling = _sampling(settings)
        self._chats = bool(settings.template or settings.system_prompt)
        self._was_answered = False
        self._schema: ReplySchema | None = None
        if settings.json_schema is not None:
            from pagemill.kinds.generate import schema

            self._schema = schema.ReplySchema(settings.json_schema)
        self.recipe = {
            "task": "generate",
            "model": settings.model,
            "model_revision": settings.model_revision,
            "system_prompt": settings.system_prompt,
            "template": settings.template,
            "sampling": asdict(self._sampling),
            "json_schema": settings.json_schema,
        }

    async def attempt(self, unit: Unit, source: Source, model: Model) -> Done:
        sample = await self._read(unit, source)
        sampling = self._sampling_for(unit, sample)
        content, later_turns = sample.question.opening, sample.question.later_turns
        if not self._was_answered:
            self._chats = not isinstance(content, str)
        replies = [await self._ask(content, sampling, unit, model)]
        self._chats, self._was_answered = not isinstance(content, str), True
        for turn in later_turns or ():
            assert not isinstance(content, str)
            content += (Message("assistant", replies[-1].text), Message("user", turn))
            replies.append(await self._ask(content, sampling, unit, model))
        result = _describe(replies[-1]) | {
            "prompt_tokens": sum(reply.prompt_tokens for reply in replies),
            "completion_tokens": sum(reply.completion_tokens for reply in replies),
        }
        if later_turns is not None:
            result["turns"] = [_describe(reply) for reply in replies]
        return self.conclude(result)

    @staticmethod
    def conclude(result: Json) -> Done:
        endings = [turn["finish_reason"] for turn in result.get("turns", [result])]
        return Done("token-limit" if "length" in endings else "answered", result)

    async def try_known_good(self, unit: Unit, model: Model) -> None:
        prompt = f"{known_text(unit.number)}\n\nIn one sentence, these notes are about"
        content = [Message("user", prompt)] if self._chats else prompt
        if unit.last_cause:
            sampling = self._sampling_for(unit, Sample(Question(prompt)))
            await self._ask(content, sampling, unit, model)
        else:
            # The job's schema and limits may leave room for only one answer, so they are left out.
            sampling = replace(self._sampling, max_tokens=_USUAL_MAX_TOKENS, stop=())
            check_answered(await model.ask(Request(content, sampling)))

    def may_always_answer(self, reply: str) -> bool:
        # A model that was tuned to classify gives its label to any request, ours included.
        return bool(_LABEL.fullmatch(reply))

    def canary(self, engine: str) -> Request:
        # Base models cannot chat, and some servers do nothing else: ask as the records do.
        content = [Message("user", "Hello")] if self._chats else "Hello"
        sampling = replace(self._sampling, max_tokens=4)
        return Request(content, sampling, json_schema=self._settings.json_schema)

    def _sampling_for(self, unit: Unit, sample: Sample) -> Sampling:
        sampling = self._sampling
        if sampling.seed is not None and (offset := sample.seed_offset + unit.attempts):
            sampling = replace(sampling, seed=(sampling.seed + offset) % _SEEDS)
        would_recur = unit.attempts > 0 and unit.last_cause in ("schema", EMPTY_REPLY)
        if would_recur and sampling.temperature < 1:
            # The first retry keeps the temperature, so a greedy job stays greedy if it can.
            raised = sampling.temperature + _RETRY_TEMPERATURE_STEP * (unit.attempts - 1)
            sampling = replace(sampling, temperature=min(1.0, raised))
        return sampling

    def _broke_schema(self, unit: Unit) -> bool:
        return self._schema is not None and unit.attempts > 0 and unit.last_cause == "schema"

    async def _ask(
        self, content: str | Sequence[Message], sampling: Sampling, unit: Unit, model: Model
    ) -> Reply:
        if self._schema and self._broke_schema(unit):
            content = _reminded(content, self._schema.reminder)
        try:
            reply = await model.ask(
                Request(content, sampling, json_schema=self._settings.json_schema)
            )
        except ContextOverflow:
            raise InputError(
                "too-long",
                "the prompt does not fit the model's context; "
                "shorten it, or give the model a longer context",
            ) from None
        check_answered(reply)
        if self._schema:
            text = self._schema.check(reply.text, cut_off=reply.finish_reason == "length")
            return replace(reply, text=text)
        return reply


def _sampling(settings: JobSettings) -> Sampling:
    usual = 0.0 if settings.greedy else 0.7
    return Sampling(
        max_tokens=settings.max_tokens or _USUAL_MAX_TOKENS,
        temperature=usual if settings.temperature is None else settings.temperature,
        top_p=settings.top_p or 1.0,
        top_k=settings.top_k or None,
        seed=settings.seed,
        stop=list(settings.stop),
    )


def _reminded(content: str | Sequence[Message], reminder: str) -> str | Sequence[Message]:
    if isinstance(content, str):
        # The model continues a raw prompt from its end, so the reminder goes first.
        return f"{reminder}\n\n{content}"
    *earlier, last = content
    return [*earlier, Message(last.role, f"{last.content}\n\n{reminder}")]


def _describe(reply: Reply) -> Json:
    return {
        "output": reply.text,
        "reasoning": reply.reasoning,
        "finish_reason": reply.finish_reason,
        "prompt_tokens": reply.prompt_tokens,
        "completion_tokens": reply.completion_tokens,
    }
